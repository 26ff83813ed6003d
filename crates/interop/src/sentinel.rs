//! Ruddle's sentinels in one quorum with Redis's, over either kind of server.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use ruddle_testkit::sentinel::{Deployment, NAME};
use ruddle_testkit::{Server, Value, poll};

use crate::{command_table, programs};

pub fn run(ruddle: &Path, redis: &Path, valkey: &Path) -> Result<()> {
    command_table::compare(ruddle, redis, &["--sentinel"])?;
    hand_over_a_file(&[redis, ruddle, redis, ruddle, valkey, ruddle])?;
    for (name, servers, sentinels) in [
        ("Ruddle leads Redis's sentinels, over Redis", [redis; 3], [ruddle, redis, redis]),
        ("Redis leads Ruddle's sentinels, over Ruddle", [ruddle; 3], [redis, ruddle, ruddle]),
        ("Ruddle leads, from Valkey to Ruddle", [valkey, ruddle, valkey], [ruddle, valkey, redis]),
    ] {
        fail_over(&servers, &sentinels, true).context(name)?;
        println!("{name}");
    }
    fail_over(&[ruddle, redis, ruddle], &[ruddle, redis, ruddle], false).context("an open election")?;
    println!("any sentinel leads, from Ruddle to Redis");
    for (name, servers, sentinel) in [
        ("Redis's sentinel replaces an emptied Ruddle", [ruddle; 2], redis),
        ("Ruddle's sentinel replaces an emptied Redis", [redis; 2], ruddle),
        ("Ruddle's sentinel replaces an emptied Valkey with Ruddle", [valkey, ruddle], ruddle),
        ("Ruddle's sentinel replaces an emptied Ruddle with Valkey", [ruddle, valkey], ruddle),
    ] {
        empty_primary(&servers, sentinel, sentinel != ruddle).context(name)?;
        println!("{name}");
    }
    for (server, sentinel) in [(redis, ruddle), (valkey, ruddle), (ruddle, redis)] {
        pass_over_unsynced(server, sentinel).with_context(|| format!("a new replica of {}", server.display()))?;
    }
    println!("no sentinel promotes a replica that has never synced");
    Ok(())
}

fn empty_primary(servers: &[&Path], sentinel: &Path, must_time_out: bool) -> Result<()> {
    let mut deployment = Deployment::start(servers, &[sentinel])?;
    let mut writer = deployment.servers[0].client();
    // A replica that cannot hold is safe only while its snapshot is delayed, as it is by default.
    let file = deployment.servers[0].dir().join("server.conf");
    fs::write(&file, fs::read_to_string(&file)? + "repl-diskless-sync yes\nrepl-diskless-sync-delay 5\n")?;
    writer.check("MSET a 1 b 2", "+OK");
    writer.check("WAIT 1 0", "1");
    deployment.empty_primary(must_time_out)?;
    deployment.servers.iter().for_each(|server| server.client().check("DBSIZE", "2"));
    Ok(())
}

/// The replica restarts empty, and is kept waiting for its snapshot.
fn pass_over_unsynced(server: &Path, sentinel: &Path) -> Result<()> {
    let mut deployment = Deployment::start(&[server; 2], &[sentinel])?;
    let mut writer = deployment.servers[0].client();
    writer.check("SET a 1", "+OK");
    writer.check("CONFIG SET repl-diskless-sync yes repl-diskless-sync-delay 1000", "+OK");
    deployment.servers[1].kill();
    // Redis keeps the snapshot that it has synced from.
    let file = deployment.servers[1].dir().join("dump.rdb");
    if file.exists() {
        fs::remove_file(file)?;
    }
    deployment.servers[1].restart();
    let has_logged =
        |deployment: &Deployment, text| poll(|| deployment.sentinels[0].log().contains(text).then_some(()));
    has_logged(&deployment, "+reboot slave").context("the restart was not noticed")?;
    let mut client = deployment.sentinels[0].client();
    client.check(&format!("SENTINEL FAILOVER {NAME}"), "like -NOGOODSLAVE*");
    deployment.servers[0].kill();
    client.check(&format!("SENTINEL SET {NAME} down-after-milliseconds 1000"), "+OK");
    has_logged(&deployment, "-failover-abort-no-good-slave").context("the failover was not given up")
}

/// Kills the primary under redis-py, and brings it back. If `first_leads`, only the first sentinel will stand, so it
/// needs a vote from the other kind.
fn fail_over(servers: &[&Path], sentinels: &[&Path], first_leads: bool) -> Result<()> {
    let python = programs::python_with_redis_py()?;
    let mut deployment = Deployment::start(servers, sentinels)?;
    if first_leads {
        // The others still vote, but to stand they would need more agreement than there are sentinels.
        let command = format!("SENTINEL SET {NAME} quorum {}", sentinels.len() + 1);
        deployment.sentinels[1..].iter().for_each(|sentinel| sentinel.client().check(&command, "+OK"));
    }
    let mut client = Command::new(python)
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("clients/redis_py_sentinel.py"))
        .args(deployment.sentinels.iter().map(|sentinel| sentinel.port().to_string()))
        .stdout(Stdio::piped())
        .spawn()?;
    let is_writing = BufReader::new(client.stdout.take().context("no pipe")?).lines().next().is_some();
    let replaced = deployment.kill_primary();
    let carried_on = client.wait()?.success();
    replaced?;
    ensure!(is_writing && carried_on, "redis-py did not carry on");
    ensure!(!first_leads || deployment.sentinels[0].log().contains("+elected-leader"), "another sentinel led");

    deployment.servers[0].restart();
    deployment.settle(&[])?;
    let lists: Vec<_> = deployment.servers.iter().map(|server| server.client().run("LRANGE numbers 0 -1")).collect();
    ensure!(lists.iter().all(|list| *list == lists[0]), "the servers differ: {lists:?}");
    Ok(())
}

/// One file goes from each program to the next, and is the same sentinel throughout.
fn hand_over_a_file(programs: &[&Path]) -> Result<()> {
    let (dir, other) = (tempfile::tempdir()?, "a".repeat(40));
    let file = "sentinel monitor m 127.0.0.1 0 2\nsentinel auth-pass m secret\nsentinel rename-command m CONFIG c\n";
    fs::write(dir.path().join("sentinel.conf"), file)?;
    let mut id = None;
    for (epoch, program) in (1..).zip(programs) {
        let sentinel = Server::start_in(program, dir.path(), &["sentinel.conf", "--sentinel"])?;
        let mut client = sentinel.client();
        let own_id = client.run("SENTINEL MYID");
        ensure!(matches!(own_id, Value::Bulk(_)) && *id.get_or_insert(own_id.clone()) == own_id, "the id changed");
        client.check("HELLO 3", "*");
        let (replicas, others) = (epoch - 1, usize::from(epoch > 1));
        let counts =
            format!(r#""config-epoch": "{replicas}", "num-slaves": "{replicas}", "num-other-sentinels": "{others}""#);
        client.check("SENTINEL MASTER m", &format!(r#"{{"ip": "127.0.0.{epoch}", {counts}, ...}}"#));
        let hello = format!("127.0.0.1,0,{other},{epoch},m,127.0.0.{},0,{epoch}", epoch + 1);
        client.check(&format!("PUBLISH __sentinel__:hello {hello}"), "1");
    }
    println!("a sentinel's file goes from Ruddle to Redis and Valkey, and back");
    Ok(())
}
