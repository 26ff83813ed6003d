//! The name of a script.

use sha1::{Digest, Sha1};

/// A SHA-1 digest in lower-case hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sha([u8; 40]);

impl Sha {
    pub fn of(bytes: &[u8]) -> Self {
        let mut digits = [0; 40];
        hex::encode_to_slice(Sha1::digest(bytes), &mut digits).expect("a digest is 20 bytes");
        Self(digits)
    }

    /// Takes any 40 bytes, in either case: what is not a digest is simply never found.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut digits: [u8; 40] = text.try_into().ok()?;
        digits.make_ascii_lowercase();
        Some(Self(digits))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}
