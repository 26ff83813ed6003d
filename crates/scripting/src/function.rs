//! `FCALL` and `FUNCTION`.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ruddle_engine::server_prelude::*;
use ruddle_persist::rdb::{self, Payload, formats};
use ruddle_resp::Reply;
use ruddle_script::{Collision, Libraries, Library, LoadError, LoadLimits};
use ruddle_text::Glob;

use crate::host::{self, Access, Invocation, Promises};
use crate::running::Kind;
use crate::{Scripting, discard, flush_mode, load_error};

/// How long the body of a library may run. Nothing can kill it.
const LOAD_TIME: Duration = Duration::from_millis(500);

pub fn fcall(cx: &mut ServerContext, args: Args) -> Result {
    call(cx, args, Access::ReadWrite)
}

pub fn fcall_ro(cx: &mut ServerContext, args: Args) -> Result {
    call(cx, args, Access::ReadOnly)
}

pub fn declares_writes(cx: &ServerContext, args: Args) -> Option<bool> {
    let scripting = cx.engine.service::<Scripting>();
    let flags = scripting.libraries.lock().get(args[1]).map(|(function, _)| function.flags);
    flags.map(host::declares_writes)
}

fn call(cx: &mut ServerContext, args: Args, access: Access) -> Result {
    let scripting = cx.engine.service::<Scripting>();
    let key_count = args[2].integer().map_err(|_| Error::new("ERR Bad number of keys provided"));
    let invocation = key_count.and_then(|key_count| Invocation::new(Kind::Function, access, args, key_count));
    if !cx.db.holds_global_lock()
        && let Ok(invocation) = invocation
        && let Some(result) = scripting.call_alone(cx, args[1], invocation)
    {
        return result;
    }
    cx.db.take_global_lock()?;
    // The log entry of a library is not yet numbered when it is loaded, so the first call after that learns its bound.
    cx.db.see(scripting.last_library_entry(cx));
    let mut libraries = scripting.libraries.lock();
    let had_state = libraries.has_state();
    let (function, run) = libraries.get(args[1]).ok_or(Error::new("ERR Function not found"))?;
    let (invocation, promises) = (invocation?, Promises::of_function(function));
    let library = invocation.may_run_alone(cx, promises).then(|| function.library.clone());
    let result = invocation.run(cx, &scripting, function.name.as_bytes(), promises, run);
    scripting.census.function_memory.store(libraries.memory_used(), Relaxed);
    if let Some(library) = library.filter(|_| !libraries.has_state()) {
        scripting.copy_library(cx, &libraries, &library, own_limits(cx));
    } else if libraries.has_state() && !had_state {
        scripting.lanes.clear_functions(cx.engine);
    }
    result
}

fn own_limits(cx: &ServerContext) -> LoadLimits {
    LoadLimits { memory: cx.settings.lua_memory_limit, time: Some(LOAD_TIME) }
}

/// Runs the bodies of libraries, off the worker.
fn add<T>(
    cx: &mut ServerContext,
    load: impl FnOnce(&mut Libraries, LoadLimits) -> std::result::Result<T, LoadError>,
) -> Result<T> {
    let scripting = cx.engine.service::<Scripting>();
    let limits = if cx.origin.is_replay() { crate::STORED_LIBRARIES } else { own_limits(cx) };
    let load = || scripting.change_libraries(|libraries| load(libraries, limits));
    let loaded = cx.engine.keyspace.run_blocking(load).map_err(load_error)?;
    cx.db.count_writes(1);
    Ok(loaded)
}

pub fn load(cx: &mut ServerContext, args: Args) -> Result {
    let (options, source) = (&args[2..args.len() - 1], args[args.len() - 1]);
    if let Some(unknown) = options.iter().find(|option| !option.is("REPLACE")) {
        return Err(Error::quoting("ERR Unknown option given: ", unknown, ""));
    }
    let collision = if options.is_empty() { Collision::Refuse } else { Collision::Replace };
    let name = add(cx, |libraries, limits| libraries.load(source, collision, limits))?;
    cx.reply.bulk(name);
    Ok(())
}

pub fn delete(cx: &mut ServerContext, args: Args) -> Result {
    let scripting = cx.engine.service::<Scripting>();
    if !scripting.change_libraries(|libraries| libraries.delete(args[2])) {
        return Err(Error::new("ERR Library not found"));
    }
    cx.db.count_writes(1);
    cx.reply.ok();
    Ok(())
}

pub fn flush(cx: &mut ServerContext, args: Args) -> Result {
    let scripting = cx.engine.service::<Scripting>();
    if args.len() > 3 {
        return Err(Error::bad_subcommand(args));
    }
    let free = flush_mode(&args[2..]).ok_or(Error::new("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"))?;
    discard(cx, scripting.change_libraries(|old| mem::replace(old, Libraries::new(scripting.sandbox))), free);
    scripting.lanes.clear_functions(cx.engine);
    cx.db.count_writes(1);
    cx.reply.ok();
    Ok(())
}

pub fn dump(cx: &mut ServerContext, _: Args) -> Result {
    let scripting = cx.engine.service::<Scripting>();
    cx.reply.bulk(rdb::dump_libraries(scripting.library_sources(), formats::write_options(&cx.settings)));
    Ok(())
}

pub fn restore(cx: &mut ServerContext, args: Args) -> Result {
    let collision = match &args[3..] {
        [] => Collision::Refuse,
        [policy] if policy.is("APPEND") => Collision::Refuse,
        [policy] if policy.is("REPLACE") => Collision::Replace,
        [policy] if policy.is("FLUSH") => Collision::Flush,
        [_] => {
            return Err(Error::new("ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE."));
        }
        _ => return Err(Error::bad_subcommand(args)),
    };
    let payload = Payload::verify(args[2])
        .ok_or(Error::of(ErrorKind::NotUnderstood, "ERR DUMP payload version or checksum are wrong"))?;
    let sources = payload.libraries().map_err(|problem| Error::text(format!("ERR {problem}")))?;
    add(cx, |libraries, limits| libraries.load_all(&sources, collision, limits))?;
    // A peer refuses a payload from a later release than its own, whatever is in it.
    let oldest = rdb::dump_libraries(&sources, rdb::WriteOptions::default());
    cx.db.log_as(&[&args[..2], &[&oldest[..]], &args[3..]].concat());
    cx.reply.ok();
    Ok(())
}

/// The servers that can load a library. Redis lacks the name `server` for its API.
pub fn library_peers(source: &[u8]) -> Peers {
    let call = b"server.register_function";
    if source.windows(call.len()).any(|text| text == call) { Peers::NONE.and_valkey(8, 0) } else { Peers::FUNCTIONS }
}

pub fn load_for_peer(args: Args, replica: Identity) -> Verdict {
    Verdict::send_if(replica.is_among(library_peers(args[args.len() - 1])))
}

pub fn restore_for_peer(args: Args, replica: Identity) -> Verdict {
    let payload = Payload::without_checksum(args[2]).filter(|it| formats::reads(replica, it.version()));
    let sources = payload.and_then(|payload| payload.libraries().ok());
    Verdict::send_if(sources.is_some_and(|all| all.iter().all(|source| replica.is_among(library_peers(source)))))
}

pub fn list(cx: &mut ServerContext, args: Args) -> Result {
    let scripting = cx.engine.service::<Scripting>();
    let (mut with_code, mut pattern) = (false, None);
    let mut options = args[2..].iter();
    while let Some(option) = options.next() {
        if option.is("WITHCODE") && !with_code {
            with_code = true;
        } else if option.is("LIBRARYNAME") && pattern.is_none() {
            let text = options.next().ok_or(Error::new("ERR library name argument was not given"))?;
            pattern = Some(Glob::ignoring_case(text));
        } else {
            return Err(Error::quoting("ERR Unknown argument ", option, ""));
        }
    }
    let libraries = scripting.libraries.lock();
    let is_listed = |library: &&Library| pattern.as_ref().is_none_or(|glob| glob.matches(library.name.as_bytes()));
    let listed: Vec<_> = libraries.iter().filter(is_listed).collect();
    cx.reply.array(listed.len());
    for library in listed {
        cx.reply.map(3 + usize::from(with_code));
        describe(cx.reply, library);
        if with_code {
            cx.reply.bulk("library_code");
            cx.reply.bulk(&library.source);
        }
    }
    Ok(())
}

fn describe(reply: &mut Reply, library: &Library) {
    for word in ["library_name", &library.name, "engine", "LUA", "functions"] {
        reply.bulk(word);
    }
    reply.array(library.functions.len());
    for function in &library.functions {
        reply.map(3);
        for word in ["name", &function.name, "description"] {
            reply.bulk(word);
        }
        reply.bulk_or_null(function.description.as_ref());
        reply.bulk("flags");
        reply.set(function.flags.words().count());
        function.flags.words().for_each(|word| reply.simple(word));
    }
}
