//! What replicas of other servers get of the commands on streams.

use ruddle_engine::args::Keyword;
use ruddle_engine::prelude::*;

use super::trim;

/// Those who count the entries that were added and read.
const COUNTS: Peers = Peers::redis(7, 0);

/// Those who know `KEEPREF`, `DELREF` and `ACKED`.
pub const REFERENCES: Peers = Peers::redis(8, 2);

pub const PRODUCERS: Peers = Peers::redis(8, 6);

/// The options lie between the key and the id.
pub fn adding_or_trimming(args: Args, replica: Identity) -> Verdict {
    let (mut index, mut verdict) = (2, Verdict::Send);
    while let Some(word) = args.get(index) {
        let keyword = Keyword::new(word);
        let len = match &*keyword {
            b"NOMKSTREAM" => 1,
            b"MAXLEN" | b"MINID" | b"LIMIT" => match args.get(index + 1) {
                // Where it stops depends on where the replica's blocks end.
                Some(&b"~") => return Verdict::Refuse,
                Some(&b"=") => 3,
                _ => 2,
            },
            b"IDMPAUTO" => 2,
            b"IDMP" => 3,
            other if trim::references(other).is_none() => break,
            _ if replica.is_among(REFERENCES) => 1,
            _ => return Verdict::Refuse,
        };
        if keyword.starts_with(b"IDMP") && !replica.is_among(PRODUCERS) {
            verdict = Verdict::SendWithout(index..index + len);
        }
        index += len;
    }
    match args.get(index) {
        // A Redis further up a chain leaves `*` where it turned a producer's message away.
        Some(&b"*") | None if verdict != Verdict::Send => Verdict::Skip,
        _ => verdict,
    }
}

pub fn setting_id(args: Args, replica: Identity) -> Verdict {
    if replica.is_among(COUNTS) { Verdict::Send } else { Verdict::SendWithout(3..args.len()) }
}

pub fn placing_group(args: Args, replica: Identity) -> Verdict {
    match (5..args.len() - 1).find(|&index| args[index].is("ENTRIESREAD")) {
        Some(index) if !replica.is_among(COUNTS) => Verdict::SendWithout(index..index + 2),
        _ => Verdict::Send,
    }
}

/// The command came with a patch of 8.6, so only later releases are sure to have it.
pub fn recording_message(_: Args, replica: Identity) -> Verdict {
    if replica.is_among(PRODUCERS) { Verdict::send_if(replica.is_among(Peers::redis(8, 8))) } else { Verdict::Skip }
}
