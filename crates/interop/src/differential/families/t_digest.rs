use super::{Compare, Family, command};
use crate::differential::values::pool;

/// Three documented differences are avoided. No digest has a single value. Equal values meet only where nothing is
/// joined, so a merge empties its sources. And ranks are exact only among 8 values, where Redis's fractions are too.
pub const FAMILY: Family = Family {
    name: "t-digest",
    keys: "string",
    sample: "TDIGEST.CREATE digest:0",
    pools: &[
        pool("digest-size", &["1..5", "10..30", "100"], &["0", "-1", "x", "1.5", "9223372036854775807"]),
        pool("digest-value", &["-1000000000000..1000000000000"], &[]),
        pool("digest-fraction", &["0", "1", "0.5", "0.1", "0.25", "0.9", "0.99", "0.333"], &["-0.1", "2", "x", "nan"]),
    ],
    commands: &[
        command("TDIGEST.CREATE digest:<0..4> [COMPRESSION <digest-size>|x 1]"),
        command("TDIGEST.ADD digest:<0..4> <digest-value> <digest-value>e-3...60 ; TDIGEST.INFO digest:<0..4>").weight(40),
        command("TDIGEST.ADD {digest:<0..4>|<key>} {x|inf|nan|1e400} 1").weight(2),
        command("TDIGEST.QUANTILE digest:<0..4> {<digest-fraction>|0.<0..99999>}...").weight(20),
        command("{TDIGEST.CDF|TDIGEST.RANK|TDIGEST.REVRANK} digest:<0..4> {<digest-value>e-3|<digest-value>e-3|<float>}...").weight(20),
        command("{TDIGEST.BYRANK|TDIGEST.BYREVRANK} digest:<0..4> <index>...").compare(Compare::Shape),
        command("TDIGEST.TRIMMED_MEAN digest:<0..4> <digest-fraction> <digest-fraction>"),
        command("{TDIGEST.MIN|TDIGEST.MAX|TDIGEST.INFO} {digest:<0..4>|digest:<0..4>|<key>}"),
        command(
            "TDIGEST.MERGE digest:<0..2> {1 digest:3|2 digest:4 digest:3|0 x|x x|9 x} [COMPRESSION <digest-size>] [OVERRIDE|x] ; \
             TDIGEST.RESET digest:3 ; TDIGEST.RESET digest:4",
        ),
        command(
            "TDIGEST.CREATE digest:5 ; TDIGEST.ADD digest:5 <0..5> <0..5> <0..5> <0..5> ; TDIGEST.MERGE digest:5 1 digest:5 ; \
             {TDIGEST.BYRANK|TDIGEST.BYREVRANK|TDIGEST.CDF|TDIGEST.RANK|TDIGEST.REVRANK} digest:5 <0..8>...9 ; DEL digest:5",
        ),
        command("DEL digest:<0..4>").weight(3),
    ],
};
