//! The labels of a series, packed in one block.

use ruddle_heap::{Moves, Relocate, Thin};
use ruddle_types::packed::{Varint, take_item};

/// Names and values in turn, each behind its length. A name may be there more than once.
#[derive(Clone, Default)]
pub struct Labels(Option<Thin>);

impl Labels {
    pub fn new<'a>(pairs: impl IntoIterator<Item = (&'a [u8], &'a [u8])>) -> Self {
        let mut packed = Vec::new();
        for text in pairs.into_iter().flat_map(|(name, value)| [name, value]) {
            packed.extend_from_slice(&Varint::len_of(text));
            packed.extend_from_slice(text);
        }
        Self((!packed.is_empty()).then(|| Thin::concat(&[&packed])))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = self.0.as_deref().unwrap_or_default();
        std::iter::from_fn(move || (!rest.is_empty()).then(|| (take_item(&mut rest), take_item(&mut rest))))
    }

    pub fn values_of<'a>(&'a self, name: &[u8]) -> impl Iterator<Item = &'a [u8]> {
        self.iter().filter(move |label| label.0 == name).map(|label| label.1)
    }

    pub fn heap_size(&self) -> usize {
        self.0.as_ref().map_or(0, Thin::heap_size)
    }
}

impl Relocate for Labels {
    fn relocate(&mut self, moves: &mut Moves) {
        if let Some(packed) = &mut self.0 {
            packed.relocate(moves);
        }
    }
}
