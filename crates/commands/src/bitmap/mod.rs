//! Bitmap commands, which work on strings.

mod bits;
mod field;

use ruddle_engine::prelude::*;

const SETBIT: Event = Event::string("setbit");
const BAD_OFFSET: Error = Error::new("ERR bit offset is not an integer or out of range");

/// The first offset that is refused. A log's commands passed this check under the settings of their time.
fn offset_limit(cx: &Context) -> u64 {
    (cx.longest_string() as u64).saturating_mul(8)
}

/// Reads a number of steps of `step` bits each.
fn parse_offset(steps: &[u8], step: u64, limit: u64) -> Result<u64> {
    let offset = steps.integer_or(BAD_OFFSET)?.checked_mul(step as i64).and_then(|offset| u64::try_from(offset).ok());
    offset.filter(|&offset| offset < limit).ok_or(BAD_OFFSET)
}

pub fn rows() -> Vec<Row> {
    let grow = WRITE | DENYOOM;
    vec![
        Row::new("setbit", 4, grow, bits::setbit).peers(Peers::ALL).key(1, RW | ACCESS | UPDATE).doc(
            "2.2.0",
            "key offset value",
            "Sets or clears one bit of a string, and returns what it was.",
        ),
        Row::new("getbit", 3, READONLY | FAST | BRIEF, bits::getbit).key(1, RO | ACCESS).doc(
            "2.2.0",
            "key offset",
            "Returns one bit of a string.",
        ),
        Row::new("bitcount", -2, READONLY, bits::bitcount).key(1, RO | ACCESS).doc(
            "2.6.0",
            "key [start end [<BYTE|BIT>]]",
            "Counts the set bits in a string or in a part of it.",
        ),
        Row::new("bitpos", -3, READONLY, bits::bitpos).key(1, RO | ACCESS).doc(
            "2.8.7",
            "key bit [start [end [<BYTE|BIT>]]]",
            "Finds the first set or clear bit in a string or in a part of it.",
        ),
        Row::new("bitop", -4, grow, bits::bitop)
            .peers_by(Peers::ALL, bits::bitop_for_peer)
            .key(2, OW | UPDATE)
            .keys(3, -1, 1, RO | ACCESS)
            .doc(
                "2.6.0",
                "<AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE> destkey key ...",
                "Combines strings bit by bit, and stores the result.",
            ),
        Row::new("bitfield", -2, grow, field::bitfield)
            .peers(Peers::ALL)
            .key(1, RW | ACCESS | UPDATE | VARIABLE_FLAGS)
            .find_keys(field::find_key)
            .doc(
                "3.2.0",
                "key [<GET encoding offset|[OVERFLOW <WRAP|SAT|FAIL>] \
             <SET encoding offset value|INCRBY encoding offset increment>> ...]",
                "Reads, sets and increments integers of any width inside a string.",
            ),
        Row::new("bitfield_ro", -2, READONLY | FAST, field::bitfield_ro).key(1, RO | ACCESS).doc(
            "6.0.0",
            "key [GET encoding offset ...]",
            "Reads integers of any width inside a string.",
        ),
    ]
}
