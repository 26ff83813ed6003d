//! `COMMAND`: the table, as clients see it.

mod docs;
mod entry;
mod syntax;

use ruddle_engine::args::Keyword;
use ruddle_engine::server_prelude::*;
use ruddle_engine::table::Table;
use ruddle_engine::table::flags::{Acl, KeyFlags};
use ruddle_engine::table::keys::{Begin, Find};
use ruddle_resp::peers::Module;
use ruddle_resp::{Protocol, Reply};
use ruddle_text::Glob;

use crate::Admin;
pub use docs::{encoded_docs, reference};

pub fn row() -> Row {
    let row = |name, arity, handler| Row::server(name, arity, LOADING | STALE, handler).acl(Acl::CONNECTION);
    let unordered = |name, arity, handler| row(name, arity, handler).tips("nondeterministic_output_order");
    let subcommands = vec![
        row("command|count", 2, count).doc("2.8.13", "", "Returns the number of commands."),
        unordered("command|list", -2, list).doc(
            "7.0.0",
            "[FILTERBY <MODULE module|ACLCAT category|PATTERN pattern>]",
            "Returns the names of commands and subcommands.",
        ),
        unordered("command|info", -2, info).doc(
            "2.8.13",
            "[name ...]",
            "Returns the arity, flags and keys of commands.",
        ),
        unordered("command|docs", -2, docs).doc("7.0.0", "[name ...]", "Returns the summary and syntax of commands."),
        row("command|getkeys", -3, get_keys).doc(
            "2.8.13",
            "command [argument ...]",
            "Picks the keys out of a request.",
        ),
        row("command|getkeysandflags", -3, get_keys_and_flags).doc(
            "7.0.0",
            "command [argument ...]",
            "Picks the keys out of a request, with what it does to each.",
        ),
        Row::help("command|help", "5.0.0").acl(Acl::CONNECTION),
    ];
    unordered("command", -1, info).subcommands(subcommands).doc("2.8.13", "", "Describes every command.")
}

/// The rows with these names, or every command if there are none. A subcommand is named like `config|get`.
pub(crate) fn named(table: &'static Table, names: Args) -> Vec<Option<&'static Spec>> {
    if names.is_empty() {
        return table.commands().iter().map(Some).collect();
    }
    let find = |name: &&[u8]| {
        let words: Vec<_> = name.splitn(2, |&byte| byte == b'|').collect();
        table.find(&words).filter(|spec| name.is(spec.name))
    };
    names.iter().map(find).collect()
}

fn count(cx: &mut ServerContext, _: Args) -> Result {
    cx.reply.count(cx.engine.table.commands().len());
    Ok(())
}

fn info(cx: &mut ServerContext, args: Args) -> Result {
    let (table, names) = (cx.engine.table, args.get(2..).unwrap_or_default());
    if names.is_empty() {
        let (admin, protocol) = (cx.engine.service::<Admin>(), cx.reply.protocol);
        cx.reply.raw(admin.command_replies[usize::from(protocol == Protocol::Resp3)].get_or_init(|| {
            let mut reply = Reply::new(protocol);
            write_entries(&mut reply, table, names);
            reply.as_bytes().to_vec()
        }));
    } else {
        write_entries(cx.reply, table, names);
    }
    Ok(())
}

fn write_entries(reply: &mut Reply, table: &'static Table, names: Args) {
    let specs = named(table, names);
    reply.array(specs.len());
    for spec in specs {
        match spec {
            Some(spec) => entry::write(reply, table, spec),
            None => reply.null(),
        }
    }
}

fn docs(cx: &mut ServerContext, args: Args) -> Result {
    let specs: Vec<_> = named(cx.engine.table, &args[2..]).into_iter().flatten().collect();
    docs::write_map(cx.reply, specs.into_iter());
    Ok(())
}

fn list(cx: &mut ServerContext, args: Args) -> Result {
    let mut specs: Vec<_> = cx.engine.table.rows().collect();
    match args[2..] {
        [] => {}
        [option, filter, value] if option.is("FILTERBY") => match &*Keyword::new(filter) {
            b"MODULE" => {
                let wanted = Module::named(value);
                specs.retain(|spec| wanted.is_some() && cx.engine.table.module_of(spec.group) == wanted);
            }
            b"ACLCAT" => {
                let category = cx.engine.table.category(value).unwrap_or_default();
                specs.retain(|spec| spec.categories.intersects(category));
            }
            b"PATTERN" => {
                let glob = Glob::ignoring_case(value);
                specs.retain(|spec| glob.matches(spec.name.as_bytes()));
            }
            _ => return Err(Error::SYNTAX),
        },
        _ => return Err(Error::SYNTAX),
    }
    cx.reply.bulks(specs.iter().map(|spec| spec.name));
    Ok(())
}

fn keys_of<'a>(table: &Table, request: Args<'a>) -> Result<Vec<(&'a [u8], KeyFlags)>> {
    let spec = table.find(request).ok_or(Error::new("ERR Invalid command specified"))?;
    if spec.keys.iter().all(|key| key.flags.contains(NOT_KEY)) {
        return Err(Error::new("ERR The command has no key arguments"));
    }
    if !spec.accepts(request.len()) {
        return Err(Error::new("ERR Invalid number of arguments specified for command"));
    }
    let mut keys = Vec::new();
    // A count that promises more keys than there are makes the request invalid.
    let miscounted = spec.keys.iter().any(|key| match (key.begin, key.find) {
        (Begin::Index(index), Find::Counted { .. }) => {
            request.get(index).is_none_or(|count| count.integer() != Ok(key.indexes(request).len() as i64))
        }
        _ => false,
    });
    if !miscounted {
        spec.for_each_key(request, |index, flags| keys.push((request[index], flags - VARIABLE_FLAGS - INCOMPLETE)));
    }
    if keys.is_empty() && !spec.flags.contains(NO_MANDATORY_KEYS) {
        return Err(Error::new("ERR Invalid arguments specified for command"));
    }
    Ok(keys)
}

fn get_keys(cx: &mut ServerContext, args: Args) -> Result {
    cx.reply.bulks(keys_of(cx.engine.table, &args[2..])?.into_iter().map(|(key, _)| key));
    Ok(())
}

fn get_keys_and_flags(cx: &mut ServerContext, args: Args) -> Result {
    let keys = keys_of(cx.engine.table, &args[2..])?;
    cx.reply.array(keys.len());
    for (key, flags) in keys {
        cx.reply.array(2);
        cx.reply.bulk(key);
        entry::write_key_flags(cx.reply, flags);
    }
    Ok(())
}
