//! The deadlines of fields.

use ruddle_engine::args::TimeForm;
use ruddle_engine::prelude::*;
use ruddle_keyspace::{Edit, Txn};
use ruddle_types::hash::{Field, Lifetime};
use ruddle_types::packed::PackLimits;
use ruddle_types::{Hash, UnixMs};

use super::field_args::{Access, AccessArgs, ExpireArgs, only_fields};
use super::write::{self, Names, log_deleted};
use super::{HDEL, HSET};

const HEXPIRE: Event = Event::hash("hexpire");

// The replies for one field.
const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const CONDITION_NOT_MET: i64 = 0;
const CHANGED: i64 = 1;
const DELETED: i64 = 2;

/// What a command does to each field that it picks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FieldAction {
    Persist,
    Expire(UnixMs),
    Delete,
}

impl FieldAction {
    fn at(deadline: UnixMs, db: &Txn) -> Self {
        if db.has_come(deadline) { Self::Delete } else { Self::Expire(deadline) }
    }

    /// Applies the action to the named fields that `pick` accepts, and returns their names.
    ///
    /// `pick` is called once for each name, with `None` for a missing field, so that it can write the reply.
    fn apply<'a>(
        self,
        hash: Option<Edit<Hash>>,
        names: Args<'a>,
        mut pick: impl FnMut(Option<Field>) -> bool,
    ) -> Names<'a> {
        let mut picked = Names::new();
        let Some(mut hash) = hash else {
            for _ in names {
                pick(None);
            }
            return picked;
        };
        hash.expire_fields(names.iter().copied());
        let (event, deadline) = match self {
            Self::Persist => (Event::hash("hpersist"), None),
            Self::Expire(deadline) => (HEXPIRE, Some(deadline)),
            Self::Delete => (HDEL, None),
        };
        for &name in names {
            if pick(hash.get(name)) {
                if self == Self::Delete {
                    hash.remove(name);
                } else {
                    hash.set_field_deadline(name, deadline);
                }
                picked.push(name);
            }
        }
        hash.record_fields(event, picked.len(), &picked);
        picked
    }

    fn log(self, db: &mut Txn, key: &[u8], names: Args) {
        match self {
            Self::Persist => log_fields(db, &[b"HPERSIST", key], names.len(), names),
            Self::Expire(deadline) => {
                let mut time = itoa::Buffer::new();
                log_fields(db, &[b"HPEXPIREAT", key, time.format(deadline.0).as_bytes()], names.len(), names);
            }
            Self::Delete => log_deleted(db, key, names),
        }
    }
}

/// Redis changes the encoding even if no field then gets a deadline.
fn allow_deadlines<'t, 'k>(mut hash: Edit<'t, 'k, Hash>) -> Edit<'t, 'k, Hash> {
    hash.allow_deadlines();
    hash
}

/// Logs `command FIELDS count words`, unless there are no fields.
pub fn log_fields(db: &mut Txn, command: Args, count: usize, words: Args) {
    if count > 0 && db.is_logging() {
        db.log_as(&[command, &[b"FIELDS", itoa::Buffer::new().format(count).as_bytes()], words].concat());
    }
}

pub fn hexpire(cx: &mut Context, args: Args, form: TimeForm) -> Result {
    cx.db.find::<Hash>(args[1])?;
    let ExpireArgs { deadline, condition, names } = ExpireArgs::parse(args, form, cx.db.now())?;
    let action = FieldAction::at(deadline, cx.db);
    cx.reply.array(names.len());
    let changed = action.apply(cx.db.edit(args[1])?.map(allow_deadlines), names, |field| {
        let code = match field {
            None => NO_FIELD,
            Some(field) if !condition.allows(field.deadline, deadline) => CONDITION_NOT_MET,
            Some(_) if action == FieldAction::Delete => DELETED,
            Some(_) => CHANGED,
        };
        cx.reply.integer(code);
        matches!(code, CHANGED | DELETED)
    });
    action.log(cx.db, args[1], &changed);
    Ok(())
}

pub fn hpersist(cx: &mut Context, args: Args) -> Result {
    let (hash, names) = (cx.db.edit(args[1])?, only_fields(cx.origin, args)?);
    cx.reply.array(names.len());
    FieldAction::Persist.apply(hash, names, |field| {
        let code = match field {
            None => NO_FIELD,
            Some(field) if field.deadline.is_none() => NO_DEADLINE,
            Some(_) => CHANGED,
        };
        cx.reply.integer(code);
        code == CHANGED
    });
    Ok(())
}

pub fn httl(cx: &mut Context, args: Args, form: TimeForm) -> Result {
    let (unit, base) = form.unit_and_base(cx.db.now());
    let (hash, names) = (cx.db.read_hash(args[1])?, only_fields(cx.origin, args)?);
    let rounded_up = |deadline: UnixMs| (deadline.0 - base).saturating_add(unit - 1) / unit;
    cx.reply.array(names.len());
    for name in names {
        let field = hash.and_then(|hash| hash.get(name));
        cx.reply.integer(field.map_or(NO_FIELD, |field| field.deadline.map_or(NO_DEADLINE, rounded_up)));
    }
    Ok(())
}

pub fn hgetex(cx: &mut Context, args: Args) -> Result {
    cx.db.find::<Hash>(args[1])?;
    let AccessArgs { lifetime, fields: names, .. } = AccessArgs::parse(args, Access::Get, cx.db.now())?;
    let action = match lifetime {
        Some(Lifetime::Until(deadline)) => FieldAction::at(deadline, cx.db),
        _ => FieldAction::Persist,
    };
    cx.reply.array(names.len());
    let hash = cx.db.edit(args[1])?.map(|hash| if lifetime.is_some() { allow_deadlines(hash) } else { hash });
    let changed = action.apply(hash, names, |field| {
        cx.reply.bulk_or_null(field.map(|field| field.value));
        lifetime.is_some() && field.is_some_and(|field| action != FieldAction::Persist || field.deadline.is_some())
    });
    action.log(cx.db, args[1], &changed);
    Ok(())
}

pub fn hsetex(cx: &mut Context, args: Args) -> Result {
    let AccessArgs { lifetime, must_exist, fields: pairs } = AccessArgs::parse(args, Access::Set, cx.db.now())?;
    let (key, lifetime) = (args[1], lifetime.unwrap_or(Lifetime::Unlimited));
    let is_over = matches!(lifetime, Lifetime::Until(deadline) if cx.db.has_come(deadline));
    let names = pairs.iter().copied().step_by(2);
    let mut hash = cx.db.edit_or_create::<Hash>(key)?;
    hash.expire_fields(names.clone());
    let is_allowed = must_exist.is_none_or(|wanted| names.clone().all(|name| hash.get(name).is_some() == wanted));
    cx.reply.flag(is_allowed);
    if !is_allowed {
        return Ok(());
    }
    if is_over {
        let names = set_and_delete(hash, pairs, lifetime, cx.settings.hash_limits());
        log_deleted(cx.db, key, &names);
        return Ok(());
    }
    write::set_pairs(&mut hash, pairs, lifetime, cx.settings.hash_limits());
    if let Lifetime::Until(_) = lifetime {
        hash.announce_fields(HEXPIRE, names);
    }
    drop(hash);
    write::log_set(cx.db, key, pairs, lifetime);
    Ok(())
}

/// With a deadline that has come, each field is still set before it goes, which shows in events and in the encoding.
fn set_and_delete<'a>(mut hash: Edit<Hash>, pairs: Args<'a>, lifetime: Lifetime, limits: PackLimits) -> Names<'a> {
    let mut names = Names::new();
    hash.reserve(pairs.len() / 2, limits);
    for &[name, value] in pairs.as_chunks().0 {
        hash.set(name, value, lifetime, limits);
        hash.remove(name);
        names.push(name);
    }
    for event in [HSET, HDEL] {
        hash.record_fields(event, names.len(), &names);
    }
    names
}
