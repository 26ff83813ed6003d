//! `ruddle cli` in pipes and scripts. The interop suite compares its output with redis-cli's.

mod load;
mod terminal;

use std::fs;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};

use ruddle_testkit::{Server, free_port, write_certificates};

use crate::{RUDDLE, start};

pub fn command(port: u16, arguments: &str) -> Command {
    let words = ruddle_text::split_words(arguments.as_bytes()).unwrap();
    let mut command = Command::new(RUDDLE);
    command.args(["cli", "-p", &port.to_string()]).env_remove("REDISCLI_AUTH");
    command.args(words.into_iter().map(|word| String::from_utf8(word).unwrap()));
    command
}

/// Standard output if it succeeds, and otherwise that followed by standard error.
pub fn outcome(command: &mut Command, input: &[u8]) -> Result<String, String> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).and_then(|()| file.rewind()).unwrap();
    let output = command.stdin(file).output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stdout) + &text(&output.stderr)) }
}

fn cli(server: &Server, arguments: &str, input: &[u8]) -> Result<String, String> {
    outcome(command(server.port(), arguments).current_dir(server.dir()), input)
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[test]
fn arguments_come_from_the_line_from_input_and_from_files() {
    let server = start(&[]);
    let run = |arguments, input| cli(&server, arguments, input).unwrap();
    assert_eq!(run("-n 2 -x SET k", b"\0\xff\n"), "OK\n");
    assert_eq!(run("-n 2 --no-raw GET k", b""), "\"\\x00\\xff\\n\"\n");
    assert_eq!(run("-X it RPUSH l it --raw -1", b"first"), "3\n");
    assert_eq!(run("-d , -D . LRANGE l 0 -1", b""), "first,--raw,-1.");
    assert_eq!(run("-r 3 --csv INCR n", b""), "1\n2\n3\n");
    assert_eq!(run(r#"--quoted-input --json ECHO '"a\tb"'"#, b""), "\"a\\tb\"\n");
    fs::write(server.dir().join("s.lua"), "\u{feff}return {KEYS,\r\nARGV}").unwrap();
    assert_eq!(run("--json --eval s.lua a b , c", b""), "[[\"a\",\"b\"],[\"c\"]]\n");
    assert_eq!(run("", b"\xef\xbb\xbfSELECT 2\r\n\r\n2 STRLEN k\r\nquit\r\nPING"), "OK\n3\n3\n");
    assert_has(&run("help client kill", b""), "CLIENT KILL");
}

#[test]
fn failures_show_in_the_status() {
    let server = start(&[]);
    assert_has(&cli(&server, "NOPE", b"").unwrap(), "ERR unknown command");
    assert_has(&cli(&server, "-e NOPE", b"").unwrap_err(), "ERR unknown command");
    assert_has(&cli(&server, "-e", b"NOPE\nPING\n").unwrap_err(), "PONG");
    assert_has(&cli(&server, "--eval missing.lua", b"").unwrap_err(), "cannot read missing.lua");
    assert_has(&cli(&server, "-n 99 SET k v", b"").unwrap_err(), "SELECT 99 failed");
    server.client().check("DBSIZE", "0");
    assert_eq!(cli(&server, "SHUTDOWN NOSAVE", b""), Ok(String::new()));
}

#[test]
fn logins_come_from_flags_urls_and_the_environment() {
    let server = start(&["--requirepass", "p@ss", "--unixsocket", "socket"]);
    assert_has(&cli(&server, "GET k", b"").unwrap(), "NOAUTH");
    assert_eq!(cli(&server, "-u redis://default:p%40ss@127.0.0.1/3 SET k v", b"").unwrap(), "OK\n");
    assert_eq!(cli(&server, "-s socket --user default --pass p@ss -n 3 GET k", b"").unwrap(), "v\n");
    assert_eq!(cli(&server, "--askpass -n 3 GET k", b"p@ss\n").unwrap(), "v\n");
    assert_eq!(cli(&server, "-n 3", b"AUTH p@ss\nGET k\n").unwrap(), "OK\nv\n");
    assert_eq!(outcome(command(server.port(), "PING").env("REDISCLI_AUTH", "p@ss"), b"").unwrap(), "PONG\n");
}

#[test]
fn both_tools_speak_tls_and_check_the_certificate() {
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port().unwrap());
    ["own", "other"].into_iter().for_each(|name| write_certificates(dir.path(), name).unwrap());
    let directives =
        format!("--tls-port {port} --tls-cert-file own.crt --tls-key-file own.key --tls-ca-cert-file own-ca.crt");
    let server = Server::start_in(RUDDLE, dir.path(), &directives.split(' ').collect::<Vec<_>>()).unwrap();
    let login = format!("-p {port} --tls --cert own.crt --key own.key");
    let run = |arguments: &str, authorities: &str| {
        let mut command = command(port, &format!("{login} {arguments}"));
        outcome(command.current_dir(dir.path()).env("SSL_CERT_FILE", authorities).env_remove("SSL_CERT_DIR"), b"")
    };
    for (arguments, system) in
        [("--cacert own-ca.crt", "other-ca.crt"), ("--insecure", "other-ca.crt"), ("", "own-ca.crt")]
    {
        assert_eq!(run(&format!("{arguments} PING"), system).unwrap(), "PONG\n");
    }
    for (arguments, system) in
        [("--cacert other-ca.crt", "own-ca.crt"), ("", "other-ca.crt"), ("--sni elsewhere", "own-ca.crt")]
    {
        assert_has(&run(&format!("{arguments} PING"), system).unwrap_err(), "invalid peer certificate");
    }
    assert_has(&run("--cacert own.key PING", "").unwrap_err(), "--cacert: ");
    let load = format!(
        "benchmark {login} --cacert own-ca.crt -n 40 -c 2 -P 4 -d 200000 APPEND k __data__ ; GETRANGE k 0 99999"
    );
    outcome(Command::new(RUDDLE).args(load.split(' ')).current_dir(dir.path()), b"").unwrap();
    server.client().check("STRLEN k", "8000000");
}

#[test]
fn keys_are_piped_in_listed_and_surveyed() {
    let server = start(&["--maxmemory-policy", "allkeys-lfu"]);
    let input: String = (0..5000).map(|number| format!("SET key:{number} v\r\n")).collect();
    assert_has(&cli(&server, "--pipe", input.as_bytes()).unwrap(), "errors: 0, replies: 5000");
    assert_has(&cli(&server, "--pipe", b"RPUSH big a b c\nNOPE\n").unwrap_err(), "errors: 1, replies: 2");
    assert_has(&cli(&server, "--pipe", b"*1\r\nPING\r\n").unwrap_err(), "Protocol error");
    assert_eq!(cli(&server, "--scan --pattern key:1?? --count 500", b"").unwrap().lines().count(), 100);
    let report = cli(&server, "--bigkeys --count 500", b"").unwrap();
    assert_has(&report, "Biggest   list found \"big\" has 3 items");
    assert_has(&report, "5000 strings with 5000 bytes (99.98% of keys, avg size 1.00)");
    assert_has(&cli(&server, "--memkeys --pattern big --count 500", b"").unwrap(), "Sampled 1 keys");
    assert_has(&cli(&server, "--hotkeys --pattern big --count 500", b"").unwrap(), "keyname: \"big\"");
    assert_eq!(cli(&server, "--latency --csv -i 0.01", b"").unwrap().split(',').count(), 4);
}

#[test]
fn modes_that_never_end_print_line_by_line() {
    let server = start(&[]);
    for (arguments, first, trigger, wanted) in [
        ("--csv SUBSCRIBE news", "subscribe", "PUBLISH news hi", r#""message","news","hi""#),
        ("-3 --json PSUBSCRIBE n*", "psubscribe", "PUBLISH news hi", r#"["pmessage","n*","news","hi"]"#),
        ("MONITOR", "OK", "ECHO seen", r#""ECHO" "seen""#),
        ("--stat -i 0.01", "data", "MSET a 1 b 2 c 3", "3          "),
    ] {
        let mut child = command(server.port(), arguments).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert_has(&lines.next().unwrap(), first);
        server.client().run(trigger);
        let is_printed = lines.take(5000).any(|line| line.contains(wanted));
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(is_printed, "{arguments}");
    }
}

/// Plays a primary that answers `SYNC` with these bytes, one at a time, and hangs up.
fn download(answer: &str, file: &Path) -> Result<String, String> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut link, _) = listener.accept().unwrap();
            link.set_nodelay(true).and_then(|()| link.write_all(b"+OK\r\n-ERR unknown\r\n")).unwrap();
            let mut heard = Vec::new();
            while !heard.ends_with(b"SYNC\r\n") {
                link.read_exact(std::slice::from_mut(heard.push_mut(0))).unwrap();
            }
            answer.bytes().take_while(|&byte| link.write_all(&[byte]).is_ok()).count()
        });
        outcome(command(listener.local_addr().unwrap().port(), "--rdb").arg(file), b"")
    })
}

#[test]
fn a_snapshot_replaces_the_file_only_when_it_is_complete() {
    let (dir, mark) = (tempfile::tempdir().unwrap(), "m".repeat(40));
    let file = dir.path().join("backup.rdb");
    assert_eq!(download("\n\n$5\r\nfirst*1\r\n", Path::new("-")).unwrap(), "first");
    download(&format!("\n$EOF:{mark}\r\nsecond\n{mark}"), &file).unwrap();
    assert_has(&download("$99\r\nthird", &file).unwrap_err(), "the snapshot is incomplete");
    assert_has(&download("-NOPERM no\r\n", &file).unwrap_err(), "SYNC failed: NOPERM no");
    assert_eq!(fs::read_to_string(&file).unwrap(), "second\n");
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn a_link_acts_as_the_tool_that_it_is_named_after() {
    let dir = tempfile::tempdir().unwrap();
    let link = |name: &str| {
        std::os::unix::fs::symlink(RUDDLE, dir.path().join(name)).unwrap();
        dir.path().join(name)
    };
    let server = Server::start_in(link("redis-server"), dir.path(), &["--appendonly", "yes"]).unwrap();
    let port = server.port();
    for (name, arguments, printed) in [
        ("redis-benchmark", format!("-p {port} -q -n 10 -t incr --percentiles 99.99"), "p99.99="),
        ("redis-cli", format!("-p {port} SAVE"), "OK"),
        ("redis-check-rdb", "dump.rdb".into(), "is a valid"),
        ("redis-check-dump", "dump.rdb".into(), "is a valid"),
        ("redis-check-aof", "appendonlydir".into(), "valid"),
        ("redis-sentinel", "--version".into(), "Ruddle"),
    ] {
        let mut tool = Command::new(link(name));
        assert_has(&outcome(tool.args(arguments.split(' ')).current_dir(dir.path()), b"").unwrap(), printed);
    }
}

#[test]
fn a_cluster_is_made_grown_mended_and_shrunk() {
    ruddle_testkit::manager::manage_a_cluster(Path::new(RUDDLE), Path::new(RUDDLE));
}

#[test]
fn the_rarer_flags_of_the_redis_tools_work() {
    let server = start(&[]);
    let load =
        format!("benchmark -p {} -e -r 0 -n 1 -q --precision 0 --enable-tracking -x SET __rand_int__", server.port());
    let printed = outcome(Command::new(RUDDLE).args(load.split(' ')), b"piped").unwrap();
    assert!(!printed.rsplit("p50=").next().unwrap().contains('.'), "{printed}");
    server.client().check("GET __rand_int__", r#""piped""#);
    assert_eq!(cli(&server, "--scan --cursor 0", b"").unwrap(), "__rand_int__\n");
    assert_eq!(cli(&server, &format!("--scan --cursor {}", u64::MAX), b"").unwrap(), "");
    assert_has(&cli(&server, "-v", b"").unwrap(), env!("CARGO_PKG_VERSION"));
}
