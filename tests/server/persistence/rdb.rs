use std::fs;
use std::process::Command;

use ruddle_testkit::{Client, free_port, poll};

use super::{Home, RUDDLE, RULES, await_info, fill, names_in, shut_down};

#[test]
fn every_type_survives_a_save_and_a_reload() {
    let home = Home::new();
    let server = home.start("");
    let contents = fill(&server);
    server.client().check("DEBUG RELOAD", "+OK");
    contents.check(server.client());
    drop(server);
    contents.check(home.start("").client());
    let (is_valid, report) = home.tool("check-rdb dump.rdb");
    assert!(is_valid && report.contains("stream keys: 4") && report.contains("valid REDIS0014"), "{report}");
}

#[test]
fn the_version_is_the_oldest_that_holds_the_data() {
    let home = Home::new();
    let server = home.start("");
    let mut client = server.client();
    for (command, header) in [
        ("HSET h f v", "REDIS0009"),
        ("HEXPIRE h 1000 FIELDS 1 f", "REDIS0012"),
        ("CONFIG SET rdb-dialect valkey", "VALKEY080"),
        ("HPERSIST h FIELDS 1 f", "REDIS0009"),
        ("XADD s 1-1 f v", "REDIS0009"),
        ("XADD s MAXLEN 1 1-2 f v", "REDIS0010"),
        ("XGROUP CREATE s g 0", "REDIS0010"),
        ("XGROUP CREATECONSUMER s g idle", "REDIS0011"),
        ("CONFIG SET rdb-dialect redis-7.0", "REDIS0010"),
        ("CONFIG SET rdb-dialect redis-6.2", "REDIS0009"),
        ("HEXPIRE h 1000 FIELDS 1 f", "REDIS0012"),
    ] {
        client.run(command);
        client.check("DEBUG RELOAD", "+OK");
        assert!(fs::read(home.path("dump.rdb")).unwrap().starts_with(header.as_bytes()), "{command}");
    }
}

#[test]
fn an_idle_consumer_keeps_the_time_of_its_last_entry_unless_a_dialect_lacks_it() {
    let home = Home::new();
    let server = home.start("");
    let mut client = server.client();
    super::run(&server, "XADD s 1-1 f v\nXGROUP CREATE s g $\nXREADGROUP GROUP g c STREAMS s >");
    for (dialect, is_kept) in [("redis", true), ("redis-7.0", false)] {
        client.check(&format!("CONFIG SET rdb-dialect {dialect}"), "+OK");
        client.check("DEBUG RELOAD", "+OK");
        let consumers = ruddle_testkit::transcript::render(&client.run("XINFO CONSUMERS s g"));
        assert_eq!(consumers.contains(r#""inactive", -1"#), is_kept, "{consumers}");
    }
}

#[test]
fn shutdown_saves_as_its_options_and_the_rules_say() {
    for (arguments, command, keys) in
        [(RULES, "SHUTDOWN", "1"), (RULES, "SHUTDOWN NOSAVE", "0"), ("", "SHUTDOWN", "0"), ("", "SHUTDOWN SAVE", "1")]
    {
        let home = Home::new();
        let server = home.start(arguments);
        server.client().check("SET k v", "+OK");
        shut_down(server, command);
        home.start("").client().check("DBSIZE", keys);
    }
}

#[test]
fn a_signal_saves_as_its_setting_says() {
    for (arguments, signal, keys) in
        [("", "-TERM", "1"), ("", "-INT", "1"), ("--shutdown-on-sigterm nosave", "-TERM", "0")]
    {
        let home = Home::new();
        let mut server = home.start(&format!("{RULES} {arguments}"));
        server.client().check("SET k v", "+OK");
        assert!(Command::new("kill").args([signal, &server.pid().to_string()]).status().unwrap().success());
        assert!(server.wait_for_exit().success());
        home.start("").client().check("DBSIZE", keys);
    }
}

#[test]
fn shutdown_ends_a_background_save_and_leaves_no_temporary_file() {
    let home = Home::new();
    let server = home.start("--rdb-key-save-delay 100000000");
    server.client().check("SET k v", "+OK");
    server.client().check("BGSAVE", "+Background saving started");
    poll(|| home.path("temp-dump.rdb").exists().then_some(())).unwrap();
    shut_down(server, "SHUTDOWN");
    assert_eq!(home.path("").read_dir().unwrap().count(), 0);
}

#[test]
fn flushed_keys_do_not_come_back() {
    let home = Home::new();
    let server = home.start(RULES);
    ["SET k v", "SAVE", "FLUSHALL"].iter().for_each(|command| server.client().check(command, "+OK"));
    drop(server);

    let server = home.start(RULES);
    let mut client = server.client();
    client.check("DBSIZE", "0");
    ["SET k v", "SAVE", "MULTI", "FLUSHALL", "SET other v"].iter().for_each(|command| _ = client.run(command));
    client.check("EXEC", "[+OK, +OK]");
    await_info(&mut client, "rdb_changes_since_last_save", "0");
    drop(server);
    home.start("").client().check("KEYS *", r#"["other"]"#);
}

#[test]
fn expired_and_empty_keys_are_not_loaded() {
    let home = Home::new();
    fs::write(home.path("dump.rdb"), b"REDIS0003\xfc\x01\0\0\0\0\0\0\0\0\x01a\x01v\x02\x01b\0\0\x01c\x01v\xff")
        .unwrap();
    let server = home.start("");
    server.client().check("INFO persistence", r#"like "*keys_expired:1\r\nrdb_last_load_keys_loaded:1\r\n*""#);
    server.client().check("KEYS *", r#"["c"]"#);
}

#[test]
fn a_file_that_cannot_be_loaded_stops_the_start_and_stays_as_it_is() {
    for (bytes, message) in [
        (&b"REDIS0011\0\x01k\x01v\xff12345678"[..], "at byte 14: the checksum does not match"),
        (b"REDIS0011\0\x01k\x09v", r#"at byte 9, key "k": the data ends too early"#),
        (b"REDIS0014\x1c\x02ar\x01", r#"key "ar": the data ends too early"#),
        (
            b"REDIS0014\x07\x01k\x81\0\0\0\0\0\0\0\0",
            r#"key "k": Ruddle cannot load a value of the module type AAAAAAAAA"#,
        ),
        (b"REDIS0003\0\x01k\x01v\0\x01k\x01v\xff", "twice"),
        (b"", "at byte 0: the data ends too early"),
    ] {
        let home = Home::new();
        fs::write(home.path("dump.rdb"), bytes).unwrap();
        home.assert_refuses_to_start(RULES, message);
        assert_eq!(fs::read(home.path("dump.rdb")).unwrap(), bytes);
        assert_eq!(names_in(&home.path("")), ["dump.rdb"]);
        let (is_valid, report) = home.tool("check-rdb dump.rdb");
        assert!(!is_valid && report.contains(message), "{report}");
    }
}

#[test]
fn a_file_with_too_many_databases_is_refused() {
    let home = Home::new();
    fs::write(home.path("dump.rdb"), b"REDIS0003\xfe\x10\0\x01k\x01v\xff").unwrap();
    home.assert_refuses_to_start("", "it uses database 16, but `databases` is 16");
}

#[test]
fn two_servers_cannot_write_one_file() {
    let home = Home::new();
    let first = home.start(RULES);
    home.assert_refuses_to_start(RULES, "another server is using this file");
    home.start("").client().check("SAVE", "like -ERR*another server is using this file");
    home.start(&format!("{RULES} --dbfilename other.rdb")).client().check("SAVE", "+OK");
    drop(first);
    home.start(RULES).client().check("SAVE", "+OK");
}

#[test]
fn a_failed_save_refuses_writes_and_shutdown_until_it_is_mended() {
    let home = Home::new();
    let server = home.start(RULES);
    let mut client = server.client();
    fs::create_dir(home.path("dump.rdb")).unwrap();
    client.check("SET k v", "+OK");
    client.check("BGSAVE", "+Background saving started");
    client.check_eventually("SET k v", "like -MISCONF *");
    client.check("GET k", r#""v""#);
    client.check("SHUTDOWN", "-ERR Errors trying to SHUTDOWN. Check logs.");
    client.check("CONFIG SET stop-writes-on-bgsave-error no", "+OK");
    client.check("SET k v", "+OK");
    client.check("CONFIG SET stop-writes-on-bgsave-error yes", "+OK");
    client.check("SET k v", "like -MISCONF *");
    fs::remove_dir(home.path("dump.rdb")).unwrap();
    client.check_eventually("SET k v", "+OK");
    assert!(home.path("dump.rdb").is_file());
}

#[test]
fn loading_shows_its_progress_and_can_be_stopped_without_saving() {
    let home = Home::new();
    let server = home.start("");
    ["MSET a 1 b 2", "SAVE"].iter().for_each(|command| server.client().check(command, "+OK"));
    drop(server);
    let saved = fs::read(home.path("dump.rdb")).unwrap();

    let port = free_port().unwrap();
    let mut command = Command::new(RUDDLE);
    command.args([
        "--bind",
        "127.0.0.1",
        "--port",
        &port.to_string(),
        "--key-load-delay",
        "10000000",
        "--logfile",
        "log",
    ]);
    let mut process = command.current_dir(home.path("")).spawn().unwrap();
    let mut client = poll(|| Client::connect(port).ok()).unwrap();
    client.check("GET a", "-LOADING Redis is loading the dataset in memory");
    await_info(&mut client, "loading_total_bytes", &saved.len().to_string());
    assert!(client.try_call(&["SHUTDOWN", "SAVE"]).is_err());
    assert!(process.wait().unwrap().success());
    assert_eq!(fs::read(home.path("dump.rdb")).unwrap(), saved);
}
