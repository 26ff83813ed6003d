//! The group's time, by which keys expire.
//!
//! It runs steadily on every member, never back, and never behind an entry that the member has applied. It follows the
//! clocks of a majority: forward in one step, and back by running a tenth slower. So one wrong clock, even the leader's,
//! neither expires keys early nor revives them.

use std::collections::BTreeMap;

use ruddle_keyspace::{boot_ns, boot_time_ns};
use ruddle_raft::{Members, NodeId};

use crate::Group;

const MILLISECOND: i64 = 1_000_000;

/// A member goes by its own clock while a majority is this close to it.
const AGREEMENT_NS: i64 = 250 * MILLISECOND;

/// The clocks are kept as their readings less this machine's time since boot, so a reading does not age.
#[derive(Default)]
pub struct GroupClock {
    /// The system clocks of other members.
    readings: BTreeMap<NodeId, i64>,
    /// The least that the applied entries allow.
    least: i64,
    /// The group's time, once a majority's clocks are known, and when it was last steered.
    steered: Option<(i64, i64)>,
}

/// Where the time goes from `now`, by `most_back` at most if that is back. `clocks` has the member's `own` too.
fn steer(now: Option<i64>, own: i64, clocks: &mut [i64], majority: usize, most_back: i64) -> Option<i64> {
    if clocks.len() < majority {
        return now;
    }
    clocks.sort_unstable();
    let is_own_agreed = clocks.iter().filter(|clock| clock.abs_diff(own) <= AGREEMENT_NS as u64).count() >= majority;
    // A majority is at or after the first, and a majority at or before the second.
    let (earliest, latest) =
        if is_own_agreed { (own, own) } else { (clocks[clocks.len() - majority], clocks[majority - 1]) };
    Some(now.map_or(earliest, |now| now.min(latest).max(now - most_back).max(earliest)))
}

impl Group {
    /// Another member's clock read `wall_ms` at this time since boot.
    pub(crate) fn note_reading(&self, node: NodeId, wall_ms: i64, at_ns: i64) {
        self.clock.lock().readings.insert(node, wall_ms.saturating_mul(MILLISECOND).saturating_sub(at_ns));
    }

    /// An entry with this time has been applied.
    pub(crate) fn note_time(&self, time_ms: i64) {
        let mut clock = self.clock.lock();
        clock.least = clock.least.max(time_ms.saturating_mul(MILLISECOND).saturating_sub(boot_ns()));
    }

    /// Goes by the clocks of the `members`, among which this is the node, or only by the entries. Returns whether the
    /// group's time is known.
    pub(crate) fn steer_clock(&self, members: Option<(&Members, NodeId)>) -> bool {
        let (mut clock, now_ns) = (self.clock.lock(), boot_ns());
        let mut time = clock.steered.map(|(time, _)| time);
        if let Some((members, node)) = members {
            clock.readings.retain(|id, _| members.addresses.contains_key(id));
            let (own, voters) = (boot_time_ns(), members.latest_voters());
            let of = |id: &NodeId| if *id == node { Some(own) } else { clock.readings.get(id).copied() };
            let most_back = clock.steered.map_or(0, |(_, at_ns)| (now_ns - at_ns) / 10);
            let mut clocks: Vec<_> = voters.iter().filter_map(of).collect();
            time = steer(time, own, &mut clocks, voters.len() / 2 + 1, most_back);
        }
        let Some(time) = time.map(|time| time.max(clock.least)) else { return false };
        self.engine.keyspace.clock.steer(time);
        // From here on the time itself is the bound, and may slow down.
        (clock.steered, clock.least) = (Some((time, now_ns)), 0);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::steer;

    const HOUR: i64 = 3_600_000_000_000;

    #[test]
    fn one_wrong_clock_moves_nothing() {
        for wrong in [HOUR, -HOUR] {
            assert_eq!(steer(Some(0), wrong, &mut [wrong, 0, 0], 2, 10), Some(0));
            assert_eq!(steer(Some(0), wrong, &mut [wrong, 0], 2, 10), Some(0));
            assert_eq!(steer(Some(0), 0, &mut [wrong, 0], 2, 10), Some(0));
        }
    }

    #[test]
    fn a_majority_is_followed_forward_at_once_and_back_slowly() {
        assert_eq!(steer(Some(0), 0, &mut [0, HOUR, HOUR], 2, 10), Some(HOUR));
        assert_eq!(steer(Some(0), 0, &mut [0, -HOUR, -HOUR], 2, 10), Some(-10));
        assert_eq!(steer(Some(7), 3, &mut [3, 5, 9], 2, 10), Some(3));
    }

    #[test]
    fn the_time_is_unknown_without_a_majority() {
        assert_eq!(steer(None, 5, &mut [5], 2, 0), None);
        assert_eq!(steer(None, HOUR, &mut [HOUR, 5], 2, 0), Some(5));
    }
}
