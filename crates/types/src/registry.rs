//! The list of a server's extension types, which says what a stored value is loaded as.

use crate::extension::{Damaged, Extension, FieldReader, Format, Framing, LoadedBy};
use crate::packable::{Pack, Packable};
use crate::{Entry, Extended};

type Load = fn(&[u8], Format, &mut dyn FieldReader) -> Result<Entry, Damaged>;

/// One extension type.
#[derive(Clone, Copy, Debug)]
pub struct Registration {
    name: &'static str,
    plural: &'static str,
    formats: &'static [Format],
    load: Load,
}

impl Registration {
    pub const fn of<T: Extension>() -> Self {
        let load: Load = |key, format, fields| Ok(Extended::with_value(key, T::load(format, fields)?).into());
        Self { name: T::NAME, plural: T::PLURAL, formats: T::FORMATS, load }
    }

    /// For a type whose keys are [`Packable`].
    pub const fn of_packable<T: Pack>() -> Self {
        let load: Load = |key, format, fields| Ok(Packable::with_value(key, T::load(format, fields)?).into());
        Self { load, ..Self::of::<T>() }
    }

    /// Whether `SCAN TYPE` or a file could not tell the two apart.
    const fn clashes_with(&self, other: &Self) -> bool {
        let mut pair = 0;
        while pair < self.formats.len() * other.formats.len() {
            let ours = self.formats[pair / other.formats.len()].framing;
            if ours.is(other.formats[pair % other.formats.len()].framing) {
                return true;
            }
            pair += 1;
        }
        self.name.eq_ignore_ascii_case(other.name)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Registry(&'static [Registration]);

impl Registry {
    pub const EMPTY: Self = Self(&[]);

    /// For constants, so that two types with the same name or module id fail to compile.
    pub const fn new(types: &'static [Registration]) -> Self {
        let mut unchecked = types;
        while let [first, later @ ..] = unchecked {
            let mut index = 0;
            while index < later.len() {
                assert!(!first.clashes_with(&later[index]), "two types have the same name or module id");
                index += 1;
            }
            unchecked = later;
        }
        Self(types)
    }

    /// Reads a value as the type that knows its framing, if there is one.
    pub fn load(self, framing: Framing, key: &[u8], fields: &mut dyn FieldReader) -> Option<Result<Entry, Damaged>> {
        for registration in self.0 {
            if let Some(&format) = registration.formats.iter().find(|format| format.framing == framing) {
                return Some((registration.load)(key, format, fields));
            }
        }
        None
    }

    /// Every format that one of the types loads.
    pub fn formats(self) -> impl Iterator<Item = Format> {
        self.0.iter().flat_map(|registration| registration.formats).copied()
    }

    /// Names the types that have a format for these servers, as in "Bloom filters or time series".
    pub fn describe(self, loaded_by: LoadedBy) -> String {
        let types = self.0.iter().filter(|it| it.formats.iter().any(|format| format.loaded_by == loaded_by));
        types.map(|registration| registration.plural).collect::<Vec<_>>().join(" or ")
    }
}
