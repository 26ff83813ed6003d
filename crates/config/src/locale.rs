//! The value of `locale-collate`.

use std::env;
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

use ruddle_text::Collation;

use crate::Word;
use crate::field::Field;
use crate::syntax::{Invalid, Syntax, only};

#[derive(Clone, Debug, Default)]
pub struct Locale {
    name: Vec<u8>,
    collation: Option<Arc<Collation>>,
}

impl Locale {
    /// `None` where texts compare byte by byte.
    pub fn collation(&self) -> Option<&Collation> {
        self.collation.as_deref()
    }
}

impl PartialEq for Locale {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

fn of_environment() -> Vec<u8> {
    let mut values = ["LC_ALL", "LC_COLLATE", "LANG"].into_iter().filter_map(env::var_os);
    values.find(|value| !value.is_empty()).unwrap_or_default().into_vec()
}

impl Field for Locale {
    fn assign(&mut self, _: Syntax, words: &[Word]) -> Result<(), Invalid> {
        let given = only(words)?;
        let name = if given.is_empty() { of_environment() } else { given.to_vec() };
        let collation = match &name[..] {
            b"" | b"C" | b"POSIX" | b"C.UTF-8" | b"C.utf8" => None,
            // `ssh` passes on the locale of another machine, which is no reason not to start.
            _ if given.is_empty() => Collation::named(&name),
            _ => Some(Collation::named(&name).ok_or("Invalid locale name")?),
        };
        *self = Self { name: given.to_vec(), collation: collation.map(Arc::new) };
        Ok(())
    }

    fn text(&self, _: Syntax) -> Vec<u8> {
        self.name.clone()
    }
}
