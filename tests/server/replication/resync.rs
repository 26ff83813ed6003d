//! Going on without a snapshot: after a broken link, a restart or a promotion.

use super::*;

fn shut_down(server: &mut Server) {
    assert!(server.client().try_call(&["SHUTDOWN", "SAVE"]).is_err());
    assert!(server.wait_for_exit().success(), "{}", server.log());
}

#[test]
fn a_broken_link_goes_on_as_far_as_the_backlog_reaches() {
    let primary = start("--repl-backlog-size 64kb");
    let replica = replica_of(&primary, "");
    run(&primary, "SELECT 5 ; SET a 1");
    await_step(&primary, &replica);
    replica.client().check("CLIENT KILL TYPE master", "1");
    run(&primary, "SELECT 5 ; SET b 2");
    assert_same(&primary, &replica);
    assert_eq!(syncs(&primary), [1, 1]);

    run(&primary, "MULTI ; CLIENT KILL TYPE replica ; SET large ${100000*x} ; EXEC");
    assert_same(&primary, &replica);
    assert_eq!((syncs(&primary), &*info(&primary, "sync_partial_err")), ([2, 1], "1"));
}

#[test]
fn a_replica_restarts_from_its_file_in_the_middle_of_a_database() {
    let primary = start("");
    let mut replica = replica_of(&primary, "");
    run(&primary, "SELECT 7 ; SET a 1");
    await_step(&primary, &replica);
    shut_down(&mut replica);
    run(&primary, "SELECT 7 ; INCR a");
    replica.restart();
    assert_same(&primary, &replica);
    assert_eq!(syncs(&primary), [1, 1]);
}

#[test]
fn a_primary_restarts_from_its_file_and_reports_what_expired_meanwhile() {
    let mut primary = start("");
    let replica = replica_of(&primary, "");
    run(&primary, "DEBUG SET-ACTIVE-EXPIRE 0 ; SET brief 1 PX 1 ; SET a 1");
    shut_down(&mut primary);
    primary.restart();
    replica.client().check_eventually("DBSIZE", "1");
    assert_same(&primary, &replica);
    assert_eq!(syncs(&primary), [0, 1]);
}

#[test]
fn a_primary_that_lost_writes_in_a_crash_gives_a_full_sync() {
    let mut primary = start("");
    let replica = replica_of(&primary, "");
    run(&primary, "SET a 1 ; SAVE ; SET b 1");
    await_step(&primary, &replica);
    primary.restart();
    run(&primary, "SET c ${200*x}");
    assert_same(&primary, &replica);
    assert_eq!(syncs(&primary), [1, 0]);
}

#[test]
fn after_a_promotion_all_go_on_unless_they_went_further() {
    let old = start("--repl-ping-replica-period 1000");
    let (new, other) = (replica_of(&old, ""), replica_of(&old, ""));
    run(&old, "SELECT 2 ; SET a 1");
    [&new, &other].iter().for_each(|replica| await_step(&old, replica));
    run(&new, "REPLICAOF NO ONE ; SET b 2");
    assert_eq!(info(&new, "master_replid2"), info(&old, "master_replid"));
    follow(&other, new.port());
    assert_same(&new, &other);
    assert_eq!(syncs(&new), [0, 1]);

    run(&old, "SET lost 1");
    follow(&old, new.port());
    assert_same(&new, &old);
    assert_eq!(syncs(&new), [1, 1]);
}

#[test]
fn a_chain_passes_on_the_stream_and_outlives_its_head() {
    let head = start("");
    let middle = replica_of(&head, "");
    run(&head, "SELECT 4 ; SET a 1");
    await_step(&head, &middle);
    let tail = replica_of(&middle, "");
    run(&head, "SELECT 4 ; INCR a");
    fill(&head);
    assert_same(&head, &tail);

    run(&middle, "REPLICAOF NO ONE ; SET b 2");
    assert_same(&middle, &tail);
    assert_eq!(syncs(&middle), [1, 1]);

    follow(&middle, head.port());
    assert_same(&head, &tail);
    assert_eq!(syncs(&middle), [2, 1]);
}

#[test]
fn a_primary_gives_up_its_backlog_when_it_stays_alone() {
    let primary = start("--repl-backlog-ttl 1");
    drop(replica_of(&primary, ""));
    await_info(&primary, "repl_backlog_active", "0");
    let offset = info(&primary, "master_repl_offset");
    run(&primary, "SET a 1");
    assert_eq!(info(&primary, "master_repl_offset"), offset);
    assert_same(&primary, &replica_of(&primary, ""));
}

fn stop_without_saving(server: &mut Server) {
    assert!(server.client().try_call(&["SHUTDOWN"]).is_err());
    assert!(server.wait_for_exit().success() && !server.dir().join("dump.rdb").exists(), "{}", server.log());
}

#[test]
fn either_end_restarts_from_its_aof() {
    let mut primary = start("--appendonly yes");
    let mut replica = replica_of(&primary, "--appendonly yes");
    for round in 1..=2 {
        run(&primary, "SELECT 7 ; INCR a");
        await_step(&primary, &replica);
        stop_without_saving(&mut replica);
        run(&primary, "SELECT 7 ; INCR a");
        replica.restart();
        assert_same(&primary, &replica);
        assert_eq!(syncs(&primary), [1, round]);
    }
    for _ in 1..=2 {
        run(&primary, "DEBUG SET-ACTIVE-EXPIRE 0 ; SET brief 1 PX 1");
        stop_without_saving(&mut primary);
        primary.restart();
        run(&primary, "SELECT 7 ; INCR a");
        replica.client().check_eventually("DBSIZE", "0");
        assert_same(&primary, &replica);
        assert_eq!(syncs(&primary), [0, 1]);
    }
    stop_without_saving(&mut primary);
    stop_without_saving(&mut replica);
    primary.restart();
    replica.restart();
    assert_same(&primary, &replica);
    assert_eq!(syncs(&primary), [0, 1]);
}

#[test]
fn an_aof_that_has_grown_since_the_last_shutdown_names_no_place_to_go_on_from() {
    let primary = start("");
    let mut replica = replica_of(&primary, "--appendonly yes");
    stop_without_saving(&mut replica);
    replica.restart();
    run(&primary, "INCR a ; WAITAOF 0 1 0");
    replica.restart();
    assert_same(&primary, &replica);
    assert_eq!(syncs(&primary), [2, 1]);
}

/// Writes a new file in the place of the old, as an editor does.
fn edit_aof(server: &Server, old: &str, new: &str) {
    let folder = std::fs::read_dir(server.dir().join("appendonlydir")).unwrap();
    let path = folder.map(|entry| entry.unwrap().path()).find(|path| path.extension() == Some("aof".as_ref())).unwrap();
    let (text, draft) = (std::fs::read_to_string(&path).unwrap(), server.dir().join("draft"));
    assert!(text.contains(old), "{text}");
    std::fs::write(&draft, text.replace(old, new)).unwrap();
    std::fs::rename(draft, path).unwrap();
}

#[test]
fn an_aof_that_was_mended_by_hand_reaches_the_replicas() {
    let mut primary = start("--appendonly yes");
    let replica = replica_of(&primary, "");
    for (write, old, new, value) in
        [("FLUSHALL", "*1\r\n$8\r\nFLUSHALL\r\n", "", r#""kept""#), ("SET a tpyo", "tpyo", "typo", r#""typo""#)]
    {
        run(&primary, &format!("SET a kept ; {write}"));
        await_step(&primary, &replica);
        stop_without_saving(&mut primary);
        edit_aof(&primary, old, new);
        primary.restart();
        assert_same(&primary, &replica);
        replica.client().check("GET a", value);
        assert_eq!(syncs(&primary), [1, 0]);
    }
}

#[test]
fn a_bookmark_that_was_refused_is_refused_at_the_next_start_too() {
    let primary = start("");
    let mut replica = replica_of(&primary, "--appendonly yes");
    for field in ["aof_rewrite_scheduled", "aof_rewrite_in_progress"] {
        await_info(&replica, field, "0");
    }
    run(&primary, "SET a right");
    await_step(&primary, &replica);
    stop_without_saving(&mut replica);
    edit_aof(&replica, "right", "wrong");
    run(&primary, "CONFIG SET repl-diskless-sync-delay 1000");
    replica.restart();
    stop_without_saving(&mut replica);
    run(&primary, "CONFIG SET repl-diskless-sync-delay 0");
    replica.restart();
    assert_same(&primary, &replica);
    replica.client().check("GET a", r#""right""#);
}

#[test]
fn an_aof_that_lacks_writes_which_replicas_have_names_no_place_to_go_on_from() {
    for writes in [
        r#"EVAL "redis.set_repl(redis.REPL_REPLICA) redis.call('SET', 'a', 1)" 0"#,
        "SAVE ; SET a 1 ; DEBUG RELOAD NOSAVE",
    ] {
        let mut primary = start("--appendonly yes");
        let replica = replica_of(&primary, "");
        run(&primary, writes);
        assert_same(&primary, &replica);
        shut_down(&mut primary);
        primary.restart();
        assert_same(&primary, &replica);
        assert_eq!(syncs(&primary), [1, 0], "{writes}");
    }
}

#[test]
fn a_replica_that_is_stopped_under_load_misses_and_repeats_nothing() {
    let primary = start("--repl-backlog-size 256mb");
    let mut replica = replica_of(&primary, "--appendonly yes");
    std::thread::scope(|scope| {
        let restarts = scope.spawn(|| {
            for _ in 0..3 {
                stop_without_saving(&mut replica);
                replica.restart();
                await_info(&replica, "master_link_status", "up");
            }
        });
        let mut client = primary.client();
        while !restarts.is_finished() {
            client.check("INCR a", "1..");
        }
    });
    assert_same(&primary, &replica);
    assert_eq!(syncs(&primary), [1, 3]);
}
