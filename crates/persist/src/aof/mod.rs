//! The append-only file: a folder with a base, which is a snapshot, increments, which hold the commands since, and a
//! manifest that lists them.

mod folder;
mod increment;
mod inventory;
mod journal;
mod manifest;
mod replay;
mod rewrite;
mod stall;

pub use folder::Folder;
pub use increment::Increment;
pub use journal::{CommitLog, Journal, Phase, Status, Unwritten};
pub use manifest::{Manifest, Part};
pub use replay::{BadTail, Replay, replay, replay_part};
pub use rewrite::{Pause, Rewrite};
