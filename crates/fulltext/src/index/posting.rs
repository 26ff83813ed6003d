//! That a term occurs in a document, in one word.

use crate::FieldMask;

/// The numbers of documents start at 1. Those of removed documents are used again.
pub type DocId = u32;

const POSITION_BITS: u32 = 24;
const LAST_POSITION: u32 = (1 << POSITION_BITS) - 1;
const REPEATED: u32 = 1 << 31;

/// Where a word stands: the slot of its text field in 7 bits, and its position in the document in 24.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(pub(super) u32);

impl Place {
    /// All words beyond the 16 millionth share a position.
    pub fn new(slot: u8, position: u32) -> Self {
        Self(u32::from(slot) << POSITION_BITS | position.min(LAST_POSITION))
    }

    #[inline]
    pub fn slot(self) -> usize {
        (self.0 >> POSITION_BITS) as usize & 127
    }

    #[inline]
    pub fn position(self) -> u32 {
        self.0 & LAST_POSITION
    }

    #[inline]
    pub fn is_in(self, fields: FieldMask) -> bool {
        fields >> self.slot() & 1 != 0
    }
}

/// Most terms occur once in a document, and then the posting has all that there is to know. The places of the others
/// are kept with the document.
#[derive(Clone, Copy)]
pub struct Posting {
    pub doc: DocId,
    /// A [`Place`], or with [`REPEATED`] a slot and a count in the same bits. That count is 0 if the slots differ.
    detail: u32,
}

pub enum Occurrences {
    Once(Place),
    InOneField { slot: usize, count: u32 },
    InSeveralFields,
}

impl Posting {
    pub fn new(doc: DocId, first: Place, last: Place, count: usize) -> Self {
        let detail = match count {
            1 => first.0,
            _ if first.slot() != last.slot() => REPEATED,
            _ => REPEATED | Place::new(first.slot() as u8, count.try_into().unwrap_or(u32::MAX)).0,
        };
        Self { doc, detail }
    }

    #[inline(always)]
    pub fn occurrences(self) -> Occurrences {
        let place = Place(self.detail);
        match self.detail {
            ..REPEATED => Occurrences::Once(place),
            REPEATED => Occurrences::InSeveralFields,
            _ => Occurrences::InOneField { slot: place.slot(), count: place.position() },
        }
    }
}
