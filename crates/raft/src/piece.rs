//! What a leader puts into the log, and the rule by which every node decides which of that counts.
//!
//! A leader runs commands before it proposes their effects, so a piece means something only on top of all earlier
//! ones. Raft may refuse one proposal and accept the next. So the pieces of a *reign*, which is one unbroken time of
//! taking writes, are numbered, and every node ignores a piece that does not follow the last. That also makes it safe to
//! propose a piece twice.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Piece {
    /// Drawn at random.
    pub reign: u64,
    /// Piece 0 opens the reign, and is empty.
    pub number: u64,
    /// The leader's time, in Unix milliseconds.
    pub time_ms: i64,
    /// A long batch of transactions is cut anywhere, so that no entry holds up the heartbeats behind it.
    pub ends_batch: bool,
    pub bytes: Bytes,
}

impl fmt::Display for Piece {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "piece {} of reign {:x}", self.number, self.reign)
    }
}

/// How far the log has been read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub index: u64,
    /// These three are of the last piece that counted.
    pub reign: u64,
    pub number: u64,
    pub time_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// No piece of an earlier reign counts from here on.
    Opens,
    Follows,
    Ignored,
}

impl Position {
    /// Moves over one entry, which has no piece if it is Raft's own.
    pub fn advance(&mut self, index: u64, piece: Option<&Piece>) -> Step {
        self.index = index;
        let Some(piece) = piece else { return Step::Ignored };
        let step = match piece.reign == self.reign {
            false if piece.number == 0 => Step::Opens,
            true if piece.number == self.number + 1 => Step::Follows,
            _ => return Step::Ignored,
        };
        (self.reign, self.number, self.time_ms) = (piece.reign, piece.number, piece.time_ms.max(self.time_ms));
        step
    }
}

#[cfg(test)]
mod tests {
    use super::Step::*;
    use super::*;

    fn steps(pieces: &[(u64, u64)]) -> Vec<Step> {
        let mut position = Position::default();
        let step = |&(reign, number)| position.advance(0, Some(&Piece { reign, number, ..Piece::default() }));
        pieces.iter().map(step).collect()
    }

    #[test]
    fn a_piece_counts_once_and_only_behind_the_one_before_it() {
        let pieces = [(7, 0), (7, 0), (7, 1), (7, 3), (7, 1), (7, 2), (7, 3)];
        assert_eq!(steps(&pieces), [Opens, Ignored, Follows, Ignored, Ignored, Follows, Follows]);
    }

    #[test]
    fn a_new_reign_ends_the_old() {
        let pieces = [(7, 0), (8, 1), (7, 1), (8, 0), (7, 2), (8, 1)];
        assert_eq!(steps(&pieces), [Opens, Ignored, Follows, Opens, Ignored, Follows]);
    }
}
