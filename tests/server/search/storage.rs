//! Definitions in files, on replicas and in a cluster.

use ruddle_testkit::Client;
use ruddle_testkit::cluster::Cluster;

use super::stored::Stored;
use super::{replica_of, start};
use crate::RUDDLE;

const DEFINITIONS: Stored =
    Stored { fixture: concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/search/ruddle.rdb"), define, check };

fn define(client: &mut Client) {
    for command in [
        r#"HSET book:1 title "the \"odd\" one" year 1999"#,
        r#"HSET book:2 title "the even one" year 1850"#,
        r#"FT.CREATE "odd\nname \xff" PREFIX 1 book: FILTER @year>1900 STOPWORDS 1 one SCHEMA title TEXT"#,
        r#"FT.ALIASADD books "odd\nname \xff""#,
        "FT.ALTER books SCHEMA ADD year NUMERIC SORTABLE",
        "FT.CREATE shapes ON JSON SCHEMA $.v AS v VECTOR HNSW 6 TYPE FLOAT32 DIM 2 DISTANCE_METRIC L2",
        r#"JSON.SET shape $ '{"v":[0,3]}'"#,
        "FT.CREATE gone SCHEMA title TEXT",
        "FT.DROPINDEX gone",
    ] {
        assert_eq!(client.run(command).as_error(), None, "{command}");
    }
}

#[track_caller]
fn check(client: &mut Client) {
    client.check_eventually("FT._LIST", r#"["odd\nname \xff", "shapes"]"#);
    client.check(r#"FT.SEARCH books "the one @year:[0 2000]" NOCONTENT"#, r#"[1, "book:1"]"#);
    client.check(
        r#"FT.SEARCH shapes "*=>[KNN 1 @v $v AS d]" PARAMS 2 v "\x00\x00\x00\x00\x00\x00\x00\x00" RETURN 1 d DIALECT 2"#,
        r#"[1, "shape", ["d", "9"]]"#,
    );
}

#[test]
fn definitions_survive_in_an_rdb_file() {
    DEFINITIONS.check_rdb_file();
}

#[test]
fn the_file_of_an_earlier_version_opens() {
    DEFINITIONS.check_fixture();
}

#[test]
fn definitions_survive_in_an_aof_before_and_after_its_rewrite() {
    DEFINITIONS.check_aof_and_its_rewrite();
}

#[test]
fn a_flush_drops_the_definitions_from_the_file_too() {
    let mut server = start(&["--save", "3600 1"]);
    define(&mut server.client());
    server.client().check("SAVE", "+OK");
    server.client().check("FLUSHALL", "+OK");
    server.client().check_eventually("INFO persistence", r#"like "*rdb_changes_since_last_save:0*""#);
    server.restart();
    server.client().check("FT._LIST", "[]");
}

#[test]
fn replicas_get_definitions_from_the_stream_and_in_place_of_their_own() {
    let primary = start(&[]);
    let early = replica_of(&primary);
    define(&mut primary.client());
    primary.client().check("HSET last field value", "1");
    early.client().check_eventually("EXISTS last", "1");
    check(&mut early.client());
    early.client().check("FT.DROPINDEX books", "like -READONLY*");

    for load in ["disabled", "swapdb"] {
        let late = start(&["--repl-diskless-load", load]);
        let mut client = late.client();
        client.check("FT.CREATE own SCHEMA title TEXT", "+OK");
        client.check("HSET own title words", "1");
        client.check(&format!("REPLICAOF 127.0.0.1 {}", primary.port()), "+OK");
        check(&mut client);
    }

    primary.client().check("FT.DROPINDEX books DD", "+OK");
    early.client().check_eventually("KEYS book:*", r#"["book:2"]"#);
    early.client().check("FT._LIST", r#"["shapes"]"#);
}

#[test]
fn a_temporary_index_goes_with_its_keys_on_replicas_too() {
    let primary = start(&[]);
    let replica = replica_of(&primary);
    for command in
        ["HSET kept title a", "HSET temporary title b", "FT.CREATE index PREFIX 1 temp TEMPORARY 1 SCHEMA title TEXT"]
    {
        primary.client().run(command);
    }
    primary.client().check_eventually("FT._LIST", "[]");
    for server in [primary, replica] {
        server.client().check_eventually("KEYS *", r#"["kept"]"#);
        server.client().check("FT._LIST", "[]");
    }
}

#[test]
fn a_node_searches_only_while_it_has_every_slot() {
    let cluster =
        Cluster::start(RUDDLE, 1, 0, &["--search-timeout", "0", "--cluster-require-full-coverage", "no"]).unwrap();
    let mut client = cluster.nodes[0].client();
    define(&mut client);
    check(&mut client);
    client.check("CLUSTER DELSLOTS 0", "+OK");
    for command in ["FT.SEARCH books *", "FT.INFO books", "FT.TAGVALS books title", "FT.CREATE other SCHEMA title TEXT"]
    {
        client.check(command, "like -ERR search needs a server that has all keys*");
    }
}

#[test]
fn a_cluster_of_several_shards_refuses_an_index() {
    let cluster = Cluster::start(RUDDLE, 2, 0, &[]).unwrap();
    for node in &cluster.nodes {
        node.client().check("FT.CREATE index SCHEMA title TEXT", "like -ERR search needs a server that has all keys*");
    }
}

#[test]
fn a_temporary_index_does_not_age_on_a_replica() {
    let primary = start(&[]);
    let (replica, mut client) = (replica_of(&primary), primary.client());
    client.check("FT.CREATE index TEMPORARY 3 SCHEMA title TEXT", "+OK");
    client.check("WAIT 1 0", "1");
    drop(primary);
    std::thread::sleep(std::time::Duration::from_secs(3));
    let promoted = std::time::Instant::now();
    replica.client().check("REPLICAOF NO ONE", "+OK");
    replica.client().check_eventually("FT._LIST", "[]");
    assert!(promoted.elapsed().as_secs() >= 1);
}
