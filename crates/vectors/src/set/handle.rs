//! A set as its key holds it, from where a search can borrow it and let the key's shard go.

use std::ops::Deref;
use std::time::{Duration, Instant};

use ruddle_heap::Shared;

use super::VectorSet;

/// Longer than most searches take.
const LONGEST_WAIT: Duration = Duration::from_millis(2);

pub struct Handle(pub(super) Shared<VectorSet>);

impl Handle {
    pub fn new(set: VectorSet) -> Self {
        Self(Shared::new(set))
    }

    /// The set as it is now, whatever is done to the key meanwhile.
    pub fn lend(&self) -> Shared<VectorSet> {
        self.0.clone()
    }

    /// Changing a set that is lent copies its lists of blocks, which for a large one takes longer than a search. So this
    /// first gives the searches a moment to end. No new one starts, since the caller holds the shard.
    pub fn make_mut(&mut self) -> &mut VectorSet {
        if self.0.get_mut().is_none() {
            let start = Instant::now();
            let copy_time = Duration::from_micros(self.graph.block_count() as u64 / 10);
            while self.0.get_mut().is_none() && start.elapsed() < copy_time.min(LONGEST_WAIT) {
                std::thread::yield_now();
            }
        }
        self.0.make_mut()
    }
}

impl Deref for Handle {
    type Target = VectorSet;

    fn deref(&self) -> &VectorSet {
        &self.0
    }
}
