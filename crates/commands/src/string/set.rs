//! Storing whole strings.

use ruddle_engine::args::TimeForm;
use ruddle_engine::prelude::*;
use ruddle_keyspace::NewDeadline;

use super::condition::Comparison;
use super::expiry::ExpiryOption;

const SET: Event = Event::string("set");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Absent,
    Present,
    Compared(Comparison),
}

#[derive(Default)]
struct SetOptions<'a> {
    condition: Option<Condition>,
    operand: &'a [u8],
    get: bool,
    expiry: ExpiryOption<'a>,
}

impl<'a> SetOptions<'a> {
    fn parse(args: Args<'a>) -> Result<Self> {
        let (mut set, mut options) = (Self::default(), Options(args));
        while let Some(keyword) = options.keyword() {
            match (&*keyword, Comparison::of_keyword(&keyword)) {
                (b"NX", _) => set.add_condition(Condition::Absent)?,
                (b"XX", _) => set.add_condition(Condition::Present)?,
                (b"GET", _) => set.get = true,
                (_, Some(comparison)) => {
                    set.add_condition(Condition::Compared(comparison))?;
                    set.operand = options.value()?;
                }
                _ => set.expiry.parse(&keyword, &mut options, b"KEEPTTL")?,
            }
        }
        Ok(set)
    }

    /// A condition may be repeated, but not mixed with another.
    fn add_condition(&mut self, condition: Condition) -> Result {
        if self.condition.is_some_and(|earlier| earlier != condition) {
            return Err(Error::SYNTAX);
        }
        self.condition = Some(condition);
        Ok(())
    }

    fn allows(&self, cx: &mut Context, key: &[u8]) -> Result<bool> {
        match self.condition {
            None => Ok(true),
            Some(Condition::Absent) => Ok(!cx.db.exists(key)),
            Some(Condition::Present) => Ok(cx.db.exists(key)),
            Some(Condition::Compared(comparison)) => comparison.holds(cx.db.find(key)?, self.operand),
        }
    }
}

/// `SET` reads its key only with `GET` or a comparison.
pub fn find_key(args: Args, visit: &mut dyn FnMut(usize, KeyFlags)) {
    let reads = |options: SetOptions| options.get || matches!(options.condition, Some(Condition::Compared(_)));
    visit(1, if SetOptions::parse(&args[3..]).is_ok_and(reads) { RW | ACCESS | UPDATE } else { OW | UPDATE });
}

/// Ruddle logs no conditions, but a Redis further up a chain does.
pub fn for_peer(args: Args, replica: Identity) -> Verdict {
    let is_old = |options: SetOptions| !options.get && !matches!(options.condition, Some(Condition::Compared(_)));
    let is_known = args.len() == 3 || replica.is_among(Peers::redis(8, 4));
    Verdict::send_if(is_known || SetOptions::parse(&args[3..]).is_ok_and(is_old))
}

pub fn set(cx: &mut Context, args: Args) -> Result {
    if let [_, key, value] = args {
        cx.db.put_string(key, value, NewDeadline::Clear, SET);
        cx.reply.ok();
        return Ok(());
    }
    let options = SetOptions::parse(&args[3..])?;
    let deadline = options.expiry.resolve(args[0], cx.db.now(), NewDeadline::Clear)?;
    if options.get {
        super::get::get(cx, args)?;
    }
    let allowed = options.allows(cx, args[1])?;
    if allowed {
        store(cx, args[1], args[2], deadline);
    }
    match (options.get, allowed) {
        (true, _) => {}
        (false, true) => cx.reply.ok(),
        (false, false) => cx.reply.null(),
    }
    Ok(())
}

/// Stores a string, and logs that as a `SET` that depends on neither the time nor the old value.
pub fn store(cx: &mut Context, key: &[u8], value: &[u8], deadline: NewDeadline) {
    if matches!(deadline, NewDeadline::At(deadline) if cx.db.has_come(deadline)) {
        if cx.db.delete(key) {
            cx.db.log_as(&[b"DEL", key]);
        }
        return;
    }
    cx.db.put_string(key, value, deadline, SET);
    if let NewDeadline::At(_) = deadline {
        cx.db.announce(key, Event::EXPIRE);
    }
    log_set(cx, key, value, deadline);
}

#[inline]
pub fn log_set(cx: &mut Context, key: &[u8], value: &[u8], deadline: NewDeadline) {
    match deadline {
        _ if !cx.db.is_logging() => {}
        NewDeadline::Clear => cx.db.log_as(&[b"SET", key, value]),
        NewDeadline::Keep => cx.db.log_as(&[b"SET", key, value, b"KEEPTTL"]),
        NewDeadline::At(at) => {
            cx.db.log_as(&[b"SET", key, value, b"PXAT", itoa::Buffer::new().format(at.0).as_bytes()])
        }
    }
}

pub fn set_expiring(cx: &mut Context, args: Args, form: TimeForm) -> Result {
    let deadline = ExpiryOption::Timed(form, args[2]).resolve(args[0], cx.db.now(), NewDeadline::Clear)?;
    store(cx, args[1], args[3], deadline);
    cx.reply.ok();
    Ok(())
}

pub fn getset(cx: &mut Context, args: Args) -> Result {
    super::get::get(cx, args)?;
    store(cx, args[1], args[2], NewDeadline::Clear);
    Ok(())
}

fn pairs<'a>(args: Args<'a>, command: &str) -> Result<&'a [[&'a [u8]; 2]]> {
    match args[1..].as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(Error::wrong_arity(command)),
    }
}

fn put_all(cx: &mut Context, pairs: &[[&[u8]; 2]]) {
    cx.db.for_each_key(pairs, |db, [key, value]| db.put_string(key, value, NewDeadline::Clear, SET));
}

pub fn mset(cx: &mut Context, args: Args) -> Result {
    put_all(cx, pairs(args, "mset")?);
    cx.reply.ok();
    Ok(())
}

pub fn msetnx(cx: &mut Context, args: Args) -> Result {
    let pairs = pairs(args, "msetnx")?;
    let all_absent = !pairs.iter().any(|[key, _]| cx.db.exists(key));
    if all_absent {
        put_all(cx, pairs);
    }
    cx.reply.flag(all_absent);
    Ok(())
}

pub fn msetex(cx: &mut Context, args: Args) -> Result {
    let count = args[1].integer_in(1..=i32::MAX.into()).map_err(|_| Error::new("ERR invalid numkeys value"))?;
    let (pairs, rest) =
        args[2..].split_at_checked(count as usize * 2).ok_or(Error::new("ERR wrong number of key-value pairs"))?;
    let options = SetOptions::parse(rest)?;
    if options.get || matches!(options.condition, Some(Condition::Compared(_))) {
        return Err(Error::SYNTAX);
    }
    let deadline = options.expiry.resolve(args[0], cx.db.now(), NewDeadline::Clear)?;
    let pairs = pairs.as_chunks().0;
    let allowed = pairs.iter().all(|[key, _]| options.allows(cx, key) == Ok(true));
    if allowed {
        for [key, value] in pairs {
            store(cx, key, value, deadline);
        }
    }
    cx.reply.flag(allowed);
    Ok(())
}
