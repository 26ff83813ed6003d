//! `CONFIG`.

use std::sync::Arc;

use ruddle_config::{Changed, Protected, SetError, Settings, is_secret_setting};
use ruddle_durability::Durability;
use ruddle_engine::acl::directives;
use ruddle_engine::commands::ON_ALL_NODES;
use ruddle_engine::server_prelude::*;

use crate::statistics::{self, Admin};

pub fn row() -> Row {
    let flags = ADMIN | NOSCRIPT | LOADING | STALE;
    let everywhere = |name, arity, handler| Row::server(name, arity, flags, handler).tips(ON_ALL_NODES);
    let subcommands = vec![
        Row::server("config|get", -3, flags, get).doc("2.0.0", "pattern ...", "Returns the settings that match."),
        Row::server("config|set", -4, flags | ROAMS, set)
            .global_lock_if(may_reroute)
            .secret_if(|args, index| index > 2 && is_secret_setting(args[index - 1]))
            .tips(ON_ALL_NODES)
            .doc("2.0.0", "<name value> ...", "Changes settings, all of them or none."),
        everywhere("config|rewrite", 2, rewrite).doc("2.8.0", "", "Writes the settings to the configuration file."),
        everywhere("config|resetstat", 2, reset_stat).doc("2.0.0", "", "Starts the counters of INFO from zero."),
        Row::help("config|help", "5.0.0"),
    ];
    Row::container("config", subcommands).doc("2.0.0", "", "Reads and changes settings.")
}

fn get(cx: &mut ServerContext, args: Args) -> Result {
    let patterns = &args[2..];
    let settings = cx.engine.settings.load().matching(patterns.iter().copied());
    cx.reply.map(settings.len());
    for (name, value) in settings {
        // A setting that was asked for by name comes back as it was spelt.
        cx.reply.bulk(patterns.iter().copied().find(|pattern| pattern.is(name)).unwrap_or(name.as_bytes()));
        cx.reply.bulk(value);
    }
    Ok(())
}

/// Whether the request may change where a cluster's node sends clients, which then holds once it is answered.
fn may_reroute(args: Args) -> bool {
    args[2..].iter().step_by(2).any(|name| name.get(.."cluster-".len()).is_some_and(|start| start.is("cluster-")))
}

fn set(cx: &mut ServerContext, args: Args) -> Result {
    let (pairs, []) = args[2..].as_chunks() else { return Err(Error::SYNTAX) };
    let changes: Vec<_> = pairs.iter().map(|&[name, value]| (name, value)).collect();
    let refusal = |error: SetError| Error::text(format!("ERR {error}"));

    let _configuring = cx.engine.configuring.lock();
    let old = cx.engine.settings.load_full();
    let protected = match old.enable_protected_configs.allows(cx.session.client.peer.is_local) {
        true => Protected::Allowed,
        false => Protected::Denied,
    };
    let Changed { settings, notices } = old.changed(&changes, protected).map_err(refusal)?;
    cx.engine.services().try_for_each(|service| service.vet_settings(&settings)).map_err(refusal)?;
    let durability = cx.engine.find_service::<Durability>();
    let _claimed = durability.map(|it| it.claim_files(&old, &settings)).transpose().map_err(refusal)?;
    cx.engine.host.reconfigure(&old, &settings, &changes).map_err(refusal)?;
    if settings.requirepass != old.requirepass {
        cx.engine.accounts.set_requirepass(&settings.requirepass);
    }
    cx.engine.settings.store(Arc::new(settings));
    cx.reload_settings();
    cx.engine.clients.apply_settings(&cx.settings);
    cx.bound_reply();
    for service in cx.engine.services() {
        service.apply_settings(cx).map_err(refusal)?;
    }
    notices.iter().for_each(|notice| tracing::info!("{notice}"));
    cx.reply.ok();
    Ok(())
}

fn rewrite(cx: &mut ServerContext, _: Args) -> Result {
    let admin = cx.engine.service::<Admin>();
    let file = admin.config_file.as_ref().ok_or(Error::new("ERR The server is running without a config file"))?;
    let written = cx.engine.keyspace.run_blocking(|| {
        let _configuring = cx.engine.configuring.lock();
        let old = cx.engine.settings.load();
        let settings = Settings {
            users: directives::current(&cx.engine.accounts, cx.engine.table, &old),
            ..Settings::clone(&old)
        };
        file.rewrite(&settings).map(|()| cx.engine.settings.store(Arc::new(settings)))
    });
    if let Err(error) = written {
        tracing::warn!("CONFIG REWRITE failed: {error}");
        return Err(Error::text(format!("ERR Rewriting config file: {error}")));
    }
    tracing::info!("CONFIG REWRITE executed with success.");
    cx.reply.ok();
    Ok(())
}

fn reset_stat(cx: &mut ServerContext, _: Args) -> Result {
    statistics::reset(cx.engine);
    cx.reply.ok();
    Ok(())
}
