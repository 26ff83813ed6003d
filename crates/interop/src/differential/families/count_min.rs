use super::{Family, command};
use crate::differential::values::pool;

pub const FAMILY: Family = Family {
    name: "count-min",
    keys: "string",
    sample: "CMS.INITBYDIM counts:0 7 2",
    pools: &[
        pool("cms-count", &["0..10", "1..100000"], &["-1", "x", "", "4294967294", "4294967296"]),
        pool("cms-fraction", &["0.3", "0.25", "0.01", "0.001", "0.125", "0.9"], &["0", "1", "x", "1e-300"]),
    ],
    commands: &[
        command("CMS.INITBYDIM counts:<0..5> {7 2|7 2|7 2|<0..50> <0..4>|x 1}"),
        command("CMS.INITBYPROB counts:<0..5> <cms-fraction> <cms-fraction>").weight(3),
        command("CMS.INCRBY {counts:<0..5>|counts:<0..5>|<key>} {<value> <cms-count>}...").weight(30),
        command("CMS.QUERY {counts:<0..5>|counts:<0..5>|<key>} <value>...").weight(20),
        command("CMS.INFO {counts:<0..5>|<key>}"),
        command("CMS.MERGE counts:<0..5> #counts:<0..5>...3 [WEIGHTS {<-1..3>|<int>}...3]"),
        command("CMS.MERGE counts:<0..5> 2 counts:<0..5> counts:<0..5> WEIGHTS <-1..3> <0..2>"),
        command("DEL counts:<0..5>").weight(5),
    ],
};
