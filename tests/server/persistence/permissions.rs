//! The modes of new files, and lock files that cannot be used.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ruddle_testkit::Server;
use ruddle_testkit::cluster::Node;

use super::{AOF, Home, RUDDLE, RULES, names_in, rewrite, run, shut_down, side_files};

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().mode() & 0o7777
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// A script that starts the server after `prefix`.
fn launcher(home: &Home, prefix: &str) -> PathBuf {
    let (source, script) = (home.path("source"), home.path("launch"));
    fs::write(&source, format!("#!/bin/sh\n{prefix} '{RUDDLE}' \"$@\"\n")).unwrap();
    // A file that this process has had open for writing may be busy when it is run, as other tests fork.
    assert!(std::process::Command::new("cp").args([&source, &script]).status().unwrap().success());
    set_mode(&script, 0o755);
    script
}

/// All that is in a folder, at any depth.
fn walk(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| [if path.is_dir() { walk(&path) } else { Vec::new() }, vec![path]].concat()).collect()
}

#[test]
fn no_umask_makes_a_new_file_more_open_than_0644() {
    let bin = Home::new();
    let node = Node::start(launcher(&bin, "umask 0; exec"), &["--appendonly", "yes"]).unwrap();
    run(node.server(), "CLUSTER ADDSLOTSRANGE 0 16383");
    node.client().check_eventually("SET k v", "+OK");
    run(node.server(), "SAVE ; FLUSHALL ; SAVE");
    rewrite(node.server());
    assert_eq!(side_files(node.dir()).len(), 2);
    for path in walk(node.dir()) {
        assert_eq!(mode(&path), if path.is_dir() { 0o755 } else { 0o644 }, "{path:?}");
    }
}

#[test]
fn what_replaces_a_private_file_is_private() {
    let node = Node::start(RUDDLE, &["--appendonly", "yes"]).unwrap();
    run(node.server(), "CLUSTER ADDSLOTSRANGE 0 16383");
    node.client().check_eventually("SET k v", "+OK");
    run(node.server(), "SAVE");
    walk(node.dir()).iter().for_each(|path| set_mode(path, if path.is_dir() { 0o700 } else { 0o600 }));
    fs::write(node.dir().join("temp-dump.rdb"), "left by a crash").unwrap();
    run(node.server(), "FLUSHALL ; SAVE ; CLUSTER BUMPEPOCH ; CLUSTER SAVECONFIG");
    rewrite(node.server());
    for path in walk(node.dir()).iter().filter(|path| !path.to_string_lossy().ends_with("-note")) {
        assert_eq!(mode(path) & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_side_file_of_the_data_in_memory_is_as_private_as_the_rdb_file() {
    let (home, primary) = (Home::new(), crate::start(&["--repl-diskless-sync-delay", "0"]));
    let server = home.start(RULES);
    run(&server, "SET k v ; SAVE");
    set_mode(&home.path("dump.rdb"), 0o600);
    run(&server, &format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    server.client().check_eventually("DBSIZE", "0");
    assert_eq!(mode(&side_files(server.dir())[0]), 0o600);
}

#[test]
fn files_with_passwords_are_private_when_new_and_keep_their_mode() {
    let (home, bin) = (Home::new(), Home::new());
    for name in ["ruddle.conf", "users.acl"] {
        fs::write(home.path(name), "").unwrap();
        set_mode(&home.path(name), 0o640);
    }
    let arguments = ["ruddle.conf", "--aclfile", "users.acl"];
    let server = Server::start_in(launcher(&bin, "umask 0; exec"), &home.path(""), &arguments).unwrap();
    let modes = || {
        run(&server, "CONFIG REWRITE ; ACL SAVE");
        ["ruddle.conf", "users.acl"].map(|name| mode(&home.path(name)))
    };
    assert_eq!(modes(), [0o640; 2]);
    fs::remove_file(home.path("users.acl")).unwrap();
    assert_eq!(modes(), [0o640, 0o600]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_lock_file_that_may_not_be_written_stops_nobody_unless_it_is_held() {
    let bin = Home::new();
    let is_root = bin.path("").metadata().unwrap().uid() == 0;
    // Without its capabilities, root has to obey modes too.
    let program = launcher(&bin, if is_root { "exec setpriv --bounding-set -all --inh-caps -all" } else { "exec" });
    for lock_mode in [0o444, 0] {
        let home = Home::new();
        let start = || Server::start_in(&program, &home.path(""), &["--appendonly", "yes", "--save", "3600 1"]);
        drop(start().unwrap());
        fs::write(home.path("temp-dump.rdb"), "left by a crash").unwrap();
        for name in [".dump.rdb.lock", "appendonlydir/.appendonly.aof.manifest.lock", "temp-dump.rdb"] {
            set_mode(&home.path(name), lock_mode);
        }
        let server = start().unwrap();
        run(&server, "SET k v ; SAVE");
        assert!(start().err().unwrap().to_string().contains("another server is using this file"));
    }
}

#[test]
fn a_server_that_can_have_no_lock_says_so_and_saves() {
    let home = Home::new();
    std::os::unix::fs::symlink(".dump.rdb.lock", home.path(".dump.rdb.lock")).unwrap();
    let server = home.start(&format!("{AOF} {RULES}"));
    assert!(server.log().contains(".dump.rdb.lock\": "), "{}", server.log());
    run(&server, "SET k v ; SAVE");
    shut_down(server, "SHUTDOWN");
    assert_eq!(names_in(&home.path("")), ["appendonlydir", "dump.rdb"]);
}
