//! Users in files: `user` directives, and the ACL file.

use std::fs;
use std::path::{Path, PathBuf};

use ruddle_config::{Repeated, Settings, plain_line, replace_file};

use super::accounts::{DEFAULT, Users};
use super::rules::{RuleError, User, is_one_word, words};
use super::{Accounts, Renames};
use crate::engine::Engine;
use crate::prelude::*;

const NO_FILE: Error = Error::new(
    "ERR This Redis instance is not configured to use an ACL file. You may want to specify users via the ACL SETUSER \
     command and then issue a CONFIG REWRITE (assuming you have a Redis configuration file set) in order to store \
     users in the Redis configuration.",
);

/// Adds the user that a name and its rules describe.
fn declare(users: &mut Users, words: &[impl AsRef<[u8]>], settings: &Settings) -> std::result::Result<(), String> {
    let name = words.first().map(AsRef::as_ref).filter(|name| !name.is_empty() && is_one_word(name));
    let name = name.ok_or("A user needs a name, without spaces or null characters")?;
    let (shown, channels) = (name.escape_ascii(), settings.acl_pubsub_default);
    let user = User::new(channels).with_rules(&words[1..], channels).map_err(|RuleError { rule, problem }| {
        // A word without a sign may be a password that lacks its `>`.
        let is_signed = rule.first().is_some_and(|first| b"+-~%&(<>#!".contains(first));
        let rule = if is_signed { &rule[..] } else { b"(redacted)" };
        format!("Error in applying operation '{}' to user '{shown}': {problem}", rule.escape_ascii())
    })?;
    match users.insert(name.to_vec(), user) {
        Some(_) => Err(format!("Duplicate user '{shown}' found. A user can only be defined once")),
        None => Ok(()),
    }
}

fn with_default(mut users: Users, settings: &Settings) -> Users {
    users.entry(DEFAULT.to_vec()).or_insert_with(|| User::unrestricted(&settings.requirepass));
    users
}

fn from_directives(settings: &Settings) -> std::result::Result<Users, String> {
    let mut users = Users::new();
    settings.users.0.iter().try_for_each(|words| declare(&mut users, words, settings))?;
    Ok(with_default(users, settings))
}

fn path(settings: &Settings) -> Option<PathBuf> {
    settings.aclfile.as_ref().map(|file| settings.dir.join(file))
}

fn from_file(path: &Path, settings: &Settings) -> std::result::Result<Users, String> {
    let text = fs::read(path).map_err(|error| format!("Error loading ACLs, opening file {path:?}: {error}"))?;
    let mut users = Users::new();
    for (index, line) in text.split(|&byte| byte == b'\n').enumerate() {
        let at_line = |problem: &str| format!("{}:{}: {problem}", path.display(), index + 1);
        match &words(plain_line(line).map_err(at_line)?).collect::<Vec<_>>()[..] {
            [] | [[b'#', ..], ..] => Ok(()),
            [b"user", rest @ ..] => declare(&mut users, rest, settings),
            _ => Err("The line should start with user keyword followed by the username".into()),
        }
        .map_err(|problem| at_line(&problem))?;
    }
    Ok(with_default(users, settings))
}

/// The lines of `ACL LIST` and of the ACL file.
pub fn lines(users: &Users) -> Vec<Vec<u8>> {
    users.iter().map(|(name, user)| [b"user", &name[..], &user.describe()].join(&b' ')).collect()
}

impl Engine {
    /// Sets up the users and the names of commands that the settings ask for, before any client connects.
    pub fn configure_access(&mut self) -> std::result::Result<(), String> {
        let settings = self.settings.load();
        self.renames = Renames::new(&settings.renamed_commands)?;
        let users = match path(&settings) {
            Some(_) if !settings.users.0.is_empty() => {
                return Err("Users are defined both by 'user' directives and by 'aclfile'. Use one of the two".into());
            }
            Some(path) => from_file(&path, &settings)?,
            None => from_directives(&settings)?,
        };
        self.accounts.replace_all(users);
        Ok(())
    }
}

impl Accounts {
    /// The `user` directives for `CONFIG REWRITE`. Those in `settings` stay as they are written while they hold.
    pub(crate) fn directives(&self, settings: &Settings) -> Repeated {
        let current = lines(&self.users());
        if settings.aclfile.is_some() || from_directives(settings).is_ok_and(|users| lines(&users) == current) {
            return settings.users.clone();
        }
        Repeated(current.iter().map(|line| words(line).skip(1).map(<[u8]>::to_vec).collect()).collect())
    }
}

pub fn load(cx: &mut Context, _: Args) -> Result {
    let (path, accounts) = (path(&cx.settings).ok_or(NO_FILE)?, &cx.engine.accounts);
    let gone = cx.engine.keyspace.run_blocking(|| {
        let _reading = accounts.file.lock();
        from_file(&path, &cx.settings).map(|users| accounts.replace_all(users))
    });
    let warning = "WARNING: ACL errors detected, no change to the previously active ACL rules was performed";
    cx.close_accounts(&gone.map_err(|problem| Error::text(format!("ERR {problem}. {warning}")))?);
    cx.close_forbidden_subscribers();
    cx.reply.ok();
    Ok(())
}

pub fn save(cx: &mut Context, _: Args) -> Result {
    let (path, accounts) = (path(&cx.settings).ok_or(NO_FILE)?, &cx.engine.accounts);
    let saved = cx.engine.keyspace.run_blocking(|| {
        let _writing = accounts.file.lock();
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
