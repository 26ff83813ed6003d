//! Files that are removed or replaced under a running server.

use std::fs;

use ruddle_testkit::poll;

use super::{AOF, Home, RULES, await_info, names_in, open_side_file, rewrite, run, shut_down, side_files};

const BASE: &str = "appendonlydir/appendonly.aof.1.base.rdb";
const INCREMENT: &str = "appendonlydir/appendonly.aof.1.incr.aof";
const MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";

/// In one step, since the server may be making the files anew while a recursive removal is still at work.
fn remove(home: &Home, name: &str) {
    fs::rename(home.path(name), Home::new().path("bin")).unwrap();
}

#[test]
fn waitaof_does_not_vouch_for_an_aof_that_was_removed() {
    for name in ["appendonlydir", BASE, INCREMENT, MANIFEST] {
        let home = Home::new();
        let server = home.start(AOF);
        run(&server, "SET before v");
        remove(&home, name);
        let mut client = server.client();
        client.check("SET after v", "+OK");
        client.check("WAITAOF 1 0 0", "[1, 0]");
        assert!(server.log().contains("was removed while the server was running"), "{}", server.log());
        await_info(&mut client, "aof_rewrite_in_progress", "0");
        assert_eq!((names_in(&home.path("appendonlydir")).len(), side_files(server.dir()).len()), (3, 0), "{name}");
        home.assert_refuses_to_start(AOF, "another server is using this file");
        drop(server);
        home.start(AOF).client().check("DBSIZE", "2");
    }
}

#[test]
fn shutdown_writes_a_removed_aof_anew() {
    for command in ["SHUTDOWN", "SHUTDOWN NOSAVE"] {
        let home = Home::new();
        let server = home.start(AOF);
        run(&server, "SET k v");
        remove(&home, "appendonlydir");
        shut_down(server, command);
        home.start(AOF).client().check("DBSIZE", "1");
    }
}

#[test]
fn an_idle_server_notices_a_file_that_was_emptied() {
    for name in [BASE, INCREMENT, MANIFEST] {
        let home = Home::new();
        let server = home.start(&format!("{AOF} --appendfsync no"));
        run(&server, "SET k v");
        fs::write(home.path(name), "").unwrap();
        await_info(&mut server.client(), "aof_rewrites", "1");
        await_info(&mut server.client(), "aof_rewrite_in_progress", "0");
        drop(server);
        home.start(AOF).client().check("DBSIZE", "1");
    }
}

#[test]
fn under_always_no_write_to_a_removed_aof_is_acknowledged() {
    let home = Home::new();
    let server = home.start(&format!("{AOF} --appendfsync always"));
    remove(&home, "appendonlydir");
    poll(|| server.client().try_call(&["SET", "k", "v"]).ok().filter(|reply| reply.as_error().is_none())).unwrap();
    drop(server);
    home.start(AOF).client().check("DBSIZE", "1");
}

#[test]
fn writes_are_refused_while_a_lost_aof_cannot_be_written_anew() {
    let home = Home::new();
    let server = home.start(&format!("{AOF} --appendfsync no"));
    fs::create_dir(home.path("appendonlydir/temp-appendonly.aof.manifest")).unwrap();
    remove(&home, BASE);
    await_info(&mut server.client(), "aof_last_write_status", "err");
    server.client().check_eventually("SET k v", "like -MISCONF *was removed");
    server.client().check("SHUTDOWN", "-ERR Errors trying to SHUTDOWN. Check logs.");
    fs::remove_dir(home.path("appendonlydir/temp-appendonly.aof.manifest")).unwrap();
    server.client().check_eventually("SET k v", "+OK");
    drop(server);
    home.start(AOF).client().check("DBSIZE", "1");
}

#[test]
fn an_aof_that_is_put_in_place_of_the_running_one_is_kept() {
    let (home, backup, bin) = (Home::new(), Home::new(), Home::new());
    let other = backup.start(AOF);
    run(&other, "SET backup v");
    rewrite(&other);
    drop(other);
    // Through a link, the folder changes in one step.
    std::os::unix::fs::symlink(bin.path(""), home.path("appendonlydir")).unwrap();
    std::os::unix::fs::symlink(backup.path("appendonlydir"), home.path("next")).unwrap();
    let server = home.start(AOF);
    fs::rename(home.path("next"), home.path("appendonlydir")).unwrap();
    run(&server, "SET live v ; WAITAOF 1 0 0");
    drop(server);
    home.start(AOF).client().check("KEYS *", r#"["live"]"#);
    open_side_file(&home.path(""), "unloaded").0.client().check("KEYS *", r#"["backup"]"#);
}

#[test]
fn a_removed_rdb_file_or_dir_is_made_again() {
    for (arguments, removed, back) in
        [(RULES, "data/dump.rdb", "dump.rdb"), (RULES, "data", "dump.rdb"), (AOF, "data", MANIFEST)]
    {
        let (home, arguments) = (Home::new(), format!("--dir data {arguments}"));
        fs::create_dir(home.path("data")).unwrap();
        let server = home.start(&arguments);
        run(&server, "SET k v ; SAVE");
        remove(&home, removed);
        poll(|| home.path("data").join(back).exists().then_some(())).unwrap_or_else(|| panic!("{}", server.log()));
        home.assert_refuses_to_start(&arguments, "another server is using this file");
        drop(server);
        home.start(&arguments).client().check("DBSIZE", "1");
    }
}

#[test]
fn the_working_folder_is_made_again_too() {
    let home = Home::new();
    let server = home.start(AOF);
    fs::rename(home.0.path(), Home::new().path("bin")).unwrap();
    run(&server, "SET k v ; WAITAOF 1 0 0");
    drop(server);
    home.start(AOF).client().check("DBSIZE", "1");
}
