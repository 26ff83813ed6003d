//! The arguments of a request that are still to be read.

use ruddle_text::{parse_f64, parse_u64};

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct Words<'a>(pub &'a [&'a [u8]]);

impl<'a> Words<'a> {
    pub fn peek(&self) -> Option<&'a [u8]> {
        self.0.first().copied()
    }

    pub fn take(&mut self) -> Option<&'a [u8]> {
        self.0.split_off_first().copied()
    }

    /// Passes the next word if it is this one, in any case.
    pub fn accept(&mut self, keyword: &str) -> bool {
        self.peek().is_some_and(|word| word.eq_ignore_ascii_case(keyword.as_bytes())) && self.take().is_some()
    }

    pub fn value(&mut self, option: &str) -> Result<&'a [u8]> {
        self.take().ok_or_else(|| bad(option, "Expected an argument, but none provided"))
    }

    pub fn count(&mut self, option: &str) -> Result<usize> {
        let count = parse_u64(self.value(option)?).and_then(|count| usize::try_from(count).ok());
        count.ok_or_else(|| bad(option, NOT_CONVERTED))
    }

    pub fn number(&mut self, option: &str) -> Result<f64> {
        parse_f64(self.value(option)?).ok_or_else(|| bad(option, NOT_CONVERTED))
    }

    /// A count, and then that many words.
    pub fn counted(&mut self, option: &str) -> Result<Self> {
        let count = self.count(option)?;
        self.0.split_off(..count).map(Self).ok_or_else(|| bad(option, "Expected an argument, but none provided"))
    }
}

const NOT_CONVERTED: &str = "Could not convert argument to expected type";

pub(crate) fn bad(option: &str, reason: &str) -> Error {
    Error::invalid(format!("Bad arguments for {option}: {reason}"))
}
