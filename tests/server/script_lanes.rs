//! Scripts that run side by side.

use ruddle_testkit::{Client, Server, Value, poll};

use crate::{RUDDLE, in_parallel, start};

const CONFINED: &str = "--!declared-keys-only\n";

/// In a cluster, the keys `a` and `b` are sure to lie in different shards.
const CLUSTER: [&str; 4] = ["--threads", "4", "--cluster-enabled", "yes"];

fn load(client: &mut Client, script: &str) -> String {
    client.call(&["SCRIPT", "LOAD", script]).as_str().expect("the script compiles").to_owned()
}

fn cluster_node(arguments: &[&str]) -> Server {
    let server = start(&[&CLUSTER, arguments].concat());
    let mut client = server.client();
    client.check("CLUSTER ADDSLOTSRANGE 0 16383", "+OK");
    client.check_eventually("SET a 0", "+OK");
    server
}

/// Whether `FUNCTION STATS` shows a function, which it does once that has run for a millisecond.
fn await_running_function(client: &mut Client) {
    poll(|| (!client.run("FUNCTION STATS").as_items().unwrap()[1].is_null()).then_some(())).expect("the function runs");
}

#[test]
fn safe_scripts_run_while_another_holds_the_global_lock() {
    let server = cluster_node(&["--busy-reply-threshold", "0"]);
    let (mut client, mut runaway) = (server.client(), server.client());
    let library = "#!lua name=slow\nredis.register_function('spin', function() while true do end end)\n\
        redis.register_function{function_name='peek', callback=function(keys) return redis.call('get', keys[1]) end, flags={'no-writes'}}";
    client.call(&["FUNCTION", "LOAD", library]);
    let bump = load(&mut client, &format!("{CONFINED}return redis.call('incr', KEYS[1]) * 0"));
    let read = load(&mut client, "return redis.call('exists', KEYS[1])");
    let requests = [format!("EVALSHA {bump} 1 a"), format!("EVALSHA_RO {read} 1 a"), "FCALL peek 1 b".into()];
    let expected = ["0", "1", "nil"];
    // No two run at once, so all threads stay in the first lane.
    let mut run_all = || requests.iter().zip(expected).for_each(|(request, reply)| client.check(request, reply));
    run_all();
    // New scripts, and the eviction of others, leave the copies as they are.
    let mut operator = server.client();
    for number in 0..510 {
        operator.check(&format!("EVAL 'return {number}' 0"), &number.to_string());
    }
    runaway.send(&["FCALL", "spin", "0"]).unwrap();
    await_running_function(&mut operator);
    run_all();
    operator.check("FUNCTION KILL", "+OK");
    assert!(runaway.receive().unwrap().as_error().is_some());

    // The copies go with their originals.
    client.check("SCRIPT FLUSH", "+OK");
    client.check(&requests[0], "like -NOSCRIPT*");
    client.call(&["FUNCTION", "LOAD", "REPLACE", &library.replace("redis.call('get', keys[1])", "7")]);
    client.check(&requests[2], "7");
    client.check(&requests[2], "7");
    client.check("FUNCTION DELETE slow", "+OK");
    client.check(&requests[2], "-ERR Function not found");
}

#[test]
fn readers_of_undeclared_keys_never_see_half_a_transfer() {
    let server = start(&["--threads", "4"]);
    let mut client = server.client();
    client.check("EVAL \"for i = 0, 15 do redis.call('set', i, 1000) end\" 0", "nil");
    let transfer = "redis.call('decrby', KEYS[1] or ARGV[1], 5) redis.call('incrby', KEYS[2] or ARGV[2], 5)";
    let (confined, free) = (load(&mut client, &format!("{CONFINED}{transfer}")), load(&mut client, transfer));
    let audit = load(
        &mut client,
        "#!lua flags=no-writes
         local sum = 0
         for i = 0, 15 do sum = sum + (tonumber(redis.pcall('get', i)) or 0) end
         if ARGV[1] == '0' then sum = sum + redis.call('dbsize') - 16 end
         return sum",
    );
    in_parallel(&server, 9, |number, mut client| {
        for round in 0..300 {
            let (from, to) = ((number + round) % 16, (number * 7 + round * 3) % 16);
            match number % 3 {
                0 => client.check(&format!("EVALSHA {audit} 1 {from} {}", round % 10), "16000"),
                1 => client.check(&format!("EVALSHA {confined} 2 {from} {to}"), "nil"),
                _ => client.check(&format!("EVALSHA {free} 0 {from} {to}"), "nil"),
            }
        }
    });
}

#[test]
fn a_confined_script_is_refused_other_keys() {
    let server = start(&["--threads", "2"]);
    let mut client = server.client();
    let script =
        load(&mut client, &format!("{CONFINED}redis.call('set', KEYS[1], 1) return redis.pcall(unpack(ARGV))"));
    let many = Vec::from_iter((0..20).map(|key| format!("k{key}"))).join(" ");
    for _ in 0..2 {
        client.check(&format!("EVALSHA {script} 1 a GET b"), r#"-ERR the script has not declared the key "b""#);
        client.check(&format!("EVALSHA {script} 20 {many} MGET k19 b"), "like -ERR*not declared*");
        client.check(&format!("EVALSHA {script} 20 {many} MGET k0 k19"), r#"["1", nil]"#);
        for command in ["KEYS *", "SCAN 0", "SORT a BY w*", "FLUSHALL"] {
            client.check(&format!("EVALSHA {script} 1 a {command}"), "like -ERR*can reach keys*");
        }
    }
    let free = r#"EVAL "return redis.call('exists', 'b')" 1 a"#;
    client.check(free, "0");
    client.check("CONFIG SET lua-declared-keys-only yes", "+OK");
    client.check(free, "like -ERR*not declared*");
    client.check("CONFIG SET lua-declared-keys-only no", "+OK");
    client.check(free, "0");
}

#[test]
fn a_confined_script_serves_waiters_and_rules_that_need_other_keys() {
    let server = start(&["--threads", "2"]);
    let (mut client, mut waiter) = (server.client(), server.client());
    let script = load(&mut client, &format!("{CONFINED}return redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))"));
    for round in 0..3 {
        waiter.send(&["BLMOVE", "jobs", &format!("taken{round}"), "LEFT", "LEFT", "0"]).unwrap();
        poll(|| (client.info("blocked_clients").unwrap() == "1").then_some(())).unwrap();
        client.check(&format!("EVALSHA {script} 1 jobs RPUSH job"), "1");
        client.check(&format!("LLEN taken{round}"), "1");
        assert_eq!(waiter.receive().unwrap(), Value::bulk("job"));
    }
    for command in ["TS.CREATE raw", "TS.CREATE sums", "TS.CREATERULE raw sums AGGREGATION sum 10"] {
        client.check(command, "+OK");
    }
    for time in [1, 2, 11] {
        client.check(&format!("EVALSHA {script} 1 raw TS.ADD {time} 4"), &time.to_string());
    }
    client.check("TS.GET sums", "[0, +8]");
}

#[test]
fn a_reader_follows_the_rules_of_a_series_to_other_keys() {
    let server = start(&["--threads", "2"]);
    let mut client = server.client();
    // Of several pairs, some are sure to lie in two shards.
    for pair in 0..4 {
        client.check(&format!("TS.CREATE raw{pair}"), "+OK");
        client.check(&format!("TS.CREATE sums{pair}"), "+OK");
        client.check(&format!("TS.CREATERULE raw{pair} sums{pair} AGGREGATION sum 10"), "+OK");
        client.check(&format!("TS.ADD raw{pair} 1 4"), "1");
        for promise in ["", CONFINED] {
            let script = load(&mut client, &format!("{promise}return redis.call(unpack(ARGV))"));
            for command in ["TS.GET # LATEST", "TS.RANGE # - + LATEST", "TS.INFO #", "TS.GET # LATEST"] {
                let command = command.replace('#', &format!("sums{pair}"));
                assert_eq!(client.run(&format!("EVALSHA_RO {script} 1 sums{pair} {command}")), client.run(&command));
            }
        }
    }
}

#[test]
fn what_scripts_leave_behind_is_still_seen() {
    let server = start(&["--threads", "2"]);
    let mut client = server.client();
    let library = "#!lua name=memory\nlocal last = 'none'\n\
        redis.register_function('keep', function(_, args) last = args[1] end)\n\
        redis.register_function{function_name='recall', callback=function() return last end, flags={'no-writes'}}";
    client.call(&["FUNCTION", "LOAD", library]);
    let third = r#"EVAL_RO "return cjson.encode(1/3)" 1 a"#;
    for _ in 0..2 {
        client.check(third, r#""0.33333333333333""#);
        client.check("FCALL recall 1 a", r#""none""#);
    }
    client.check("FCALL keep 0 this", "nil");
    client.check(r#"EVAL "return cjson.encode_number_precision(2)" 0"#, "2");
    for _ in 0..2 {
        client.check(third, r#""0.33""#);
        client.check("FCALL recall 1 a", r#""this""#);
    }
}

#[test]
fn the_server_is_busy_until_every_runaway_is_killed() {
    let server = cluster_node(&["--busy-reply-threshold", "1000"]);
    let mut client = server.client();
    let spin = load(&mut client, "while ARGV[1] do end");
    client.check(&format!("EVALSHA_RO {spin} 1 a"), "nil");
    let mut runaways = ["a", "b"].map(|key| (server.client(), key));
    for (runaway, key) in &mut runaways {
        runaway.send(&["EVALSHA_RO", &spin, "1", key, "forever"]).unwrap();
    }
    client.check_eventually("PING", "like -BUSY*");
    // The second may have been answered BUSY, if it came late.
    poll(|| {
        client.run("SCRIPT KILL");
        (client.run("PING") == Value::simple("PONG")).then_some(())
    })
    .unwrap();
    client.check_eventually("SCRIPT KILL", "like -NOTBUSY*");
    for (runaway, _) in &mut runaways {
        assert!(runaway.receive().unwrap().as_error().is_some());
    }
}

#[test]
fn a_setting_of_cjson_never_holds_for_only_some_scripts() {
    let server = start(&["--threads", "2"]);
    let mut client = server.client();
    let third = "return cjson.encode(1/3)";
    // A name that is put together cannot be seen in the text. That change ends with its run.
    for (setter, later) in
        [(".encode_number_precision", "0.33"), ("['encode_number' .. '_precision']", "0.33333333333333")]
    {
        let body = format!("if ARGV[1] then cjson{setter}(2) end {third}");
        let script = load(&mut client, &body);
        let library = format!("#!lua name=a\n{CONFINED}redis.register_function('f', function(_, ARGV) {body} end)");
        client.call(&["FUNCTION", "LOAD", "REPLACE", &library]);
        for request in [format!("EVALSHA_RO {script}"), "FCALL f".into()] {
            client.check(&format!("{request} 1 a"), r#""0.33333333333333""#);
            client.check(&format!("{request} 1 a change"), r#""0.33""#);
            // Without a key it runs in the server's own interpreter.
            for keys in ["1 a", "0"] {
                assert_eq!(client.run(&format!("{request} {keys}")), Value::bulk(later), "{request} {keys}");
            }
        }
        client.check("SCRIPT FLUSH", "+OK");
        client.check("FUNCTION FLUSH", "+OK");
    }
}

#[test]
fn a_function_publishes_once_although_libraries_change_meanwhile() {
    let server = start(&["--threads", "2", "--busy-reply-threshold", "0"]);
    let (mut client, mut runner, mut listener) = (server.client(), server.client(), server.client());
    let body = "function(_, args) if args[1] then redis.call('publish', 'news', args[1]) while true do end end end";
    client.call(&["FUNCTION", "LOAD", &format!("#!lua name=a\n{CONFINED}redis.register_function('tell', {body})")]);
    listener.run("SUBSCRIBE news");
    runner.check("FCALL tell 1 a", "nil");
    runner.send(&["FCALL", "tell", "1", "a", "once"]).unwrap();
    await_running_function(&mut client);
    client.call(&["FUNCTION", "LOAD", "#!lua name=b\nredis.register_function('other', function() end)"]);
    client.check("FUNCTION KILL", "+OK");
    assert!(runner.receive().unwrap().as_error().is_some());
    client.check("PUBLISH news last", "1");
    for message in ["once", "last"] {
        assert_eq!(listener.receive().unwrap().as_items().unwrap()[2], Value::bulk(message));
    }
}

#[test]
fn nobody_builds_on_a_script_that_a_shutdown_has_cut_short() {
    let arguments = ["--threads", "4", "--appendonly", "yes", "--busy-reply-threshold", "0"];
    let mut server = start(&arguments);
    let (mut client, mut runaway, mut copier) = (server.client(), server.client(), server.client());
    let body = "function(keys, args) redis.call('incr', keys[1]) while args[1] do end end";
    client.call(&["FUNCTION", "LOAD", &format!("#!lua name=a\n{CONFINED}redis.register_function('bump', {body})")]);
    runaway.check("FCALL bump 1 a", "nil");
    runaway.send(&["FCALL", "bump", "1", "a", "forever"]).unwrap();
    await_running_function(&mut client);
    copier.send(&["EVAL", "redis.log(redis.LOG_WARNING, 'copying') redis.call('copy', 'a', 'b')", "0"]).unwrap();
    poll(|| server.log().contains("copying").then_some(())).expect("the second script runs");
    client.send(&["SHUTDOWN", "NOSAVE"]).unwrap();
    assert!(server.wait_for_exit().success());

    let restarted = Server::start_in(RUDDLE, server.dir(), &arguments).unwrap();
    restarted.client().check_eventually("MGET a b", r#"["1", nil]"#);
}
