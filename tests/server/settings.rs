//! Settings whose effect needs files or a special process to show. The others are in the transcript `settings`.

use std::fs;
use std::path::{Path, PathBuf};

use ruddle_testkit::Server;
use tempfile::TempDir;

use crate::process::shell;
use crate::{RUDDLE, start};

/// A program that runs these commands of the shell, and then the server with its own arguments.
pub fn launcher(dir: &Path, before: &str) -> PathBuf {
    // A file that this process had open for writing could still be open in a child of another test, and not run.
    let line = format!(r#"printf '#!/bin/sh\n%s %s "$@"\n' '{before}' "$0" > launch && chmod +x launch"#);
    assert_eq!(shell(dir, &line), (Some(0), String::new()));
    dir.join("launch")
}

/// Few systems have a locale installed, so this is one in which `a < B < c < é < z`.
const LOCALE: &str = "LC_COLLATE\norder_start forward\n<U0061>\n<U0042>\n<U0063>\n<U00E9>\n<U007A>\nUNDEFINED\n\
                      order_end\nEND LC_COLLATE\n";

#[test]
fn sort_replies_in_the_order_of_the_locale_and_stores_in_that_of_bytes() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("source"), LOCALE).unwrap();
    let (_, warnings) = shell(dir.path(), "localedef --force --inputfile source --charmap UTF-8 ./xx_XX.UTF-8");
    assert!(dir.path().join("xx_XX.UTF-8/LC_COLLATE").exists(), "{warnings}");
    let program = launcher(dir.path(), "LOCPATH=$PWD LC_ALL= LC_COLLATE=xx_XX.UTF-8 exec");
    let server = Server::start_in(program, dir.path(), &[]).unwrap();
    let (by_locale, by_bytes) = (r#"["a", "B", "c", "\xc3\xa9", "z"]"#, r#"["B", "a", "c", "z", "\xc3\xa9"]"#);
    let mut client = server.client();
    for (command, reply) in [
        ("SADD s z é c B a", "5"),
        ("SORT s ALPHA", by_locale),
        ("CONFIG SET locale-collate C", "+OK"),
        ("SORT s ALPHA", by_bytes),
        ("CONFIG SET locale-collate yy_YY.UTF-8", "like -*Invalid locale name"),
        ("CONFIG SET locale-collate xx_XX.UTF-8", "+OK"),
        ("SORT_RO s ALPHA", by_locale),
        ("EVAL \"return redis.call('SORT', 's', 'BY', 'nosort')\" 0", by_locale),
        ("MSET w:a B w:B a w:c é", "+OK"),
        ("SORT s ALPHA BY w:* DESC LIMIT 0 3", r#"["c", "a", "B"]"#),
        ("SORT s ALPHA STORE l", "5"),
        ("LRANGE l 0 -1", by_bytes),
    ] {
        client.check(command, reply);
    }
}

#[test]
fn a_database_beyond_65535_is_saved_and_loaded() {
    for persistence in ["no", "yes"] {
        let mut server = start(&["--databases", "99999", "--appendonly", persistence]);
        let mut client = server.client();
        for command in ["SELECT 99998", "SET k v", "SAVE"] {
            client.check(command, "+OK");
        }
        server.restart();
        let mut client = server.client();
        client.check("SELECT 99999", "-ERR DB index is out of range");
        client.check("SELECT 99998", "+OK");
        client.check("GET k", r#""v""#);
        client.check("CLIENT INFO", r#"like "* db=99998 *""#);
    }
}

#[test]
fn without_a_dbfilename_no_file_is_loaded_or_made() {
    let dir = TempDir::new().unwrap();
    fs::create_dir(dir.path().join("data")).unwrap();
    let server =
        Server::start_in(RUDDLE, dir.path(), &["--dir", "data", "--dbfilename", "", "--save", "60 1"]).unwrap();
    server.client().check("SAVE", "like -ERR cannot save*`dbfilename` is empty*");
    assert_eq!(shell(dir.path(), "find . -type f").1, "");
}

#[test]
fn the_setting_for_errors_says_which_of_an_aofs_commands_stop_the_start() {
    let (wrong_type, wrong_syntax) = ("LPUSH a x", "SET a 2 NEW");
    for (behavior, command, starts) in [
        ("ignore", wrong_syntax, true),
        ("panic-on-replicas", wrong_syntax, false),
        ("panic-on-replicas", wrong_type, true),
        ("panic", wrong_type, false),
    ] {
        let (dir, mut aof) = (TempDir::new().unwrap(), Vec::new());
        for command in ["SET a 1", command, "SET b 1"] {
            ruddle_resp::value::encode_request(&command.split(' ').collect::<Vec<_>>(), &mut aof);
        }
        fs::write(dir.path().join("appendonly.aof"), aof).unwrap();
        match Server::start_in(RUDDLE, dir.path(), &["--appendonly", "yes", "--propagation-error-behavior", behavior]) {
            Ok(server) if starts => server.client().check("MGET a b", r#"["1", "1"]"#),
            Ok(_) => panic!("{command} is passed over under {behavior}"),
            Err(error) => assert!(!starts && error.to_string().contains("cannot replay"), "{error}"),
        }
    }
}
