//! What is known of a command without running it.

use ruddle_resp::peers::{Identity, Peers, Verdict};
use ruddle_types::Registry;

use super::flags::*;
use super::group::Group;
use super::keys::{Begin, Find, FindKeys, KeySpec};
use crate::args::Args;

/// The three kinds of subscription, each with names of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

/// The arguments that a command publishes or subscribes to. They start with the first.
#[derive(Clone, Copy, Debug)]
pub struct Channels {
    pub topic: Topic,
    /// Whether all arguments are channels, or only the first.
    pub are_many: bool,
}

/// Says whether the argument at an index must never be shown to another client. It goes by the words alone, so that a
/// malformed request hides them too.
pub type IsSecret = fn(Args, usize) -> bool;

/// Says what one replica gets of a request.
#[derive(Clone, Copy)]
pub(crate) enum Judge {
    ByArguments(fn(Args, Identity) -> Verdict),
    /// For a request that holds a value, of any of the server's types.
    ByPayload(fn(Args, Identity, Registry) -> Verdict),
}

pub struct Spec {
    /// As Redis has it, which is mostly in lower case. A subcommand's is `container|name`.
    pub name: &'static str,
    /// The number of words, the name included. A negative one is a minimum.
    pub arity: isize,
    pub flags: Flags,
    pub keys: Vec<KeySpec>,
    pub(crate) find_keys: Option<FindKeys>,
    /// Says whether this request needs the global lock.
    pub(crate) global_lock_if: Option<fn(Args) -> bool>,
    /// The servers that apply it as Ruddle does when they find it in the stream, and what its arguments change in that.
    pub(crate) peers: Peers,
    pub(crate) peers_by: Option<Judge>,
    pub(crate) channels: Option<Channels>,
    pub(crate) is_secret: Option<IsSecret>,
    /// The index from which on the arguments are a request of their own.
    pub(crate) inner_request: Option<usize>,
    pub subcommands: Vec<Spec>,
    pub group: Group,
    /// The categories that the row gives in place of its group's.
    pub(crate) acl: Option<Acl>,
    /// The categories that it has, and those that it lacks, whatever its group and flags imply.
    pub(crate) acl_exceptions: (Acl, Acl),
    /// Those, or the group's, and the ones that the flags imply.
    pub categories: Acl,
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
    pub is_plain: bool,
}

impl Spec {
    pub(crate) fn new(name: &'static str, arity: isize, flags: Flags) -> Self {
        Self {
            name,
            arity,
            flags,
            keys: Vec::new(),
            find_keys: None,
            global_lock_if: None,
            peers: Peers::NONE,
            peers_by: None,
            channels: None,
            is_secret: None,
            inner_request: None,
            subcommands: Vec::new(),
            group: Group::SERVER,
            acl: None,
            acl_exceptions: (Acl::empty(), Acl::empty()),
            categories: Acl::empty(),
            tips: "",
            since: "",
            syntax: "",
            summary: "",
            id: 0,
            is_plain: false,
        }
    }

    #[inline]
    pub fn accepts(&self, words: usize) -> bool {
        if self.arity >= 0 { words == self.arity as usize } else { words >= self.arity.unsigned_abs() }
    }

    #[inline]
    pub fn needs_global_lock(&self, args: Args) -> bool {
        self.flags.contains(GLOBAL_LOCK) || self.global_lock_if.is_some_and(|global_lock_if| global_lock_if(args))
    }

    /// Whether a request may touch keys that it does not name, whatever the server's state.
    #[inline]
    pub fn reaches_other_keys(&self, args: Args) -> bool {
        self.flags.contains(ROAMS) || self.needs_global_lock(args)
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

    /// The kind of the channels that a request publishes or subscribes to, and their indexes.
    pub fn channels(&self, args: Args) -> Option<(Topic, std::ops::Range<usize>)> {
        self.channels.map(|Channels { topic, are_many }| (topic, 1..if are_many { args.len() } else { 2 }))
    }

    /// What a replica gets of this request.
    pub fn verdict(&self, args: Args, replica: Identity, extensions: Registry) -> Verdict {
        if !replica.is_among(self.peers) || !self.accepts(args.len()) {
            return Verdict::Refuse;
        }
        match self.peers_by {
            None => Verdict::Send,
            Some(Judge::ByArguments(judge)) => judge(args, replica),
            Some(Judge::ByPayload(judge)) => judge(args, replica, extensions),
        }
    }

    /// Whether an AOF or a replication stream may hold the command.
    pub fn belongs_in_log(&self) -> bool {
        self.flags.intersects(WRITE | READONLY | REPLAYABLE)
    }

    /// Completes the row, and those of its subcommands, as it enters the table.
    pub(super) fn enter(&mut self, group: Group, group_category: Acl, next_id: &mut usize) {
        (self.group, self.id) = (group, *next_id);
        *next_id += 1;
        let (added, removed) = self.acl_exceptions;
        self.categories = (self.with_implied_categories(self.acl.unwrap_or(group_category)) | added) - removed;
        let one_key = matches!(
            self.keys[..],
            [KeySpec { begin: Begin::Index(1), find: Find::Range { last: 0, .. }, flags }] if !flags.contains(NOT_KEY)
        );
        self.is_plain = one_key && !self.flags.contains(GLOBAL_LOCK) && self.global_lock_if.is_none();
        assert!(self.is_plain || !self.flags.contains(BRIEF), "{} has more than a key to lock", self.name);
        for subcommand in &mut self.subcommands {
            subcommand.enter(group, group_category, next_id);
        }
    }

    fn with_implied_categories(&self, mut categories: Acl) -> Acl {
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
}
