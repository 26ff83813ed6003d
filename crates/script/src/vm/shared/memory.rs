//! The count of an interpreter's bytes, and its memory limit.

use std::cell::Cell;

/// Garbage that may stay behind when a script ends, on top of the size of the live data.
const IDLE_GARBAGE: usize = 8 << 20;

#[derive(Default)]
pub struct Memory {
    used: Cell<usize>,
    used_after_collection: Cell<usize>,
    /// After the last collection with no script running.
    used_at_rest: Cell<usize>,
    limit: Cell<usize>,
    /// True while Lua code runs, false while Rust code does.
    enforced: Cell<bool>,
}

impl Memory {
    pub fn used(&self) -> usize {
        self.used.get()
    }

    /// Notes that a block has changed its size. A new block comes from 0, and a freed one goes to 0.
    pub fn resize(&self, old_size: usize, new_size: usize) {
        self.used.set(self.used() - old_size + new_size);
    }

    pub fn is_enforced(&self) -> bool {
        self.enforced.get()
    }

    pub fn set_limit(&self, bytes: usize) {
        self.limit.set(bytes);
    }

    pub fn enforce(&self, enforced: bool) {
        self.enforced.set(enforced);
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        self.used().saturating_add(bytes) <= self.limit.get()
    }

    pub fn note_collection(&self) {
        self.used_after_collection.set(self.used());
    }

    /// Lua 5.1 does not collect when an allocation is refused, so collect once half of the room is gone.
    pub fn is_tight(&self) -> bool {
        self.used() > self.halfway_from(self.used_after_collection.get())
    }

    fn halfway_from(&self, live: usize) -> usize {
        let limit = self.limit.get();
        live + (limit.saturating_sub(live) / 2).max(limit / 16)
    }

    /// Between scripts, calls `collect` if the last one has left much behind. The collector advances only while
    /// scripts run, and what was live at the last collection may be garbage now.
    pub fn settle(&self, collect: impl FnOnce()) {
        let live = self.used_at_rest.get().min(self.used());
        if self.used() > self.halfway_from(live).min(2 * live + IDLE_GARBAGE) {
            collect();
            self.used_at_rest.set(self.used());
        } else {
            self.used_at_rest.set(live);
        }
        self.used_after_collection.set(self.used_at_rest.get());
    }
}
