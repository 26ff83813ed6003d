//! Setting, reading and removing a key's expiry.

use ruddle_engine::args::{Keyword, TimeForm, invalid_expire_time};
use ruddle_engine::prelude::*;
use ruddle_types::{Entry, UnixMs};

#[derive(Default)]
struct Conditions {
    none_set: bool,
    one_set: bool,
    later: bool,
    earlier: bool,
}

impl Conditions {
    fn parse(args: Args) -> Result<Self> {
        let mut asked = Self::default();
        for &option in args {
            match &*Keyword::new(option) {
                b"NX" => asked.none_set = true,
                b"XX" => asked.one_set = true,
                b"GT" => asked.later = true,
                b"LT" => asked.earlier = true,
                _ => {
                    return Err(
                        Error::quoting("ERR Unsupported option ", option, "").with_kind(ErrorKind::NotUnderstood)
                    );
                }
            }
        }
        if asked.none_set && (asked.one_set || asked.later || asked.earlier) {
            return Err(Error::new("ERR NX and XX, GT or LT options at the same time are not compatible"));
        }
        if asked.later && asked.earlier {
            return Err(Error::new("ERR GT and LT options at the same time are not compatible"));
        }
        Ok(asked)
    }

    /// A key without a deadline counts as expiring later than any.
    fn allow(&self, old: Option<UnixMs>, new: UnixMs) -> bool {
        match old {
            None => !self.one_set && !self.later,
            Some(old) => !(self.none_set || (self.later && new <= old) || (self.earlier && new >= old)),
        }
    }
}

/// Ruddle logs no conditions, but a Redis further up a chain does. They were met, or it would not have logged the
/// command.
pub fn for_peer(args: Args, replica: Identity) -> Verdict {
    if args.len() == 3 || replica.is_among(Peers::redis(7, 0)) {
        Verdict::Send
    } else {
        Verdict::SendWithout(3..args.len())
    }
}

pub fn expire(cx: &mut Context, args: Args, form: TimeForm) -> Result {
    let conditions = Conditions::parse(&args[3..])?;
    let deadline = form.deadline(args[2].integer()?, cx.db.now()).ok_or_else(|| invalid_expire_time(args[0]))?;
    let allowed = cx.db.find::<Entry>(args[1])?.is_some_and(|entry| conditions.allow(entry.deadline(), deadline));
    if allowed {
        expire_at(cx, args[1], deadline);
    }
    cx.reply.flag(allowed);
    Ok(())
}

/// Gives a key a deadline or, if that has come, deletes it. Either is logged.
pub fn expire_at(cx: &mut Context, key: &[u8], deadline: UnixMs) {
    if cx.db.has_come(deadline) {
        if cx.db.delete(key) {
            cx.db.log_as(&[b"DEL", key]);
        }
        return;
    }
    let Ok(Some(mut entry)) = cx.db.edit::<Entry>(key) else { return };
    entry.set_deadline(Some(deadline));
    entry.record(Event::EXPIRE, 1);
    drop(entry);
    if cx.db.is_logging() {
        cx.db.log_as(&[b"PEXPIREAT", key, itoa::Buffer::new().format(deadline.0).as_bytes()]);
    }
}

/// Removes a key's deadline, and returns whether it had one.
pub fn persist_key(cx: &mut Context, key: &[u8]) -> bool {
    let entry = cx.db.edit::<Entry>(key).ok().flatten();
    let Some(mut entry) = entry.filter(|entry| entry.deadline().is_some()) else { return false };
    entry.set_deadline(None);
    entry.record(Event::PERSIST, 1);
    true
}

pub fn persist(cx: &mut Context, args: Args) -> Result {
    let removed = persist_key(cx, args[1]);
    cx.reply.flag(removed);
    Ok(())
}

pub fn ttl(cx: &mut Context, args: Args, form: TimeForm) -> Result {
    let (unit, base) = form.unit_and_base(cx.db.now());
    cx.reply.integer(match cx.db.inspect(args[1]).map(Entry::deadline) {
        None => -2,
        Some(None) => -1,
        Some(Some(deadline)) => {
            let left = deadline.0.saturating_sub(base).max(0);
            left / unit + i64::from(left % unit * 2 >= unit)
        }
    });
    Ok(())
}
