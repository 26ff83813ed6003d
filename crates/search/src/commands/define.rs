//! `FT.CREATE`, `FT.ALTER` and dropping an index.
//!
//! Each has a *lenient* form, which a Redis primary sends, and which does nothing if there is nothing to do.

use ruddle_engine::acl::rules::User;
use ruddle_engine::server_prelude::*;

use super::UNKNOWN_INDEX;
use crate::access::INDEXED_DB;
use crate::arguments::{Arguments, named_error};
use crate::index::Gap;
use crate::service::{keys_of, require_all_keys};
use crate::{Definition, Search};

/// A log that holds a definition which this server does not take must not be loaded without it.
fn not_understood(error: Error) -> Error {
    error.with_kind(ErrorKind::NotUnderstood)
}

pub fn done(cx: &mut ServerContext) -> Result {
    cx.reply.ok();
    Ok(())
}

pub fn create<const IS_LENIENT: bool>(cx: &mut ServerContext, args: Args) -> Result {
    let search = cx.engine.service::<Search>();
    require_all_keys(cx)?;
    if cx.db.db() != INDEXED_DB {
        return Err(Error::new("Cannot create index on db != 0"));
    } else if search.catalog().find(args[1]).is_some() {
        return if IS_LENIENT { done(cx) } else { Err(Error::new("Index already exists")) };
    }
    let definition = Definition::parse(&args[2..]).map_err(not_understood)?;
    if definition.lifetime.is_some() {
        require_right_to_delete(cx, args, &definition.prefixes, User::may_write_keys_under)?;
    }
    let scans = !definition.skips_initial_scan;
    let index = search.create(cx, args[1], definition);
    if scans {
        search.scan(cx, &index, Gap::Documents, false);
    }
    cx.db.count_writes(1);
    done(cx)
}

pub fn alter<const IS_LENIENT: bool>(cx: &mut ServerContext, args: Args) -> Result {
    let (search, mut rest) = (cx.engine.service::<Search>(), Options(&args[2..]));
    let index = search.catalog().find(args[1]).cloned().ok_or(UNKNOWN_INDEX)?;
    let scans = !rest.accept("SKIPINITIALSCAN");
    if !rest.accept("SCHEMA") {
        return Err(Error::new("ALTER must be followed by SCHEMA"));
    } else if !rest.accept("ADD") {
        return Err(Error::new("Unknown action passed to ALTER SCHEMA"));
    }
    let definition = index.definition();
    if IS_LENIENT && Definition::first_name(rest.0).is_some_and(|name| definition.schema.find(name).is_some()) {
        return done(cx);
    }
    let altered = definition.altered(rest.0).map_err(not_understood)?;
    cx.db.lock_all();
    index.redefine(altered);
    if scans {
        search.scan(cx, &index, Gap::fields_from(definition.schema.fields.len()), false);
    }
    cx.db.count_writes(1);
    done(cx)
}

pub fn drop_index<const IS_LENIENT: bool>(cx: &mut ServerContext, args: Args) -> Result {
    match args[2..] {
        [] => drop(cx, args, false, IS_LENIENT),
        [option] if option.is("DD") || option.is("_FORCEKEEPDOCS") => drop(cx, args, option.is("DD"), IS_LENIENT),
        [.., option] => Err(named_error("Unknown argument", option)),
    }
}

pub fn drop_with_keys<const IS_LENIENT: bool>(cx: &mut ServerContext, args: Args) -> Result {
    match args[2..] {
        // Old clients send an empty word in place of `KEEPDOCS`.
        [] | [b""] => drop(cx, args, true, IS_LENIENT),
        [option] if option.is("KEEPDOCS") || option.is("_FORCEKEEPDOCS") => drop(cx, args, false, IS_LENIENT),
        [.., option] => Err(named_error("Unknown argument", option)),
    }
}

fn drop(cx: &mut ServerContext, args: Args, deletes_keys: bool, is_lenient: bool) -> Result {
    let search = cx.engine.service::<Search>();
    let Some(index) = search.catalog().find(args[1]).cloned() else {
        return if is_lenient { done(cx) } else { Err(UNKNOWN_INDEX) };
    };
    // A primary sends the deletions by themselves.
    let is_temporary = index.definition().lifetime.is_some() && !cx.origin.is_replay();
    let keeps_keys = args.get(2).is_some_and(|option| !option.is_empty() && !option.is("DD"));
    let keys = if deletes_keys || is_temporary && !keeps_keys { keys_of(cx, &index) } else { Vec::new() };
    require_right_to_delete(cx, args, &keys, User::may_write_key)?;
    search.drop_with_keys(cx, &index, &keys);
    done(cx)
}

/// `may_write` says whether the names are keys or prefixes.
fn require_right_to_delete(
    cx: &ServerContext,
    args: Args,
    names: &[Vec<u8>],
    may_write: fn(&User, &Spec, Args, &[u8]) -> bool,
) -> Result {
    let (account, spec) = (&cx.session.account, cx.engine.table.find(args));
    if cx.origin.is_replay() || account.is_unrestricted() {
        return Ok(());
    }
    let user = account.user();
    if names.iter().all(|name| spec.is_some_and(|spec| may_write(&user, spec, args, name))) {
        return Ok(());
    }
    Err(Error::of(
        ErrorKind::Forbidden,
        "NOPERM User does not have the required permissions to delete the index's keys",
    ))
}
