//! The time that a query may take.

use std::cell::Cell;
use std::time::Instant;

/// About so many postings are read between two looks at the clock.
const STEPS_PER_LOOK: usize = 4096;

/// Once it is spent, matchers give up and their answers mean nothing. So ask it after each answer.
pub struct Budget {
    deadline: Option<Instant>,
    steps: Cell<usize>,
    is_spent: Cell<bool>,
}

impl Budget {
    pub fn until(deadline: Option<Instant>) -> Self {
        Self { deadline, steps: Cell::new(0), is_spent: Cell::new(false) }
    }

    /// Counts work, and returns whether there is time for more.
    #[inline]
    pub fn spend(&self, steps: usize) -> bool {
        self.steps.set(self.steps.get() + steps);
        if self.steps.get() >= STEPS_PER_LOOK {
            self.look_at_clock();
        }
        !self.is_spent()
    }

    #[cold]
    fn look_at_clock(&self) {
        self.steps.set(0);
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            self.give_up();
        }
    }

    pub(crate) fn give_up(&self) {
        self.is_spent.set(true);
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.is_spent.get()
    }
}
