//! Files that a save or a rewrite would overwrite, and the bounds on side files.

use std::fs;

use ruddle_testkit::poll;

use super::{AOF, Home, RULES, await_info, fill, open_side_file, rewrite, run, shut_down, side_files};

const BACKUP: &[u8] = b"REDIS0003\0\x06backup\x01v\xff";

#[test]
fn flushall_keeps_the_earlier_file_and_says_so() {
    let home = Home::new();
    let server = home.start(RULES);
    let contents = fill(&server);
    run(&server, "SAVE ; FLUSHALL");
    contents.check(open_side_file(server.dir(), "flush").0.client());

    let path = &side_files(server.dir())[0];
    let (name, len) = (path.file_name().unwrap().to_str().unwrap(), path.metadata().unwrap().len());
    assert!(server.log().contains(&format!("`ruddle history {path:?}`")), "{}", server.log());
    let shown =
        format!("side_files:1\\r\\nside_files_bytes:{len}\\r\\n*side_file0:name={name},reason=flush,*bytes={len}");
    server.client().check("INFO persistence", &format!(r#"like "*{shown}*""#));
    drop(server);
    assert_eq!(home.start(RULES).client().info("side_files").unwrap(), "1");
}

#[test]
fn every_kind_of_flush_keeps_the_earlier_file_once() {
    for (arguments, flush) in [
        (RULES, "FLUSHDB"),
        (RULES, "MULTI ; FLUSHALL ASYNC ; EXEC"),
        (RULES, r#"EVAL "redis.call('FLUSHALL')" 0"#),
        ("", "FLUSHALL"),
    ] {
        let home = Home::new();
        let server = home.start(arguments);
        run(&server, &format!("SET k v ; SAVE ; {flush} ; SET later v"));
        (0..2).for_each(|_| server.client().check_eventually("SAVE", "+OK"));
        open_side_file(server.dir(), "flush").0.client().check("KEYS *", r#"["k"]"#);
    }
}

#[test]
fn a_flush_that_is_replayed_or_replicated_keeps_the_earlier_file_too() {
    let home = Home::new();
    run(&home.start(AOF), "SET k v ; SAVE ; FLUSHDB");
    run(&home.start(AOF), "SAVE");
    open_side_file(&home.path(""), "unloaded").0.client().check("KEYS *", r#"["k"]"#);

    let primary = crate::start(&["--repl-diskless-sync-delay", "0"]);
    let replica = crate::start(&["--replicaof", "127.0.0.1", &primary.port().to_string()]);
    run(&primary, "SET k v");
    replica.client().check_eventually("DBSIZE", "1");
    run(&replica, "SAVE");
    run(&primary, "FLUSHALL");
    replica.client().check_eventually("DBSIZE", "0");
    run(&replica, "SAVE");
    open_side_file(replica.dir(), "flush").0.client().check("KEYS *", r#"["k"]"#);
}

#[test]
fn a_rewrite_keeps_the_aof_that_logged_a_flush() {
    let home = Home::new();
    run(&home.start(AOF), "SET precious v ; FLUSHALL");
    let server = home.start(AOF);
    (0..2).for_each(|_| rewrite(&server));
    let [kept] = &side_files(server.dir())[..] else { panic!("{}", server.log()) };
    assert!(fs::read_to_string(kept.join("appendonly.aof.1.incr.aof")).unwrap().contains("precious"));
    assert!(home.tool(&format!("check-aof {}", kept.display())).0);
}

#[test]
fn ordinary_work_makes_no_side_file() {
    let (home, both) = (Home::new(), format!("{AOF} {RULES}"));
    run(&home.start(RULES), "FLUSHALL ; SET k v ; SAVE ; SELECT 1 ; FLUSHDB ; SAVE");
    for _ in 0..2 {
        let server = home.start(&both);
        assert!(!server.log().contains("not loaded"), "{}", server.log());
        run(&server, "INCR n ; SAVE ; CONFIG SET appendonly no ; CONFIG SET appendonly yes ; WAITAOF 1 0 0");
        await_info(&mut server.client(), "aof_rewrite_in_progress", "0");
        rewrite(&server);
        shut_down(server, "SHUTDOWN");
    }
    assert_eq!(side_files(&home.path("")).len(), 0);
}

#[test]
fn a_backup_copied_in_beside_an_aof_is_named_at_the_start_and_kept() {
    let home = Home::new();
    run(&home.start(AOF), "SET k v ; SAVE");
    fs::write(home.path("dump.rdb"), BACKUP).unwrap();
    let server = home.start(&format!("{AOF} {RULES}"));
    assert!(server.log().contains("dump.rdb\" was not loaded, because the AOF comes first"), "{}", server.log());
    shut_down(server, "SHUTDOWN");
    open_side_file(&home.path(""), "unloaded").0.client().check("KEYS *", r#"["backup"]"#);
}

#[test]
fn a_file_that_gets_in_the_way_of_a_running_server_is_kept() {
    for (name, command) in [("dump.rdb", "PING"), ("other.rdb", "CONFIG SET dbfilename other.rdb")] {
        let home = Home::new();
        let server = home.start(&format!("{RULES} --enable-protected-configs yes"));
        run(&server, "SET k v ; SAVE");
        fs::write(home.path(name), BACKUP).unwrap();
        run(&server, command);
        shut_down(server, "SHUTDOWN");
        open_side_file(&home.path(""), "unloaded").0.client().check("KEYS *", r#"["backup"]"#);
    }
}

#[test]
fn turning_the_aof_on_keeps_one_that_was_not_loaded() {
    let home = Home::new();
    run(&home.start(AOF), "SET logged v");
    let server = home.start("");
    assert!(server.log().contains("is not loaded, because `appendonly` is no"), "{}", server.log());
    run(&server, "CONFIG SET appendonly yes ; WAITAOF 1 0 0");
    open_side_file(server.dir(), "unloaded").0.client().check("KEYS *", r#"["logged"]"#);
}

#[test]
fn a_file_that_cannot_be_kept_is_not_overwritten() {
    // The side file's name is too long for any file system.
    let (home, name) = (Home::new(), "n".repeat(230));
    let server = home.start(&format!("--dbfilename {name}"));
    let mut client = server.client();
    run(&server, "SET k v ; SAVE ; FLUSHALL");
    let saved = fs::read(home.path(&name)).unwrap();
    client.check("SAVE", "like -ERR cannot save*cannot keep the RDB file from before the flush*");
    assert_eq!(client.info("side_files_last_status").unwrap(), "err");
    assert_eq!(fs::read(home.path(&name)).unwrap(), saved);
    run(&server, "CONFIG SET side-files-max-count 0 ; SAVE");
}

#[test]
fn side_files_are_bounded_and_the_valuable_one_stays_longest() {
    let home = Home::new();
    let server = home.start(&format!("{RULES} --side-files-max-count 3"));
    let mut client = server.client();
    run(&server, "DEBUG POPULATE 1000 ; SAVE ; FLUSHALL");
    let valuable = side_files(server.dir()).remove(0);
    (0..6).for_each(|_| run(&server, "SET k v ; SAVE ; FLUSHALL"));
    assert_eq!(side_files(server.dir()).len(), 3);

    client.check("CONFIG SET side-files-max-size 1", "+OK");
    await_info(&mut client, "side_files", "2");
    assert_eq!(side_files(server.dir())[0], valuable);

    client.check("CONFIG SET side-files-max-age 1", "+OK");
    poll(|| side_files(server.dir()).is_empty().then_some(())).unwrap();
}
