//! Locks: one holder at a time, in the order of their fencing tokens.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Checker, Kind};
use crate::groups::history::{Key, LEASE, NULL, RELEASED, Request};

/// Servers count a lease in whole milliseconds, and each conversion between their clocks may round.
const ROUNDING: Duration = Duration::from_millis(20);

impl Checker<'_> {
    /// Each owner asks once, and releases at most once.
    pub(super) fn lock(&mut self, key: Key) {
        let mut releases = BTreeMap::new();
        for operation in self.history.iter().filter(|operation| !operation.is_refused()) {
            if let Request::Release(_, grant) = operation.request {
                releases.insert(grant, operation);
            }
        }
        let grants = self.rising(self.answered(Request::Acquire(key)).filter(|&(token, _)| token != NULL).collect());
        for (at, &grant) in grants.iter().enumerate() {
            let (release, next) = (releases.get(&grant.id).copied(), grants.get(at + 1).copied());
            let lease_end = grant.start + LEASE - ROUNDING;
            let held_until = release.map_or(lease_end, |release| release.start.min(lease_end));
            if let Some(next) = next.filter(|next| (grant.start..held_until).contains(&next.end)) {
                self.report(Kind::TwoHolders, format!("{next}, while {grant} held the lock"));
            }
            let was_released = release.and_then(|release| release.number(0)).map(|holds| holds == RELEASED);
            if let Some(release) = release.filter(|release| was_released == Some(false) && release.end < lease_end) {
                self.report(Kind::LostWrite, format!("{release}, within the lease of {grant}"));
            }
            let release = release.filter(|_| was_released == Some(true));
            self.order.chain([Some(grant), release, next].into_iter().flatten());
        }
    }
}
