//! Why a request fails.

use std::borrow::Cow;
use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The request makes no sense, or does not suit a row.
    Invalid(Cow<'static, str>),
    TimedOut,
    TooLarge,
}

impl Error {
    pub(crate) fn invalid(text: impl Into<Cow<'static, str>>) -> Self {
        Self::Invalid(text.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Invalid(text) => text,
            Self::TimedOut => "Timeout limit was reached",
            Self::TooLarge => "The aggregation needs more memory than one query may have",
        })
    }
}

impl std::error::Error for Error {}

/// The start of a user's text, for a message.
pub(crate) fn shown(text: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&text[..text.len().min(128)])
}
