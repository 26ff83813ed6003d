//! The arguments that `LMPOP`, `ZMPOP` and their blocking forms share: `numkeys key ... end [COUNT count]`.

use ruddle_engine::prelude::*;

pub struct MultiPop<'a, End> {
    pub keys: Args<'a>,
    pub end: End,
    pub count: usize,
}

impl<'a, End> MultiPop<'a, End> {
    pub fn parse(words: Args<'a>, parse_end: fn(&[u8]) -> Result<End>) -> Result<Self> {
        let (keys, rest) = words[1..].split_at_checked(parse_key_count(words[0])?).ok_or(Error::SYNTAX)?;
        let mut options = Options(rest);
        let (end, mut count) = (parse_end(options.value()?)?, None);
        while let Some(keyword) = options.keyword() {
            match &*keyword {
                b"COUNT" if count.is_none() => {
                    count = Some(options.value()?.at_least(1, Error::new("ERR count should be greater than 0"))?);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(Self { keys, end, count: count.unwrap_or(1) })
    }
}

pub fn parse_key_count(word: &[u8]) -> Result<usize> {
    word.at_least(1, Error::new("ERR numkeys should be greater than 0"))
}
