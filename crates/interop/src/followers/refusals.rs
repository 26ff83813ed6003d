//! A peer that cannot hold the data stays up, keeps what it has, and follows again once it can.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use ruddle_testkit::{Server, dataset, poll};

use super::{point_at, start_primary};
use crate::programs::{Peer, REDIS, REDIS_6_2, REDIS_7_0, REDIS_7_2, VALKEY};
use crate::replication::{await_step, count};

const LIBRARY: &str = r##"FUNCTION LOAD "#!lua name=l\nredis.register_function('f', function() return 1 end)""##;
const VALKEY_LIBRARY: &str =
    r##"FUNCTION LOAD "#!lua name=l\nserver.register_function('f', function() return 1 end)""##;

pub fn run(ruddle: &Path, peer: Peer) -> Result<()> {
    let cases = [
        (true, "BF.ADD filter item", "DEL filter", "Bloom filters"),
        (peer != REDIS, "ARSET array 0 element", "DEL array", "arrays"),
        ([REDIS_6_2, REDIS_7_0, REDIS_7_2].contains(&peer), "HSETEX h EX 9000 FIELDS 1 f v", "DEL h", "hash fields"),
        (peer == REDIS_6_2, LIBRARY, "FUNCTION FLUSH", "functions"),
        (peer == REDIS, VALKEY_LIBRARY, "FUNCTION FLUSH", "server.register_function"),
        (peer == REDIS || peer == VALKEY, "SELECT 9\nSET k v", "SELECT 9\nDEL k", "no database 9"),
    ];
    for (_, write, undo, reason) in cases.into_iter().filter(|(applies, ..)| *applies) {
        is_turned_away(ruddle, peer, write, undo, reason).with_context(|| format!("after {write}"))?;
    }
    is_recognised_without_its_password(ruddle, peer)
}

fn is_turned_away(ruddle: &Path, peer: Peer, write: &str, undo: &str, reason: &str) -> Result<()> {
    let (primary, replica) = (start_primary(ruddle)?, Server::start(peer.server()?, &["--databases", "4"])?);
    let mut client = primary.client();
    client.check("SET before 1", "+OK");
    point_at(&replica, &primary);
    await_step(&primary, &replica)?;

    dataset::fill(&mut primary.client(), write);
    client.check("SET after 1", "+OK");
    poll(|| replica.log().contains(reason).then_some(())).with_context(|| replica.log())?;
    let refusal = client.info("refused_replica0").unwrap_or_default();
    ensure!(refusal.contains(reason) && refusal.contains(&peer.title()), "INFO says {refusal:?}");
    ensure!(primary.log().contains(reason), "the log does not say why:\n{}", primary.log());
    replica.client().check("MGET before after", r#"["1", nil]"#);
    client.check("WAIT 1 1", "0");
    ensure!(count(&primary, "sync_full")? == 1, "it got a snapshot");

    dataset::fill(&mut primary.client(), undo);
    await_step(&primary, &replica)?;
    replica.client().check("MGET before after", r#"["1", "1"]"#);
    ensure!(count(&primary, "refused_replicas")? == 0, "INFO still lists it");
    Ok(())
}

fn is_recognised_without_its_password(ruddle: &Path, peer: Peer) -> Result<()> {
    let (primary, replica) = (start_primary(ruddle)?, Server::start(peer.server()?, &[])?);
    let port = primary.port();
    dataset::fill(&mut replica.client(), &format!("CONFIG SET requirepass secret\nREPLICAOF 127.0.0.1 {port}"));
    let found = poll(|| primary.client().info("replica_server0"));
    ensure!(found == Some(peer.title()), "with a password, it is taken for {found:?}");
    Ok(())
}
