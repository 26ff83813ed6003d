//! The container image's entrypoint and variables, as far as they can be run outside an image.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{PermissionsExt, symlink};

use ruddle_testkit::{Server, free_port};
use tempfile::TempDir;

use crate::RUDDLE;
use crate::process::shell;

const ENTRYPOINT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/docker-entrypoint.sh");

#[test]
fn the_entrypoint_takes_options_files_tools_and_any_program() {
    let dir = TempDir::new().unwrap();
    ["ruddle", "redis-server", "redis-cli"].iter().for_each(|name| symlink(RUDDLE, dir.path().join(name)).unwrap());
    ["a.conf", "settings"].iter().for_each(|name| fs::write(dir.path().join(name), "port 0").unwrap());
    for (arguments, printed) in [
        ("--port 0", "nowhere to listen"),
        ("a.conf", "nowhere to listen"),
        ("./settings", "nowhere to listen"),
        ("redis-server --port 0", "nowhere to listen"),
        ("redis-cli --version", "redis-cli 8"),
        ("cli --version", "ruddle cli"),
        ("sh -c umask", "0077"),
    ] {
        let line = format!("umask 022; PATH=\"$PWD:$PATH\" SKIP_DROP_PRIVS=1 '{ENTRYPOINT}' {arguments}");
        let (_, output) = shell(dir.path(), &line);
        assert!(output.contains(printed), "{arguments}: {output}");
    }
}

#[test]
fn the_default_bind_gives_way_to_any_other() {
    let (dir, port) = (TempDir::new().unwrap(), free_port().unwrap());
    fs::write(dir.path().join("a.conf"), "bind 127.0.0.4").unwrap();
    // The port is taken on every address, so the error tells which one was meant.
    let _taken = [1, 2, 3, 4].map(|last| TcpListener::bind((Ipv4Addr::new(127, 0, 0, last), port)).unwrap());
    for (arguments, address) in
        [("", "127.0.0.2"), ("--bind 127.0.0.3", "127.0.0.3"), ("a.conf", "127.0.0.4"), ("- <a.conf", "127.0.0.4")]
    {
        let (_, output) = shell(dir.path(), &format!("RUDDLE_DEFAULT_BIND=127.0.0.2 \"$0\" {arguments} --port {port}"));
        assert!(output.contains(&format!("cannot listen on {address}:")), "{arguments}: {output}");
    }
}

#[test]
fn the_health_check_needs_no_password_and_runs_no_command() {
    let dir = TempDir::new().unwrap();
    let launcher = dir.path().join("launch");
    // Written by another process, since one that forks while it has the file open would keep it from being run.
    shell(dir.path(), r#"printf '#!/bin/sh\nRUDDLE_HEALTH_SOCKET=health exec "%s" "$@"' "$0" >launch"#);
    fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755)).unwrap();
    let check = |request| shell(dir.path(), &format!("\"$0\" cli -e -s health {request}"));
    let mut server = Server::start_in(&launcher, dir.path(), &["--requirepass", "secret"]).unwrap();
    assert_eq!([check("SHUTDOWN"), check("PING")].map(|(code, _)| code), [Some(0); 2]);
    server.kill();
    assert_eq!(check("PING").0, Some(1));
    let _second = Server::start_in(&launcher, dir.path(), &[]).unwrap();
    assert_eq!(check("PING"), (Some(0), "PONG\n".into()));
}
