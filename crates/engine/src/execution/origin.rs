//! Where a command comes from.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A connection. Only here can a command block or wait for a lock.
    Client,
    Exec,
    Script,
    /// A blocked client, whose command a writer runs again. The session is the writer's, and is not to be used.
    Waiter,
    /// The append-only file, while it is loaded.
    Aof,
    /// The stream from a primary.
    Replication,
}

impl Origin {
    /// Whether the command has run before, here or on a primary, and must have the same effect again.
    #[inline]
    pub fn is_replay(self) -> bool {
        matches!(self, Self::Aof | Self::Replication)
    }

    /// Whether statistics and `MONITOR` show the command.
    #[inline]
    pub(super) fn is_observed(self) -> bool {
        self != Self::Aof
    }
}
