//! `rename-command`. A request is given its command's real name on arrival, so nothing later knows of the other.

use ruddle_config::Repeated;

use super::{Spec, Table};
use crate::args::Arg;

pub struct Renames {
    table: &'static Table,
    /// Real names, with the names that clients use. An empty one disables the command.
    commands: Vec<(&'static str, Vec<u8>)>,
}

impl Renames {
    pub(crate) fn new(table: &'static Table, directives: &Repeated) -> Result<Self, String> {
        let mut renames = Self { table, commands: Vec::new() };
        for words in &directives.0 {
            let [old, new] = &words[..] else { return Err("rename-command takes a command and a new name".into()) };
            if table.is_absent_command(old) {
                continue;
            }
            let shown = old.escape_ascii();
            let real = renames.real_name(old).ok_or_else(|| format!("No such command in rename-command: {shown}"))?;
            renames.commands.retain(|(name, _)| *name != real);
            if renames.real_name(new).is_some_and(|taken| taken != real) {
                return Err(format!("Target command name already exists in rename-command of {shown}"));
            }
            renames.commands.push((real, new.clone()));
        }
        Ok(renames)
    }

    #[inline]
    pub fn any(&self) -> bool {
        !self.commands.is_empty()
    }

    pub fn hides(&self, name: &[u8]) -> bool {
        self.commands.iter().any(|(real, _)| name.is(real))
    }

    fn real_name(&self, name: &[u8]) -> Option<&'static str> {
        match self.commands.iter().find(|(_, new)| !new.is_empty() && new.eq_ignore_ascii_case(name)) {
            Some((real, _)) => Some(real),
            None => self.table.command(name).map(|spec| spec.name).filter(|_| !self.hides(name)),
        }
    }

    /// As [`Table::find`], by the names that clients use. It puts the real name in `args`.
    pub fn find(&self, args: &mut [&[u8]]) -> Option<&'static Spec> {
        let real = self.real_name(args.first()?)?;
        if !args[0].is(real) {
            args[0] = real.as_bytes();
        }
        self.table.find(args)
    }
}
