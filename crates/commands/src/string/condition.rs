//! Comparing a string with a value or a digest, and deleting on that condition.

use ruddle_engine::prelude::*;
use ruddle_types::{Entry, Str, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    DigestEqual,
    DigestNotEqual,
}

impl Comparison {
    pub fn of_keyword(keyword: &[u8]) -> Option<Self> {
        match keyword {
            b"IFEQ" => Some(Self::Equal),
            b"IFNE" => Some(Self::NotEqual),
            b"IFDEQ" => Some(Self::DigestEqual),
            b"IFDNE" => Some(Self::DigestNotEqual),
            _ => None,
        }
    }

    /// A missing key equals nothing.
    pub fn holds(self, current: Option<&Str>, operand: &[u8]) -> Result<bool> {
        let equal = match (current, self) {
            (None, _) => false,
            (Some(string), Self::Equal | Self::NotEqual) => string.bytes() == operand,
            (Some(string), _) if operand.len() == 16 => operand.is(&digest_of(string)),
            _ => return Err(Error::new("ERR must be exactly 16 hexadecimal characters")),
        };
        Ok(equal == matches!(self, Self::Equal | Self::DigestEqual))
    }
}

fn digest_of(string: &Str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(string.bytes()))
}

pub fn digest(cx: &mut Context, args: Args) -> Result {
    cx.reply.bulk_or_null(cx.db.read::<Str>(args[1])?.map(digest_of));
    Ok(())
}

pub fn delex(cx: &mut Context, args: Args) -> Result {
    let wanted = match args[2..] {
        [] => true,
        [keyword, operand] => match cx.db.find::<Entry>(args[1])?.map(Str::of) {
            None => false,
            Some(None) => return Err(Error::new("ERR Key should be of string type if conditions are specified")),
            Some(string) => Comparison::of_keyword(&keyword.to_ascii_uppercase())
                .ok_or(Error::new("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE"))?
                .holds(string, operand)?,
        },
        _ => return Err(Error::wrong_arity("delex")),
    };
    delete_if(cx, args[1], wanted)
}

pub fn delifeq(cx: &mut Context, args: Args) -> Result {
    let wanted = Comparison::Equal.holds(cx.db.find(args[1])?, args[2])?;
    delete_if(cx, args[1], wanted)
}

fn delete_if(cx: &mut Context, key: &[u8], wanted: bool) -> Result {
    let deleted = wanted && cx.db.delete(key);
    if deleted {
        cx.db.log_as(&[b"DEL", key]);
    }
    cx.reply.flag(deleted);
    Ok(())
}
