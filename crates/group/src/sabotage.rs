//! Switches that take a guard away, so that tests can show that they would notice. A release build has none.

use std::sync::LazyLock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sabotage {
    /// A batch that Raft has refused is lost, and later ones count without it.
    DropRefusedBatches = 2,
    /// A leader that has been replaced keeps the writes that were never committed.
    KeepUncommitted = 3,
    /// A leader answers reads until it hears of another.
    SkipConfirmation = 4,
}

impl Sabotage {
    pub fn is_on(self) -> bool {
        static CHOSEN: LazyLock<Option<u8>> =
            LazyLock::new(|| std::env::var("RUDDLE_GROUP_SABOTAGE").ok()?.parse().ok());
        cfg!(debug_assertions) && *CHOSEN == Some(self as u8)
    }
}
