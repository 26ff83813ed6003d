//! The forms a value can take. Error texts are Redis's, since `CONFIG SET` replies with them.

use std::borrow::Cow;
use std::num::NonZero;

use ruddle_text::{parse_f64, parse_i64};

use crate::Word;
use crate::field::Field;
use crate::names::NameRule;
use crate::values::SaveRule;

/// Why a value was refused.
pub(crate) type Invalid = Cow<'static, str>;

pub(crate) const WRONG_COUNT: Invalid = Cow::Borrowed("wrong number of arguments");
pub(crate) const MAX_THREADS: i128 = 1024;

#[derive(Clone, Copy)]
pub(crate) enum Syntax {
    YesNo,
    /// A decimal number within these bounds.
    Integer(i128, i128),
    /// The same, but a file may give more, as older releases allowed, which then means the most.
    Capped(i128, i128),
    /// A number that is moved within these bounds rather than refused.
    Clamped(i128, i128),
    /// A number of bytes with an optional unit, within these bounds.
    Memory(i128, i128),
    MemoryOrPercent,
    /// The same for a setting that in Redis is only a size, and so has the error of one.
    MemoryOrShare,
    /// A number above 0 and below 1.
    Fraction,
    /// Octal permission bits.
    FileMode,
    /// A number of threads, or `auto` for one per core.
    Cores,
    OneOf(&'static [&'static str]),
    AnyOf(&'static [&'static str]),
    Text,
    /// A name without a folder; the text names it in errors.
    FileName(&'static str),
    Name(NameRule),
    /// An existing folder.
    Folder,
    EventClasses,
    Words,
    Addresses,
    Percentiles,
    /// Pairs of seconds and changes. In a file, each line adds to the ones before.
    SaveRules,
    OutputLimits,
}

impl Syntax {
    pub fn takes_many_words(self) -> bool {
        use Syntax::*;
        matches!(self, AnyOf(_) | Words | Addresses | Percentiles | SaveRules | OutputLimits)
    }

    /// The words of a value that comes as one string.
    pub fn words(self, text: &[u8]) -> Vec<Word> {
        if !self.takes_many_words() {
            return vec![text.to_vec()];
        }
        text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).map(<[u8]>::to_vec).collect()
    }

    pub fn number(self, words: &[Word]) -> Result<i128, Invalid> {
        let word = only(words)?;
        let integer = || parse_i64(word).map(i128::from).ok_or("argument couldn't be parsed into an integer");
        let memory = || parse_memory(word).map(i128::from).ok_or(NOT_MEMORY);
        match self {
            Syntax::Integer(min, max) | Syntax::Capped(min, max) => within(integer()?, min, max),
            Syntax::Clamped(min, max) => Ok(within(integer()?, 0, i32::MAX.into())?.clamp(min, max)),
            Syntax::Memory(min, max) if min < 0 && word.starts_with(b"-") => within(integer()?, min, max),
            Syntax::Memory(min, max) => within(memory()?, min, max),
            Syntax::Cores if word.eq_ignore_ascii_case(b"auto") => {
                Ok((std::thread::available_parallelism().map_or(1, NonZero::get) as i128).min(MAX_THREADS))
            }
            Syntax::Cores => within(integer()?, 1, MAX_THREADS),
            Syntax::FileMode if word.is_empty() => Ok(0),
            Syntax::FileMode => match str::from_utf8(word).map(|digits| u32::from_str_radix(digits, 8)) {
                Ok(Ok(mode @ 0..=0o777)) => Ok(mode.into()),
                Ok(Ok(_)) => Err("argument must be between 0 and 777 inclusive".into()),
                _ => Err("argument couldn't be parsed as an octal number".into()),
            },
            _ => Ok(integer()?),
        }
    }

    pub fn number_text(self, number: i128) -> Vec<u8> {
        match self {
            Syntax::FileMode => format!("{number:o}").into(),
            _ => number.to_string().into(),
        }
    }

    /// Checks a value and spells it as `CONFIG GET` does.
    pub fn canonical(self, words: &[Word]) -> Result<Vec<u8>, Invalid> {
        use Syntax::*;
        match self {
            YesNo => self.spell_as::<bool>(words),
            SaveRules => self.spell_as::<Vec<SaveRule>>(words),
            Integer(..) | Capped(..) | Clamped(..) | Memory(..) | FileMode | Cores => {
                Ok(self.number_text(self.number(words)?))
            }
            MemoryOrPercent => memory_or_percent(only(words)?, "argument must be a memory or percent value"),
            MemoryOrShare => memory_or_percent(only(words)?, NOT_MEMORY),
            OneOf(names) => Ok(names[position(names, only(words)?)?].into()),
            AnyOf(_) if words.is_empty() => Err(WRONG_COUNT),
            AnyOf(names) => {
                let chosen: Result<Vec<_>, Invalid> = words.iter().map(|w| Ok(names[position(names, w)?])).collect();
                Ok(chosen?.join(" ").into())
            }
            FileName(name) if only(words)?.iter().any(|byte| b"/\\".contains(byte)) => {
                Err(format!("{name} can't be a path, just a filename").into())
            }
            Name(rule) => Ok(rule.check(only(words)?)?.into()),
            Percentiles => percentiles(words),
            Text | FileName(_) | Folder | EventClasses => Ok(only(words)?.to_vec()),
            Fraction => fraction(words).map(|number| format!("{number:?}").into()),
            Words | Addresses | OutputLimits => Ok(words.join(&b' ')),
        }
    }

    fn spell_as<T: Field + Default>(self, words: &[Word]) -> Result<Vec<u8>, Invalid> {
        let mut value = T::default();
        value.assign(self, words)?;
        Ok(value.text(self))
    }
}

pub(crate) fn fraction(words: &[Word]) -> Result<f64, Invalid> {
    let fraction = parse_f64(only(words)?).filter(|&number| 0.0 < number && number < 1.0);
    fraction.ok_or("argument must be a number above 0 and below 1".into())
}

pub(crate) fn only(words: &[Word]) -> Result<&[u8], Invalid> {
    match words {
        [word] => Ok(word),
        _ => Err(WRONG_COUNT),
    }
}

pub(crate) fn position(names: &[&str], word: &[u8]) -> Result<usize, Invalid> {
    let found = names.iter().position(|name| name.as_bytes().eq_ignore_ascii_case(word));
    found.ok_or_else(|| format!("argument(s) must be one of the following: {}", names.join(", ")).into())
}

/// Reads `100`, `1k` (1,000) or `1kb` (1,024) and their larger kin, in any letter case. No digits are 0, as
/// where a template's variable is not set.
pub(crate) fn parse_memory(word: &[u8]) -> Option<u64> {
    let (digits, unit) = word.split_at(word.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let scale: u64 = match unit.to_ascii_lowercase().as_slice() {
        b"" | b"b" => 1,
        b"k" => 1_000,
        b"m" => 1_000_000,
        b"g" => 1_000_000_000,
        b"kb" => 1 << 10,
        b"mb" => 1 << 20,
        b"gb" => 1 << 30,
        _ => return None,
    };
    if digits.is_empty() { Some(0) } else { decimal(digits)?.checked_mul(scale) }
}

/// A number where Redis takes leading zeros and a plus sign too.
pub(crate) fn decimal(word: &[u8]) -> Option<u64> {
    str::from_utf8(word).ok()?.parse().ok()
}

const NOT_MEMORY: &str = "argument must be a memory value";

fn within(number: i128, min: i128, max: i128) -> Result<i128, Invalid> {
    if (min..=max).contains(&number) {
        Ok(number)
    } else {
        Err(format!("argument must be between {min} and {max} inclusive").into())
    }
}

fn memory_or_percent(word: &[u8], if_neither: &'static str) -> Result<Vec<u8>, Invalid> {
    match (word.strip_suffix(b"%").and_then(parse_i64), parse_memory(word)) {
        (Some(0), _) => Ok(b"0".to_vec()),
        (Some(1..=100), _) => Ok(word.to_vec()),
        (Some(101..), _) => Err("percentage argument must be less or equal to 100".into()),
        (_, Some(bytes)) => Ok(bytes.to_string().into()),
        _ => Err(if_neither.into()),
    }
}

fn percentiles(words: &[Word]) -> Result<Vec<u8>, Invalid> {
    let spelt = words.iter().map(|word| match parse_f64(word) {
        Some(percentile @ 0.0..=100.0) => Ok(percentile.to_string()),
        Some(_) => Err("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]"),
        None => Err("Invalid latency-tracking-info-percentiles parameters"),
    });
    Ok(spelt.collect::<Result<Vec<_>, _>>()?.join(" ").into())
}
