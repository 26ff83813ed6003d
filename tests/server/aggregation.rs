//! Aggregation under load, and synonyms, dictionaries and suggestions in files and on replicas.

use std::fs;
use std::path::Path;

use ruddle_testkit::cluster::Cluster;
use ruddle_testkit::transcript::{self, Target};
use ruddle_testkit::{Client, Server};

use crate::search::start;
use crate::search::stored::Stored;
use crate::{RUDDLE, in_parallel};

const WORDS: Stored =
    Stored { fixture: concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/spelling/ruddle.rdb"), define, check };

fn define(client: &mut Client) {
    for command in [
        "FT.CREATE notes SCHEMA text TEXT",
        "FT.SYNUPDATE notes size big large",
        "HSET note text large",
        r#"FT.DICTADD "odd\nname" gone "two words" "\xff\"" Zoë"#,
        r#"FT.DICTDEL "odd\nname" gone"#,
        r#"FT.SUGADD titles Hero 1.5 PAYLOAD "\x00\xff""#,
        "FT.SUGADD titles Hero 2.5 INCR",
        "FT.SUGADD titles help 1",
        "FT.SUGADD titles gone 1",
        "FT.SUGDEL titles gone",
    ] {
        assert_eq!(client.run(command).as_error(), None, "{command}");
    }
}

#[track_caller]
fn check(client: &mut Client) {
    client.check_eventually(r#"FT.SUGGET titles "" WITHPAYLOADS MAX 3"#, r#"["Hero", "\x00\xff", "help", nil]"#);
    client.check("FT.SUGGET titles h WITHSCORES", r#"["Hero", "2", "help", "0.5"]"#);
    client.check("FT.SYNDUMP notes", r#"["big", ["size"], "large", ["size"]]"#);
    client.check_eventually("FT.SEARCH notes big NOCONTENT", r#"[1, "note"]"#);
    client.check(r#"FT.DICTDUMP "odd\nname""#, r#"["two words", "Zoë", "\xff\""]"#);
}

#[test]
fn words_survive_in_an_rdb_file() {
    WORDS.check_rdb_file();
}

#[test]
fn the_file_of_an_earlier_version_opens() {
    WORDS.check_fixture();
}

#[test]
fn the_dictionaries_in_a_file_of_redis_are_loaded() {
    let start_on = |record: &[u8]| {
        let folder = tempfile::tempdir().unwrap();
        let header = b"REDIS0012\xf7\x81\xb1\xc7\x6d\xca\x97\xb4\xd0\x01\x02\x02";
        fs::write(folder.path().join("dump.rdb"), [header, record, b"\0\xff\0\0\0\0\0\0\0\0"].concat()).unwrap();
        Server::start_in(RUDDLE, folder.path(), &[]).map(|server| (server, folder))
    };
    let record = b"\x02\x03\x05\x05none\0\x02\0\
        \x05\x02a\0\x02\x02\x05\x04x\ny\0\x04\0\0\0\0\0\0\xf0\x3f\x05\x02z\0\x04\0\0\0\0\0\0\xf0\x3f\
        \x05\x02b\0\x02\x01\x05\x02w\0\x04\0\0\0\0\0\0\xf0\x3f";
    let (server, _folder) = start_on(record).unwrap();
    server.client().check("FT.DICTDUMP a", r#"["x\ny", "z"]"#);
    server.client().check("FT.DICTDUMP b", r#"["w"]"#);
    let refusal = start_on(&record[..record.len() - 9]).map(drop).unwrap_err().to_string();
    assert!(refusal.contains("a spelling dictionary is damaged"), "{refusal}");
}

#[test]
fn words_survive_in_an_aof_before_and_after_its_rewrite() {
    WORDS.check_aof_and_its_rewrite();
}

#[test]
fn words_reach_replicas_in_the_stream_and_in_a_full_sync() {
    let primary = start(&[]);
    let port = primary.port().to_string();
    let early = start(&["--replicaof", "127.0.0.1", &port]);
    early.client().check_eventually("INFO replication", r#"like "*master_link_status:up*""#);
    define(&mut primary.client());
    check(&mut early.client());
    early.client().check("FT.DICTADD own word", "like -READONLY*");

    let late = start(&[]);
    late.client().check("FT.DICTADD own word", "1");
    late.client().check(&format!("REPLICAOF 127.0.0.1 {port}"), "+OK");
    check(&mut late.client());
    late.client().check("FT.DICTDUMP own", "[]");
}

#[test]
fn a_node_with_a_part_of_the_slots_answers_no_query() {
    let cluster =
        Cluster::start(RUDDLE, 1, 0, &["--search-timeout", "0", "--cluster-require-full-coverage", "no"]).unwrap();
    let mut client = cluster.nodes[0].client();
    define(&mut client);
    check(&mut client);
    client.check("FT.AGGREGATE notes * LOAD 1 text", r#"[1, ["text", "large"]]"#);
    client.check("CLUSTER DELSLOTS 0", "+OK");
    for command in [
        "FT.AGGREGATE notes *",
        "FT.CURSOR READ notes 1",
        "FT.HYBRID notes SEARCH big VSIM @v $v",
        "FT.PROFILE notes AGGREGATE QUERY *",
        "FT.SPELLCHECK notes larg",
    ] {
        client.check(command, "like -ERR search needs a server that has all keys*");
    }
    client.check("FT.SUGLEN titles", "2");
}

#[test]
fn no_row_shows_a_document_that_does_not_match_or_is_half_written() {
    let server = start(&["--threads", "4"]);
    server.client().check("FT.CREATE i SCHEMA n NUMERIC", "+OK");
    in_parallel(&server, 4, |number, mut client| {
        for _ in 0..200 {
            if number < 2 {
                let (key, n) = (fastrand::u8(..20), fastrand::u8(..10));
                client.run(&format!("HSET k{key} n {n} copy {n}"));
            } else {
                client.check(r#"FT.AGGREGATE i "@n:[0 4]" LOAD 2 n copy FILTER "@n > 4 || @n != @copy""#, "[0]");
            }
        }
    });
}

#[test]
fn an_aggregation_that_runs_out_of_time_fails() {
    let server = start(&[]);
    let mut client = server.client();
    client.check("FT.CREATE i SCHEMA n NUMERIC", "+OK");
    client.check(&format!("HSET k n 1 list {}", Vec::from_iter((0..100).map(|it| it.to_string())).join(",")), "2");
    // Four lists of a hundred make a hundred million groups.
    let lists = ["a", "b", "c", "d"].map(|name| format!("APPLY split(@list) AS {name}")).join(" ");
    let request = format!("FT.AGGREGATE i * LOAD 1 list {lists} GROUPBY 4 @a @b @c @d");
    client.check(&format!("{request} TIMEOUT 5"), "-Timeout limit was reached");
    client.check("CONFIG SET proto-max-bulk-len 1mb", "+OK");
    client.check(&request, "like -The aggregation needs more memory*");
}

#[test]
fn a_field_that_is_loaded_many_times_counts_each_time() {
    let server = start(&["--proto-max-bulk-len", "1mb"]);
    let mut client = server.client();
    client.check("FT.CREATE i SCHEMA n NUMERIC", "+OK");
    client.check(&format!("HSET k n 1 large {}", "x".repeat(100_000)), "2");
    let fields = Vec::from_iter((0..4000).map(|number| format!("large AS copy{number}"))).join(" ");
    client
        .check(&format!("FT.AGGREGATE i * LOAD 12000 {fields} GROUPBY 0"), "like -The aggregation needs more memory*");
}

#[test]
fn the_examples_of_the_manual_run() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("aggregation.md");
    fs::write(&file, transcript::from_markdown(include_str!("../../docs/aggregation.md"))).unwrap();
    let report = transcript::replay(&[file], Target::Ruddle(Path::new(RUDDLE)));
    assert!(report.failures.is_empty() && report.cases == 4, "\n{report}");
}
