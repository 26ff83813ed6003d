//! Which commands a selector allows.

use super::{Problem, is_one_word};
use crate::args::Args;
use crate::table::flags::NO_AUTH;
use crate::table::{Spec, Table};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commands {
    /// By the id of the row.
    allowed: Vec<bool>,
    /// Rows that are allowed with this first argument.
    first_arguments: Vec<(usize, Vec<u8>)>,
    /// `+@all` or `-@all`, then the rules since that no later one has replaced, in lower case.
    rules: Vec<Vec<u8>>,
}

impl Commands {
    pub fn all(table: &Table, allow: bool) -> Self {
        let rule = if allow { b"+@all" } else { b"-@all" };
        Self { allowed: vec![allow; table.row_count()], first_arguments: Vec::new(), rules: vec![rule.to_vec()] }
    }

    /// Applies `+name` or `-name`.
    pub fn change(&mut self, table: &Table, name: &[u8], allow: bool) -> Result<(), Problem> {
        let name = name.to_ascii_lowercase();
        match &name[..] {
            b"@all" => {
                *self = Self::all(table, allow);
                return Ok(());
            }
            [b'@', name @ ..] => {
                let category = table.category(name).ok_or(Problem::UnknownName)?;
                for spec in table.rows().filter(|spec| spec.categories.contains(category)) {
                    self.set(spec, allow);
                }
            }
            name => self.change_command(table, name, allow)?,
        }
        // A rule for a command overrides those for its subcommands and first arguments too.
        self.rules.retain(|rule| !matches!(rule[1..].strip_prefix(&name[..]), Some([] | [b'|', ..])));
        self.rules.push([if allow { b"+" } else { b"-" }, &name[..]].concat());
        Ok(())
    }

    fn change_command(&mut self, table: &Table, name: &[u8], allow: bool) -> Result<(), Problem> {
        let parts: Vec<_> = name.split(|&byte| byte == b'|').collect();
        if table.is_absent_command(name) && is_one_word(name) {
            return Ok(());
        }
        let spec = table.find(&parts).ok_or(Problem::UnknownName)?;
        let is_subcommand = spec.name.contains('|');
        match parts[1 + usize::from(is_subcommand)..] {
            [] => self.set(spec, allow),
            [_] if allow && is_subcommand => return Err(Problem::ArgumentOfSubcommand),
            [argument] if allow && (argument.is_empty() || !is_one_word(argument)) => return Err(Problem::Syntax),
            [argument] if allow => {
                let entry = (spec.id, argument.to_vec());
                if !self.first_arguments.contains(&entry) {
                    self.first_arguments.push(entry);
                }
            }
            _ => return Err(Problem::UnknownName),
        }
        Ok(())
    }

    fn set(&mut self, spec: &Spec, allow: bool) {
        self.allowed[spec.id] = allow;
        self.first_arguments.retain(|(id, _)| *id != spec.id);
        spec.subcommands.iter().for_each(|subcommand| self.set(subcommand, allow));
    }

    pub fn allows(&self, spec: &Spec, args: Args) -> bool {
        let is_first = |argument: &[u8]| args.get(1).is_some_and(|first| first.eq_ignore_ascii_case(argument));
        self.allowed[spec.id]
            || spec.flags.contains(NO_AUTH)
            || self.first_arguments.iter().any(|(id, argument)| *id == spec.id && is_first(argument))
    }

    pub fn allows_all(&self) -> bool {
        !self.allowed.contains(&false)
    }

    pub fn describe(&self) -> Vec<u8> {
        self.rules.join(&b' ')
    }
}
