//! Building an index over many keys, and what an index does to memory.

use ruddle_testkit::{Client, poll};

use super::{figure, for_each, keys, replica_of, start};

fn used_memory(client: &mut Client) -> i64 {
    client.info("used_memory_dataset").unwrap().parse().unwrap()
}

#[test]
fn a_large_index_is_built_in_the_background_and_follows_writes_meanwhile() {
    let server = start(&[]);
    let mut client = server.client();
    for_each(&mut client, 5000, "redis.call('HSET', 'key' .. i, 'number', i)");
    // The scan rests while memory is over its limit.
    for command in
        ["MULTI", "FT.CREATE index SCHEMA number NUMERIC", "HSET key1 number 0", "DEL key2", "CONFIG SET maxmemory 1"]
    {
        client.run(command);
    }
    client.check("EXEC", "[+OK, 0, 1, +OK]");
    assert_eq!(figure(&mut client, "index", "indexing"), 1.0);
    assert!(figure(&mut client, "index", "percent_indexed") < 0.5);
    let (some, unfinished) = (r#"FT.SEARCH index "@number:[0 2]""#, "like -ERR*built, and rests*done");
    client.run("HELLO 3");
    client.check(&format!("{some} TIMEOUT 1"), r#"{+"total_results": 1, +"warning": [like +"*partial"], ...}"#);
    client.check("EVAL_RO \"return redis.call('FT.SEARCH', 'index', '*')\" 0", "like -ERR*built*");
    client.check("CONFIG SET search-on-timeout fail", "+OK");
    client.check(&format!("{some} TIMEOUT 1"), unfinished);

    let (mut client, mut waiting) = (server.client(), server.client());
    waiting.send_raw(b"FT.SEARCH index * LIMIT 0 0 TIMEOUT 0\r\n").unwrap();
    poll(|| (client.info("blocked_clients").unwrap() == "1").then_some(())).expect("the search waits");
    client.check("CONFIG SET maxmemory 0", "+OK");
    assert_eq!(waiting.receive().unwrap().as_items().unwrap()[0].as_integer(), Some(4999));
    assert_eq!(figure(&mut client, "index", "percent_indexed"), 1.0);

    // New fields and synonyms hold up only the queries that need them.
    for command in
        ["MULTI", "FT.ALTER index SCHEMA ADD tag TAG", "FT.SYNUPDATE index pets cat dog", "CONFIG SET maxmemory 1"]
    {
        client.run(command);
    }
    client.check("EXEC", "[+OK, +OK, +OK]");
    assert_eq!(keys(&mut client, "index", "@number:[0 inf]").len(), 4999);
    client.check("FT.SEARCH index mouse", "[0]");
    client.check("FT.SEARCH index cat TIMEOUT 1", unfinished);
    client.check("FT.SEARCH index -@tag:{a} TIMEOUT 1", unfinished);
    client.check("CONFIG SET maxmemory 0", "+OK");

    // An index that has been complete stays so for its users.
    client.check("SWAPDB 0 1", "+OK");
    assert_eq!(keys(&mut client, "index", "*").len(), 0);
    client.check("SWAPDB 1 0", "+OK");
    assert_eq!(keys(&mut client, "index", "*").len(), 4999);
}

#[test]
fn a_replica_never_answers_from_half_an_index() {
    let primary = start(&[]);
    let (mut client, replica) = (primary.client(), replica_of(&primary));
    for_each(&mut client, 5000, "redis.call('HSET', 'key' .. i, 'number', i)");
    client.check("FT.CREATE index SCHEMA number NUMERIC", "+OK");
    client.check("WAIT 1 0", "1");
    let mut client = replica.client();
    client.check("FT.SEARCH index * LIMIT 0 0 TIMEOUT 0", "[5000]");
}

#[test]
fn an_index_that_was_built_in_the_background_counts_towards_maxmemory() {
    let server = start(&[]);
    let mut client = server.client();
    for_each(&mut client, 5000, "redis.call('HSET', 'key' .. i, 'tag', i)");
    let limit = client.info("used_memory").unwrap().parse::<u64>().unwrap() + 400_000;
    client.check("FT.CREATE index SCHEMA tag TAG", "+OK");
    poll(|| (figure(&mut client, "index", "indexing") == 0.0).then_some(())).expect("the scan ends");
    client.check(&format!("CONFIG SET maxmemory {limit}"), "+OK");
    client.check_eventually("SET key value", "like -OOM*");
    client.check("FT.DROPINDEX index", "+OK");
    client.check_eventually("SET key value", "+OK");
}

#[test]
fn an_index_counts_as_memory_and_does_not_grow_under_updates() {
    let server = start(&[]);
    let mut client = server.client();
    let rewrite = |client: &mut Client, round: usize| {
        let fields = format!("'text', 'common r{round}w' .. i, 'tag', 'r{round}t' .. i, 'number', {round} * i");
        for_each(client, 300, &format!("redis.call('DEL', 'key' .. (i * 7 + {round}) % 300)"));
        for _ in 0..2 {
            for_each(
                client,
                300,
                &format!("redis.call('HSET', 'key' .. i % 300, {fields}, 'vector', struct.pack('f', math.random()))"),
            );
        }
        used_memory(client)
    };
    let without_index = rewrite(&mut client, 10);
    let vector = "vector VECTOR HNSW 10 TYPE FLOAT32 DIM 1 DISTANCE_METRIC L2 M 2 EF_CONSTRUCTION 4";
    client.check(&format!("FT.CREATE index SCHEMA text TEXT tag TAG SORTABLE number NUMERIC {vector}"), "+OK");
    client.check("HSET kept text common", "1");
    let with_index = rewrite(&mut client, 11);
    assert!(with_index > without_index + 300 * 200, "{without_index} {with_index}");
    let later = (12..18).map(|round| rewrite(&mut client, round)).last().unwrap();
    assert!(later - with_index < (with_index - without_index) / 4, "{without_index} {with_index} {later}");
    client.check("FT.DROPINDEX index", "+OK");
    poll(|| (used_memory(&mut client) < without_index + 20_000).then_some(())).expect("the memory is freed");
}

#[test]
fn a_query_that_runs_out_of_time_says_so() {
    let server = start(&[]);
    let mut client = server.client();
    client.check("FT.CREATE index SCHEMA tag TAG", "+OK");
    for_each(&mut client, 1000, "redis.call('HSET', 'key' .. i, 'tag', 'tag' .. i)");
    let slow = format!("FT.SEARCH index \"{}\" NOCONTENT", "@tag:{*ag*} ".repeat(3000));
    client.check("CONFIG SET search-timeout 1", "+OK");
    client.check(&slow, "-Timeout limit was reached");
    client.check(&format!("{slow} TIMEOUT 1"), "[0]");
    client.run("HELLO 3");
    client.check(&slow, "-Timeout limit was reached");
    client.check(&format!("{slow} TIMEOUT 1"), r#"{+"warning": [+"Timeout limit was reached"], ...}"#);
    client.check("CONFIG SET search-on-timeout fail", "+OK");
    client.check(&format!("{slow} TIMEOUT 1"), "-Timeout limit was reached");
}
