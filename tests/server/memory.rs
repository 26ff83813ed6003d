//! Eviction, defragmentation, and what many databases cost.

use ruddle_testkit::{Client, Server, poll};

use crate::{in_parallel, start};

fn figure(client: &mut Client, field: &str) -> usize {
    client.info(field).unwrap().parse().unwrap()
}

fn data_bytes(client: &mut Client) -> usize {
    figure(client, "used_memory_dataset")
}

/// Runs Lua with `i` from 1 to `count`, and `call` for `redis.call`.
#[track_caller]
fn repeat(client: &mut Client, count: usize, body: &str) {
    client.check(&format!("EVAL \"local call = redis.call for i = 1, {count} do {body} end\" 0"), "nil");
}

#[test]
fn a_compressed_list_is_smaller_and_reads_the_same_also_from_a_file() {
    let fill = r#"EVAL "for i = 1, 3000 do redis.call('rpush', KEYS[1], cjson.encode{id = i, class = 'Mail', queue = 'default', retry = true}) end" 1"#;
    let server = start(&["--enable-debug-command", "yes"]);
    let mut client = server.client();
    client.check(&format!("{fill} plain"), "nil");
    let plain_bytes = client.run("MEMORY USAGE plain").as_integer().unwrap();
    client.check("CONFIG SET list-compress-depth 1", "+OK");
    client.check(&format!("{fill} small"), "nil");
    client.check("MEMORY USAGE small", &format!("1..{}", plain_bytes / 4));
    for request in [
        "LINDEX k 1500",
        "LSET k 1500 x",
        "LINSERT k AFTER x y",
        "LPOS k y",
        "LREM k 0 x",
        "RPOP k 700",
        "SORT k ALPHA",
        "LRANGE k 0 -1",
    ] {
        let [plain, small] = ["plain", "small"].map(|key| client.run(&request.replace(" k ", &format!(" {key} "))));
        assert_eq!(plain, small, "{request}");
    }
    let elements = client.run("LRANGE small 0 -1");
    client.check("DEBUG RELOAD", "+OK");
    client.check("MEMORY USAGE plain", &format!("1..{}", plain_bytes / 4));
    assert_eq!(client.run("LRANGE small 0 -1"), elements);
}

#[test]
fn every_policy_holds_the_limit_against_several_writers() {
    const LIMIT: usize = 200_000;
    let server = start(&["--threads", "4"]);
    let mut client = server.client();
    let empty = figure(&mut client, "used_memory_startup");
    client.check(&format!("CONFIG SET maxmemory {}", empty + LIMIT), "+OK");
    let policies = ["lru", "lfu", "lrm", "random"].map(|it| [format!("allkeys-{it}"), format!("volatile-{it}")]);
    for policy in policies.as_flattened().iter().map(String::as_str).chain(["volatile-ttl"]) {
        client.check("FLUSHALL", "+OK");
        client.check("CONFIG RESETSTAT", "+OK");
        client.check(&format!("CONFIG SET maxmemory-policy {policy}"), "+OK");
        in_parallel(&server, 3, |db, mut client| {
            client.check(&format!("SELECT {db}"), "+OK");
            (0..150).for_each(|key| client.check(&format!("SET {key} {} EX 1000", "v".repeat(1000)), "+OK"));
        });
        poll(|| (data_bytes(&mut client) <= LIMIT).then_some(())).expect(policy);
        assert!(data_bytes(&mut client) > LIMIT * 9 / 10, "{policy}");
        assert!((250..400).contains(&figure(&mut client, "evicted_keys")), "{policy}");
    }
}

#[test]
fn keys_in_use_outlast_the_others() {
    for (policy, cold, hot) in [("allkeys-lru", "IDLETIME 5000", "IDLETIME 0"), ("allkeys-lfu", "FREQ 5", "FREQ 50")] {
        let server = start(&["--maxmemory-policy", policy, "--maxmemory-samples", "10"]);
        let mut client = server.client();
        client.check(&format!("SET model {}", "v".repeat(200)), "+OK");
        for (prefix, count, usage) in [("cold", 1800, cold), ("hot", 200, hot)] {
            let usage = usage.replace(' ', "', '");
            repeat(
                &mut client,
                count,
                &format!("call('restore', '{prefix}' .. i, 0, call('dump', 'model'), '{usage}')"),
            );
        }
        let limit = data_bytes(&mut client) / 2;
        client.check(&format!("CONFIG SET maxmemory {limit}"), "+OK");
        poll(|| (data_bytes(&mut client) <= limit).then_some(())).unwrap();
        client.check("EVAL \"return #redis.call('keys', 'hot*')\" 0", "197..200");
    }
}

/// A node that has all slots.
fn lone_node() -> Server {
    let server = start(&["--cluster-enabled", "yes"]);
    server.client().check("CLUSTER ADDSLOTSRANGE 0 16383", "+OK");
    server.client().check_eventually("CLUSTER INFO", r#"like "*cluster_state:ok*""#);
    server
}

/// Stores 1,000 hot and 1,000 cold keys, each kind in a database and under a prefix, and has 600 keys evicted. Returns
/// how many hot ones are left.
fn hot_keys_left(server: &Server, policy: &str, hot: (u8, &str), cold: (u8, &str)) -> i64 {
    let mut client = server.client();
    client.check(&format!("CONFIG SET maxmemory 0 maxmemory-policy {policy}"), "+OK");
    client.check("FLUSHALL", "+OK");
    client.check(&format!("SET model {}", "v".repeat(1000)), "+OK");
    let payload = client.run("DUMP model");
    let usages = if policy.ends_with("lfu") { ["FREQ 50", "FREQ 1"] } else { ["IDLETIME 0", "IDLETIME 5000"] };
    for ((db, prefix), ttl, usage) in [(cold, "1000000", usages[1]), (hot, "9000000", usages[0])] {
        client.check(&format!("SELECT {db}"), "+OK");
        for number in 0..1000 {
            let key = format!("{prefix}{number}");
            let words = [b"RESTORE", key.as_bytes(), ttl.as_bytes(), payload.as_bytes().unwrap()];
            client.send(&words.into_iter().chain(usage.split(' ').map(str::as_bytes)).collect::<Vec<_>>()).unwrap();
        }
        (0..1000).for_each(|_| assert_eq!(client.receive().unwrap().as_str(), Some("OK")));
    }
    let limit = figure(&mut client, "used_memory_startup") + data_bytes(&mut client) - 600 * 1050;
    client.check(&format!("CONFIG SET maxmemory {limit} maxmemory-eviction-tenacity 100"), "+OK");
    poll(|| (figure(&mut client, "used_memory_startup") + data_bytes(&mut client) <= limit).then_some(())).unwrap();
    client.run(&format!("KEYS {}*", hot.1)).as_items().unwrap().len() as i64
}

#[test]
fn where_keys_lie_does_not_decide_which_go() {
    let (node, server) = (lone_node(), start(&[]));
    let layouts =
        [(&node, (0, "hot"), (0, "{cold}")), (&node, (0, "{hot}"), (0, "cold")), (&server, (1, "hot"), (9, "cold"))];
    for (server, hot, cold) in layouts {
        for policy in ["allkeys-lru", "allkeys-lfu", "allkeys-lrm", "volatile-lru", "volatile-ttl"] {
            let left = hot_keys_left(server, policy, hot, cold);
            assert!(left >= 970, "{policy} left {left} of {hot:?}");
        }
        for policy in ["allkeys-random", "volatile-random"] {
            let left = hot_keys_left(server, policy, hot, cold);
            assert!((600..820).contains(&left), "{policy} left {left} of {hot:?}");
        }
    }
}

#[test]
fn copies_fill_the_limit_as_their_values_would() {
    let server = start(&["--maxmemory", "64mb"]);
    let mut client = server.client();
    client.check("SETRANGE big 8388607 x", "8388608");
    let accepted = (0..60).filter(|number| client.run(&format!("COPY big {number}")).as_error().is_none()).count();
    assert_eq!(accepted, 7);
}

#[test]
fn a_copy_of_any_type_counts_as_it_will_after_a_restart_and_is_the_same() {
    let server = start(&["--enable-debug-command", "yes"]);
    let mut client = server.client();
    for write in [
        "call('append', 'k', v)",
        "call('rpush', 'k', v)",
        "call('hset', 'k', i, v)",
        "call('sadd', 'k', v)",
        "call('zadd', 'k', i % 7, v)",
        "call('xadd', 'k', i, 'f', v)",
        "call('xgroup', 'create', 'k', v, 0, 'mkstream') call('xgroup', 'createconsumer', 'k', v, v)",
        "call('xadd', 'k', 'idmp', i % 20, v, '*', 'f', 1)",
        "if i == 1 then call('xgroup', 'create', 'k', 'g', 0, 'mkstream') end call('xadd', 'k', i, 'f', 1) \
         call('xreadgroup', 'group', 'g', i % 3, 'streams', 'k', '>')",
        "if i == 1 then call('bf.reserve', 'k', 0.01, 300000) end call('bf.add', 'k', v)",
        "if i == 1 then call('cf.reserve', 'k', 300000) end call('cf.add', 'k', v)",
        "if i == 1 then call('cms.initbydim', 'k', 30000, 3) end call('cms.incrby', 'k', v, i)",
        "if i == 1 then call('topk.reserve', 'k', 300, 20000, 2, 0.9) end call('topk.add', 'k', v)",
    ] {
        client.check("FLUSHALL", "+OK");
        repeat(&mut client, 1500, &format!("local v = string.rep('v', 200) .. i {write}"));
        client.check("DEBUG RELOAD", "+OK");
        let one = data_bytes(&mut client);
        client.check("COPY k copy", "1");
        let both = data_bytes(&mut client);
        assert_eq!(client.run("DEBUG DIGEST-VALUE k"), client.run("DEBUG DIGEST-VALUE copy"), "{write}");
        client.check("DEBUG RELOAD", "+OK");
        assert!(both.abs_diff(data_bytes(&mut client)) < one / 8, "{write}: {one}, then {both}");
    }
}

#[test]
fn rare_deadlines_are_all_found_and_nothing_else_goes() {
    let server = start(&["--maxmemory-policy", "volatile-lru", "--maxmemory-eviction-tenacity", "100"]);
    let mut client = server.client();
    repeat(&mut client, 20_000, "call('set', i, i)");
    repeat(&mut client, 5, "call('expire', i, 1000)");
    client.check("PEXPIREAT 6 9223372036854775807", "1");
    client.check("HSETEX fields EX 1000 FIELDS 1 f v", "1");
    client.check("CONFIG SET maxmemory 1", "+OK");
    client.check_eventually("SET k v", "like -OOM *");
    client.check("DBSIZE", "19995");
}

#[test]
fn what_waits_to_be_freed_costs_no_further_key() {
    let server = start(&["--maxmemory-policy", "volatile-ttl"]);
    let mut client = server.client();
    repeat(&mut client, 20_000, "call('sadd', 'large', 'member' .. i)");
    client.check("EXPIRE large 1000", "1");
    client.check("SET small v EX 2000", "+OK");
    let limit = data_bytes(&mut client) / 2;
    client.check(&format!("CONFIG SET maxmemory {limit}"), "+OK");
    client.check_eventually("KEYS *", "[\"small\"]");
}

#[test]
fn defragmenting_empties_pages_and_keeps_every_type_intact() {
    let server = start(&["--activedefrag", "no", "--active-defrag-ignore-bytes", "1", "--hz", "100"]);
    let mut client = server.client();
    let writes = "local v, k = string.rep('v', 300) .. i, i % 8 \
        call('set', 'string' .. i, v) call('hset', 'hash' .. k, i, v) call('sadd', 'set' .. k, v) \
        call('zadd', 'zset' .. k, i % 50, v) call('rpush', 'list' .. k, v) call('xadd', 'stream' .. k, i, 'f', v)";
    repeat(&mut client, 8000, writes);
    repeat(&mut client, 8000, "if i % 8 > 0 then call('del', 'string' .. i) end");
    repeat(&mut client, 7, "call('del', 'hash' .. i, 'set' .. i, 'zset' .. i, 'list' .. i, 'stream' .. i)");
    client.check_eventually("INFO memory", "like \"*lazyfree_pending_objects:0\\r*\"");
    let reads = [
        "HGETALL hash0",
        "SORT set0 ALPHA",
        "ZRANGE zset0 0 -1 WITHSCORES",
        "LRANGE list0 0 -1",
        "XRANGE stream0 - +",
        "MGET string8 string8000",
    ];
    let (contents, bytes) = (reads.map(|read| client.run(read)), data_bytes(&mut client));
    let sparse = figure(&mut client, "allocator_active");

    client.check("CONFIG SET activedefrag yes active-defrag-cycle-min 90 active-defrag-cycle-max 99", "+OK");
    poll(|| (figure(&mut client, "allocator_active") < sparse / 2).then_some(())).unwrap();
    assert!(figure(&mut client, "active_defrag_hits") > 2000);
    assert!(reads.map(|read| client.run(read)) == contents);
    assert!(data_bytes(&mut client).abs_diff(bytes) < bytes / 50);
}

/// Runs Lua with `i` from 1 to `keys` in each of the databases.
#[track_caller]
fn in_each(client: &mut Client, dbs: std::ops::Range<usize>, keys: usize, body: &str) {
    let each_key = format!("for i = 1, {keys} do {body} end");
    let script = format!("for db = {}, {} do redis.call('select', db) {each_key} end", dbs.start, dbs.end - 1);
    client.check(&format!("EVAL \"{script}\" 0"), "nil");
}

#[cfg(target_os = "linux")]
fn resident_kb(server: &Server) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn memory_follows_the_keys_and_not_the_databases() {
    let server = start(&["--databases", "65536", "--threads", "2", "--save", ""]);
    let (mut client, empty) = (server.client(), resident_kb(&server));
    in_each(&mut client, 65535..65536, 100, "redis.call('set', i, i)");
    client.check("INFO keyspace", r#"like "*db65535:keys=100,*""#);
    assert!(resident_kb(&server) < empty + 4000);
    in_each(&mut client, 0..400, 200, "redis.call('set', db .. ':' .. i, i)");
    assert!(resident_kb(&server) < empty + 16_000, "{empty} kB grew to {}", resident_kb(&server));
}

#[test]
fn small_databases_are_read_swept_saved_evicted_and_flushed() {
    let mut server = start(&["--databases", "100"]);
    let mut client = server.client();
    let total = |client: &mut Client| {
        let info = client.run("INFO keyspace");
        let counts = info.as_str().unwrap().split("keys=").skip(1).map(|rest| rest.split(',').next().unwrap());
        counts.map(|count| count.parse::<usize>().unwrap()).sum::<usize>()
    };
    in_each(&mut client, 0..100, 20, "redis.call('set', i, db) redis.call('set', -i, db, 'px', 50)");
    client.check_eventually("INFO stats", r#"like "*expired_keys:2000*""#);
    client.check("SWAPDB 1 50", "+OK");
    client.check("SAVE", "+OK");
    server.restart();

    let mut client = server.client();
    for (db, value) in [(2, 2), (50, 1)] {
        client.check(&format!("SELECT {db}"), "+OK");
        client.check("DBSIZE", "20");
        client.check("EVAL \"return #redis.call('keys', '*')\" 0", "20");
        client.check("EVAL \"return #redis.call('scan', 0, 'count', 100)[2]\" 0", "20");
        client.check("EVAL \"return redis.call('get', redis.call('randomkey'))\" 0", &format!("\"{value}\""));
    }
    client.check("FLUSHDB", "+OK");
    assert_eq!(total(&mut client), 1980);

    client.check("CONFIG SET maxmemory-policy allkeys-lru maxmemory 1", "+OK");
    client.check_eventually("INFO stats", r#"like "*evicted_keys:1980*""#);
    client.check("CONFIG SET maxmemory 0", "+OK");
    in_each(&mut client, 0..100, 20, "redis.call('set', i, db)");
    client.check("FLUSHALL", "+OK");
    assert_eq!(total(&mut client), 0);
    in_each(&mut client, 0..100, 20, "assert(not redis.call('get', i))");
}
