//! Users as text: `user` directives, and the lines of an ACL file.

use ruddle_config::{Repeated, Settings, plain_line};

use super::accounts::{Accounts, DEFAULT_USER, Users};
use super::rules::{RuleError, User, Vocabulary, is_one_word, words};
use crate::table::Table;

/// Adds the user that a name and its rules describe.
fn declare(
    users: &mut Users,
    words: &[impl AsRef<[u8]>],
    table: &'static Table,
    settings: &Settings,
) -> Result<(), String> {
    let name = words.first().map(AsRef::as_ref).filter(|name| !name.is_empty() && is_one_word(name));
    let name = name.ok_or("A user needs a name, without spaces or null characters")?;
    let (shown, vocabulary) = (name.escape_ascii(), Vocabulary { table, channels: settings.acl_pubsub_default });
    let (idle, rules): (Vec<_>, Vec<_>) =
        words[1..].iter().map(AsRef::as_ref).partition(|rule| grants_unknown_subcommand(rule, table));
    for rule in idle {
        tracing::warn!("The rule '{}' of the user '{shown}' names no subcommand, and is left out", rule.escape_ascii());
    }
    let user = User::new(vocabulary).with_rules(&rules, vocabulary).map_err(|RuleError { rule, problem }| {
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

/// Redis 6.2 takes and saves a rule such as `+config|*`, which allows nothing there either.
fn grants_unknown_subcommand(rule: &[u8], table: &Table) -> bool {
    let Some(name) = rule.strip_prefix(b"+").filter(|name| !name.ends_with(b")")) else { return false };
    let parts: Vec<_> = name.split(|&byte| byte == b'|').collect();
    matches!(parts[..], [command, [_, ..]] if table.command(command).is_some())
        && table.find(&parts).is_none()
        && !table.is_absent_command(name)
}

fn with_default(mut users: Users, table: &'static Table, settings: &Settings) -> Users {
    users.entry(DEFAULT_USER.to_vec()).or_insert_with(|| User::unrestricted(table, &settings.requirepass));
    users
}

pub fn from_directives(table: &'static Table, settings: &Settings) -> Result<Users, String> {
    let mut users = Users::new();
    settings.users.0.iter().try_for_each(|words| declare(&mut users, words, table, settings))?;
    Ok(with_default(users, table, settings))
}

/// The users of an ACL file, or the number of the first line that is wrong and why.
pub fn from_file_text(text: &[u8], table: &'static Table, settings: &Settings) -> Result<Users, (usize, String)> {
    let mut users = Users::new();
    for (index, line) in text.split(|&byte| byte == b'\n').enumerate() {
        let line = plain_line(line).map_err(|problem| (index + 1, problem.into()))?;
        match &words(line).collect::<Vec<_>>()[..] {
            [] | [[b'#', ..], ..] => Ok(()),
            [b"user", rest @ ..] => declare(&mut users, rest, table, settings),
            _ => Err("The line should start with user keyword followed by the username".into()),
        }
        .map_err(|problem| (index + 1, problem))?;
    }
    Ok(with_default(users, table, settings))
}

/// The lines of `ACL LIST` and of the ACL file.
pub fn lines(users: &Users) -> Vec<Vec<u8>> {
    users.iter().map(|(name, user)| [b"user", &name[..], &user.describe()].join(&b' ')).collect()
}

/// The `user` directives for `CONFIG REWRITE`. Those in `settings` stay as they are written while they hold.
pub fn current(accounts: &Accounts, table: &'static Table, settings: &Settings) -> Repeated {
    let current = lines(&accounts.users());
    if settings.aclfile.is_some() || from_directives(table, settings).is_ok_and(|users| lines(&users) == current) {
        return settings.users.clone();
    }
    Repeated(current.iter().map(|line| words(line).skip(1).map(<[u8]>::to_vec).collect()).collect())
}
