//! Reading options, with RediSearch's errors.

use ruddle_engine::args::Keyword;
use ruddle_engine::prelude::*;

/// An error that ends with a name in backquotes.
pub fn named_error(text: &str, name: &[u8]) -> Error {
    Error::quoting(&format!("{text} `"), name, "`")
}

/// Each method takes the name of the option whose arguments it reads.
pub trait Arguments<'a> {
    fn word_and_keyword(&mut self) -> Option<(&'a [u8], Keyword)>;

    /// Takes a keyword if it comes next.
    fn accept(&mut self, keyword: &str) -> bool;

    fn value_of(&mut self, option: &str) -> Result<&'a [u8]>;

    fn count_of(&mut self, option: &str) -> Result<usize>;

    /// A count, and so many words.
    fn list_of(&mut self, option: &str) -> Result<Args<'a>>;
}

fn too_few(option: &str) -> Error {
    Error::text(format!("Bad arguments for {option}: Expected an argument, but none provided"))
}

impl<'a> Arguments<'a> for Options<'a> {
    fn word_and_keyword(&mut self) -> Option<(&'a [u8], Keyword)> {
        self.0.split_off_first().map(|&word| (word, Keyword::new(word)))
    }

    fn accept(&mut self, keyword: &str) -> bool {
        let is_next = self.0.first().is_some_and(|word| word.is(keyword));
        self.0 = &self.0[usize::from(is_next)..];
        is_next
    }

    fn value_of(&mut self, option: &str) -> Result<&'a [u8]> {
        self.value().map_err(|_| too_few(option))
    }

    fn count_of(&mut self, option: &str) -> Result<usize> {
        let problem = match ruddle_text::parse_i64(self.value_of(option)?) {
            Some(count @ 0..) => return Ok(count as usize),
            Some(_) => "Value is outside acceptable bounds",
            None => "Could not convert argument to expected type",
        };
        Err(Error::text(format!("Bad arguments for {option}: {problem}")))
    }

    fn list_of(&mut self, option: &str) -> Result<Args<'a>> {
        let count = self.count_of(option)?;
        self.0.split_off(..count).ok_or_else(|| too_few(option))
    }
}
