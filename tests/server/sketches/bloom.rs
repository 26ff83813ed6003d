use std::ops::Range;

use ruddle_testkit::dataset::Contents;
use ruddle_testkit::{Client, Value};

use super::start_logging;
use crate::start;

/// How many of the items `command` answers with 1.
fn ones(client: &mut Client, command: &str, items: Range<u32>) -> usize {
    let request: Vec<String> =
        command.split(' ').map(str::to_owned).chain(items.map(|item| format!("u:{item}"))).collect();
    client.call(&request).as_items().unwrap().iter().filter(|reply| **reply == Value::Integer(1)).count()
}

#[test]
fn a_grown_filter_loses_nothing_and_keeps_its_rate() {
    let server = start(&[]);
    let mut client = server.client();
    ones(&mut client, "BF.MADD f", 0..12_000);
    client.check("BF.INFO f FILTERS", "[7]");
    assert_eq!(ones(&mut client, "BF.MEXISTS f", 0..12_000), 12_000);
    assert!(ones(&mut client, "BF.MEXISTS f", 20_000..50_000) <= 400);
}

#[test]
fn chunks_and_payloads_copy_a_filter() {
    let server = start(&["--enable-debug-command", "yes", "--rdbcompression", "no"]);
    let mut client = server.client();
    client.check("BF.RESERVE f 0.001 500 EXPANSION 1500", "+OK");
    ones(&mut client, "BF.MADD f", 0..2000);
    let mut iterators = vec![0];
    loop {
        let reply = client.run(&format!("BF.SCANDUMP f {}", iterators.last().unwrap()));
        let Some([Value::Integer(iterator @ 1..), chunk]) = reply.as_items() else { break };
        let request = [&b"BF.LOADCHUNK"[..], b"chunked", iterator.to_string().as_bytes(), chunk.as_bytes().unwrap()]
            .map(<[u8]>::to_vec);
        assert_eq!(client.call(&request).as_str(), Some("OK"));
        iterators.push(*iterator);
    }
    assert_eq!(iterators.len(), 4, "a header and a chunk for each sub-filter");
    let payload = client.run("DUMP f");
    assert_eq!(client.call(&[b"RESTORE", &b"restored"[..], b"0", payload.as_bytes().unwrap()]).as_str(), Some("OK"));
    for copy in ["chunked", "restored"] {
        assert_eq!(ones(&mut client, &format!("BF.MEXISTS {copy}"), 0..2000), 2000);
        assert_eq!(client.run(&format!("DEBUG DIGEST-VALUE {copy}")), client.run("DEBUG DIGEST-VALUE f"));
    }
}

#[test]
fn the_log_rebuilds_a_filter_under_other_settings() {
    let dir = tempfile::tempdir().unwrap();
    let server =
        start_logging(dir.path(), &["--bf-initial-size", "7", "--bf-error-rate", "0.1", "--proto-max-bulk-len", "1mb"]);
    let mut client = server.client();
    ones(&mut client, "BF.MADD implied", 0..100);
    assert!(ones(&mut client, "BF.INSERT full NONSCALING ITEMS", 0..100) == 7);
    assert!(ones(&mut client, "BF.INSERT capped CAPACITY 50 EXPANSION 32768 ITEMS", 0..100) == 50);
    let contents = Contents::of(client);
    drop(server);
    contents.check(start_logging(dir.path(), &[]).client());
}
