//! What replicas of other servers get of the commands on sorted sets.
//!
//! While such a replica follows, Ruddle logs nothing that is refused here. A server further up a chain does.

use ruddle_engine::prelude::*;

/// Valkey reads numbers only in decimal.
pub const HEXADECIMAL: Peers = Peers::redis(7, 4);

/// Who knows `AGGREGATE COUNT`.
pub const COUNTING: Peers = Peers::redis(8, 8);

/// Whether a word that is known to be a number is in hexadecimal.
#[inline]
pub fn is_hexadecimal(number: &[u8]) -> bool {
    let digits = number.iter().position(|byte| !b"(+- ".contains(byte)).map_or(&[][..], |start| &number[start..]);
    matches!(digits, [b'0', b'x' | b'X', ..])
}

pub fn in_decimal(words: Args, replica: Identity) -> Verdict {
    Verdict::send_if(replica.is_among(HEXADECIMAL) || !words.iter().any(|word| is_hexadecimal(word)))
}

/// Counted from the end, every other word is a score, until the options begin.
pub fn adding(args: Args, replica: Identity) -> Verdict {
    let mut scores = args[2..].iter().rev().skip(1).step_by(2);
    Verdict::send_if(replica.is_among(HEXADECIMAL) || !scores.any(|word| is_hexadecimal(word)))
}

pub fn combining(args: Args, replica: Identity) -> Verdict {
    let keys = args[2].integer().ok().and_then(|count| usize::try_from(count).ok());
    let Some(options) = keys.and_then(|count| args[3..].get(count..)) else { return Verdict::Refuse };
    if options.iter().any(|word| word.is("COUNT")) {
        return Verdict::send_if(replica.is_among(COUNTING));
    }
    in_decimal(options, replica)
}
