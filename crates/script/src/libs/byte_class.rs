//! The parts of a Lua pattern that match one byte.

/// For each byte, a bit for each letter whose class has it: bit 0 for `%a`, and so on.
static LETTERS_OF: [u32; 256] = {
    let (mut table, mut index) = ([0; 256], 0);
    while index < table.len() {
        let byte = index as u8;
        table[index] = bit_if(b'a', byte.is_ascii_alphabetic())
            | bit_if(b'c', byte.is_ascii_control())
            | bit_if(b'd', byte.is_ascii_digit())
            | bit_if(b'l', byte.is_ascii_lowercase())
            | bit_if(b'p', byte.is_ascii_punctuation())
            | bit_if(b's', matches!(byte, b' ' | b'\t'..=b'\r'))
            | bit_if(b'u', byte.is_ascii_uppercase())
            | bit_if(b'w', byte.is_ascii_alphanumeric())
            | bit_if(b'x', byte.is_ascii_hexdigit())
            | bit_if(b'z', byte == 0);
        index += 1;
    }
    table
};

const fn bit_if(letter: u8, is_member: bool) -> u32 {
    (is_member as u32) << (letter - b'a')
}

#[derive(Clone, Copy)]
pub enum Class<'a> {
    Any,
    Byte(u8),
    /// A `%` and a letter, with the letter's bit. A capital stands for the complement.
    Named {
        bit: u32,
        is_complement: bool,
    },
    /// What stands between the brackets.
    Set(&'a [u8]),
}

impl Class<'_> {
    /// What a `%` makes of the byte after it.
    #[inline]
    fn escaped(letter: u8) -> Self {
        match letter.to_ascii_lowercase() {
            name @ (b'a' | b'c' | b'd' | b'l' | b'p' | b's' | b'u' | b'w' | b'x' | b'z') => {
                Self::Named { bit: bit_if(name, true), is_complement: name != letter }
            }
            _ => Self::Byte(letter),
        }
    }

    #[inline(always)]
    pub fn matches(self, byte: u8) -> bool {
        match self {
            Self::Any => true,
            Self::Byte(expected) => byte == expected,
            Self::Named { bit, is_complement } => (LETTERS_OF[usize::from(byte)] & bit != 0) != is_complement,
            Self::Set([b'^', members @ ..]) => !set_contains(members, byte),
            Self::Set(members) => set_contains(members, byte),
        }
    }

    /// The offset of the first byte that matches.
    #[inline]
    pub fn find(self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Byte(byte) => memchr::memchr(byte, text),
            _ => text.iter().position(|&byte| self.matches(byte)),
        }
    }

    /// How many bytes at the start of `text` match.
    #[inline]
    pub fn count_leading(self, text: &[u8]) -> usize {
        let first_other = match self {
            Self::Any => None,
            Self::Set(&[b'^', byte]) => memchr::memchr(byte, text),
            _ => text.iter().position(|&byte| !self.matches(byte)),
        };
        first_other.unwrap_or(text.len())
    }
}

fn set_contains(mut members: &[u8], byte: u8) -> bool {
    loop {
        let (found, rest) = match members {
            [] => return false,
            [b'%', letter, rest @ ..] => (Class::escaped(*letter).matches(byte), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if found {
            return true;
        }
        members = rest;
    }
}

/// Splits the class at the start of a pattern from the rest.
#[inline]
pub fn split_class(pattern: &[u8]) -> Result<(Class<'_>, &[u8]), &'static str> {
    match pattern {
        [] | [b'%'] => Err("malformed pattern (ends with '%')"),
        [b'%', letter, rest @ ..] => Ok((Class::escaped(*letter), rest)),
        [b'.', rest @ ..] => Ok((Class::Any, rest)),
        [b'[', rest @ ..] => {
            // The first member may be a `]`.
            let mut end = usize::from(rest.first() == Some(&b'^'));
            loop {
                end += if *rest.get(end).ok_or("malformed pattern (missing ']')")? == b'%' { 2 } else { 1 };
                if rest.get(end) == Some(&b']') {
                    return Ok((Class::Set(&rest[..end]), &rest[end + 1..]));
                }
            }
        }
        [byte, rest @ ..] => Ok((Class::Byte(*byte), rest)),
    }
}
