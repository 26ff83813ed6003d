//! JSON, sketches, time series and arrays, in the log and in snapshots.

use ruddle_testkit::dataset;

use super::*;
use crate::redis_8_types::{CHANGES, fill};

#[test]
fn all_members_have_the_same_values_also_after_a_restart() {
    let mut group = Group::start("");
    let [leader, follower, other] = group.roles();
    fill(&mut group[leader].client());
    group.await_whole();
    group[other].take_snapshot();
    // A read compresses a t-digest, which must not set this member's apart.
    group[other].reader().check("TDIGEST.MAX t-digest", r#""60.5""#);
    group[other].reader().check("TDIGEST.RANK t-digest 1000", "[60]");
    dataset::fill(&mut group[leader].client(), CHANGES);
    group[other].server.restart();
    group.check_everywhere(&Contents::of(group[leader].client()));
    group.await_whole();
    let digests = [leader, follower, other].map(|number| group[number].reader().run("DEBUG DIGEST"));
    assert!(digests[0].as_error().is_none() && digests.iter().all(|digest| *digest == digests[0]), "{digests:?}");
}
