//! A member of a set, as callers see it.

use std::hash::{Hash, Hasher};
use std::ops::Deref;

/// The bytes of a member. Those of a stored integer exist nowhere else, so they are carried along.
#[derive(Clone, Copy)]
pub struct Member<'a>(Text<'a>);

#[derive(Clone, Copy)]
enum Text<'a> {
    Borrowed(&'a [u8]),
    Digits(Digits),
}

/// Aligned, so that a member of either kind is copied in whole words.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Digits {
    bytes: [u8; 23],
    len: u8,
}

impl Member<'_> {
    #[inline]
    pub fn integer(number: i64) -> Self {
        let (mut buffer, mut bytes) = (itoa::Buffer::new(), [0; _]);
        let digits = buffer.format(number).as_bytes();
        bytes[..digits.len()].copy_from_slice(digits);
        Self(Text::Digits(Digits { bytes, len: digits.len() as u8 }))
    }
}

impl<'a> From<&'a [u8]> for Member<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(Text::Borrowed(bytes))
    }
}

impl Deref for Member<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Text::Borrowed(bytes) => bytes,
            Text::Digits(Digits { bytes, len }) => &bytes[..usize::from(*len)],
        }
    }
}

impl AsRef<[u8]> for Member<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Member<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Member<'_> {}

impl Hash for Member<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(self);
    }
}
