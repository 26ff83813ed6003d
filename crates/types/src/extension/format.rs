//! How a value of an extension type lies in an RDB file or a `DUMP` payload: as a sequence of numbers and strings.

use std::fmt::{self, Write};
use std::ops::Range;

use ruddle_resp::peers::{Module, Peers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub framing: Framing,
    pub loaded_by: LoadedBy,
}

/// What announces a value and frames its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// As Redis saves the values of modules: the id, a tag before each field, and an end mark.
    Module(ModuleId),
    /// As Redis saves arrays: a type byte of their own, and then fields without tags.
    Array,
}

impl Framing {
    /// `==`, for constants.
    pub(crate) const fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::Module(ours), Self::Module(theirs)) => ours.0 == theirs.0,
            (Self::Array, Self::Array) => true,
            _ => false,
        }
    }
}

/// The servers that can load a format. No other is sent a snapshot that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadedBy {
    RuddleOnly,
    /// Ruddle, and Redis from 8.8 on.
    Redis88,
    /// Ruddle, and a Redis that has this module.
    Module(Module),
}

impl LoadedBy {
    pub const COUNT: usize = 2 + Module::ALL.len();

    pub fn all() -> impl Iterator<Item = Self> {
        [Self::RuddleOnly, Self::Redis88].into_iter().chain(Module::ALL.map(Self::Module))
    }

    /// A number below [`Self::COUNT`].
    #[inline]
    pub fn index(self) -> usize {
        match self {
            Self::RuddleOnly => 0,
            Self::Redis88 => 1,
            Self::Module(module) => 2 + module as usize,
        }
    }

    pub fn peers(self) -> Peers {
        match self {
            Self::RuddleOnly => Peers::NONE,
            Self::Redis88 => Peers::redis(8, 8),
            // Series are written in the format of Redis 8.8, and a module refuses any later one than its own.
            Self::Module(Module::TimeSeries) => Peers::redis(8, 8).with(Module::TimeSeries),
            Self::Module(module) => Peers::redis(8, 0).with(module),
        }
    }
}

/// A module type's name, in nine characters of six bits each, and ten bits of version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModuleId(pub u64);

impl ModuleId {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

    /// For constants, so that a name or version that does not fit fails to compile.
    pub const fn new(name: &[u8; 9], version: u16) -> Self {
        assert!(version < 1 << 10);
        let (mut id, mut index) = (0, 0);
        while index < name.len() {
            let mut digit = 0;
            while Self::ALPHABET[digit] != name[index] {
                digit += 1;
            }
            id = id << 6 | digit as u64;
            index += 1;
        }
        Self(id << 10 | version as u64)
    }
}

/// The name, without the version.
impl fmt::Display for ModuleId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for index in 0..9 {
            f.write_char(Self::ALPHABET[(self.0 >> (58 - 6 * index)) as usize % 64].into())?;
        }
        Ok(())
    }
}

/// Why a value cannot be loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damaged(pub &'static str);

/// Each method fails if the next field is missing or of another sort.
pub trait FieldReader {
    fn unsigned(&mut self) -> Result<u64, Damaged>;
    fn signed(&mut self) -> Result<i64, Damaged>;
    fn float(&mut self) -> Result<f32, Damaged>;
    fn double(&mut self) -> Result<f64, Damaged>;
    fn string(&mut self) -> Result<&[u8], Damaged>;
}

pub trait FieldWriter {
    fn unsigned(&mut self, number: u64);
    fn signed(&mut self, number: i64);
    fn float(&mut self, number: f32);
    fn double(&mut self, number: f64);
    fn string(&mut self, bytes: &[u8]);

    /// A string of `len` bytes that does not lie in one piece. `part` may be asked for a range more than once.
    fn long_string(&mut self, len: usize, part: &dyn Fn(Range<usize>) -> Vec<u8>) {
        self.string(&part(0..len));
    }

    /// Whether no log goes on from what is written. The value may then be stored in a form that only answers the same.
    fn is_final(&self) -> bool {
        false
    }
}
