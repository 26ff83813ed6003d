//! Setting and deleting fields.

use ruddle_engine::prelude::*;
use ruddle_keyspace::{Edit, Txn};
use ruddle_text::LongDouble;
use ruddle_types::Hash;
use ruddle_types::hash::Lifetime;
use ruddle_types::packed::PackLimits;
use smallvec::SmallVec;

use super::expiry::log_fields;
use super::field_args::{LATEST_DEADLINE, only_fields};
use super::{HDEL, HSET};

/// The fields that a command has changed.
pub type Names<'a> = SmallVec<[&'a [u8]; 8]>;

/// Sets fields from names and values that alternate, and returns how many of the fields are new.
#[inline]
pub fn set_pairs(hash: &mut Edit<Hash>, pairs: Args, lifetime: Lifetime, limits: PackLimits) -> usize {
    hash.expire_fields(pairs.iter().copied().step_by(2));
    let (pairs, fields) = (pairs.as_chunks().0, &mut **hash);
    fields.reserve(pairs.len(), limits);
    let mut added = 0;
    for [name, value] in pairs {
        added += usize::from(fields.set(name, value, lifetime, limits));
    }
    hash.record_fields(HSET, pairs.len(), pairs.iter().map(|[name, _]| name));
    added
}

/// Logs fields that have been set as `HSET`, and then their deadlines. More peers know those commands than `HSETEX`.
pub fn log_set(db: &mut Txn, key: &[u8], pairs: Args, lifetime: Lifetime) {
    if !db.is_logging() {
        return;
    }
    db.log_as(&[&[b"HSET", key], pairs].concat());
    let hash = db.peek::<Hash>(key).ok().flatten().filter(|_| lifetime != Lifetime::Unlimited);
    let names = pairs.iter().copied().step_by(2);
    let timed: Vec<_> = names.filter_map(|name| Some((hash?.get(name)?.deadline?, name))).collect();
    for run in timed.chunk_by(|a, b| a.0 == b.0) {
        // A file from Valkey can bring a later deadline than commands take.
        let (mut time, deadline) = (itoa::Buffer::new(), run[0].0.min(LATEST_DEADLINE));
        let names: Names = run.iter().map(|&(_, name)| name).collect();
        log_fields(db, &[b"HPEXPIREAT", key, time.format(deadline.0).as_bytes()], names.len(), &names);
    }
}

pub fn log_deleted(db: &mut Txn, key: &[u8], names: Args) {
    if !names.is_empty() && db.is_logging() {
        db.log_as(&[&[b"HDEL", key], names].concat());
    }
}

#[inline]
fn set(cx: &mut Context, args: Args, command: &str) -> Result<usize> {
    if !args.len().is_multiple_of(2) {
        return Err(Error::wrong_arity(command));
    }
    Ok(set_pairs(&mut cx.db.edit_or_create(args[1])?, &args[2..], Lifetime::Unlimited, cx.settings.hash_limits()))
}

pub fn hset(cx: &mut Context, args: Args) -> Result {
    let added = set(cx, args, "hset")?;
    cx.reply.count(added);
    Ok(())
}

pub fn hmset(cx: &mut Context, args: Args) -> Result {
    set(cx, args, "hmset")?;
    cx.reply.ok();
    Ok(())
}

pub fn hsetnx(cx: &mut Context, args: Args) -> Result {
    let mut hash = cx.db.edit_or_create::<Hash>(args[1])?;
    hash.expire_fields([args[2]]);
    let is_new = hash.get(args[2]).is_none();
    if is_new {
        set_pairs(&mut hash, &args[2..], Lifetime::Unlimited, cx.settings.hash_limits());
    }
    cx.reply.flag(is_new);
    Ok(())
}

pub fn hincrby(cx: &mut Context, args: Args) -> Result {
    let (name, amount) = (args[2], args[3].integer()?);
    let mut hash = cx.db.edit_or_create::<Hash>(args[1])?;
    hash.expire_fields([name]);
    let old =
        hash.get(name).map_or(Ok(0), |old| old.value.integer_or(Error::new("ERR hash value is not an integer")))?;
    let new = old.checked_add(amount).ok_or(Error::OVERFLOW)?;
    hash.set(name, itoa::Buffer::new().format(new).as_bytes(), Lifetime::Unchanged, cx.settings.hash_limits());
    hash.record_fields(Event::hash("hincrby"), 1, [name]);
    cx.reply.integer(new);
    Ok(())
}

pub fn hincrbyfloat(cx: &mut Context, args: Args) -> Result {
    let (name, amount) = (args[2], LongDouble::parse(args[3]).ok_or(Error::NOT_FLOAT)?);
    if !amount.is_finite() {
        return Err(Error::new("ERR value is NaN or Infinity"));
    }
    let mut hash = cx.db.edit_or_create::<Hash>(args[1])?;
    hash.expire_fields([name]);
    let field = hash.get(name);
    let lifetime = field.and_then(|field| field.deadline).map_or(Lifetime::Unlimited, |_| Lifetime::Unchanged);
    let old = field.map_or(Some(LongDouble::ZERO), |field| LongDouble::parse(field.value));
    let new = old.ok_or(Error::new("ERR hash value is not a float"))?.checked_add(amount).ok_or(Error::NOT_FINITE)?;
    let text = new.to_text();
    hash.set(name, &text, lifetime, cx.settings.hash_limits());
    hash.record_fields(Event::hash("hincrbyfloat"), 1, [name]);
    drop(hash);
    log_set(cx.db, args[1], &[name, &text], lifetime);
    cx.reply.bulk(text);
    Ok(())
}

pub fn hdel(cx: &mut Context, args: Args) -> Result {
    let mut deleted = Names::new();
    if let Some(mut hash) = cx.db.edit::<Hash>(args[1])? {
        hash.expire_fields(args[2..].iter().copied());
        for &name in &args[2..] {
            if hash.remove(name) {
                deleted.push(name);
            }
        }
        hash.record_fields(HDEL, deleted.len(), &deleted);
    }
    cx.reply.count(deleted.len());
    Ok(())
}

pub fn hgetdel(cx: &mut Context, args: Args) -> Result {
    let mut hash = cx.db.edit::<Hash>(args[1])?;
    let names = only_fields(cx.origin, args)?;
    if let Some(hash) = &mut hash {
        hash.expire_fields(names.iter().copied());
    }
    let mut deleted = Names::new();
    cx.reply.array(names.len());
    for &name in names {
        cx.reply.bulk_or_null(hash.as_ref().and_then(|hash| hash.get(name)).map(|field| field.value));
        if let Some(hash) = &mut hash
            && hash.remove(name)
        {
            deleted.push(name);
        }
    }
    if let Some(hash) = &mut hash {
        hash.record_fields(HDEL, deleted.len(), &deleted);
    }
    drop(hash);
    log_deleted(cx.db, args[1], &deleted);
    Ok(())
}
