//! The append-only file: a folder with a base, which is a snapshot, increments, which hold the commands since, and a
//! manifest that lists them.

mod folder;
mod increment;
mod inventory;
mod journal;
mod locate;
mod manifest;
mod replay;
mod rewrite;
mod stall;
mod stamp;

pub use folder::{Folder, manifest_path, sequence_of};
pub use increment::Increment;
pub use journal::{CommitLog, Journal, Phase, Status, Unwritten};
pub use locate::{is_manifest, manifest_listing, manifests_in, parts_of};
pub use manifest::{Manifest, Part};
pub use replay::{BadTail, Replay, cut_off, replay, replay_part};
pub use rewrite::{Pause, Rewrite};
pub use stamp::Stamp;
