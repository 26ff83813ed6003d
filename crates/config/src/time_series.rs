//! The values of the `ts-*` settings. The commands for time series take the same words.

use std::ops::RangeInclusive;

use ruddle_text::{parse_f64, parse_i64};

use crate::Word;
use crate::field::Field;
use crate::syntax::{Invalid, Syntax, only};

/// Declares an enum whose variants are spelt as the given words, and numbered from 1 as Redis's files number them.
macro_rules! numbered {
    ($(#[$doc:meta])* $type:ident { $($variant:ident = $name:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum $type {
            #[default]
            $($variant),+
        }

        impl $type {
            pub const ALL: &[Self] = &[$(Self::$variant),+];
            pub const NAMES: &[&str] = &[$($name),+];

            pub fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }

            /// Reads a name in any letter case.
            pub fn named(word: &[u8]) -> Option<Self> {
                Self::ALL.iter().copied().find(|known| word.eq_ignore_ascii_case(known.name().as_bytes()))
            }

            pub fn number(self) -> u64 {
                self as u64 + 1
            }

            pub fn numbered(number: u64) -> Option<Self> {
                Self::ALL.iter().copied().find(|known| known.number() == number)
            }
        }
    };
}

numbered! {
    /// What becomes of a sample whose time is taken.
    DuplicatePolicy { Block = "block", Last = "last", First = "first", Min = "min", Max = "max", Sum = "sum" }
}

numbered! {
    ChunkEncoding { Uncompressed = "uncompressed", Compressed = "compressed" }
}

numbered! {
    /// What makes one value of the samples in a bucket of time.
    Aggregator {
        Min = "min", Max = "max", Sum = "sum", Avg = "avg", Count = "count", First = "first", Last = "last",
        Range = "range", StdP = "std.p", StdS = "std.s", VarP = "var.p", VarS = "var.s", Twa = "twa",
        CountNan = "countnan", CountAll = "countall",
    }
}

fn invalid(what: &str, word: &[u8]) -> Invalid {
    format!("Invalid {what}: {}", String::from_utf8_lossy(word)).into()
}

impl Field for DuplicatePolicy {
    fn assign(&mut self, _: Syntax, words: &[Word]) -> Result<(), Invalid> {
        let word = only(words)?;
        *self = Self::named(word).ok_or_else(|| invalid("duplicate policy", word))?;
        Ok(())
    }

    fn text(&self, _: Syntax) -> Vec<u8> {
        self.name().into()
    }
}

impl Field for ChunkEncoding {
    fn assign(&mut self, _: Syntax, words: &[Word]) -> Result<(), Invalid> {
        let word = only(words)?;
        *self = Self::named(word).ok_or_else(|| invalid("encoding", word))?;
        Ok(())
    }

    fn text(&self, _: Syntax) -> Vec<u8> {
        self.name().into()
    }
}

/// The bytes of samples that a chunk takes before the next is begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChunkSize(u32);

impl ChunkSize {
    const RANGE: RangeInclusive<u32> = 48..=1 << 20;
    pub(crate) const SYNTAX: Syntax = Syntax::Integer(*Self::RANGE.start() as i128, *Self::RANGE.end() as i128);

    pub fn new(bytes: i64) -> Option<Self> {
        u32::try_from(bytes).ok().filter(|bytes| Self::RANGE.contains(bytes) && bytes % 8 == 0).map(Self)
    }

    /// For old files, which may have any size.
    pub fn nearest(bytes: u64) -> Self {
        Self((bytes.min((*Self::RANGE.end()).into()) as u32).max(*Self::RANGE.start()).next_multiple_of(8))
    }

    pub fn bytes(self) -> usize {
        self.0 as usize
    }
}

impl Default for ChunkSize {
    fn default() -> Self {
        Self(4096)
    }
}

impl Field for ChunkSize {
    fn assign(&mut self, syntax: Syntax, words: &[Word]) -> Result<(), Invalid> {
        let size = Self::new(syntax.number(words)? as i64);
        *self = size.ok_or("TSDB: CHUNK_SIZE value must be a multiple of 8 in the range [48 .. 1048576]")?;
        Ok(())
    }

    fn text(&self, _: Syntax) -> Vec<u8> {
        self.0.to_string().into()
    }
}

/// A difference between two values, which is finite and not negative.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ValueDifference(pub f64);

impl Field for ValueDifference {
    fn assign(&mut self, _: Syntax, words: &[Word]) -> Result<(), Invalid> {
        let number = parse_f64(only(words)?).filter(|number| (0.0..=f64::MAX).contains(number));
        self.0 = number.ok_or("Invalid value for `ts-ignore-max-val-diff`")?;
        Ok(())
    }

    /// Redis gives six decimals. `CONFIG REWRITE` must not round a smaller number away.
    fn text(&self, _: Syntax) -> Vec<u8> {
        let fixed = format!("{:.6}", self.0);
        if fixed.parse() == Ok(self.0) { fixed } else { format!("{:?}", self.0) }.into()
    }
}

/// One rule of `ts-compaction-policy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DefaultRule {
    pub aggregator: Aggregator,
    pub duration_ms: u64,
    pub retention_ms: u64,
    pub alignment_ms: u64,
}

const UNITS: [(u8, u64); 5] = [(b'd', 86_400_000), (b'h', 3_600_000), (b'M', 60_000), (b's', 1000), (b'm', 1)];

fn parse_span(text: &[u8]) -> Option<u64> {
    if text == b"0" {
        return Some(0);
    }
    let (letter, digits) = text.split_last()?;
    let (_, unit) = UNITS.iter().find(|(known, _)| known == letter)?;
    parse_i64(digits)?.checked_mul(*unit as i64)?.try_into().ok()
}

fn span_text(ms: u64) -> String {
    let (letter, unit) = UNITS.into_iter().find(|&(_, unit)| ms.is_multiple_of(unit)).expect("the last unit is 1");
    format!("{}{}", ms / unit, char::from(letter))
}

impl DefaultRule {
    /// Reads `aggregator:duration:retention[:alignment]`.
    fn parse(text: &[u8]) -> Option<Self> {
        let mut parts = text.split(|&byte| byte == b':');
        let rule = Self {
            aggregator: Aggregator::named(parts.next()?)?,
            duration_ms: parse_span(parts.next()?).filter(|&ms| ms > 0)?,
            retention_ms: parse_span(parts.next()?)?,
            alignment_ms: parts.next().map_or(Some(0), parse_span)?,
        };
        parts.next().is_none().then_some(rule)
    }

    fn text(&self) -> String {
        let mut parts = vec![self.aggregator.name().into(), span_text(self.duration_ms), span_text(self.retention_ms)];
        parts.extend((self.alignment_ms > 0).then(|| span_text(self.alignment_ms)));
        parts.join(":")
    }
}

impl Field for Vec<DefaultRule> {
    fn assign(&mut self, _: Syntax, words: &[Word]) -> Result<(), Invalid> {
        let word = only(words)?;
        let rules = word.split(|&byte| byte == b';').filter(|rule| !rule.is_empty()).map(DefaultRule::parse);
        *self = rules.collect::<Option<_>>().ok_or_else(|| invalid("compaction policy", word))?;
        Ok(())
    }

    fn text(&self, _: Syntax) -> Vec<u8> {
        self.iter().map(DefaultRule::text).collect::<Vec<_>>().join(";").into()
    }
}
