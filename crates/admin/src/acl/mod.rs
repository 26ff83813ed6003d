//! `ACL`.

mod file;
mod log;

use ruddle_engine::acl::rules::{self, Problem, RuleError, Selector};
use ruddle_engine::acl::{DEFAULT_USER, directives};
use ruddle_engine::commands::ON_ALL_NODES;
use ruddle_engine::server_prelude::*;
use ruddle_resp::Reply;

pub use file::load_users;

pub fn row() -> Row {
    let open = |name, arity, handler| Row::server(name, arity, NOSCRIPT | LOADING | STALE, handler);
    let admin = |name, arity, handler| Row::server(name, arity, ADMIN | NOSCRIPT | LOADING | STALE | LOCAL, handler);
    let everywhere = |name, arity, handler| admin(name, arity, handler).tips(ON_ALL_NODES);
    let subcommands = vec![
        open("acl|cat", -2, cat).flagged(PORTABLE).doc(
            "6.0.0",
            "[category]",
            "Lists the categories, or the commands in one.",
        ),
        everywhere("acl|deluser", -3, delete).secret_if(names_user).doc(
            "6.0.0",
            "username ...",
            "Deletes users and closes their connections.",
        ),
        admin("acl|dryrun", -4, dry_run).inner_request(3).doc(
            "7.0.0",
            "username command [arg ...]",
            "Says whether a user may run a request.",
        ),
        open("acl|genpass", -2, generate_password).flagged(PORTABLE).doc(
            "6.0.0",
            "[bits]",
            "Returns a random password.",
        ),
        admin("acl|getuser", 3, get).secret_if(names_user).doc(
            "6.0.0",
            "username",
            "Returns a user's flags, password hashes and rules.",
        ),
        admin("acl|list", 2, list).doc("6.0.0", "", "Lists the users with their rules, as the ACL file has them."),
        admin("acl|load", 2, file::load).doc(
            "6.0.0",
            "",
            "Replaces the users by those of the ACL file, if it is valid.",
        ),
        admin("acl|log", -2, log::log).doc("6.0.0", "[<count|RESET>]", "Returns or forgets the latest denials."),
        everywhere("acl|save", 2, file::save).doc("6.0.0", "", "Writes the users to the ACL file."),
        everywhere("acl|setuser", -3, set).secret_if(names_user).doc(
            "6.0.0",
            "username [rule ...]",
            "Creates or changes a user.",
        ),
        admin("acl|users", 2, names).doc("6.0.0", "", "Lists the names of the users."),
        open("acl|whoami", 2, who_am_i).doc("6.0.0", "", "Returns the name of the connection's user."),
        Row::help("acl|help", "6.0.0"),
    ];
    Row::container("acl", subcommands).doc("6.0.0", "", "Manages users and their rights.")
}

/// A password may have been typed where the name belongs.
fn names_user(_: Args, index: usize) -> bool {
    index >= 2
}

fn cat(cx: &mut ServerContext, args: Args) -> Result {
    match args[2..] {
        [] => cx.reply.bulks(cx.engine.table.all_category_names().collect::<Vec<_>>()),
        [name] => {
            let category =
                cx.engine.table.category(name).ok_or_else(|| Error::quoting("ERR Unknown category '", name, "'"))?;
            let members = cx.engine.table.rows().filter(|spec| spec.categories.contains(category));
            cx.reply.bulks(members.map(|spec| spec.name).collect::<Vec<_>>());
        }
        _ => return Err(Error::bad_subcommand(args)),
    }
    Ok(())
}

fn set(cx: &mut ServerContext, args: Args) -> Result {
    if args[2].is_empty() {
        return Err(Error::new("ERR Usernames can't be empty"));
    }
    if !rules::is_one_word(args[2]) {
        return Err(Error::new("ERR Usernames can't contain spaces or null characters"));
    }
    let changed = cx.engine.accounts.change_user(args[2], &args[3..], cx.settings.acl_pubsub_default);
    let lost_channels = changed.map_err(|RuleError { rule, problem }| match problem {
        Problem::Unclosed => Error::quoting(&format!("ERR {problem} starting at '"), &rule, "'."),
        _ => Error::quoting("ERR Error in ACL SETUSER modifier '", &rule, &format!("': {problem}")),
    })?;
    if lost_channels {
        cx.close_forbidden_subscribers();
    }
    cx.reply.ok();
    Ok(())
}

fn delete(cx: &mut ServerContext, args: Args) -> Result {
    if args[2..].contains(&DEFAULT_USER) {
        return Err(Error::new("ERR The 'default' user cannot be removed"));
    }
    let gone = cx.engine.accounts.delete(&args[2..]);
    cx.close_accounts(&gone);
    cx.reply.count(gone.len());
    Ok(())
}

fn get(cx: &mut ServerContext, args: Args) -> Result {
    fn write_selector(reply: &mut Reply, selector: &Selector) {
        let rules = [selector.describe_commands(), selector.describe_keys(), selector.describe_channels()];
        for (name, rules) in ["commands", "keys", "channels"].into_iter().zip(rules) {
            reply.bulk(name);
            reply.bulk(rules);
        }
    }
    let Some(account) = cx.engine.accounts.get(args[2]) else {
        cx.reply.null();
        return Ok(());
    };
    let (user, reply) = (account.user(), &mut *cx.reply);
    let ((root, others), flags) = (user.selectors(), user.flags());
    reply.map(6);
    reply.bulk("flags");
    reply.set(flags.len());
    flags.iter().for_each(|flag| reply.bulk(flag));
    reply.bulk("passwords");
    reply.bulks(user.password_hashes());
    write_selector(reply, root);
    reply.bulk("selectors");
    reply.array(others.len());
    for selector in others {
        reply.map(3);
        write_selector(reply, selector);
    }
    Ok(())
}

fn list(cx: &mut ServerContext, _: Args) -> Result {
    cx.reply.bulks(directives::lines(&cx.engine.accounts.users()));
    Ok(())
}

fn names(cx: &mut ServerContext, _: Args) -> Result {
    cx.reply.bulks(cx.engine.accounts.users().keys());
    Ok(())
}

fn who_am_i(cx: &mut ServerContext, _: Args) -> Result {
    cx.reply.bulk(&cx.session.account.name);
    Ok(())
}

fn dry_run(cx: &mut ServerContext, args: Args) -> Result {
    let account =
        cx.engine.accounts.get(args[2]).ok_or_else(|| Error::quoting("ERR User '", args[2], "' not found"))?;
    let mut request = args[3..].to_vec();
    let spec = cx.engine.renames.find(&mut request);
    let spec = spec.ok_or_else(|| Error::quoting("ERR Command '", args[3], "' not found"))?;
    if !spec.accepts(request.len()) {
        return Err(Error::wrong_arity(spec.name));
    }
    match account.check(spec, &request) {
        Ok(()) => cx.reply.ok(),
        Err(denial) => cx.reply.bulk(account.explain_fully(denial, spec, &request)),
    }
    Ok(())
}

fn generate_password(cx: &mut ServerContext, args: Args) -> Result {
    let bits = match args[2..] {
        [] => 256,
        [bits] => bits.integer()?,
        _ => return Err(Error::bad_subcommand(args)),
    };
    if !(1..=4096).contains(&bits) {
        return Err(Error::new(
            "ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096",
        ));
    }
    let mut bytes = vec![0; (bits as usize).div_ceil(8)];
    getrandom::fill(&mut bytes).map_err(|error| Error::text(format!("ERR no source of randomness: {error}")))?;
    cx.reply.bulk(&hex::encode(bytes)[..(bits as usize).div_ceil(4)]);
    Ok(())
}
