//! The bytes with which a match of a Lua pattern can begin, so that a search tries no other offset.

use super::byte_class::{Class, split_class};

/// Bytes that are passed over between two looks at the work budget.
const LONGEST_SKIP: usize = 1024;

/// A longer set costs too much for each byte.
const LONGEST_SET: usize = 32;

#[derive(Clone, Copy)]
pub enum Opening<'a> {
    /// None: the pattern matches only at the end of the subject.
    Nothing,
    One(Class<'a>),
    Either(Class<'a>, Class<'a>),
    Unknown,
}

fn is_costly(class: Class<'_>) -> bool {
    matches!(class, Class::Set(set) if set.len() > LONGEST_SET)
}

impl<'a> Opening<'a> {
    /// It looks past captures, so ask only once a try has shown that they raise no error.
    #[inline]
    pub fn of(mut pattern: &'a [u8]) -> Self {
        let mut optional = None;
        loop {
            let required = match pattern {
                [b'(' | b')', rest @ ..] => {
                    pattern = rest;
                    continue;
                }
                [b'$'] => return optional.map_or(Self::Nothing, Self::One),
                [b'%', b'b', open, _, ..] => Class::Byte(*open),
                [b'%', b'b' | b'f' | b'0'..=b'9', ..] => return Self::Unknown,
                _ => match split_class(pattern) {
                    Ok((class, _)) if is_costly(class) => return Self::Unknown,
                    Ok((class, [b'*' | b'?' | b'-', rest @ ..])) if optional.is_none() => {
                        (optional, pattern) = (Some(class), rest);
                        continue;
                    }
                    Ok((_, [b'*' | b'?' | b'-', ..])) | Err(_) => return Self::Unknown,
                    Ok((class, _)) => class,
                },
            };
            return optional.map_or(Self::One(required), |optional| Self::Either(optional, required));
        }
    }

    #[inline(always)]
    fn admits(self, byte: u8) -> bool {
        match self {
            Self::Nothing => false,
            Self::One(class) => class.matches(byte),
            Self::Either(first, second) => first.matches(byte) || second.matches(byte),
            Self::Unknown => true,
        }
    }

    /// How many bytes at the start of `text` are of a class and begin no match, up to [`LONGEST_SKIP`].
    #[inline]
    pub fn skip_forward(self, text: &[u8], over: Class<'_>) -> usize {
        let text = &text[..text.len().min(LONGEST_SKIP)];
        match (self, over) {
            (Self::Nothing, Class::Any) => text.len(),
            (Self::One(class), Class::Any) => class.find(text).unwrap_or(text.len()),
            _ if is_costly(over) => 0,
            _ => text.iter().take_while(|&&byte| !self.admits(byte) && over.matches(byte)).count(),
        }
    }

    /// How many bytes at the end of `text` begin no match, up to [`LONGEST_SKIP`].
    #[inline]
    pub fn skip_back(self, text: &[u8]) -> usize {
        text.iter().rev().take(LONGEST_SKIP).take_while(|&&byte| !self.admits(byte)).count()
    }
}
