//! JSON documents at their limits, in memory, in files and on replicas. Their replies are in the transcripts.

use ruddle_testkit::{Client, Value};

use crate::start;

const PROFILE: &str = r#"{"id":1234567,"name":"Alice Johnson","email":"alice.johnson@example.com","age":34,"active":true,"tags":["admin","beta"],"address":{"city":"Springfield","zip":"62704"}}"#;

const TOO_COSTLY: &str = "ERR the path takes too much work for a document of this size";

#[track_caller]
fn check_refused(client: &mut Client, request: &[&str], error: &str) {
    let Value::Error(text) = client.call(request) else { panic!("{:.80} is not refused", request.join(" ")) };
    assert_eq!(String::from_utf8_lossy(&text), error, "{:.80}", request.join(" "));
}

fn digest(client: &mut Client) -> Value {
    let digest = client.run("DEBUG DIGEST");
    assert!(matches!(digest, Value::Simple(_)), "{digest:?}");
    digest
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn a_small_document_takes_less_than_its_text() {
    let server = start(&[]);
    let mut client = server.client();
    let used = |client: &mut Client| client.info("used_memory_dataset").unwrap().parse::<usize>().unwrap();
    let before = used(&mut client);
    let fill = "for i = 1, 10000 do redis.call('json.set', 'user:' .. 1000000 + i, '$', ARGV[1]) end";
    client.call(&["EVAL", fill, "0", PROFILE]);
    assert_eq!((PROFILE.len(), client.run("JSON.GET user:1010000")), (167, Value::bulk(PROFILE)));
    let for_each_key = (used(&mut client) - before) / 10_000;
    assert!((100..190).contains(&for_each_key), "{for_each_key} bytes for each key");
}

#[test]
fn what_passes_a_limit_is_refused_and_changes_nothing() {
    let server = start(&["--proto-max-bulk-len", "1mb", "--enable-debug-command", "yes"]);
    let client = &mut server.client();
    client.call(&["JSON.SET", "deep", "$", &nested(127)]);
    let wide = format!("[{}0]", "0,".repeat(2000));
    client.call(&["JSON.SET", "wide", "$", &wide]);
    client.call(&["JSON.SET", "text", "$", &format!("[\"{}\"]", "a".repeat(100_000))]);
    let before = digest(client);

    let innermost = format!("${}", "[0]".repeat(126));
    for command in ["JSON.SET", "JSON.MSET", "JSON.MERGE", "JSON.ARRAPPEND"] {
        check_refused(client, &[command, "deep", &innermost, "[[]]"], "ERR recursion limit exceeded");
    }
    check_refused(client, &["JSON.GET", "deep", "$..*..*..*..*.missing"], TOO_COSTLY);
    check_refused(client, &["JSON.DEL", "deep", "$..*..*..*..*..*"], TOO_COSTLY);
    check_refused(client, &["JSON.GET", "text", "$[?(@=~'(a?){1000}b')]"], TOO_COSTLY);
    check_refused(client, &["JSON.GET", "text", "$[?(@=~'((a{999}){999}){999}')]"], TOO_COSTLY);
    let walks_within_walks = format!("${}{}", ("[0]".repeat(120) + "[?$").repeat(30), "]".repeat(30));
    check_refused(client, &["JSON.GET", "deep", &walks_within_walks], TOO_COSTLY);

    let too_nested = "ERR the path nests more than 32 filters and parentheses";
    check_refused(client, &["JSON.GET", "deep", &format!("$[?{}", "(".repeat(100_000))], too_nested);
    check_refused(client, &["JSON.GET", "deep", &format!("${}", "[?@".repeat(50_000))], too_nested);
    check_refused(client, &["JSON.GET", "deep", &".a".repeat(200_000)], "ERR the path is longer than 262144 bytes");

    let kilobyte = format!("\"{}\"", "a".repeat(1000));
    let too_large = "ERR document would exceed maximum allowed size (proto-max-bulk-len)";
    check_refused(client, &["JSON.SET", "wide", "$[*]", &kilobyte], too_large);
    check_refused(client, &["JSON.MSET", "new", "$", "1", "text", "$", &wide, "text", "$[*]", &kilobyte], too_large);
    let too_long = "ERR the reply would exceed maximum allowed size (proto-max-bulk-len)";
    check_refused(client, &["JSON.GET", "wide", "INDENT", &kilobyte], too_long);
    assert_eq!(digest(client), before);
    client.check("DEBUG RELOAD", "+OK");
    assert_eq!(digest(client), before);
}

#[test]
fn a_replica_and_a_replayed_log_have_the_same_documents() {
    let mut primary = start(&["--appendonly", "yes", "--enable-debug-command", "yes"]);
    let mut client = primary.client();
    client.call(&["JSON.SET", "narrow", "$", r#"{"v":[0.1,0.2]}"#, "FPHA", "FP16"]);
    let replica = start(&["--replicaof", "127.0.0.1", &primary.port().to_string(), "--enable-debug-command", "yes"]);
    replica.client().check_eventually("EXISTS narrow", "1");

    let members: Vec<_> = (0..400).map(|index| format!(r#""m{index}":{{"n":{index},"l":[1,2,3]}}"#)).collect();
    client.call(&["JSON.SET", "large", "$", &format!("{{{}}}", members.join(","))]);
    client.run("HELLO 3");
    for command in [
        "JSON.ARRPOP large FORMAT EXPAND $.m7.l 0",
        "JSON.DEL large $[?(@.n>100&&@.n<200)]",
        "JSON.NUMMULTBY large $..n 1.5",
        "COPY large copy",
        "JSON.MSET copy $.*.l null large $.FORMAT [1,2]",
        "JSON.ARRPOP large FORMAT STRINGS FORMAT 0",
        "JSON.ARRAPPEND narrow $.v 0.5",
    ] {
        assert!(!matches!(client.run(command), Value::Error(_)), "{command}");
    }
    client.check("WAIT 1 0", "1");
    let expected = digest(&mut client);
    assert_eq!(digest(&mut replica.client()), expected);
    primary.restart();
    primary.client().check_eventually("JSON.GET large .m7.l", r#""[2,3]""#);
    assert_eq!(digest(&mut primary.client()), expected);
}
