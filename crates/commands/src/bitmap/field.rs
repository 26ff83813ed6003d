//! `BITFIELD` and `BITFIELD_RO`.

use ruddle_engine::args::Keyword;
use ruddle_engine::prelude::*;
use ruddle_text::parse_u64;
use ruddle_types::Str;
use ruddle_types::bitmap::{Field, FieldType, Overflow};
use smallvec::SmallVec;

use super::{SETBIT, offset_limit, parse_offset};

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64, Overflow),
    Increment(i64, Overflow),
}

struct Operations(SmallVec<[(Field, Action); 4]>);

impl Operations {
    fn parse(words: Args, offset_limit: u64) -> Result<Self> {
        let (mut operations, mut overflow) = (SmallVec::new(), Overflow::Wrap);
        let mut options = Options(words);
        while let Some(keyword) = options.keyword() {
            let field = |kind, offset| parse_field(kind, offset, offset_limit);
            match &*keyword {
                b"OVERFLOW" => overflow = parse_overflow(options.value()?)?,
                b"GET" => operations.push((field(options.value()?, options.value()?)?, Action::Get)),
                name @ (b"SET" | b"INCRBY") => {
                    let (kind, offset, number) = (options.value()?, options.value()?, options.value()?);
                    let action = if name == b"SET" { Action::Set } else { Action::Increment };
                    operations.push((field(kind, offset)?, action(number.integer()?, overflow)));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(Self(operations))
    }

    /// The length that the string must have for the writes, if there are any.
    fn len_to_write(&self) -> Option<usize> {
        self.0.iter().filter(|(_, action)| !matches!(action, Action::Get)).map(|(field, _)| field.len_to_hold()).max()
    }
}

fn parse_field(kind: &[u8], offset: &[u8], offset_limit: u64) -> Result<Field> {
    let kind = match kind {
        [b'i', bits @ ..] => parse_u64(bits).and_then(FieldType::signed),
        [b'u', bits @ ..] => parse_u64(bits).and_then(FieldType::unsigned),
        _ => None,
    };
    let kind = kind.ok_or(Error::new(
        "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.",
    ))?;
    let (steps, step) = offset.strip_prefix(b"#").map_or((offset, 1), |fields| (fields, kind.bits()));
    Ok(Field { kind, offset: parse_offset(steps, step, offset_limit)? })
}

fn parse_overflow(word: &[u8]) -> Result<Overflow> {
    match &*Keyword::new(word) {
        b"WRAP" => Ok(Overflow::Wrap),
        b"SAT" => Ok(Overflow::Saturate),
        b"FAIL" => Ok(Overflow::Fail),
        _ => Err(Error::new("ERR Invalid OVERFLOW type specified")),
    }
}

/// A request that only reads needs only the right to read.
pub fn find_key(args: Args, visit: &mut dyn FnMut(usize, KeyFlags)) {
    let reads = Operations::parse(&args[2..], u64::MAX).is_ok_and(|operations| operations.len_to_write().is_none());
    visit(1, if reads { RO | ACCESS } else { RW | ACCESS | UPDATE });
}

pub fn bitfield(cx: &mut Context, args: Args) -> Result {
    let operations = Operations::parse(&args[2..], offset_limit(cx))?;
    match operations.len_to_write() {
        Some(len) => write(cx, args[1], &operations, len),
        None => read(cx, args[1], &operations),
    }
}

pub fn bitfield_ro(cx: &mut Context, args: Args) -> Result {
    let operations = Operations::parse(&args[2..], offset_limit(cx))?;
    match operations.len_to_write() {
        Some(_) => Err(Error::new("ERR BITFIELD_RO only supports the GET subcommand")),
        None => read(cx, args[1], &operations),
    }
}

fn read(cx: &mut Context, key: &[u8], Operations(operations): &Operations) -> Result {
    let string = cx.db.read::<Str>(key)?;
    cx.reply.array(operations.len());
    for (field, _) in operations {
        let (range, field) = field.window();
        cx.reply.integer(string.map_or(0, |string| field.read(&string.part(range))));
    }
    Ok(())
}

fn write(cx: &mut Context, key: &[u8], Operations(operations): &Operations, len: usize) -> Result {
    let mut string = cx.db.edit_or_create::<Str>(key)?;
    let grows = string.len() < len;
    string.write_at(len, &[]);
    let mut changes = 0;
    cx.reply.array(operations.len());
    for &(field, action) in operations {
        let (range, field) = field.window();
        let mut bytes = SmallVec::<[u8; 9]>::from_slice(&string.part(range.clone()));
        let old = field.read(&bytes);
        let new = match action {
            Action::Get => {
                cx.reply.integer(old);
                continue;
            }
            Action::Set(value, overflow) => field.kind.assign(value, overflow),
            Action::Increment(amount, overflow) => field.kind.add(old, amount, overflow),
        };
        let Some(new) = new else {
            cx.reply.null();
            continue;
        };
        field.write(&mut bytes, new);
        string.write_at(range.start, &bytes);
        changes += usize::from(grows || new != old);
        cx.reply.integer(if matches!(action, Action::Set(..)) { old } else { new });
    }
    // The string grows even if every write fails. That has no event, but watchers and the log must learn of it.
    string.record(if changes > 0 { SETBIT } else { Event::UNNAMED }, changes.max(grows.into()));
    Ok(())
}
