//! Sentinels as processes: their file, credentials, scripts and a failover. The protocol's cases are simulated in
//! `crates/topology/tests/sentinel`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use ruddle_testkit::sentinel::{Deployment, field};
use ruddle_testkit::{Client, Server, Value, free_port, poll, write_certificates};
use tempfile::TempDir;

use crate::process::shell;
use crate::{RUDDLE, start};

fn sentinel_in(dir: &TempDir, file: &str) -> Server {
    fs::write(dir.path().join("sentinel.conf"), file).unwrap();
    Server::start_in(RUDDLE, dir.path(), &["sentinel.conf", "--sentinel"]).unwrap()
}

fn read(dir: &TempDir, name: &str) -> String {
    fs::read_to_string(dir.path().join(name)).unwrap_or_default()
}

fn write_script(dir: &TempDir, name: &str, body: &str) {
    // A file that this process had open for writing could still be open in a child of another test, and not run.
    assert_eq!(shell(dir.path(), &format!("printf '#!/bin/sh\\n%s\\n' '{body}' > {name}")).0, Some(0));
    fs::set_permissions(dir.path().join(name), Permissions::from_mode(0o755)).unwrap();
}

/// Waits until a sentinel has had an `INFO` from the primary `m`.
#[track_caller]
fn await_contact(client: &mut Client, primary: &mut Client) {
    let run_id = primary.info("run_id");
    poll(|| (field(&client.run("SENTINEL MASTER m"), "runid") == run_id.as_deref()).then_some(())).expect("no contact");
}

#[track_caller]
fn await_log(server: &Server, text: &str) {
    poll(|| server.log().contains(text).then_some(())).unwrap_or_else(|| panic!("no {text} in:\n{}", server.log()));
}

#[test]
fn a_vote_is_kept_in_a_file_that_cannot_be_replaced() {
    let candidate = |digit: &str| digit.repeat(40);
    let ask = |digit| format!("SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 1 7 {}", candidate(digit));
    // Without its capabilities even root has to keep to the permissions.
    let unprivileged = "exec unshare --map-root-user setpriv --bounding-set=-all --inh-caps=-all";
    let mounted = r#"exec unshare --map-root-user --mount sh -c "mount --bind sentinel.conf sentinel.conf && exec \"\$0\" \"\$@\"""#;
    for (before, mode) in [(mounted, 0o700), (unprivileged, 0o500), (unprivileged, 0o300)] {
        let dir = TempDir::new().unwrap();
        let program = crate::settings::launcher(dir.path(), before);
        fs::write(dir.path().join("sentinel.conf"), "sentinel monitor m 127.0.0.1 1 2 #ours\n").unwrap();
        fs::set_permissions(dir.path(), Permissions::from_mode(mode)).unwrap();
        let inode = || std::os::unix::fs::MetadataExt::ino(&dir.path().join("sentinel.conf").metadata().unwrap());
        let (first_inode, vote) = (inode(), format!("[*, \"{}\", 7]", candidate("a")));
        let mut sentinel = Server::start_in(program, dir.path(), &["sentinel.conf", "--sentinel"]).unwrap();
        sentinel.client().check(&ask("a"), &vote);
        sentinel.restart();
        sentinel.client().check(&ask("b"), r#"[*, "*", 7]"#);
        let text = read(&dir, "sentinel.conf");
        assert!(text.starts_with("sentinel monitor m 127.0.0.1 1 2 #ours\n") && inode() == first_inode, "{text}");
        fs::set_permissions(dir.path(), Permissions::from_mode(0o700)).unwrap();
    }
}

#[test]
fn a_bad_line_is_shown_with_its_number() {
    for (line, problem) in [
        ("monitor m 127.0.0.1 1 2 3", "monitor takes a name, a host, a port and a quorum."),
        ("parallel-syncs other 1", "No such master with specified name."),
    ] {
        let dir = TempDir::new().unwrap();
        let text = format!("sentinel parallel-syncs n 1\n\nsentinel {line}\nsentinel monitor n 127.0.0.1 1 2\n");
        fs::write(dir.path().join("sentinel.conf"), text).unwrap();
        let error = Server::start_in(RUDDLE, dir.path(), &["sentinel.conf", "--sentinel"]).err().unwrap().to_string();
        assert!(error.contains(&format!("sentinel.conf, at line 3\n>>> 'sentinel {line}'\n{problem}")), "{error}");
    }
}

#[test]
fn a_killed_primary_is_replaced_and_returns_as_a_replica() {
    let ruddle = Path::new(RUDDLE);
    let mut deployment = Deployment::start(&[ruddle; 3], &[ruddle; 3]).unwrap();
    let mut writer = deployment.servers[0].client();
    writer.check("SET k before", "+OK");
    writer.check("WAIT 2 0", "2");
    deployment.kill_primary().unwrap();

    // A sentinel comes back from its file, which has to name the new primary.
    let outdated = format!("+monitor master main 127.0.0.1 {} ", deployment.servers[0].port());
    assert!(deployment.sentinels[0].log().contains(&outdated));
    deployment.sentinels[0].restart();
    assert!(!deployment.sentinels[0].log().contains(&outdated));
    deployment.servers[0].restart();
    deployment.settle(&[]).unwrap();
    deployment.servers.iter().for_each(|server| server.client().check("GET k", r#""before""#));
}

#[test]
fn a_primary_that_returns_empty_is_replaced_before_it_counts_as_down() {
    let ruddle = Path::new(RUDDLE);
    let mut deployment = Deployment::start(&[ruddle; 3], &[ruddle; 3]).unwrap();
    let mut writer = deployment.servers[0].client();
    (0..1000).for_each(|number| writer.check(&format!("SET {number} v"), "+OK"));
    writer.check("WAIT 2 0", "2");
    deployment.empty_primary(false).unwrap();
    deployment.servers.iter().for_each(|server| server.client().check("DBSIZE", "1000"));
    assert!(deployment.sentinels.iter().any(|sentinel| sentinel.log().contains("+lost-data master main")));
}

#[test]
fn a_forced_failover_takes_only_a_replica_that_has_synced_and_loses_no_write() {
    let ruddle = Path::new(RUDDLE);
    let mut deployment = Deployment::start(&[ruddle; 2], &[ruddle]).unwrap();
    let (mut writer, mut sentinel) = (deployment.servers[0].client(), deployment.sentinels[0].client());
    writer.check("CONFIG SET repl-diskless-sync-delay 1000", "+OK");
    deployment.servers[1].restart();
    await_log(&deployment.sentinels[0], "+reboot slave");
    sentinel.check("SENTINEL FAILOVER main", "like -NOGOODSLAVE*");

    writer.check("CONFIG SET repl-diskless-sync-delay 0", "+OK");
    let last = std::thread::scope(|scope| {
        let counts = std::iter::from_fn(|| writer.try_call(&["INCR", "n"]).ok()?.as_integer());
        let last = scope.spawn(|| counts.last());
        // On a loaded machine an attempt may be given up.
        poll(|| {
            let log = deployment.sentinels[0].log();
            if log.matches("+try-failover").count() == log.matches("-failover-abort").count() {
                sentinel.run("SENTINEL FAILOVER main");
            }
            last.is_finished().then_some(())
        });
        deployment.servers[0].kill();
        last.join().unwrap().unwrap_or(0)
    });
    assert!(deployment.servers[1].client().run("INCRBY n 0").as_integer() >= Some(last));
}

#[test]
fn a_file_that_cannot_work_is_refused_with_the_cause() {
    let dir = TempDir::new().unwrap();
    symlink(RUDDLE, dir.path().join("redis-sentinel")).unwrap();
    fs::write(dir.path().join("part.conf"), "sentinel monitor m 127.0.0.1 0 2").unwrap();
    let options = format!("--bind 127.0.0.1 --port {}", free_port().unwrap());
    for (command, file, cause) in [
        ("\"$0\" sentinel", "", "needs config file"),
        ("\"$0\" --sentinel", "", "needs config file"),
        ("./redis-sentinel", "", "needs config file"),
        ("\"$0\" sentinel absent.conf", "", "No such file"),
        ("\"$0\" s.conf", "sentinel monitor m 127.0.0.1 0 2", "ruddle sentinel FILE"),
        ("\"$0\" sentinel s.conf", "sentinel monitor m 127.0.0.1 0 0", "Quorum must be 1 or greater"),
        ("\"$0\" sentinel s.conf", "sentinel monitor m localhost 0 2", "resolve-hostnames yes"),
        ("\"$0\" sentinel s.conf", "sentinel auth-pass m secret", "'sentinel auth-pass (redacted)'\nNo such master"),
        ("\"$0\" sentinel s.conf", "sentinel monitor m 127.0.0.1 0 2\nsentinel notification-script m s.conf", "execut"),
        ("\"$0\" sentinel s.conf", "cluster-enabled yes", "not allowed in sentinel mode"),
        ("\"$0\" sentinel s.conf", "slaveof 127.0.0.1 1", "not allowed in sentinel mode"),
        ("\"$0\" sentinel s.conf", "include part.conf", "included file"),
    ] {
        fs::write(dir.path().join("s.conf"), file).unwrap();
        let (code, output) = shell(dir.path(), &format!("{command} {options}"));
        assert!(code == Some(1) && output.contains(cause), "{command} with {file}: {code:?} {output}");
        assert_eq!(read(&dir, "s.conf"), file);
    }
}

#[test]
fn the_file_keeps_its_comments_and_carries_the_state_over_a_crash() {
    let dir = TempDir::new().unwrap();
    let file =
        "\u{feff}# Ours\r\nSENTINEL down-after-milliseconds m 50000\r\n# The shop\r\nsentinel monitor m 127.0.0.1 0 2";
    let mut sentinel = sentinel_in(&dir, file);
    let mut client = sentinel.client();
    let (id, other) = (client.run("SENTINEL MYID"), "a".repeat(40));
    client.check("SENTINEL MONITOR \"the \\\"other\\\" # one\" ::1 0 1", "+OK");
    client.check("SENTINEL SET m auth-pass \"#a b\\nport 1\"", "+OK");
    client.check("SENTINEL CONFIG SET announce-port 7", "+OK");
    client.check(&format!("PUBLISH __sentinel__:hello 127.0.0.3,0,{other},7,m,127.0.0.2,0,5"), "1");
    client.check("SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.2 0 8 first", r#"[0, "first", 8]"#);
    let saved = read(&dir, "sentinel.conf");
    assert!(saved.contains("# The shop\r\nsentinel monitor m 127.0.0.2 0 2\r\n"), "{saved}");

    sentinel.restart();
    let mut client = sentinel.client();
    assert_eq!((client.run("SENTINEL MYID"), read(&dir, "sentinel.conf")), (id, saved));
    client.check("ROLE", r#"["sentinel", ["m", "the \"other\" # one"]]"#);
    client.check("SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.2 0 8 second", r#"[0, "*", 8]"#);
    client.check("SENTINEL CONFIG GET announce-port", r#"["announce-port", "7"]"#);
    let primary = client.run("SENTINEL MASTER m");
    let fields = ["down-after-milliseconds", "config-epoch", "num-slaves", "num-other-sentinels"];
    assert_eq!(fields.map(|name| field(&primary, name).unwrap()), ["50000", "5", "1", "1"]);

    client.send(&["SHUTDOWN"]).unwrap();
    assert!(sentinel.wait_for_exit().success());
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1, "a sentinel has no data to save");
}

#[test]
fn a_sentinel_does_not_vote_while_it_cannot_save() {
    let dir = TempDir::new().unwrap();
    let (folder, away) = (dir.path().join("etc"), dir.path().join("away"));
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("s.conf"), "sentinel monitor m 127.0.0.1 0 2").unwrap();
    let sentinel = Server::start_in(RUDDLE, dir.path(), &["etc/s.conf", "--sentinel"]).unwrap();
    let (mut client, request) = (sentinel.client(), "SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 0 1 a");
    fs::rename(&folder, &away).unwrap();
    client.check(request, "like -ERR Failed to save*");
    client.check("SENTINEL GET-MASTER-ADDR-BY-NAME m", r#"["127.0.0.1", "0"]"#);
    fs::rename(&away, &folder).unwrap();
    client.check(request, r#"[0, "a", 1]"#);
    assert!(read(&dir, "etc/s.conf").contains("sentinel leader-epoch m 1"));
}

#[test]
fn sentinels_log_in_to_servers_and_to_each_other() {
    let rules = "on >secret &__sentinel__:hello +multi +slaveof +ping +exec +subscribe +config|rewrite +role +publish \
        +info +client|setname +client|kill +client|pause +client|unpause +script|kill";
    let primary = start(&[]);
    let mut admin = primary.client();
    admin.check(&format!("ACL SETUSER watcher {rules}"), "+OK");
    admin.check("CONFIG SET requirepass other", "+OK");
    let file = format!("requirepass shared\nsentinel monitor m 127.0.0.1 {} 2\n", primary.port());
    let dirs = [(); 2].map(|()| TempDir::new().unwrap());
    let sentinels = dirs.each_ref().map(|dir| sentinel_in(dir, &format!("{file}sentinel auth-pass m wrong")));
    for sentinel in &sentinels {
        await_log(sentinel, "refused AUTH: WRONGPASS");
        let mut client = sentinel.client();
        client.check("SENTINEL MASTERS", "like -NOAUTH*");
        client.check("AUTH shared", "+OK");
        client.check("SENTINEL SET m auth-user watcher auth-pass secret", "+OK");
        await_contact(&mut client, &mut admin);
        assert!(!sentinel.log().contains("secret"));
    }
    let mut client = sentinels[0].client();
    client.check("AUTH shared", "+OK");
    // Only a connection that has logged in gets a name.
    client.check_eventually("CLIENT LIST", r#"like "*name=sentinel-????????-cmd*""#);
    admin.check("ACL LOG", "[[\"count\", *, \"reason\", \"auth\", ...]]");
}

#[test]
fn a_sentinel_reaches_a_server_by_name_and_through_tls() {
    let (dir, port) = (TempDir::new().unwrap(), free_port().unwrap().to_string());
    write_certificates(dir.path(), "our").unwrap();
    let tls = "tls-cert-file our.crt\ntls-key-file our.key\ntls-ca-cert-file our-ca.crt\n";
    fs::write(dir.path().join("server.conf"), tls).unwrap();
    let primary = Server::start_in(RUDDLE, dir.path(), &["server.conf", "--tls-port", &port]).unwrap();
    let names = format!("sentinel monitor m localhost {port} 1\nsentinel resolve-hostnames yes\n");
    let mut sentinel = sentinel_in(&dir, &format!("{tls}{names}tls-replication yes"));
    let mut client = sentinel.client();
    await_contact(&mut client, &mut primary.client());
    client.check("SENTINEL GET-MASTER-ADDR-BY-NAME m", r#"["127.0.0.1", *]"#);
    client.check("SENTINEL CONFIG SET announce-hostnames yes", "+OK");
    client.check("SENTINEL GET-MASTER-ADDR-BY-NAME m", r#"["localhost", *]"#);
    client.check("SENTINEL MONITOR other localhost 0 1", "+OK");

    // A file with names in it would be refused from here on.
    client.check("SENTINEL CONFIG SET resolve-hostnames no", "+OK");
    sentinel.restart();
    sentinel.client().check("SENTINEL GET-MASTER-ADDR-BY-NAME other", r#"["127.0.0.1", "0"]"#);
}

#[test]
fn scripts_get_their_arguments_as_they_are_and_are_killed_when_they_hang() {
    let dir = TempDir::new().unwrap();
    write_script(&dir, "tell", "echo \"$1|$2\" >> told");
    write_script(&dir, "repoint", "echo \"$@\" > repointed; exec sleep 30");
    let file = "sentinel monitor $(m) 127.0.0.1 0 2\nsentinel notification-script $(m) tell\n\
        sentinel client-reconfig-script $(m) repoint";
    let sentinel = sentinel_in(&dir, file);
    let mut client = sentinel.client();
    client.check(&format!("PUBLISH __sentinel__:hello 127.0.0.3,0,{},1,$(m),127.0.0.2,0,1", "a".repeat(40)), "1");
    for (name, line) in [
        ("told", "+switch-master|$(m) 127.0.0.1 0 127.0.0.2 0\n"),
        ("repointed", "$(m) observer start 127.0.0.1 0 127.0.0.2 0\n"),
    ] {
        poll(|| read(&dir, name).contains(line).then_some(())).unwrap_or_else(|| panic!("{}", read(&dir, name)));
    }
    let pending = |client: &mut Client, flags| {
        let scripts = client.run("SENTINEL PENDING-SCRIPTS");
        matches!(&scripts, Value::Array(all) if all.len() == 1 && field(&all[0], "flags") == Some(flags)).then_some(())
    };
    poll(|| pending(&mut client, "running")).unwrap();
    client.check("SENTINEL DEBUG script-max-runtime 1", "+OK");
    poll(|| pending(&mut client, "scheduled")).unwrap();
    await_log(&sentinel, "-script-timeout repoint");
}
