//! Which operations must come before which, and whether their times allow that.

use super::{Kind, Violation};
use crate::groups::history::Operation;

/// How many operations of a cycle are shown.
const SHOWN: usize = 6;

/// Operations are known here by their place in the history.
pub struct Order {
    successors: Vec<Vec<usize>>,
}

impl Order {
    pub fn new(operations: usize) -> Self {
        Self { successors: vec![Vec::new(); operations] }
    }

    /// Each must come before the next. A transaction may stand twice in a row, as a reader and as a writer.
    pub fn chain<'a>(&mut self, operations: impl IntoIterator<Item = &'a Operation>) {
        let mut previous: Option<usize> = None;
        for at in operations.into_iter().map(|operation| operation.id - 1) {
            if let Some(previous) = previous.filter(|&previous| previous != at) {
                self.successors[previous].push(at);
            }
            previous = Some(at);
        }
    }

    /// Lets each operation take effect as early as it can: at the latest start among itself and all that come before
    /// it. If even that is after its reply, no choice of moments would do.
    pub fn violations(&self, history: &[Operation]) -> Vec<Violation> {
        let mut waits_for = vec![0_usize; history.len()];
        for &successor in self.successors.iter().flatten() {
            waits_for[successor] += 1;
        }
        let mut ready: Vec<_> = (0..history.len()).filter(|&at| waits_for[at] == 0).collect();
        let mut latest: Vec<_> = history.iter().collect();
        let mut violations = Vec::new();
        while let Some(at) = ready.pop() {
            let (operation, earlier) = (&history[at], latest[at]);
            if earlier.start > operation.deadline() {
                let kind = if earlier.is_read() { Kind::StaleRead } else { Kind::Disorder };
                let evidence = format!("{earlier} took effect before {operation}, which had already ended");
                violations.push(Violation { kind, evidence });
                // Otherwise everything that follows would be blamed for the same operation.
                latest[at] = operation;
            }
            for &successor in &self.successors[at] {
                if latest[at].start > latest[successor].start {
                    latest[successor] = latest[at];
                }
                waits_for[successor] -= 1;
                if waits_for[successor] == 0 {
                    ready.push(successor);
                }
            }
        }
        violations.extend(self.cycle(&waits_for).map(|cycle| {
            let shown: Vec<_> = cycle.iter().take(SHOWN).map(|&at| history[at].to_string()).collect();
            let evidence = format!("each of {} comes after the next, in a circle: {}", cycle.len(), shown.join("; "));
            Violation { kind: Kind::Disorder, evidence }
        }));
        violations
    }

    /// Whatever still waits does so for another that waits, so going backwards from one leads into a cycle.
    fn cycle(&self, waits_for: &[usize]) -> Option<Vec<usize>> {
        let mut at = waits_for.iter().position(|&count| count > 0)?;
        let mut predecessor = vec![0; waits_for.len()];
        for (from, successors) in self.successors.iter().enumerate().filter(|&(from, _)| waits_for[from] > 0) {
            for &successor in successors {
                predecessor[successor] = from;
            }
        }
        for _ in 0..waits_for.len() {
            at = predecessor[at];
        }
        Some(std::iter::successors(Some(at), |&it| Some(predecessor[it]).filter(|&next| next != at)).collect())
    }
}
