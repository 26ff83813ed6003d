//! The command table. Dispatch, locking, `COMMAND` and the command reference all derive from it.

pub mod flags;
pub mod keys;
mod spec;

use std::sync::LazyLock;

use ruddle_text::until_nul;

use crate::args::{Arg, Args};
use crate::{Error, Result};
pub use spec::{Group, Handler, Spec};

fn families() -> Vec<(Group, Vec<Spec>)> {
    vec![
        (Group::String, crate::string::commands()),
        (Group::List, crate::list::commands()),
        (Group::Hash, crate::hash::commands()),
        (Group::Set, crate::set::commands()),
        (Group::SortedSet, crate::sorted_set::commands()),
        (Group::Bitmap, crate::bitmap::commands()),
        (Group::HyperLogLog, crate::hyperloglog::commands()),
        (Group::Geo, crate::geo::commands()),
        (Group::Stream, crate::stream::commands()),
        (Group::Bloom, crate::bloom::commands()),
        (Group::Recipes, crate::recipes::commands()),
        (Group::Generic, crate::generic::commands()),
        (Group::Generic, crate::sort::commands()),
        (Group::Generic, crate::cluster::migrate::commands()),
        (Group::Connection, crate::connection::commands()),
        (Group::Server, crate::database::commands()),
        (Group::Server, crate::shutdown::commands()),
        (Group::Server, crate::memory::commands()),
        (Group::Transactions, crate::transaction::commands()),
        (Group::PubSub, crate::pubsub::commands()),
        (Group::Scripting, crate::scripting::commands()),
        (Group::Generic, crate::persistence::generic_commands()),
        (Group::Server, crate::persistence::server_commands()),
        (Group::Generic, crate::replication::generic_commands()),
        (Group::Server, crate::replication::server_commands()),
        (Group::Server, crate::debug::commands()),
        (Group::Server, crate::observe::commands()),
        (Group::Connection, crate::admin::client::commands()),
        (Group::Server, crate::admin::commands()),
        (Group::Server, crate::acl::commands()),
        (Group::Cluster, crate::cluster::commands()),
    ]
}

/// Slots of the name index, which is kept sparse so that a lookup seldom probes twice.
const SLOTS: usize = 2048;

pub struct Table {
    commands: Vec<Spec>,
    /// Short names, with their commands' indexes. A free slot's index is out of range.
    by_name: Box<[(u64, usize); SLOTS]>,
    rows: usize,
}

#[inline]
pub fn table() -> &'static Table {
    static TABLE: LazyLock<Table> = LazyLock::new(Table::new);
    &TABLE
}

/// A name's length and first seven bytes in lower case. For most commands that is all of it.
#[inline(always)]
fn short_name(name: &[u8]) -> u64 {
    let length = name.len().min(8) as u64;
    name.iter().take(7).fold(0, |short, byte| short << 8 | u64::from(byte.to_ascii_lowercase())) | length << 56
}

#[inline(always)]
fn first_slot(short_name: u64) -> usize {
    (short_name.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as usize
}

impl Table {
    fn new() -> Self {
        let mut table = Self { commands: Vec::new(), by_name: Box::new([(0, usize::MAX); SLOTS]), rows: 0 };
        for (group, specs) in crate::sentinel::offered(families()) {
            for mut spec in specs {
                spec.enter(group, &mut table.rows);
                assert!(table.command(spec.name.as_bytes()).is_none(), "{} has two rows", spec.name);
                let short = short_name(spec.name.as_bytes());
                let mut slot = first_slot(short);
                while table.by_name[slot].1 != usize::MAX {
                    slot = (slot + 1) % SLOTS;
                }
                table.by_name[slot] = (short, table.commands.len());
                table.commands.push(spec);
            }
        }
        table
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
        let short = short_name(name);
        let mut slot = first_slot(short);
        loop {
            let (found, index) = self.by_name[slot];
            let spec = self.commands.get(index)?;
            if found == short && (name.len() < 8 || name.is(spec.name)) {
                return Some(spec);
            }
            slot = (slot + 1) % SLOTS;
        }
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
    }
}

fn clipped(argument: &[u8], len: usize) -> &[u8] {
    until_nul(&argument[..argument.len().min(len)])
}
