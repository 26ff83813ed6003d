//! Keys that replication or the cluster would drop.

use std::fs;

use ruddle_testkit::Server;
use ruddle_testkit::cluster::Cluster;

use super::{AOF, Home, RUDDLE, RULES, await_info, fill, open_side_file, run, shut_down, side_files};

fn primary() -> Server {
    let primary = crate::start(&["--repl-diskless-sync-delay", "0", "--repl-backlog-size", "16384"]);
    run(&primary, "SET theirs v");
    primary
}

fn following(primary: &Server, arguments: &str) -> String {
    format!("--replicaof 127.0.0.1 {} {arguments}", primary.port())
}

/// Writes more than the backlog holds.
fn outrun(primary: &Server) {
    (0..3).for_each(|_| _ = primary.client().call(&["SET", "large", &"x".repeat(200_000)]));
}

#[track_caller]
fn await_link(replica: &Server) {
    await_info(&mut replica.client(), "master_link_status", "up");
}

#[test]
fn replicaof_keeps_the_data_of_a_server_that_persists_it() {
    let primary = primary();
    for arguments in [RULES, AOF, "--appendonly yes --repl-diskless-load swapdb", ""] {
        let home = Home::new();
        let server = home.start(arguments);
        let contents = fill(&server);
        run(&server, &format!("REPLICAOF 127.0.0.1 {}", primary.port()));
        server.client().check_eventually("KEYS *", r#"["theirs"]"#);
        if arguments.is_empty() {
            assert_eq!(side_files(server.dir()).len(), 0);
        } else {
            contents.check(open_side_file(server.dir(), "resync").0.client());
        }
    }
}

#[test]
fn a_demoted_primary_keeps_the_writes_that_its_successor_lacks() {
    let home = Home::new();
    let old = home.start(&format!("{AOF} --repl-diskless-sync-delay 0"));
    let successor =
        crate::start(&["--repl-diskless-sync-delay", "0", "--replicaof", "127.0.0.1", &old.port().to_string()]);
    await_link(&successor);
    run(&successor, "REPLICAOF NO ONE ; SET new v");
    run(&old, &format!("SET stranded v ; REPLICAOF 127.0.0.1 {}", successor.port()));
    old.client().check_eventually("KEYS *", r#"["new"]"#);
    open_side_file(old.dir(), "resync").0.client().check("KEYS *", r#"["stranded"]"#);
}

#[test]
fn the_replica_of_a_reborn_primary_keeps_its_data() {
    let (home, mut primary) = (Home::new(), primary());
    let replica = home.start(&following(&primary, RULES));
    await_link(&replica);
    primary.restart();
    replica.client().check_eventually("DBSIZE", "0");
    open_side_file(replica.dir(), "resync").0.client().check("KEYS *", r#"["theirs"]"#);
}

#[test]
fn a_replica_that_is_merely_behind_makes_no_side_file() {
    for (arguments, later_writes) in [(RULES, 1), (AOF, 0), (AOF, 2)] {
        let (home, primary) = (Home::new(), primary());
        let replica = home.start(&following(&primary, arguments));
        await_link(&replica);
        await_info(&mut replica.client(), "aof_rewrite_in_progress", "0");
        (0..later_writes).for_each(|_| run(&primary, "APPEND theirs v ; WAIT 1 0"));
        if arguments == RULES {
            replica.client().check_eventually("SAVE", "+OK");
        }
        replica.client().check("DBSIZE", "1");
        drop(replica);
        outrun(&primary);
        let replica = home.start(&following(&primary, arguments));
        replica.client().check_eventually("DBSIZE", "2");
        assert_eq!(primary.client().info("sync_full").unwrap(), "2");
        assert_eq!(side_files(replica.dir()).len(), 0, "{arguments}, {later_writes}");
    }
}

#[test]
fn a_replica_that_took_writes_as_a_primary_keeps_them_after_a_crash() {
    let (home, primary) = (Home::new(), primary());
    let replica = home.start(&following(&primary, AOF));
    await_link(&replica);
    run(&replica, "REPLICAOF NO ONE ; SET own v ; WAITAOF 1 0 0");
    drop(replica);
    outrun(&primary);
    let replica = home.start(&following(&primary, AOF));
    replica.client().check_eventually("EXISTS large", "1");
    open_side_file(replica.dir(), "resync").0.client().check("GET own", r#""v""#);
}

#[test]
fn the_own_keys_of_a_writable_replica_are_kept_even_after_a_restart() {
    for arguments in [RULES, AOF] {
        let (home, primary) = (Home::new(), primary());
        let replica = home.start(&following(&primary, arguments));
        await_link(&replica);
        run(&replica, "CONFIG SET replica-read-only no ; SET own v");
        run(&primary, "SET later v ; WAIT 1 0");
        shut_down(replica, "SHUTDOWN");
        outrun(&primary);
        let replica = home.start(&following(&primary, arguments));
        replica.client().check_eventually("EXISTS large", "1");
        open_side_file(replica.dir(), "resync").0.client().check("GET own", r#""v""#);
    }
}

#[test]
fn a_full_sync_drops_nothing_until_the_side_file_can_be_written() {
    let (home, primary) = (Home::new(), primary());
    let server = home.start(RULES);
    let mut client = server.client();
    fs::create_dir(home.path("draft-resync-dump.rdb")).unwrap();
    run(&server, &format!("SET mine v ; REPLICAOF 127.0.0.1 {}", primary.port()));
    await_info(&mut client, "side_files_last_status", "err");
    primary.client().check_eventually("INFO stats", r#"like "*sync_full:[2-9]*""#);
    client.check("KEYS *", r#"["mine"]"#);

    fs::remove_dir(home.path("draft-resync-dump.rdb")).unwrap();
    client.check_eventually("KEYS *", r#"["theirs"]"#);
    open_side_file(server.dir(), "resync").0.client().check("KEYS *", r#"["mine"]"#);
}

fn cluster(primaries: usize, replicas: usize) -> Cluster {
    Cluster::start(RUDDLE, primaries, replicas, &["--threads", "1", "--save", "3600 1"]).unwrap()
}

#[test]
fn a_node_keeps_the_keys_of_a_lost_slot_before_it_drops_them() {
    let cluster = cluster(2, 0);
    let (loser, obstacle) = (cluster[0].server(), cluster[0].dir().join("draft-slots-dump.rdb"));
    fs::create_dir(&obstacle).unwrap();
    run(loser, r#"SET b lost ; SET "" stays"#);
    let take =
        format!("CLUSTER SETSLOT 3300 IMPORTING {} ; CLUSTER SETSLOT 3300 NODE {}", cluster[0].id, cluster[1].id);
    run(cluster[1].server(), &take);
    await_info(&mut loser.client(), "side_files_last_status", "err");
    loser.client().check("DBSIZE", "2");

    fs::remove_dir(obstacle).unwrap();
    loser.client().check_eventually("DBSIZE", "1");
    open_side_file(loser.dir(), "slots").0.client().check("KEYS *", r#"["b"]"#);
}

#[test]
fn resetting_a_replica_whose_primary_is_gone_keeps_its_data() {
    let mut cluster = cluster(1, 1);
    run(cluster[0].server(), "SET k v ; WAIT 1 0");
    cluster.nodes[0].kill();
    let replica = cluster[1].server();
    await_info(&mut replica.client(), "master_link_status", "down");
    run(replica, "CLUSTER RESET");
    replica.client().check("DBSIZE", "0");
    open_side_file(replica.dir(), "reset").0.client().check("KEYS *", r#"["k"]"#);
}
