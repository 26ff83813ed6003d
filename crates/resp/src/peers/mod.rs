//! Which server a replica is, and the sets of servers by which the command table says who can apply a command.

mod modules;

use std::fmt;
use std::ops::Range;

pub use modules::{Module, Modules};

/// Which server a replica is, as far as its handshake tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flavor {
    #[default]
    Redis,
    Valkey,
    Ruddle,
}

/// A major and a minor version. Patches add no commands and change no formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u8, pub u8);

impl Release {
    /// The oldest Redis that can follow Ruddle.
    pub const OLDEST: Self = Self(6, 2);

    /// Reads `7.2` or `7.2.11`.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut parts = str::from_utf8(text).ok()?.split('.');
        Some(Self(parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub flavor: Flavor,
    pub release: Release,
    /// If not, the release is the oldest that the replica can be.
    pub is_exact: bool,
    /// How many it has, if it has said.
    pub databases: Option<u32>,
    pub modules: Modules,
}

impl Identity {
    pub fn is_among(self, peers: Peers) -> bool {
        let (release, oldest) = match self.flavor {
            Flavor::Redis => (peers.module.map_or(Some(self.release), |it| self.modules.release(it)), peers.redis),
            // Valkey's modules have formats and commands of their own.
            Flavor::Valkey => (Some(self.release).filter(|_| peers.module.is_none()), peers.valkey),
            Flavor::Ruddle => return true,
        };
        oldest.is_some() && release >= oldest
    }

    /// For a command that only concerns something of which the others have no notion.
    pub fn skips_unless_among(self, peers: Peers) -> Verdict {
        if self.is_among(peers) { Verdict::Send } else { Verdict::Skip }
    }

    /// For a command whose loss would be noticed, and that no later one depends on.
    pub fn tries_unless_among(self, peers: Peers) -> Verdict {
        if self.is_exact || self.is_among(peers) { self.skips_unless_among(peers) } else { Verdict::SendUnlessQueued }
    }

    pub fn has_database(self, index: u64) -> bool {
        self.databases.is_none_or(|count| index < count.into())
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Release(major, minor) = self.release;
        match self.flavor {
            Flavor::Ruddle => write!(f, "Ruddle"),
            flavor => write!(f, "{flavor:?} {major}.{minor}{}", if self.is_exact { "" } else { " (assumed)" }),
        }
    }
}

/// The releases of Redis and of Valkey from one on. Ruddle is in every set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peers {
    redis: Option<Release>,
    valkey: Option<Release>,
    /// They must have loaded this, and it is then the module that must be of that release.
    module: Option<Module>,
}

impl Peers {
    pub const NONE: Self = Self { redis: None, valkey: None, module: None };
    pub const ALL: Self = Self::redis(6, 2);
    pub const FUNCTIONS: Self = Self::redis(7, 0);
    pub const EXPIRING_FIELDS: Self = Self::redis(7, 4).and_valkey(9, 0);

    /// Valkey began as Redis 7.2, so it has whatever that has.
    pub const fn redis(major: u8, minor: u8) -> Self {
        let is_inherited = major < 7 || major == 7 && minor <= 2;
        let valkey = if is_inherited { Some(Release(7, 2)) } else { None };
        Self { redis: Some(Release(major, minor)), valkey, module: None }
    }

    /// Those of them that have a module.
    pub const fn with(self, module: Module) -> Self {
        Self { module: Some(module), ..self }
    }

    pub fn module(self) -> Option<Module> {
        self.module
    }

    pub const fn and_valkey(self, major: u8, minor: u8) -> Self {
        Self { valkey: Some(Release(major, minor)), ..self }
    }
}

/// What one replica gets of one command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Send,
    /// The replica may know the command, and otherwise passes over it without harm. That does not hold in a transaction,
    /// all of which it would discard.
    SendUnlessQueued,
    /// These words only concern something that the replica has no notion of.
    SendWithout(Range<usize>),
    /// So does the whole command.
    Skip,
    /// The word at this index goes in another form. If that is longer, the command is refused.
    SendWith(usize, Vec<u8>),
    /// The link must end before it.
    Refuse,
}

impl Verdict {
    pub fn send_if(is_applied_alike: bool) -> Self {
        if is_applied_alike { Self::Send } else { Self::Refuse }
    }
}
