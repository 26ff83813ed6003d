//! Searches beside writers on other threads.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ruddle_testkit::poll;

use super::{figure, for_each, keys, start};
use crate::in_parallel;

const WRITERS: usize = 3;

#[test]
fn a_search_shows_whole_transactions_and_only_what_matches() {
    let server = start(&["--threads", "4"]);
    let mut client = server.client();
    client.check("FT.CREATE index SCHEMA state TAG", "+OK");
    for writer in 0..WRITERS {
        client.run(&format!("HSET {writer}:0 state on"));
    }
    let writing = AtomicUsize::new(WRITERS);
    in_parallel(&server, WRITERS + 2, |number, mut client| {
        // Each writer moves its one mark from key to key.
        for step in (0..400).filter(|_| number < WRITERS) {
            let (old, new) = (format!("{number}:{}", step % 7), format!("{number}:{}", (step + 1) % 7));
            let commands = format!("MULTI\r\nHSET {old} state off\r\nHSET {new} state on\r\nEXEC\r\n");
            client.send_raw(commands.as_bytes()).unwrap();
            (0..4).for_each(|_| assert!(client.receive().unwrap().as_error().is_none()));
            if step % 8 == 0 {
                assert!(keys(&mut client, "index", "@state:{on}").contains(&new));
            }
        }
        if number < WRITERS {
            writing.fetch_sub(1, Relaxed);
        }
        while number >= WRITERS && writing.load(Relaxed) > 0 {
            assert_eq!(keys(&mut client, "index", "@state:{on}").len(), WRITERS);
            let reply = client.run("FT.SEARCH index @state:{on}");
            for fields in reply.as_items().unwrap().iter().filter_map(|item| item.as_items()) {
                assert_eq!(fields[1].as_str(), Some("on"));
            }
        }
    });
}

#[test]
fn a_search_never_meets_an_index_that_is_being_replaced() {
    let server = start(&["--threads", "2"]);
    server.client().check("FT.CREATE index SCHEMA text TEXT", "+OK");
    server.client().check("HSET key text word", "1");
    in_parallel(&server, 2, |number, mut client| {
        for _ in 0..100 {
            if number == 0 {
                for command in ["MULTI", "FLUSHALL", "FT.CREATE index SCHEMA text TEXT", "HSET key text word", "EXEC"] {
                    client.run(command);
                }
            } else {
                (0..5).for_each(|_| client.check("FT.SEARCH index word NOCONTENT", r#"[1, "key"]"#));
            }
        }
    });
}

#[test]
fn a_slow_search_holds_up_no_other_on_its_index() {
    let server = start(&["--threads", "2"]);
    let [mut slow, mut quick] = [(); 2].map(|()| server.client());
    quick.check("FT.CREATE index SCHEMA tag TAG", "+OK");
    for_each(&mut quick, 2000, "redis.call('HSET', 'key' .. i, 'tag', string.rep('a', 400) .. i)");
    // It would take hours, and ends with the server.
    let clauses = vec![format!("@tag:{{w'*{}b'}}", "a".repeat(200)); 3000];
    slow.send(&["FT.SEARCH", "index", &clauses.join("|"), "DIALECT", "2"]).unwrap();
    poll(|| (figure(&mut quick, "index", "number_of_uses") > 0.0).then_some(())).expect("the search begins");
    (0..5).for_each(|_| assert_eq!(keys(&mut quick, "index", "*").len(), 2000));
    assert!(slow.receive_within(std::time::Duration::from_millis(1)).is_err());
}
