//! Where the users come from, and the ACL file.

use std::fs;
use std::path::{Path, PathBuf};

use ruddle_config::{Settings, replace_file};
use ruddle_engine::acl::Users;
use ruddle_engine::acl::directives::{from_directives, from_file_text, lines};
use ruddle_engine::server_prelude::*;

use crate::statistics::Admin;

const NO_FILE: Error = Error::new(
    "ERR This Redis instance is not configured to use an ACL file. You may want to specify users via the ACL SETUSER \
     command and then issue a CONFIG REWRITE (assuming you have a Redis configuration file set) in order to store \
     users in the Redis configuration.",
);

fn path(settings: &Settings) -> Option<PathBuf> {
    settings.aclfile.as_ref().map(|file| settings.dir.join(file))
}

fn from_file(path: &Path, engine: &Engine, settings: &Settings) -> std::result::Result<Users, String> {
    let text = fs::read(path).map_err(|error| format!("Error loading ACLs, opening file {path:?}: {error}"))?;
    from_file_text(&text, engine.table, settings)
        .map_err(|(line, problem)| format!("{}:{line}: {problem}", path.display()))
}

/// Sets up the users that the settings ask for, before any client connects.
pub fn load_users(engine: &Engine) -> std::result::Result<(), String> {
    let settings = engine.settings.load();
    let users = match path(&settings) {
        Some(_) if !settings.users.0.is_empty() => {
            return Err("Users are defined both by 'user' directives and by 'aclfile'. Use one of the two".into());
        }
        Some(path) => from_file(&path, engine, &settings)?,
        None => from_directives(engine.table, &settings)?,
    };
    engine.accounts.replace_all(users);
    Ok(())
}

pub fn load(cx: &mut ServerContext, _: Args) -> Result {
    let (path, accounts) = (path(&cx.settings).ok_or(NO_FILE)?, &cx.engine.accounts);
    let admin = cx.engine.service::<Admin>();
    let gone = cx.engine.keyspace.run_blocking(|| {
        let _reading = admin.acl_file.lock();
        from_file(&path, cx.engine, &cx.settings).map(|users| accounts.replace_all(users))
    });
    let warning = "WARNING: ACL errors detected, no change to the previously active ACL rules was performed";
    cx.close_accounts(&gone.map_err(|problem| Error::text(format!("ERR {problem}. {warning}")))?);
    cx.close_forbidden_subscribers();
    cx.reply.ok();
    Ok(())
}

pub fn save(cx: &mut ServerContext, _: Args) -> Result {
    let (path, accounts) = (path(&cx.settings).ok_or(NO_FILE)?, &cx.engine.accounts);
    let admin = cx.engine.service::<Admin>();
    let saved = cx.engine.keyspace.run_blocking(|| {
        let _writing = admin.acl_file.lock();
        let mut text = lines(&accounts.users()).join(&b'\n');
        text.push(b'\n');
        // Write through a symbolic link rather than replace it.
        replace_file(path.canonicalize().as_ref().unwrap_or(&path), &text)
    });
    if let Err(error) = saved {
        tracing::warn!("Cannot save the users to {path:?}: {error}");
        return Err(Error::new(
            "ERR There was an error trying to save the ACLs. Please check the server logs for more information",
        ));
    }
    cx.reply.ok();
    Ok(())
}
