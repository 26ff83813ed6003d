//! The arguments of the commands that take `FIELDS numfields field ...`. Redis parses them in three ways.

use ruddle_engine::args::{Keyword, TimeForm, invalid_expire_time};
use ruddle_engine::prelude::*;
use ruddle_types::UnixMs;
use ruddle_types::hash::Lifetime;

/// Redis's limit, in the year 4199.
pub const LATEST_DEADLINE: UnixMs = UnixMs((1 << 46) - 1);

const REPEATED_FIELDS: Error = Error::new("ERR FIELDS keyword specified multiple times");
const MISSING_FIELDS: Error = Error::new("ERR missing FIELDS argument");

fn unknown(word: &[u8]) -> Error {
    Error::quoting("ERR unknown argument: ", word, "").with_kind(ErrorKind::NotUnderstood)
}

fn parse_deadline(command: &[u8], amount: &[u8], form: TimeForm, now: UnixMs) -> Result<UnixMs> {
    let amount = amount.integer()?;
    if amount < 0 {
        return Err(Error::new("ERR invalid expire time, must be >= 0"));
    }
    form.deadline(amount, now)
        .filter(|&deadline| deadline <= LATEST_DEADLINE)
        .ok_or_else(|| invalid_expire_time(command))
}

/// Takes a count off the front of `rest`, and then `words_each` words for each of that many fields.
fn take_counted<'a>(rest: &mut Args<'a>, words_each: usize, bad_count: Error) -> Result<Args<'a>> {
    const TOO_FEW: Error = Error::new("ERR wrong number of arguments");
    let count = rest.split_off_first().ok_or(TOO_FEW)?.at_least(1, bad_count.clone())?;
    if count > i32::MAX as usize {
        return Err(bad_count);
    }
    rest.split_off(..count * words_each).ok_or(TOO_FEW)
}

/// The fields of a command that has no other options.
pub fn only_fields<'a>(origin: Origin, args: Args<'a>) -> Result<Args<'a>> {
    // Valkey takes any word here, and logs it as it came.
    if !args[2].is("FIELDS") && !origin.is_replay() {
        return Err(Error::new("ERR Mandatory argument FIELDS is missing or not at the right position"));
    }
    if args[3].at_least(1, Error::new("ERR Number of fields must be a positive integer"))? != args.len() - 4 {
        return Err(Error::new("ERR The `numfields` parameter must match the number of arguments"));
    }
    Ok(&args[4..])
}

/// When `HEXPIRE` changes a deadline. Having none counts as the latest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Always,
    HasNone,
    HasOne,
    Later,
    Sooner,
}

impl Condition {
    pub fn allows(self, old: Option<UnixMs>, new: UnixMs) -> bool {
        match self {
            Self::Always => true,
            Self::HasNone => old.is_none(),
            Self::HasOne => old.is_some(),
            Self::Later => old.is_some_and(|old| new > old),
            Self::Sooner => old.is_none_or(|old| new < old),
        }
    }
}

pub struct ExpireArgs<'a> {
    pub deadline: UnixMs,
    pub condition: Condition,
    pub names: Args<'a>,
}

impl<'a> ExpireArgs<'a> {
    pub fn parse(args: Args<'a>, form: TimeForm, now: UnixMs) -> Result<Self> {
        let deadline = parse_deadline(args[0], args[2], form, now)?;
        let (mut rest, mut names, mut condition, mut conflict) = (&args[3..], None, Condition::Always, false);
        while let Some(word) = rest.split_off_first() {
            let given = match &*Keyword::new(word) {
                b"NX" => Condition::HasNone,
                b"XX" => Condition::HasOne,
                b"GT" => Condition::Later,
                b"LT" => Condition::Sooner,
                b"FIELDS" if names.is_some() => return Err(REPEATED_FIELDS),
                b"FIELDS" if rest.len() < 2 => {
                    return Err(Error::new("ERR FIELDS requires at least numfields and one field argument"));
                }
                b"FIELDS" => {
                    let bad_count = Error::new("ERR Parameter `numFields` should be greater than 0");
                    names = Some(take_counted(&mut rest, 1, bad_count)?);
                    continue;
                }
                _ => return Err(unknown(word)),
            };
            conflict |= condition != Condition::Always && condition != given;
            condition = given;
        }
        let names = names.ok_or(MISSING_FIELDS)?;
        if conflict {
            return Err(Error::new("ERR Multiple condition flags specified"));
        }
        Ok(Self { deadline, condition, names })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Get,
    Set,
}

/// The arguments of `HGETEX` and `HSETEX`.
pub struct AccessArgs<'a> {
    pub lifetime: Option<Lifetime>,
    /// Whether all the fields must exist, or none.
    pub must_exist: Option<bool>,
    /// Names, or names and values in turn.
    pub fields: Args<'a>,
}

impl<'a> AccessArgs<'a> {
    pub fn parse(args: Args<'a>, access: Access, now: UnixMs) -> Result<Self> {
        let (command, words_each, untimed_option, untimed_lifetime) = match access {
            Access::Get => ("hgetex", 1, "PERSIST", Lifetime::Unlimited),
            Access::Set => ("hsetex", 2, "KEEPTTL", Lifetime::Unchanged),
        };
        let (mut rest, mut fields, mut lifetime, mut must_exist) = (&args[2..], None, None, None);
        while let Some(word) = rest.split_off_first() {
            let keyword = Keyword::new(word);
            let form = TimeForm::of_keyword(&keyword);
            match &*keyword {
                b"FIELDS" if fields.is_some() => return Err(REPEATED_FIELDS),
                b"FIELDS" if rest.is_empty() => return Err(Error::wrong_arity(command)),
                b"FIELDS" => {
                    fields = Some(take_counted(&mut rest, words_each, Error::new("ERR invalid number of fields"))?);
                }
                b"FNX" | b"FXX" if access == Access::Set => {
                    if must_exist.is_some() {
                        return Err(Error::new("ERR Only one of FXX or FNX arguments can be specified"));
                    }
                    must_exist = Some(word.is("FXX"));
                }
                _ if form.is_none() && !word.is(untimed_option) => return Err(unknown(word)),
                _ if lifetime.is_some() => {
                    let choices = format!("EX, PX, EXAT, PXAT or {untimed_option}");
                    return Err(Error::text(format!("ERR Only one of {choices} arguments can be specified")));
                }
                _ => {
                    lifetime = Some(match form {
                        Some(form) => {
                            let amount = rest.split_off_first().ok_or(Error::new("ERR missing expire time"))?;
                            Lifetime::Until(parse_deadline(args[0], amount, form, now)?)
                        }
                        None => untimed_lifetime,
                    });
                }
            }
        }
        Ok(Self { lifetime, must_exist, fields: fields.ok_or(MISSING_FIELDS)? })
    }
}
