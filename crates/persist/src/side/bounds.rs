//! Which side files stay.
//!
//! Removing the oldest first would let a few small flushes push out the one file that holds a whole data set. So the
//! files are ranked, and stay in that order as long as they fit. Those that a client asked for and those that nobody did
//! are ranked apart and take turns, so that no run of one kind displaces the other.

use std::cmp::Reverse;

use ruddle_types::UnixMs;

use super::SideFile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub count: usize,
    pub bytes: u64,
    pub age_ms: u64,
}

impl Bounds {
    /// The files to remove, of `files` in the order of their times.
    ///
    /// The newest and the largest of each kind stay whatever their size, since a bound that is too small for the data
    /// set must not destroy it.
    pub fn surplus(self, files: &[SideFile], now: UnixMs) -> Vec<&SideFile> {
        let is_young = |file: &&SideFile| now.0.saturating_sub(file.time.0).max(0) as u64 <= self.age_ms;
        let (young, mut surplus): (Vec<_>, Vec<_>) = files.iter().partition(is_young);
        let (mut count, mut bytes) = (0, 0u64);
        for (file, is_exempt) in ranked(&young) {
            let fits = bytes.saturating_add(file.len) <= self.bytes;
            if count < self.count && (fits || is_exempt) {
                count += 1;
                // One that is larger than the whole bound would leave no room for any other.
                bytes = bytes.saturating_add(if file.len > self.bytes { 0 } else { file.len });
            } else {
                surplus.push(file);
            }
        }
        surplus
    }
}

/// Best first, each with whether it is exempt from the bound on size.
fn ranked<'f>(files: &[&'f SideFile]) -> Vec<(&'f SideFile, bool)> {
    let Some((&newest, earlier)) = files.split_last() else { return Vec::new() };
    let mut places = Vec::new();
    for was_asked_for in [false, true] {
        let mut kind: Vec<_> =
            earlier.iter().copied().filter(|it| it.reason.was_asked_for() == was_asked_for).collect();
        let Some(&oldest) = kind.first() else { continue };
        kind.sort_by_key(|file| Reverse(file.len));
        // The first of a run is the likeliest to hold real data, so it comes right after the largest.
        kind[1..].sort_by_key(|&file| file != oldest);
        places.extend(kind.into_iter().enumerate());
    }
    places.sort_by_key(|&(place, _)| place);
    std::iter::once((newest, true)).chain(places.into_iter().map(|(place, file)| (file, place == 0))).collect()
}
