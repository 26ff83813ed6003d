use super::{Family, command};
use crate::differential::values::pool;

/// A decay of 1 always happens and a tiny one never does, which leaves nothing to chance. `TOPK.RESERVE` is followed by
/// another command so that it is never cut down to the default decay. Only the last increment may be bad, since Redis
/// otherwise sends fewer replies than it has announced. No item has a NUL, at which Redis cuts it.
pub const FAMILY: Family = Family {
    name: "top-k",
    keys: "string",
    sample: "TOPK.RESERVE top:0 3 5 2 1",
    pools: &[pool("top-item", &["a", "b", "0..9"], &["", "\u{ff}", "300*y"])],
    commands: &[
        command("TOPK.RESERVE top:<0..4> <0..12> <0..30> <0..4> {1|1|1e-300|0|1.1|x} ; TOPK.INFO top:<0..4>"),
        command("TOPK.ADD {top:<0..4>|top:<0..4>|<key>} {<top-item>|e<0..20>}...10").weight(30),
        command("TOPK.INCRBY top:<0..4> {e<0..20> <0..9>}... [e1 {-1|x|100001|1000}]").weight(20),
        command("{TOPK.QUERY|TOPK.COUNT} {top:<0..4>|top:<0..4>|<key>} {<top-item>|e<0..20>}...10").weight(20),
        command("TOPK.LIST {top:<0..4>|top:<0..4>|<key>} [WITHCOUNT|withcount|x]").weight(20),
        command("DEL top:<0..4>").weight(2),
    ],
};
