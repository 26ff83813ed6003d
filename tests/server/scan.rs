//! SCAN's guarantee: a key that is there from the first call to the last is returned.

use std::collections::BTreeSet;
use std::ops::Range;

use ruddle_testkit::Client;

fn keys(prefix: &str, numbers: Range<usize>) -> Vec<String> {
    numbers.map(|number| format!("{prefix}:{number}")).collect()
}

fn add(client: &mut Client, keys: &[String]) {
    let pairs = keys.iter().flat_map(|key| [key, "v"]);
    assert_eq!(client.call(&["MSET"].into_iter().chain(pairs).collect::<Vec<_>>()).as_str(), Some("OK"));
}

/// Scans to the end, calling `between` with the number of each call made.
fn scan(client: &mut Client, mut between: impl FnMut(&mut Client, usize)) -> BTreeSet<String> {
    let (mut seen, mut cursor) = (BTreeSet::new(), "0".to_owned());
    for call in 0..100_000 {
        let reply = client.call(&["SCAN", &cursor, "COUNT", "20", "MATCH", "stays:*"]);
        let Some([next, page]) = reply.as_items() else { panic!("SCAN answered {reply:?}") };
        seen.extend(page.as_items().unwrap().iter().map(|key| key.as_str().unwrap().to_owned()));
        cursor = next.as_str().unwrap().to_owned();
        assert!(cursor.parse::<u64>().unwrap() < 1 << 53, "a double cannot hold the cursor {cursor}");
        if cursor == "0" {
            return seen;
        }
        between(client, call);
    }
    panic!("the scan does not end");
}

#[test]
fn finds_every_key_while_the_table_grows() {
    let server = crate::start(&[]);
    let (mut client, staying) = (server.client(), keys("stays", 0..2000));
    add(&mut client, &staying);
    let seen = scan(&mut client, |client, call| {
        if call < 200 {
            add(client, &keys("comes", call * 100..(call + 1) * 100));
        }
    });
    assert_eq!(seen, staying.into_iter().collect());
}

#[test]
fn finds_every_key_while_the_table_shrinks() {
    let server = crate::start(&[]);
    let (mut client, staying) = (server.client(), keys("stays", 0..500));
    add(&mut client, &staying);
    add(&mut client, &keys("goes", 0..20_000));
    let seen = scan(&mut client, |client, call| {
        if call < 100 {
            client.check(&format!("DEL {}", keys("goes", call * 200..(call + 1) * 200).join(" ")), "200");
        }
    });
    assert_eq!(seen, staying.into_iter().collect());
}

#[test]
fn with_one_hash_seed_a_scan_goes_on_at_another_server() {
    let all = keys("stays", 0..3000);
    let servers = ["secret", "secret", "other"].map(|seed| crate::start(&["--hash-seed", seed]));
    let mut clients = servers.each_ref().map(|server| server.client());
    // The tables differ in size and in how they came about.
    for (client, others) in clients.iter_mut().zip([1, 9000, 1]) {
        client.check("SELECT 3", "+OK");
        for keys in [&keys("goes", 0..others), &all] {
            add(client, keys);
            client.call(&["SADD", "set"].into_iter().chain(keys.iter().map(String::as_str)).collect::<Vec<_>>());
        }
    }
    for command in ["SCAN", "SSCAN set"] {
        let mut count_with = |second: usize| {
            let (mut seen, mut cursor) = (BTreeSet::new(), "0".to_owned());
            for turn in [0, second].into_iter().cycle() {
                let reply = clients[turn].run(&format!("{command} {cursor} COUNT 7 MATCH stays:*"));
                let Some([next, page]) = reply.as_items() else { panic!("{command} answered {reply:?}") };
                seen.extend(page.as_items().unwrap().iter().map(|key| key.as_str().unwrap().to_owned()));
                cursor = next.as_str().unwrap().to_owned();
                if cursor == "0" {
                    break;
                }
            }
            seen.len()
        };
        assert_eq!(count_with(1), all.len(), "{command}");
        assert!(count_with(2) < all.len(), "{command}");
    }
}
