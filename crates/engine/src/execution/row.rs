//! The rows that families of commands write, and the table that is made of them.

use ruddle_resp::peers::{Identity, Peers, Verdict};
use ruddle_types::{Registration, Registry};

use super::{Context, ServerContext};
use crate::args::Args;
use crate::error::{Error, Result};
use crate::table::flags::*;
use crate::table::keys::{Begin, Find, FindKeys, KeySpec};
use crate::table::{Channels, Group, IsSecret, Judge, Spec, Table, Topic};

/// Runs a command whose arity is checked and whose keys are locked. It writes exactly one reply or returns an error.
pub type Handler = fn(&mut Context, Args) -> Result;

/// The same for a command that is about the connection or the server.
pub type ServerHandler = fn(&mut ServerContext, Args) -> Result;

/// Runs in place of a handler, which it is given.
type Wrapper = fn(&mut ServerContext, Args, ServerHandler) -> Result;

/// Says whether a request will write, if that is known. The caller holds the global lock if the row asks for it.
type DeclaresWrites = fn(&ServerContext, Args) -> Option<bool>;

#[derive(Clone, Copy)]
pub(super) enum AnyHandler {
    Data(Handler),
    Server(ServerHandler),
}

/// The part of a row that needs a running engine.
#[derive(Clone, Copy)]
pub(super) struct Behaviour {
    pub handler: AnyHandler,
    pub precondition: Option<fn(&ServerContext) -> Result>,
    pub wrapper: Option<Wrapper>,
    pub declares_writes: Option<DeclaresWrites>,
    pub roams_if: Option<fn(&ServerContext) -> bool>,
}

/// One command: its [`Spec`] and its handler.
pub struct Row {
    spec: Spec,
    behaviour: Behaviour,
    subcommands: Vec<Row>,
}

impl Row {
    /// A command that works on data.
    pub fn new(name: &'static str, arity: isize, flags: Flags, handler: Handler) -> Self {
        Self::with_handler(Spec::new(name, arity, flags), AnyHandler::Data(handler))
    }

    /// A command that also sees its session and the engine.
    pub fn server(name: &'static str, arity: isize, flags: Flags, handler: ServerHandler) -> Self {
        Self::with_handler(Spec::new(name, arity, flags), AnyHandler::Server(handler))
    }

    fn with_handler(spec: Spec, handler: AnyHandler) -> Self {
        let behaviour = Behaviour { handler, precondition: None, wrapper: None, declares_writes: None, roams_if: None };
        Self { spec, behaviour, subcommands: Vec::new() }
    }

    /// A command that only has subcommands.
    pub fn container(name: &'static str, subcommands: Vec<Row>) -> Self {
        Self::server(name, -2, Flags::empty(), |_, _| Err(Error::SYNTAX)).acl(Acl::empty()).subcommands(subcommands)
    }

    /// A container's `HELP`, which lists its rows.
    pub fn help(name: &'static str, since: &'static str) -> Self {
        Self::server(name, 2, LOADING | STALE | PORTABLE, help).doc(since, "", "Lists the subcommands.")
    }

    pub fn name(&self) -> &'static str {
        self.spec.name
    }

    /// The subcommands of a command that also runs alone.
    pub fn subcommands(self, subcommands: Vec<Row>) -> Self {
        Self { subcommands, ..self }
    }

    /// Adds flags to the command and to all its subcommands.
    pub fn flagged(mut self, flags: Flags) -> Self {
        self.spec.flags |= flags;
        self.map_subcommands(|row| row.flagged(flags))
    }

    pub fn without_subcommand(mut self, name: &str) -> Self {
        self.subcommands.retain(|subcommand| subcommand.name() != name);
        self
    }

    pub fn map_subcommands(self, change: impl FnMut(Row) -> Row) -> Self {
        Self { subcommands: self.subcommands.into_iter().map(change).collect(), ..self }
    }

    /// The same command, as another kind of server runs it.
    pub fn handled_by(mut self, handler: ServerHandler) -> Self {
        self.behaviour.handler = AnyHandler::Server(handler);
        self
    }

    /// A check that comes before the handler of a [server](Self::server) row.
    pub fn requires(mut self, precondition: fn(&ServerContext) -> Result) -> Self {
        self.behaviour.precondition = Some(precondition);
        self
    }

    /// Has `wrapper` call the handler of a [server](Self::server) row, for work that comes both before and after it.
    pub fn wrapped_in(mut self, wrapper: Wrapper) -> Self {
        assert!(matches!(self.behaviour.handler, AnyHandler::Server(_)), "{} is no server row", self.name());
        self.behaviour.wrapper = Some(wrapper);
        self
    }

    /// For a command whose flags cannot say whether it writes.
    pub fn declares_writes(mut self, declares_writes: DeclaresWrites) -> Self {
        self.behaviour.declares_writes = Some(declares_writes);
        self
    }

    /// For a command that has [`ROAMS`] only in some states of the server. `EXEC` asks once it has locked the declared keys.
    pub fn roams_if(mut self, roams_if: fn(&ServerContext) -> bool) -> Self {
        self.behaviour.roams_if = Some(roams_if);
        self
    }

    /// For a command that [locks the keys](Context::lock_links) that its own are linked with.
    pub fn follows_links(self) -> Self {
        self.roams_if(|cx| cx.db.keyspace().has_links())
    }

    /// One key at `index`.
    pub fn key(self, index: usize, flags: KeyFlags) -> Self {
        self.keys(index, 0, 1, flags)
    }

    /// Every `step`th argument from `index` up to `last`, which counts from `index` or, if negative, from the end.
    pub fn keys(self, index: usize, last: isize, step: usize, flags: KeyFlags) -> Self {
        self.key_spec(Begin::Index(index), Find::Range { last, step, limit: 0 }, flags)
    }

    /// A count at `index`, then that many keys.
    pub fn counted_keys(self, index: usize, flags: KeyFlags) -> Self {
        self.key_spec(Begin::Index(index), Find::Counted { step: 1 }, flags)
    }

    pub fn key_spec(mut self, begin: Begin, find: Find, flags: KeyFlags) -> Self {
        if !matches!((begin, find), (Begin::Index(_), Find::Range { .. })) {
            self.spec.flags |= MOVABLEKEYS;
        }
        self.spec.keys.push(KeySpec { flags, begin, find });
        self
    }

    /// Finds the keys in place of the key specs, which then only describe them to clients.
    pub fn find_keys(mut self, find_keys: FindKeys) -> Self {
        self.spec.find_keys = Some(find_keys);
        self
    }

    /// For a command that needs the global lock only with some arguments.
    pub fn global_lock_if(mut self, global_lock_if: fn(Args) -> bool) -> Self {
        self.spec.global_lock_if = Some(global_lock_if);
        self
    }

    /// The replicas besides Ruddle that may be sent the command. Without this, none may.
    pub fn peers(mut self, peers: Peers) -> Self {
        self.spec.peers = peers;
        self
    }

    /// As [`Self::peers`], where the arguments matter. `judge` sees only requests of the right arity, for those peers.
    pub fn peers_by(mut self, peers: Peers, judge: fn(Args, Identity) -> Verdict) -> Self {
        (self.spec.peers, self.spec.peers_by) = (peers, Some(Judge::ByArguments(judge)));
        self
    }

    /// As [`Self::peers_by`], where an argument is a value of any of the server's types.
    pub fn peers_by_payload(mut self, peers: Peers, judge: fn(Args, Identity, Registry) -> Verdict) -> Self {
        (self.spec.peers, self.spec.peers_by) = (peers, Some(Judge::ByPayload(judge)));
        self
    }

    /// The first argument is a channel.
    pub fn channel(mut self, topic: Topic) -> Self {
        self.spec.channels = Some(Channels { topic, are_many: false });
        self
    }

    /// All arguments are channels.
    pub fn channels(mut self, topic: Topic) -> Self {
        self.spec.channels = Some(Channels { topic, are_many: true });
        self
    }

    /// Hides some arguments from `MONITOR` and the slow log.
    pub fn secret_if(mut self, is_secret: IsSecret) -> Self {
        self.spec.is_secret = Some(is_secret);
        self
    }

    /// The arguments from `index` on are a request, which may have secrets of its own.
    pub fn inner_request(mut self, index: usize) -> Self {
        self.spec.inner_request = Some(index);
        self
    }

    /// ACL categories in place of that of the group.
    pub fn acl(mut self, categories: Acl) -> Self {
        self.spec.acl = Some(categories);
        self
    }

    /// ACL categories to add to, and to take from, those that the group and the flags imply.
    pub fn acl_exceptions(mut self, added: Acl, removed: Acl) -> Self {
        self.spec.acl_exceptions = (added, removed);
        self
    }

    pub fn tips(mut self, tips: &'static str) -> Self {
        self.spec.tips = tips;
        self
    }

    pub fn doc(mut self, since: &'static str, syntax: &'static str, summary: &'static str) -> Self {
        (self.spec.since, self.spec.syntax, self.spec.summary) = (since, syntax, summary);
        self
    }

    /// Adds the behaviours in the order in which the table gives out ids.
    fn split(self, behaviours: &mut Vec<Behaviour>) -> Spec {
        behaviours.push(self.behaviour);
        Spec { subcommands: self.subcommands.into_iter().map(|row| row.split(behaviours)).collect(), ..self.spec }
    }
}

fn help(cx: &mut ServerContext, args: Args) -> Result {
    let container = cx.engine.table.command(args[0]).ok_or(Error::SYNTAX)?;
    cx.reply.array(1 + 2 * container.subcommands.len());
    cx.reply.simple(container.name.to_uppercase() + " <subcommand> [<arg> [value] [opt] ...]. Subcommands are:");
    for Spec { name, syntax, summary, .. } in &container.subcommands {
        cx.reply.simple([&name[container.name.len() + 1..].to_uppercase(), " ", syntax].concat().trim_end());
        cx.reply.simple(["    ", summary].concat());
    }
    Ok(())
}

/// The rows of one crate, under their headings.
pub type Family = Vec<(Group, Vec<Row>)>;

/// A crate that adds types of data: their registrations, and their commands.
pub struct TypeFamily {
    pub types: &'static [Registration],
    pub rows: fn() -> Family,
}

/// All the commands that a server has.
pub struct Commands {
    pub table: Table,
    /// The types that those commands add.
    pub(super) extensions: Registry,
    /// By the id of the row.
    pub(super) behaviours: Box<[Behaviour]>,
}

impl Commands {
    pub fn new(families: impl IntoIterator<Item = Family>, extensions: Registry) -> Self {
        let (mut groups, mut behaviours) = (Vec::new(), Vec::new());
        for (group, rows) in families.into_iter().flatten() {
            groups.push((group, rows.into_iter().map(|row| row.split(&mut behaviours)).collect()));
        }
        Self { table: Table::new(groups, extensions), extensions, behaviours: behaviours.into() }
    }
}
