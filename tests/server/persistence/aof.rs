use std::fs;
use std::io::Write;

use super::{AOF, Home, await_info, fill, logged, names_in, shut_down};

const INCREMENT: &str = "appendonlydir/appendonly.aof.1.incr.aof";
const SET: &str = "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\nv\r\n";

/// An AOF that sets `k`, and then goes on with `tail`.
fn home_with_tail(tail: &str) -> Home {
    let home = Home::new();
    drop(home.start(AOF));
    fs::File::options()
        .append(true)
        .open(home.path(INCREMENT))
        .unwrap()
        .write_all([SET, tail].concat().as_bytes())
        .unwrap();
    home
}

#[test]
fn every_type_survives_a_kill_before_and_after_a_rewrite() {
    let home = Home::new();
    let contents = fill(&home.start(&format!("{AOF} --aof-timestamp-enabled yes")));
    assert!(fs::read(home.path(INCREMENT)).unwrap().starts_with(b"#TS:"));
    let server = home.start(AOF);
    contents.check(server.client());
    server.client().check("BGREWRITEAOF", "like +*started");
    await_info(&mut server.client(), "aof_rewrite_in_progress", "0");
    let parts = ["appendonly.aof.2.base.rdb", "appendonly.aof.2.incr.aof", "appendonly.aof.manifest"];
    assert_eq!(names_in(&home.path("appendonlydir")), parts);
    drop(server);
    contents.check(home.start(AOF).client());
    for target in ["appendonlydir", "appendonlydir/appendonly.aof.manifest", "appendonlydir/appendonly.aof.2.base.rdb"]
    {
        let (is_valid, report) = home.tool(&format!("check-aof {target}"));
        assert!(is_valid && report.contains("libraries: 1"), "{report}");
    }
}

#[test]
fn an_aof_starts_from_the_rdb_file_and_then_wins_over_it() {
    let home = Home::new();
    let server = home.start("");
    ["SET saved v", "SAVE"].iter().for_each(|command| server.client().check(command, "+OK"));
    drop(server);
    home.start(AOF).client().check("RENAME saved logged", "+OK");
    home.start(AOF).client().check("KEYS *", r#"["logged"]"#);
    home.start("").client().check("KEYS *", r#"["saved"]"#);
}

#[test]
fn a_single_file_with_a_preamble_moves_into_the_folder() {
    let home = Home::new();
    fs::write(home.path("appendonly.aof"), [b"REDIS0003\0\x01a\x01v\xff", SET.as_bytes()].concat()).unwrap();
    home.start(AOF).client().check("SET b v", "+OK");
    assert_eq!(names_in(&home.path("")), ["appendonlydir"]);
    home.start(AOF).client().check("DBSIZE", "3");
}

#[test]
fn each_increment_selects_its_database() {
    let home = Home::new();
    let server = home.start(AOF);
    let mut client = server.client();
    ["SELECT 5", "SET a v", "BGREWRITEAOF"].iter().for_each(|command| _ = client.run(command));
    await_info(&mut client, "aof_rewrite_in_progress", "0");
    client.check("SET b v", "+OK");
    drop(server);
    home.start(AOF).client().check("SET c v", "+OK");
    home.start(AOF).client().check("INFO keyspace", r#"like "*db0:keys=1,*db5:keys=2,*""#);
}

#[test]
fn nothing_expires_during_the_replay() {
    let home = home_with_tail("*3\r\n$9\r\nPEXPIREAT\r\n$1\r\nk\r\n$1\r\n1\r\n*2\r\n$7\r\nPERSIST\r\n$1\r\nk\r\n");
    home.start(AOF).client().check("GET k", r#""v""#);
}

#[test]
fn turning_it_on_again_replaces_the_stale_files_even_at_shutdown() {
    let home = Home::new();
    let server = home.start(AOF);
    for command in ["SET old v", "CONFIG SET appendonly no", "RENAME old new", "CONFIG SET appendonly yes"] {
        server.client().check(command, "+OK");
    }
    shut_down(server, "SHUTDOWN");
    home.start(AOF).client().check("KEYS *", r#"["new"]"#);
}

#[test]
fn a_rewrite_works_while_the_aof_is_off() {
    let home = Home::new();
    let server = home.start("");
    server.client().check("SET k v", "+OK");
    server.client().check("BGREWRITEAOF", "like +*started");
    await_info(&mut server.client(), "aof_rewrite_in_progress", "0");
    home.start(AOF).client().check("DBSIZE", "1");
}

#[test]
fn half_a_transaction_is_cut_off_and_kept() {
    let tail = "*1\r\n$5\r\nMULTI\r\n*2\r\n$3\r\nDEL\r\n$1\r\nk\r\n";
    let home = home_with_tail(tail);
    home.assert_refuses_to_start(&format!("{AOF} --aof-load-truncated no"), "the data ends too early");
    home.start(AOF).client().check("APPEND k w", "2");
    assert_eq!(fs::read_to_string(home.path(&format!("{INCREMENT}.cut-1"))).unwrap(), tail);
    home.start(&format!("{AOF} --aof-load-truncated no")).client().check("GET k", r#""vw""#);
}

#[test]
fn damage_stops_the_start_until_it_is_fixed() {
    let tail = ["garbage", SET].concat();
    let home = home_with_tail(&tail);
    let message = "at byte 27: this is not a well-formed command";
    home.assert_refuses_to_start(AOF, message);
    let (is_valid, report) = home.tool("check-aof appendonlydir");
    assert!(!is_valid && report.contains(message), "{report}");
    assert_eq!(fs::read_to_string(home.path(INCREMENT)).unwrap(), [SET, &tail].concat());

    assert!(home.tool("check-aof --fix appendonlydir").0);
    assert_eq!(fs::read_to_string(home.path(&format!("{INCREMENT}.cut-1"))).unwrap(), tail);
    let server = home.start(AOF);
    server.client().check("GET k", r#""v""#);
    let (is_fixed, report) = home.tool(&format!("check-aof --fix {INCREMENT}"));
    assert!(!is_fixed && report.contains("another server is using this file"), "{report}");
}

#[test]
fn a_short_damaged_end_is_cut_off_if_that_is_allowed() {
    let home = home_with_tail("junk");
    home.assert_refuses_to_start(&format!("{AOF} --aof-load-corrupt-tail-max-size 3"), "at byte 27");
    home.start(&format!("{AOF} --aof-load-corrupt-tail-max-size 4")).client().check("GET k", r#""v""#);
}

#[test]
fn nul_bytes_at_the_end_are_cut_off_like_an_unfinished_command() {
    let in_transaction = [logged("MULTI"), logged("DEL k")].concat();
    for torn in ["", "*", &SET[..22], &SET[..25], &in_transaction, "#TS:1"] {
        let home = home_with_tail(&[torn, &"\0".repeat(70_000)].concat());
        home.assert_refuses_to_start(&format!("{AOF} --aof-load-truncated no"), "the data ends too early");
        home.start(AOF).client().check("APPEND k w", "2");
        home.start(&format!("{AOF} --aof-load-truncated no")).client().check("GET k", r#""vw""#);
    }
    for damaged in [["\0\0\0\0", SET].concat(), ["\0", SET, "\0"].concat(), "junk\0\0".into()] {
        home_with_tail(&damaged).assert_refuses_to_start(AOF, "at byte 27: this is not a well-formed command");
    }
}

#[test]
fn a_lost_manifest_is_made_again_unless_the_order_of_the_parts_is_in_doubt() {
    let home = home_with_tail("");
    let manifest = home.path("appendonlydir/appendonly.aof.manifest");
    fs::remove_file(&manifest).unwrap();
    home.start(AOF).client().check("APPEND k w", "2");
    home.start(AOF).client().check("GET k", r#""vw""#);

    fs::remove_file(&manifest).unwrap();
    fs::write(home.path("appendonlydir/appendonly.aof.2.incr.aof"), SET).unwrap();
    home.assert_refuses_to_start(AOF, "the order of the parts beside it is in doubt");
}

#[test]
fn an_aof_with_a_command_that_failed_outlasts_the_next_rewrite() {
    let home = home_with_tail(&logged("LPUSH k skipped"));
    super::rewrite(&home.start(AOF));
    let kept = super::side_files(&home.path(""))[0].join("appendonly.aof.1.incr.aof");
    assert!(fs::read_to_string(kept).unwrap().ends_with("skipped\r\n"));
}

#[test]
fn a_script_that_fails_in_a_replay_is_reported_and_its_aof_is_kept() {
    let home = home_with_tail(&logged("EVAL redis.call('SET','a',1)error('halfway') 0"));
    let server = home.start(AOF);
    server.client().check("GET a", r#""1""#);
    assert!(server.log().contains(r#""EVAL" in the AOF failed: "ERR user_script:1: halfway"#), "{}", server.log());
    super::rewrite(&server);
    assert_eq!(super::side_files(&home.path("")).len(), 1);
}

#[test]
fn what_cannot_be_replayed_stops_the_start() {
    for (tail, message) in [
        ("*2\r\n$5\r\nGRAPH\r\n$1\r\nk\r\n", r#"at byte 27: Ruddle does not know the command "GRAPH""#),
        ("*1\r\n$8\r\nSHUTDOWN\r\n", r#"an AOF cannot hold the command "SHUTDOWN""#),
        ("*2\r\n$6\r\nSELECT\r\n$2\r\n16\r\n", "but `databases` is 16"),
        (&logged("SET k v NOVEL"), r#"cannot replay this "SET": "ERR syntax error""#),
        (&logged("RESTORE other 0 payload"), r#"cannot replay this "RESTORE""#),
        (&logged("SETRANGE k 9000000000000000000 v"), r#"cannot replay this "SETRANGE""#),
    ] {
        home_with_tail(tail).assert_refuses_to_start(AOF, message);
    }
    let home = home_with_tail("");
    fs::remove_file(home.path("appendonlydir/appendonly.aof.1.base.rdb")).unwrap();
    home.assert_refuses_to_start(AOF, "appendonly.aof.1.base.rdb");
}

#[test]
fn two_servers_cannot_write_one_aof() {
    let home = Home::new();
    let _first = home.start(AOF);
    home.assert_refuses_to_start(AOF, "another server is using this file");
    let second = home.start("");
    second.client().check("CONFIG SET appendonly yes", "like -ERR*another server is using this file");
    second.client().check("CONFIG GET appendonly", r#"["appendonly", "no"]"#);
    home.start(&format!("{AOF} --appendfilename other")).client().check("SET k v", "+OK");
}

#[test]
fn a_replay_knows_renamed_commands_and_outlasts_a_lowered_limit() {
    let home = home_with_tail(&[logged("PUT a v"), logged("SETRANGE k 2000000 v"), logged("APPEND k v")].concat());
    let server = home.start(&format!("{AOF} --rename-command SET PUT --proto-max-bulk-len 1mb"));
    server.client().check("GET a", r#""v""#);
    server.client().check("STRLEN k", "2000002");
}

#[test]
fn a_base_that_is_cut_short_is_never_taken_for_a_crash() {
    let manifest = |base| format!("file {base} seq 1 type b\nfile appendonly.aof.1.incr.aof seq 1 type i\n");
    for (base, contents) in [("a.base.rdb", ""), ("a.base.rdb", "RADIS0011"), ("a.base.aof", &SET[..20])] {
        let home = Home::new();
        drop(home.start(AOF));
        let path = home.path(&format!("appendonlydir/{base}"));
        fs::write(home.path("appendonlydir/appendonly.aof.manifest"), manifest(base)).unwrap();
        fs::write(&path, contents).unwrap();
        home.assert_refuses_to_start(AOF, &format!("{base}\" at byte 0"));
        assert!(!home.tool("check-aof --fix appendonlydir").0);
        assert_eq!(fs::read_to_string(path).unwrap(), contents);
    }
}

#[test]
fn a_new_increment_does_not_take_a_name_that_awaits_removal() {
    let home = home_with_tail("");
    let manifest = "file appendonly.aof.1.base.rdb seq 1 type b\nfile appendonly.aof.1.incr.aof seq 1 type h\n";
    fs::write(home.path("appendonlydir/appendonly.aof.manifest"), manifest).unwrap();
    let server = home.start("");
    let mut client = server.client();
    client.check("CONFIG SET appendonly yes", "+OK");
    await_info(&mut client, "aof_rewrites", "1");
    await_info(&mut client, "aof_rewrite_in_progress", "0");
    client.check("SET later v", "+OK");
    drop(server);
    home.start(AOF).client().check("KEYS *", r#"["later"]"#);
}

#[test]
fn the_aof_moves_to_another_folder_only_while_it_is_off() {
    let home = Home::new();
    fs::create_dir(home.path("new")).unwrap();
    let server = home.start(&format!("{AOF} --enable-protected-configs yes"));
    let mut client = server.client();
    client.check("CONFIG SET dir new", "like -ERR*the AOF cannot move*");
    for command in ["SET k v", "CONFIG SET appendonly no", "CONFIG SET dir new appendonly yes"] {
        client.check(command, "+OK");
    }
    client.check("WAITAOF 1 0 0", "[1, 0]");
    drop(server);
    home.start(&format!("{AOF} --dir new")).client().check("GET k", r#""v""#);
}

#[test]
#[cfg(target_os = "linux")]
fn a_real_write_that_fails_halfway_is_taken_back_and_made_later() {
    let home = Home::new();
    let server = home.start(AOF);
    let limit_files = |size: &str| {
        let arguments = [format!("--fsize={size}:"), format!("--pid={}", server.pid())];
        assert!(std::process::Command::new("prlimit").args(arguments).status().unwrap().success());
    };
    limit_files("50000");
    assert!(server.client().try_call(&["SET", "large", &"x".repeat(60_000)]).is_err());
    server.client().check("SET refused v", "like -MISCONF *");
    limit_files("unlimited");
    server.client().check_eventually("SET after v", "+OK");
    drop(server);
    home.start(&format!("{AOF} --aof-load-truncated no")).client().check("KEYS *", r#"unordered ["large", "after"]"#);
}
