//! The command table. Dispatch, locking, `COMMAND` and the command reference all derive from it.

mod absent;
pub mod flags;
mod group;
pub mod keys;
mod names;
mod renames;
mod request;
mod spec;

use ruddle_resp::peers::Module;
use ruddle_text::until_nul;
use ruddle_types::Registry;

use crate::args::{Arg, Args};
use crate::error::{Error, ErrorKind, Result};
use flags::Acl;
use group::Category;
pub use group::Group;
use names::NameIndex;
pub use renames::Renames;
pub use request::Request;
pub(crate) use spec::Judge;
pub use spec::{Channels, IsSecret, Spec, Topic};

pub struct Table {
    commands: Vec<Spec>,
    by_name: NameIndex,
    rows: usize,
    /// The ACL categories, by their names in lower case.
    categories: Vec<(String, Acl)>,
    modules: Vec<Module>,
}

impl Table {
    pub(crate) fn new(groups: Vec<(Group, Vec<Spec>)>, extensions: Registry) -> Self {
        let categories = Acl::all().iter_names().map(|(name, category)| (name.to_lowercase(), category)).collect();
        let by_name = NameIndex::new();
        let mut table = Self { commands: Vec::new(), by_name, rows: 0, categories, modules: Vec::new() };
        for (group, specs) in groups {
            let category = table.enter_category(group.category);
            for mut spec in specs {
                spec.enter(group, category, &mut table.rows);
                table.add(spec);
            }
        }
        let of_types = extensions.formats().map(|format| format.loaded_by.peers());
        let named: Vec<_> = of_types.chain(table.rows().map(|spec| spec.peers)).filter_map(|it| it.module()).collect();
        table.modules = Module::ALL.into_iter().filter(|module| named.contains(module)).collect();
        table
    }

    /// The modules that Redis needs for these commands and types.
    pub fn modules(&self) -> &[Module] {
        &self.modules
    }

    /// The module that brings the writes of a group to Redis, and so its reads too.
    pub fn module_of(&self, group: Group) -> Option<Module> {
        self.rows().filter(|spec| spec.group == group).find_map(|spec| spec.peers.module())
    }

    fn enter_category(&mut self, category: Category) -> Acl {
        match category {
            Category::OfRedis(category) => category,
            Category::Own(name) => self.category(name.as_bytes()).unwrap_or_else(|| {
                let next = Acl::from_bits_retain(1 << self.categories.len());
                self.categories.push((name.into(), next));
                next
            }),
        }
    }

    fn add(&mut self, spec: Spec) {
        assert!(self.command(spec.name.as_bytes()).is_none(), "{} has two rows", spec.name);
        self.by_name.add(spec.name, self.commands.len());
        self.commands.push(spec);
    }

    pub fn category(&self, name: &[u8]) -> Option<Acl> {
        self.categories.iter().find(|(known, _)| name.is(known)).map(|&(_, category)| category)
    }

    /// The names of those categories that are among `chosen`.
    pub fn category_names(&self, chosen: Acl) -> impl Iterator<Item = &str> {
        self.categories.iter().filter(move |(_, category)| chosen.contains(*category)).map(|(name, _)| name.as_str())
    }

    pub fn all_category_names(&self) -> impl Iterator<Item = &str> {
        self.categories.iter().map(|(name, _)| name.as_str())
    }

    /// A request with its secrets replaced, for showing it to other clients.
    pub fn redacted<'a>(&self, spec: &Spec, args: Args<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        // The arguments of an inner request are all hidden if its command can have a secret.
        let can_have_secrets =
            |command: &Spec| std::iter::once(command).chain(&command.subcommands).any(|row| row.is_secret.is_some());
        let inner = spec
            .inner_request
            .filter(|&start| args.get(start).and_then(|name| self.command(name)).is_some_and(can_have_secrets));
        let is_secret = spec.is_secret;
        (0..args.len()).map(move |index| {
            let is_hidden = is_secret.is_some_and(|it| it(args, index)) || inner.is_some_and(|start| index > start);
            if is_hidden { b"(redacted)" } else { args[index] }
        })
    }

    /// The commands, without their subcommands.
    pub fn commands(&self) -> &[Spec] {
        &self.commands
    }

    /// Commands and subcommands, in the order of their ids.
    pub fn rows(&self) -> impl Iterator<Item = &Spec> {
        self.commands.iter().flat_map(|command| std::iter::once(command).chain(&command.subcommands))
    }

    pub fn row_count(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub fn command(&self, name: &[u8]) -> Option<&Spec> {
        self.commands.get(self.by_name.find(name, |index| self.commands[index].name)?)
    }

    /// The command or subcommand that a request names. Its arity is not checked.
    #[inline(always)]
    pub fn find(&self, args: Args) -> Option<&Spec> {
        let command = self.command(args.first()?)?;
        match args.get(1) {
            Some(name) if !command.subcommands.is_empty() => {
                command.subcommands.iter().find(|subcommand| name.is(&subcommand.name[command.name.len() + 1..]))
            }
            _ => Some(command),
        }
    }

    /// The row for a request, or the error that the client gets.
    pub fn resolve(&self, args: Args) -> Result<&Spec> {
        let spec = self.find(args).ok_or_else(|| self.unknown(args))?;
        if spec.accepts(args.len()) { Ok(spec) } else { Err(Error::wrong_arity(spec.name)) }
    }

    pub(crate) fn unknown(&self, args: Args) -> Error {
        if let (Some(container), Some(name)) = (self.command(args[0]), args.get(1)) {
            let advice = format!("'. Try {} HELP.", container.name.to_uppercase());
            return Error::quoting("ERR unknown subcommand '", clipped(name, 128), &advice);
        }
        Self::unknown_command(args)
    }

    pub(crate) fn unknown_command(args: Args) -> Error {
        let mut shown = Vec::new();
        for argument in &args[1..] {
            if shown.len() >= 128 {
                break;
            }
            shown.extend([b"'", clipped(argument, 128 - shown.len()), b"' "].concat());
        }
        let between = if args.len() > 1 { &b"', with args beginning with: "[..] } else { b"'" };
        Error::text([b"ERR unknown command '", clipped(args[0], 128), between, &shown].concat())
            .with_kind(ErrorKind::NotUnderstood)
    }
}

fn clipped(argument: &[u8], len: usize) -> &[u8] {
    until_nul(&argument[..argument.len().min(len)])
}
