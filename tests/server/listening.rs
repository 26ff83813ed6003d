//! What `bind` and the settings of the Unix socket mean on machines that are set up in different ways.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::unistd::{Gid, Group, Uid};
use tempfile::TempDir;

use crate::process::shell;
use crate::start;

/// Starts a server in a network of its own, after `setup`, and gives the hosts at which it answers.
/// `None` if this machine lets no user make namespaces.
#[cfg(target_os = "linux")]
fn answering(hosts: &str, setup: &str, bind: &str) -> Option<String> {
    let dir = TempDir::new().unwrap();
    let unshare = "unshare --map-root-user --net --mount --pid --fork";
    if shell(dir.path(), &format!("{unshare} ip link")).0 != Some(0) {
        eprintln!("skipped: it takes unshare, ip and the right to make namespaces");
        return None;
    }
    fs::write(dir.path().join("hosts"), hosts).unwrap();
    // The server ends with the namespace of processes.
    let script = format!(
        "mount --bind hosts /etc/hosts && ip link set lo up && {setup} || exit
         \"$0\" --bind {bind} --daemonize yes --threads 1 --logfile log 2>/dev/null || echo refused
         for host in 127.0.0.1 ::1 localhost; do \"$0\" cli -h $host PING >/dev/null 2>&1 && echo $host; done"
    );
    Some(shell(dir.path(), &format!("{unshare} sh -c '{script}' \"$0\"")).1.trim().replace('\n', " "))
}

#[cfg(target_os = "linux")]
#[test]
fn names_mean_ipv4_first_and_a_machine_may_lack_ipv6() {
    let (hosts, no_ipv6) = ("::1 localhost both\n127.0.0.1 localhost both\n", "ip -6 address flush dev lo");
    for (setup, bind, expected) in [
        ("true", "localhost", "127.0.0.1 localhost"),
        ("export RESOLV_MULTI=off", "both", "127.0.0.1 localhost"),
        (no_ipv6, "127.0.0.1 ::1", "127.0.0.1 localhost"),
        (no_ipv6, "::1", "refused"),
        ("true", "127.0.0.1 2001:db8::1", "refused"),
    ] {
        let Some(found) = answering(hosts, setup, bind) else { return };
        assert_eq!(found, expected, "{bind} after {setup}");
    }
}

#[test]
fn the_unix_socket_goes_to_its_group() {
    // Only root can give a file to a group that it is not in.
    let gid = if Uid::effective().is_root() { Gid::from_raw(1) } else { Gid::effective() };
    let group = Group::from_gid(gid).unwrap().unwrap().name;
    let server = start(&["--unixsocket", "s", "--unixsocketgroup", &group, "--unixsocketperm", "660"]);
    let file = fs::metadata(server.dir().join("s")).unwrap();
    assert_eq!((file.gid(), file.mode() & 0o777), (gid.as_raw(), 0o660));

    let (code, output) = shell(server.dir(), "\"$0\" --port 0 --unixsocket t --unixsocketgroup no-such");
    assert!(code == Some(1) && output.contains("there is no such group"), "{output}");
    assert!(!server.dir().join("t").exists());
}
