//! Why a path is refused.

use std::fmt;

pub const LONGEST_PATH: usize = 256 << 10;
pub const MOST_NESTING: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathError {
    NotUtf8,
    TooLong,
    TooNested,
    /// The farthest byte at which something else was expected. It counts in a legacy path as if that began with `$.`.
    Syntax {
        position: usize,
        expected: Expected,
    },
}

/// A set of things that a path may go on with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Expected(u16);

impl Expected {
    pub(super) const END: Self = Self(1);
    pub(super) const NAME: Self = Self(1 << 1);
    pub(super) const NAMES: Self = Self(1 << 2);
    pub(super) const INDEX: Self = Self(1 << 3);
    pub(super) const STRIDE: Self = Self(1 << 4);
    pub(super) const SLICE: Self = Self(1 << 5);
    pub(super) const TERM: Self = Self(1 << 6);
    pub(super) const OPERATOR: Self = Self(1 << 7);
    pub(super) const CONNECTIVE: Self = Self(1 << 8);
    pub(super) const CONDITION: Self = Self(1 << 9);
    pub(super) const STAR: Self = Self(1 << 10);
    pub(super) const DESCENT: Self = Self(1 << 11);
    pub(super) const STEPS: Self = Self(1 << 12);

    /// Redis's names for them, by bit.
    const TEXTS: [&str; 13] = [
        "EOI",
        "<string>",
        "'<string>[,<string>,...]'",
        "'<number>'",
        "pos_number",
        "['start:end:steps']",
        "decimal, from_current, from_root, boolean_true, boolean_false, null",
        "ge, gt, le, lt, eq, ne, re",
        "and, or",
        "single_filter",
        "'*'",
        "'..'",
        "root",
    ];

    pub(super) fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl fmt::Display for PathError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::NotUtf8 => write!(f, "Couldn't parse as UTF-8 string"),
            Self::TooLong => write!(f, "ERR the path is longer than {LONGEST_PATH} bytes"),
            Self::TooNested => write!(f, "ERR the path nests more than {MOST_NESTING} filters and parentheses"),
            Self::Syntax { position, expected } => {
                let texts = Expected::TEXTS.iter().enumerate().filter(|(bit, _)| expected.0 & 1 << bit != 0);
                let list = texts.map(|(_, text)| *text).collect::<Vec<_>>().join(", ");
                write!(f, "Error occurred at position {position}, Error at position {position}: ")?;
                write!(f, "expected one of the following: {list}")
            }
        }
    }
}

impl std::error::Error for PathError {}

/// A path needs more work than its document's size allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooCostly;

impl fmt::Display for TooCostly {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("ERR the path takes too much work for a document of this size")
    }
}

impl std::error::Error for TooCostly {}
