//! Going back to a time or to before a command, with `history`, `restore` and `check-aof`.

use std::fs;

use super::{AOF, Home, RULES, await_info, fill, logged, mark_time, rewrite, run, shut_down, side_files};

/// The values of `a` and `b` at a point, by way of `--output`.
#[track_caller]
fn assert_values(home: &Home, point: &str, values: &str) -> String {
    let trial = Home::new();
    let report = home.succeeds(&format!("restore {point} --output {}", trial.path("dump.rdb").display()));
    trial.start("").client().check("MGET a b", values);
    report
}

/// The ids in the lines of `ruddle history` that have `part`.
fn ids(listing: &str, part: &str) -> Vec<String> {
    let commands = listing.lines().skip_while(|line| !line.starts_with("id ")).filter(|line| line.contains(part));
    commands.map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

/// Lines that begin with `#` are comments.
fn log_of(script: &str) -> String {
    script.split(" ; ").map(|it| if it.starts_with('#') { format!("{it}\r\n") } else { logged(it) }).collect()
}

#[test]
fn a_flush_is_undone_with_writes_that_no_save_had() {
    let script = r#"EVAL "redis.call('FLUSHDB') redis.call('SET', 'k', 'v')" 0"#;
    for flush in ["FLUSHALL", "FLUSHALL ASYNC", "FLUSHDB", "MULTI ; GET k ; FLUSHALL ; SET k v ; EXEC", script] {
        let home = Home::new();
        let server = home.start(RULES);
        run(&server, "SET gone v ; SAVE ; DEL gone");
        let contents = fill(&server);
        run(&server, &format!("{flush} ; SET later v"));
        shut_down(server, "SHUTDOWN");
        assert_eq!(side_files(&home.path("")).len(), 1);
        let report = home.succeeds("restore --before FLUSH* --dir .");
        assert!(report.contains("as it was just before FLUSH") && !report.contains("Note"), "{report}");
        contents.check(home.start(RULES).client());
    }
}

#[test]
fn the_save_of_flushed_keys_ends_an_earlier_save_and_outlasts_a_second_flush() {
    let home = Home::new();
    let server = home.start("--save 1 1 --rdb-key-save-delay 100000000");
    run(&server, "SET a 1");
    await_info(&mut server.client(), "current_save_keys_total", "1");
    run(&server, "SET b 1 ; FLUSHDB ; SET c 1 ; FLUSHALL ASYNC");
    server.client().check("BGSAVE", "+Background saving scheduled");
    run(&server, "CONFIG SET rdb-key-save-delay 0");
    await_info(&mut server.client(), "side_files", "1");
    assert_values(&home, "--dir . --before FLUSHDB", r#"["1", "1"]"#);
}

#[test]
fn a_small_database_beside_a_larger_one_comes_back() {
    let home = Home::new();
    let server = home.start(RULES);
    run(&server, "SET a 1 ; SELECT 1 ; DEBUG POPULATE 100 ; SELECT 0 ; FLUSHDB");
    shut_down(server, "SHUTDOWN");
    assert_values(&home, "--dir . --before FLUSHDB", r#"["1", nil]"#);
}

#[test]
fn scripts_go_on_while_flushed_keys_are_saved_and_a_shutdown_waits() {
    let home = Home::new();
    let mut server = home.start("--save 3600 1 --rdb-key-save-delay 100000000");
    let (mut flusher, mut stopper, mut other) = (server.client(), server.client(), server.client());
    run(&server, "SET a 1");
    flusher.send(&["FLUSHALL"]).unwrap();
    await_info(&mut other, "current_save_keys_total", "1");
    other.check(r#"EVAL "return redis.call('DBSIZE')" 0"#, "0");
    stopper.send(&["SHUTDOWN", "NOSAVE"]).unwrap();
    other.check_eventually("CLIENT LIST", r#"like "*cmd=shutdown*""#);
    // The server may have gone before it answers.
    _ = other.try_call(&["CONFIG", "SET", "rdb-key-save-delay", "0"]);
    assert!(server.wait_for_exit().success(), "{}", server.log());
    assert_values(&home, "--dir . --before FLUSHALL", r#"["1", nil]"#);
}

#[test]
fn a_flush_whose_save_fails_refuses_no_write() {
    let home = Home::new();
    let server = home.start(RULES);
    fs::create_dir_all(home.path("dump.rdb/in-the-way")).unwrap();
    let mut client = server.client();
    for flush in ["FLUSHDB", "FLUSHALL", "FLUSHDB", "FLUSHALL"] {
        run(&server, &format!("SET a 1 ; {flush}"));
        await_info(&mut client, "rdb_bgsave_in_progress", "0");
        client.check("SET a 2", "+OK");
    }
    assert_eq!(server.log().matches("The flush can be undone only as far as the last save").count(), 4);
}

#[test]
fn without_a_trace_of_the_command_the_last_save_is_named() {
    let home = Home::new();
    let server = home.start(RULES);
    run(&server, "SET a 1 ; SAVE ; FLUSHDB");
    home.fails("restore --dir . --before FLUSHDB --output x", r#"dump.rdb", from 2"#);
}

#[test]
fn keys_of_a_log_that_have_expired_since_are_counted() {
    let home = Home::new();
    fs::write(home.path("log.aof"), log_of("SET a 1 PXAT 5 ; SET b 1 PXAT 5 ; PERSIST b ; FLUSHALL")).unwrap();
    let report = assert_values(&home, "log.aof --before FLUSHALL", r#"[nil, "1"]"#);
    assert!(report.contains("The time to live of 1 key has run out"), "{report}");
}

#[test]
fn a_flush_behind_a_write_of_its_transaction_is_undone_as_far_as_the_last_save() {
    let home = Home::new();
    let server = home.start(RULES);
    run(&server, "SET a 1 ; SAVE ; MULTI ; SET b 1 ; FLUSHALL ; EXEC");
    shut_down(server, "SHUTDOWN");
    let report = assert_values(&home, "--dir . --before FLUSHALL", r#"["1", nil]"#);
    assert!(report.contains("the last save before the flush"), "{report}");
}

#[test]
fn an_aof_goes_back_to_any_time_also_after_a_rewrite_and_after_a_restore() {
    let home = Home::new();
    let server = home.start(AOF);
    let mut times = Vec::new();
    for script in ["SET a 1", "SET a 2 ; SET b 2", "FLUSHALL ; SET b 3"] {
        run(&server, script);
        times.push(mark_time());
    }
    let listing = home.succeeds("history --dir .");
    rewrite(&server);
    run(&server, "SET a 4");
    assert_values(&home, &format!("--dir . --before {}", ids(&listing, "FLUSHALL")[0]), r#"["2", "2"]"#);
    assert_values(&home, &format!("--dir . --to {}", times[2]), r#"[nil, "3"]"#);
    assert_values(&home, &format!("--dir . --to {}", mark_time()), r#"["4", "3"]"#);
    let earliest = listing.split("go back to is ").nth(1).unwrap().split(".\n").next().unwrap();
    assert_values(&home, &format!("--dir . --to {earliest}"), "[nil, nil]");
    home.fails("restore --dir . --to 1000 --output x", &format!("The earliest time is {earliest}"));
    home.fails("restore --dir . --to 99999999999 --output x", "is in the future");
    let listing = home.succeeds(&format!("history --dir . --since {} --until {}", times[0], times[1]));
    assert!(listing.contains("SET a 2") && !listing.contains("SET a 1") && !listing.contains("SET a 4"), "{listing}");

    let end = mark_time();
    drop(server);
    for (time, values) in [(&times[0], r#"["1", nil]"#), (&times[1], r#"["2", "2"]"#), (&end, r#"["4", "3"]"#)] {
        home.succeeds(&format!("restore --dir . --to {time}"));
        home.start(AOF).client().check("MGET a b", values);
    }
}

#[test]
fn a_command_is_found_by_its_arguments_and_its_transaction_goes_whole() {
    let home = Home::new();
    let server = home.start(AOF);
    run(&server, "SET a 1 ; DEL a ; SET a 2 ; MULTI ; SET b 1 ; DEL x a ; EXEC ; SET a 3");
    run(&server, r#"EVAL "redis.call('SET', 'b', 2) redis.call('RPUSH', 'list', 'x')" 0 ; SELECT 3 ; SET other v"#);
    let refusal = home.fails("restore --dir . --before DEL+a --output x", "several commands fit");
    assert_values(&home, &format!("--dir . --before {}", ids(&refusal, "DEL x a")[0]), r#"["2", nil]"#);
    assert_values(&home, "--dir . --before *+li?t", r#"["3", "1"]"#);
    home.fails("restore --dir . --before 3-00000000 --output x", "no command fits");
    assert!(home.succeeds("history --dir . --find set+oth*").contains(" 3  SET other v"));
    let listing = home.succeeds("history --dir . --find SET --limit 2");
    assert!(ids(&listing, "SET").len() == 2 && listing.contains("More commands fit"), "{listing}");
}

#[test]
fn a_log_of_redis_goes_back_as_far_as_its_stamps_and_its_damage_allow() {
    let home = Home::new();
    let stamped =
        log_of("#TS:100 ; SET a 1 ; #TS:200 ; MULTI ; SET a 2 ; #TS:300 ; SET b 2 ; EXEC ; #TS:400 ; SET b 3");
    fs::write(home.path("log.aof"), format!("{stamped}?{}", logged("SET a 9"))).unwrap();
    assert_values(&home, "log.aof --to 200", r#"["1", nil]"#);
    assert_values(&home, "log.aof --to 250", r#"["2", "2"]"#);
    home.fails("restore log.aof --output x", "not a well-formed command");
    home.fails("restore log.aof --to 500 --output x", "can be restored with --to 1970-01-01T00:06:41.000Z");
    assert_values(&home, "log.aof --to 1970-01-01T00:06:41.000Z", r#"["2", "3"]"#);
    home.fails("restore log.aof --to 50 --output x", "The earliest time is 1970-01-01T00:01:41.000Z");
    assert!(home.succeeds("history log.aof").contains("Damaged"));

    fs::write(home.path("log.aof"), log_of("SET a 1 ; SET b 1 ; MULTI ; DEL a")).unwrap();
    home.fails("restore log.aof --to 500 --output x", "Use --before");
    assert_values(&home, "log.aof --before SET+b", r#"["1", nil]"#);
    assert!(assert_values(&home, "log.aof", r#"["1", "1"]"#).contains("An unfinished write at the end"));
}

#[test]
fn a_base_of_commands_is_loaded_whole_or_not_at_all() {
    let home = Home::new();
    fs::write(home.path("a.manifest"), "file a.1.base.aof seq 1 type b\nfile a.1.incr.aof seq 1 type i\n").unwrap();
    fs::write(home.path("a.1.base.aof"), log_of("SET a 1 ; SET b 1")).unwrap();
    fs::write(home.path("a.1.incr.aof"), log_of("SET b 2 ; DEL a")).unwrap();
    assert_values(&home, "a.manifest --before SET+b", r#"["1", "1"]"#);
    assert_values(&home, "a.manifest --before DEL", r#"["1", "2"]"#);
    fs::write(home.path("a.1.base.aof"), log_of("SET a 1 ; MULTI ; SET b 1")).unwrap();
    home.fails("restore a.manifest --before SET+b --output x", "ends too early");
}

/// The lengths and outcomes are those of redis-check-aof 8.8, but that it would cut the transaction.
#[test]
fn an_aof_is_truncated_to_a_timestamp() {
    let home = Home::new();
    for (kept, rest, timestamp, is_done) in [
        ("#TS:100 ; SET a 1 ; #TS:200 ; SET a 2", "#TS:300 ; SET a 3", 200, true),
        ("#T:200999 ; SET a 2", "#T:201000 ; SET a 3 ; EXEC", 200, true),
        ("SET a 1", "#TS:200 ; SET a 2", 50, true),
        ("#TS:100 ; MULTI ; SET a 1 ; #TS:200 ; SET b 1 ; EXEC", "#TS:201 ; DEL a", 150, true),
        ("#TS:100 ; SET a 1", "", 500, true),
        ("SET a 1", "", 500, true),
        ("#TS:100 ; SET a 1", "", 50, false),
        ("#TS:100 ; SET a 1 ; EXEC ; #TS:200 ; SET a 2", "", 150, false),
    ] {
        let (kept, rest) = (log_of(kept), if rest.is_empty() { String::new() } else { log_of(rest) });
        fs::write(home.path("log.aof"), [&*kept, &rest].concat()).unwrap();
        let (has_succeeded, report) = home.tool(&format!("check-aof --truncate-to-timestamp {timestamp} log.aof"));
        assert_eq!((has_succeeded, fs::read_to_string(home.path("log.aof")).unwrap()), (is_done, kept), "{report}");
        assert_eq!(fs::read_to_string(home.path("log.aof.cut-1")).unwrap_or_default(), rest);
        _ = fs::remove_file(home.path("log.aof.cut-1"));
    }

    let server = home.start(AOF);
    run(&server, "SET a 1");
    home.fails("check-aof --truncate-to-timestamp 5 appendonlydir", "another server is using");
    drop(server);
    home.fails("check-aof --truncate-to-timestamp 5 appendonlydir", "it was rewritten at");
}

#[test]
fn the_error_for_a_damaged_aof_names_a_command_that_mends_it() {
    let home = Home::new();
    run(&home.start(AOF), "SET a 1");
    let increment = home.path("appendonlydir/appendonly.aof.1.incr.aof");
    fs::write(&increment, [fs::read(&increment).unwrap(), b"nonsense".to_vec()].concat()).unwrap();
    let error = home.try_start(AOF).err().unwrap().to_string();
    let command = error.split("To mend it, run `ruddle ").nth(1).unwrap().split('`').next().unwrap();
    home.succeeds(&command.replace('"', ""));
    home.start(AOF).client().check("GET a", r#""1""#);
}
