//! Long strings that are read while they change. The server sends them straight from the keyspace.
//!
//! A string is a row of records, each of which follows from its key and a stamp. So a reader can tell a torn write, or
//! memory that was freed and used again, without knowing what the other clients did.

use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use ruddle_testkit::transcript::render;
use ruddle_testkit::{Client, Value};

use super::clients::{connect, is_refusal, reply, wire, words};
use super::node::Node;
use super::run::Run;
use crate::differential::one_in;

pub const CHECKED: &str = "long strings checked";

/// No other client uses this database, and none swaps it.
const SELECT: &str = "SELECT 3";
const SHARED_KEYS: u64 = 3;
const RECORD_LEN: usize = 2100 * STAMP_LEN;
const STAMP_LEN: usize = 16;

fn record(key: u64, stamp: u64) -> Vec<u8> {
    [key.to_le_bytes(), stamp.to_le_bytes()].concat().repeat(RECORD_LEN / STAMP_LEN)
}

fn is_whole(key: u64, bytes: &[u8]) -> bool {
    let is_record = |part: &[u8]| {
        part.len() == RECORD_LEN
            && part.starts_with(&key.to_le_bytes())
            && part[STAMP_LEN..] == part[..RECORD_LEN - STAMP_LEN]
    };
    !bytes.is_empty() && bytes.chunks(RECORD_LEN).all(is_record)
}

/// `command` with the key's name for `?`, and after it some records.
fn request(command: &str, key: u64, records: usize, rng: &mut Rng) -> Vec<Vec<u8>> {
    let mut request = words(&command.replace('?', &format!("long:{key}")));
    request.extend((records > 0).then(|| record(key, rng.u64(..)).repeat(records)));
    request
}

/// Reads the shared strings, and on a primary also changes them.
pub fn churn(run: &Run, node: &Node, writes: bool, mut rng: Rng) -> Result<()> {
    let (mut client, own_key) = (connect(run, node, SELECT)?, rng.u64(SHARED_KEYS + 1..));
    run.repeat(|| {
        thread::sleep(Duration::from_millis(rng.u64(..20)));
        if writes && one_in(&mut rng, 10) {
            return read_between_writes(run, &mut client, own_key, &mut rng);
        }
        let keys: Vec<_> = (0..rng.usize(1..=12)).map(|_| rng.u64(1..=SHARED_KEYS)).collect();
        let draw = |&key: &u64| {
            let (command, most) = match if writes { rng.u8(..40) } else { u8::MAX } {
                0..3 => ("SET ?", 4),
                3..5 => ("SETRANGE ? 0", 2),
                5..8 => ("APPEND ?", 1),
                8 => ("GETSET ?", 3),
                9 => ("GETDEL ?", 0),
                10 => ("UNLINK ?", 0),
                11 => ("PEXPIRE ? 2", 0),
                _ => ("GET ?", 0),
            };
            request(command, key, rng.usize(most.min(1)..=most), &mut rng)
        };
        client.send_raw(&wire(&keys.iter().map(draw).collect::<Vec<_>>()))?;
        if one_in(&mut rng, 50) {
            // The old connection closes with its replies on the way.
            client = connect(run, node, SELECT)?;
            return Ok(());
        }
        run.count("requests", keys.len());
        keys.iter().try_for_each(|&key| match reply(run, &mut client)? {
            Value::Error(text) if !is_refusal(&text) => bail!("long:{key}: {}", text.escape_ascii()),
            Value::Bulk(bytes) => {
                ensure!(is_whole(key, &bytes), "long:{key} was read as {} bytes that no one wrote", bytes.len());
                run.count(CHECKED, 1);
                Ok(())
            }
            _ => Ok(()),
        })
    })
}

/// Each read must give what was written just before it, and not what the next write put in the same place.
fn read_between_writes(run: &Run, client: &mut Client, key: u64, rng: &mut Rng) -> Result<()> {
    let records = rng.usize(1..=3);
    let writes = ["SET ?", "SETRANGE ? 0", "SET ?"].map(|command| request(command, key, records, rng));
    let read = request("GET ?", key, 0, rng);
    client.send_raw(&wire(&writes.iter().flat_map(|write| [write.clone(), read.clone()]).collect::<Vec<_>>()))?;
    // A refused write leaves an older string, whose length may differ.
    let mut is_known = true;
    for write in &writes {
        is_known &= reply(run, client)?.as_error().is_none();
        let read = reply(run, client)?;
        // Eviction may take the key at any time.
        if is_known && read != Value::NullBulk {
            ensure!(
                read.as_bytes() == write.last().map(Vec::as_slice),
                "its own write came back as {:.99}",
                render(&read)
            );
            run.count(CHECKED, 1);
        }
    }
    run.count("requests", 2 * writes.len());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_records_of_the_right_key_pass() {
        let mut bytes = [record(1, 7), record(1, 8)].concat();
        assert!(is_whole(1, &bytes));
        assert!(!is_whole(2, &bytes));
        assert!(!is_whole(1, &bytes[STAMP_LEN..]));
        bytes[..4096].copy_from_slice(&record(1, 9)[..4096]);
        assert!(!is_whole(1, &bytes));
    }
}
