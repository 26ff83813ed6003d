//! One row of the command table.

use ruddle_topology::replication::{Identity, Peers, Verdict};

use super::flags::*;
use super::keys::{Begin, Find, FindKeys, KeySpec};
use crate::args::Args;
use crate::engine::Context;
use crate::{Error, Result};

/// Runs a command whose arity is checked and whose keys are locked. It writes exactly one reply or returns an error.
pub type Handler = fn(&mut Context, Args) -> Result;

/// The heading that a command is documented under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    String,
    List,
    Hash,
    Set,
    SortedSet,
    Bitmap,
    HyperLogLog,
    Geo,
    Stream,
    Bloom,
    Recipes,
    Generic,
    Transactions,
    PubSub,
    Scripting,
    Connection,
    Server,
    Cluster,
    Sentinel,
}

impl Group {
    /// The name in `COMMAND DOCS`, and the ACL category that the group's commands have by default.
    fn facts(self) -> (&'static str, Acl) {
        match self {
            Self::String => ("string", Acl::STRING),
            Self::List => ("list", Acl::LIST),
            Self::Hash => ("hash", Acl::HASH),
            Self::Set => ("set", Acl::SET),
            Self::SortedSet => ("sorted-set", Acl::SORTEDSET),
            Self::Bitmap => ("bitmap", Acl::BITMAP),
            Self::HyperLogLog => ("hyperloglog", Acl::HYPERLOGLOG),
            Self::Geo => ("geo", Acl::GEO),
            Self::Stream => ("stream", Acl::STREAM),
            Self::Bloom => ("bf", Acl::BLOOM),
            Self::Recipes => ("recipes", Acl::STRING),
            Self::Generic => ("generic", Acl::KEYSPACE),
            Self::Transactions => ("transactions", Acl::TRANSACTION),
            Self::PubSub => ("pubsub", Acl::empty()),
            Self::Scripting => ("scripting", Acl::SCRIPTING),
            Self::Connection => ("connection", Acl::CONNECTION),
            Self::Server => ("server", Acl::empty()),
            Self::Cluster => ("cluster", Acl::empty()),
            Self::Sentinel => ("sentinel", Acl::empty()),
        }
    }

    pub fn name(self) -> &'static str {
        self.facts().0
    }
}

pub struct Spec {
    /// In lower case. A subcommand's is `container|name`.
    pub name: &'static str,
    /// The number of words, the name included. A negative one is a minimum.
    pub arity: isize,
    pub flags: Flags,
    pub handler: Handler,
    pub keys: Vec<KeySpec>,
    pub find_keys: Option<FindKeys>,
    /// Says whether this request needs the wide token.
    pub wide_if: Option<fn(Args) -> bool>,
    /// The servers that apply it as Ruddle does when they find it in the stream, and what its arguments change in that.
    peers: Peers,
    peers_by: Option<fn(Args, Identity) -> Verdict>,
    pub subcommands: Vec<Spec>,
    pub group: Group,
    acl: Option<Acl>,
    /// Hints for clients and proxies, separated by spaces.
    pub tips: &'static str,
    /// The version of Redis that introduced the command.
    pub since: &'static str,
    /// The arguments, as in `key value ... [<NX|XX>] [EX seconds]`.
    pub syntax: &'static str,
    pub summary: &'static str,
    /// The row's number, counting subcommands too.
    pub id: usize,
    /// Whether the first argument is the one key and nothing else needs locking, as for most commands.
    pub(crate) is_plain: bool,
}

impl Spec {
    pub fn new(name: &'static str, arity: isize, flags: Flags, handler: Handler) -> Self {
        Self {
            name,
            arity,
            flags,
            handler,
            keys: Vec::new(),
            find_keys: None,
            wide_if: None,
            peers: Peers::NONE,
            peers_by: None,
            subcommands: Vec::new(),
            group: Group::Server,
            acl: None,
            tips: "",
            since: "",
            syntax: "",
            summary: "",
            id: 0,
            is_plain: false,
        }
    }

    /// A command that only has subcommands.
    pub fn container(name: &'static str, subcommands: Vec<Spec>) -> Self {
        Self { subcommands, acl: Some(Acl::empty()), ..Self::new(name, -2, Flags::empty(), |_, _| Err(Error::SYNTAX)) }
    }

    /// A container's `HELP`, which lists its rows.
    pub fn help(name: &'static str, since: &'static str) -> Self {
        Self::new(name, 2, LOADING | STALE, help).doc(since, "", "Lists the subcommands.")
    }

    /// The subcommands of a command that also runs alone.
    pub fn subcommands(self, subcommands: Vec<Spec>) -> Self {
        Self { subcommands, ..self }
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
            self.flags |= MOVABLEKEYS;
        }
        self.keys.push(KeySpec { flags, begin, find });
        self
    }

    /// Finds the keys in place of the key specs, which then only describe them to clients.
    pub fn find_keys(self, find_keys: FindKeys) -> Self {
        Self { find_keys: Some(find_keys), ..self }
    }

    pub fn wide_if(self, wide_if: fn(Args) -> bool) -> Self {
        Self { wide_if: Some(wide_if), ..self }
    }

    /// The replicas besides Ruddle that may be sent the command. Without this, none may.
    pub fn peers(self, peers: Peers) -> Self {
        Self { peers, ..self }
    }

    /// As [`Self::peers`], where the arguments matter. `judge` sees only requests of the right arity, for those peers.
    pub fn peers_by(self, peers: Peers, judge: fn(Args, Identity) -> Verdict) -> Self {
        Self { peers, peers_by: Some(judge), ..self }
    }

    /// What a replica gets of this request.
    pub fn verdict(&self, args: Args, replica: Identity) -> Verdict {
        if !replica.is_among(self.peers) || !self.accepts(args.len()) {
            return Verdict::Refuse;
        }
        self.peers_by.map_or(Verdict::Send, |judge| judge(args, replica))
    }

    /// ACL categories in place of that of the group.
    pub fn acl(self, categories: Acl) -> Self {
        Self { acl: Some(categories), ..self }
    }

    pub fn tips(self, tips: &'static str) -> Self {
        Self { tips, ..self }
    }

    pub fn doc(self, since: &'static str, syntax: &'static str, summary: &'static str) -> Self {
        Self { since, syntax, summary, ..self }
    }

    /// The ACL categories: the group's or those given in their place, and those that the flags imply.
    pub fn categories(&self) -> Acl {
        let mut categories = self.acl.unwrap_or(self.group.facts().1);
        let reads = self.flags.contains(READONLY) && !categories.contains(Acl::SCRIPTING);
        for (implied, category) in [
            (self.flags.contains(WRITE), Acl::WRITE),
            (reads, Acl::READ),
            (self.flags.contains(ADMIN), Acl::ADMIN | Acl::DANGEROUS),
            (self.flags.contains(PUBSUB), Acl::PUBSUB),
            (self.flags.contains(BLOCKING), Acl::BLOCKING),
            (true, if self.flags.contains(FAST) { Acl::FAST } else { Acl::SLOW }),
        ] {
            if implied {
                categories |= category;
            }
        }
        categories
    }

    #[inline]
    pub fn accepts(&self, words: usize) -> bool {
        if self.arity >= 0 { words == self.arity as usize } else { words >= self.arity.unsigned_abs() }
    }

    #[inline]
    pub fn is_wide(&self, args: Args) -> bool {
        self.flags.contains(WIDE) || self.wide_if.is_some_and(|wide_if| wide_if(args))
    }

    /// Whether it is no write, yet has effects that a read-only script or a paused server must not cause.
    pub fn has_side_effects(&self) -> bool {
        matches!(self.name, "publish" | "spublish" | "pfcount")
    }

    /// Reports the index and flags of each key of a request.
    #[inline]
    pub fn for_each_key(&self, args: Args, mut visit: impl FnMut(usize, KeyFlags)) {
        match self.find_keys {
            Some(find_keys) => find_keys(args, &mut visit),
            None => {
                for spec in self.keys.iter().filter(|spec| !spec.flags.contains(NOT_KEY)) {
                    spec.indexes(args).for_each(|index| visit(index, spec.flags));
                }
            }
        }
    }

    /// Completes the row, and those of its subcommands, as it enters the table.
    pub(super) fn enter(&mut self, group: Group, next_id: &mut usize) {
        (self.group, self.id) = (group, *next_id);
        *next_id += 1;
        let one_key = matches!(
            self.keys[..],
            [KeySpec { begin: Begin::Index(1), find: Find::Range { last: 0, .. }, flags }] if !flags.contains(NOT_KEY)
        );
        self.is_plain = one_key && !self.flags.contains(WIDE) && self.wide_if.is_none();
        self.subcommands.iter_mut().for_each(|subcommand| subcommand.enter(group, next_id));
    }
}

fn help(cx: &mut Context, args: Args) -> Result {
    let container = super::table().command(args[0]).ok_or(Error::SYNTAX)?;
    let name = container.name.to_uppercase();
    let mut lines = vec![format!("{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:")];
    for Spec { name, syntax, summary, .. } in &container.subcommands {
        let usage = format!("{} {syntax}", name[container.name.len() + 1..].to_uppercase());
        lines.extend([usage.trim_end().to_owned(), format!("    {summary}")]);
    }
    cx.reply.lines(lines);
    Ok(())
}
