//! `EVAL` and `SCRIPT`.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_engine::server_prelude::*;
use ruddle_script::{Retention, ScriptCache, Sha};

use crate::host::{Access, Invocation, Promises, declares_writes};
use crate::running::Kind;
use crate::{Scripting, discard, flush_mode, load_error};

const NO_SCRIPT: Error = Error::new("NOSCRIPT No matching script. Please use EVAL.");

pub fn eval(cx: &mut ServerContext, args: Args) -> Result {
    run_text(cx, args, Access::ReadWrite)
}

pub fn eval_ro(cx: &mut ServerContext, args: Args) -> Result {
    run_text(cx, args, Access::ReadOnly)
}

pub fn evalsha(cx: &mut ServerContext, args: Args) -> Result {
    run_digest(cx, args, Access::ReadWrite)
}

pub fn evalsha_ro(cx: &mut ServerContext, args: Args) -> Result {
    run_digest(cx, args, Access::ReadOnly)
}

pub fn text_declares_writes(_: &ServerContext, args: Args) -> Option<bool> {
    ruddle_script::Flags::declared_by(args[1]).map(declares_writes)
}

pub fn digest_declares_writes(cx: &ServerContext, args: Args) -> Option<bool> {
    let scripting = cx.engine.service::<Scripting>();
    let flags = scripting.cache.lock().get(&Sha::parse(args[1])?)?.flags();
    flags.map(declares_writes)
}

fn run_text(cx: &mut ServerContext, args: Args, access: Access) -> Result {
    let scripting = cx.engine.service::<Scripting>();
    let invocation = Invocation::new(Kind::Script, access, args, args[2].integer()?)?;
    let sha = Sha::of(args[1]);
    if !cx.db.holds_global_lock()
        && let Some(result) = scripting.run_script_alone(cx, &sha, invocation)
    {
        return result;
    }
    cx.db.take_global_lock()?;
    let mut cache = scripting.cache.lock();
    let is_known = cache.contains(&sha);
    add(cx, &scripting, &mut cache, sha, args[1], Retention::Evictable)?;
    run(cx, &scripting, &mut cache, &sha, invocation, is_known)
}

#[inline]
fn run_digest(cx: &mut ServerContext, args: Args, access: Access) -> Result {
    let scripting = cx.engine.service::<Scripting>();
    let sha = Sha::parse(args[1]).ok_or(NO_SCRIPT)?;
    let invocation = Invocation::new(Kind::Script, access, args, args[2].integer()?)?;
    if !cx.db.holds_global_lock()
        && let Some(result) = scripting.run_script_alone(cx, &sha, invocation)
    {
        return result;
    }
    cx.db.take_global_lock()?;
    let mut cache = scripting.cache.lock();
    run(cx, &scripting, &mut cache, &sha, invocation, true)
}

#[inline]
fn run(
    cx: &mut ServerContext,
    scripting: &Scripting,
    cache: &mut ScriptCache,
    sha: &Sha,
    invocation: Invocation,
    is_worth_a_copy: bool,
) -> Result {
    let had_state = cache.has_state();
    let script = cache.get(sha).ok_or(NO_SCRIPT)?;
    let promises = Promises::of_script(&script);
    let result = invocation.run(cx, scripting, sha.as_bytes(), promises, |call| script.run(call));
    scripting.publish_cache(cache);
    if is_worth_a_copy && !cache.has_state() && invocation.may_run_alone(cx, promises) {
        scripting.copy_script(cx, cache, sha);
    } else if cache.has_state() && !had_state {
        scripting.lanes.clear_scripts(cx.engine);
    }
    result
}

fn add(
    cx: &ServerContext,
    scripting: &Scripting,
    cache: &mut ScriptCache,
    sha: Sha,
    source: &[u8],
    retention: Retention,
) -> Result {
    let evicted = cache.load_as(sha, source, retention, cx.settings.lua_memory_limit).map_err(load_error)?;
    if evicted > 0 {
        scripting.census.evicted_scripts.fetch_add(evicted as u64, Relaxed);
    }
    Ok(())
}

pub fn load(cx: &mut ServerContext, args: Args) -> Result {
    let scripting = cx.engine.service::<Scripting>();
    let mut cache = scripting.cache.lock();
    let sha = Sha::of(args[2]);
    add(cx, &scripting, &mut cache, sha, args[2], Retention::Permanent)?;
    scripting.publish_cache(&cache);
    cx.reply.bulk(sha.as_bytes());
    Ok(())
}

pub fn exists(cx: &mut ServerContext, args: Args) -> Result {
    let scripting = cx.engine.service::<Scripting>();
    let cache = scripting.cache.lock();
    cx.reply.array(args.len() - 2);
    for digest in &args[2..] {
        cx.reply.flag(Sha::parse(digest).is_some_and(|sha| cache.contains(&sha)));
    }
    Ok(())
}

pub fn show(cx: &mut ServerContext, args: Args) -> Result {
    let scripting = cx.engine.service::<Scripting>();
    let cache = scripting.cache.lock();
    let source = Sha::parse(args[2]).and_then(|sha| cache.source(&sha));
    cx.reply.bulk(source.ok_or(Error::new("NOSCRIPT No matching script."))?);
    Ok(())
}

pub fn flush(cx: &mut ServerContext, args: Args) -> Result {
    let scripting = cx.engine.service::<Scripting>();
    let free = flush_mode(&args[2..]).ok_or(Error::new("ERR SCRIPT FLUSH only support SYNC|ASYNC option"))?;
    let mut cache = scripting.cache.lock();
    discard(cx, mem::replace(&mut *cache, ScriptCache::new(scripting.sandbox)), free);
    scripting.lanes.clear_scripts(cx.engine);
    scripting.publish_cache(&cache);
    cx.reply.ok();
    Ok(())
}
