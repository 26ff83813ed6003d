//! Search indexes in a group.

use fastrand::Rng;

use super::*;
use crate::search::model::{await_deadlines, change, compare, create_indexes};

fn churn(client: &mut Client, random: &mut Rng) {
    for _ in 0..8 {
        (0..8).for_each(|_| change(client, random));
        await_deadlines(client);
        compare(client, random);
    }
}

#[test]
fn indexes_outlive_the_leader_and_come_with_a_snapshot() {
    let (mut group, mut random) = (Group::start(&format!("{HASTY} --search-timeout 0")), Rng::with_seed(1));
    let [leader, follower, away] = group.roles();
    group[away].client().check("FT.CREATE gone SCHEMA text TEXT", "+OK");
    group.await_whole();
    group[away].server.kill();

    let mut client = group[leader].client();
    client.check("FT.DROPINDEX gone", "+OK");
    create_indexes(&mut client);
    churn(&mut client, &mut random);
    client.check("FT.ALIASADD alias hashes", "+OK");
    // The log is dropped in whole segments of 16 MB.
    let (first_segment, megabyte) = (files::files(&group[leader], "log-").remove(0), "v".repeat(1 << 20));
    (0..17).for_each(|_| _ = client.call(&["SET", "text", &megabyte]));
    client.check("DEL text", "1");
    group[leader].take_snapshot();
    poll(|| (!first_segment.exists()).then_some(())).expect("the log is cut");
    client.check("FT.ALTER alias SCHEMA ADD late TAG", "+OK");
    client.check("DEL in:0", "*");
    client.check("HSET in:0 late yes", "1");
    group[away].server.restart();
    group.await_whole();
    assert!(group[away].number("group_snapshot_index") > 1, "{}", group.logs());
    for number in [follower, away] {
        group[number].await_field("group_serves_reads", "1");
        let mut reader = group[number].reader();
        reader.check("FT._LIST", r#"["documents", "hashes"]"#);
        reader.check("FT.SEARCH alias @late:{yes} NOCONTENT", r#"[1, "in:0"]"#);
        (0..5).for_each(|_| compare(&mut reader, &mut random));
    }

    group[leader].server.kill();
    let mut client = group[group.leader_among(&[follower, away])].client();
    client.check("FT.SEARCH alias @late:{yes} NOCONTENT", r#"[1, "in:0"]"#);
    churn(&mut client, &mut random);
    group[leader].server.restart();
    group.await_whole();
    group[leader].await_field("group_serves_reads", "1");
    (0..5).for_each(|_| compare(&mut group[leader].reader(), &mut random));
}

#[test]
fn a_search_through_a_follower_sees_the_write_before_it() {
    let group = Group::start("--search-timeout 0");
    let [mut writer, mut searcher, _] = group.roles().map(|number| group[number].client());
    searcher.check("FT.CREATE index SCHEMA number NUMERIC", "+OK");
    for number in 0..20 {
        writer.run(&format!("HSET key number {number}"));
        searcher.check(&format!(r#"FT.SEARCH index "@number:[{number} {number}]" NOCONTENT"#), r#"[1, "key"]"#);
    }
}
