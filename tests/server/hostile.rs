//! No argument makes a command panic or hang. Requests follow the syntax that `COMMAND DOCS` gives, so that they get
//! past the parsing, and carry extreme values, keys of the wrong type and wrong counts.
//!
//! `HOSTILE_SEED` and `HOSTILE_ROUNDS` make a longer hunt.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use fastrand::Rng;
use ruddle_resp::value::encode_request;
use ruddle_testkit::transcript::render_command;
use ruddle_testkit::{Client, PATIENCE, Server, Value};

type Request = Vec<Vec<u8>>;

/// These end the server, make it the member of a group, or hold up its clients on purpose.
/// Those of replication would dial made-up hosts, or turn the connection into one that gets no replies.
const LEFT_OUT: [&str; 8] =
    ["group|create", "shutdown", "client|pause", "replicaof", "slaveof", "psync", "sync", "replconf"];

const SETTINGS: &str = "--threads 2 --proto-max-bulk-len 1mb --appendonly yes --appendfsync no \
    --notify-keyspace-events KEAmnoc --hash-max-listpack-entries 3 --set-max-listpack-entries 3 \
    --zset-max-listpack-entries 3 --list-max-listpack-size 3 --stream-node-max-entries 2";

/// Each group's keys are named after it: 0 is small, 1 is large or extreme, and 2 is missing.
const FIXTURE: &str = "FLUSHALL
    MSET string0 1 string1 9223372036854775807 bitmap0 a bitmap1 abcdefghijklmnopqrstuvwxyz
    PEXPIREAT string1 9223372036854775807
    RPUSH list0 a
    RPUSH list1 a b 1 a 2 b 3
    HSET hash0 a 1 b -9223372036854775808
    HSETEX hash1 EX 1000 FIELDS 4 a 1 b 1e308 c x d y
    SADD set0 1 -9223372036854775808
    SADD set1 a b c d 1
    ZADD sorted-set0 1 a inf b
    ZADD sorted-set1 -inf a 0 b 1e308 c 2 d
    GEOADD geo0 1 1 a 180 85 b
    ZADD geo1 -1 a inf b 1e18 c 3377699720527872 d
    PFADD hyperloglog0 a b
    PFADD hyperloglog1 a
    PFDEBUG TODENSE hyperloglog1
    ARSET array0 0 a 1 1e308
    ARMSET array1 0 a 18446744073709551614 -9223372036854775808
    ARSEEK array1 18446744073709551614
    JSON.SET json0 $ '{\"a\":[1,\"a\",true],\"b\":9223372036854775807}'
    JSON.SET json1 $ [[0.5,1e38],[],18446744073709551615,{}] FPHA FP32
    BF.RESERVE bf0 0.1 1 EXPANSION 32768
    BF.INSERT bf1 CAPACITY 2 NONSCALING ITEMS a b
    CF.ADD cf0 a
    CF.RESERVE cf1 2 BUCKETSIZE 1 EXPANSION 32768
    CMS.INITBYDIM cms0 1 1
    CMS.INITBYDIM cms1 1 1
    CMS.INCRBY cms1 a 9223372036854775807
    TOPK.RESERVE topk0 1
    TOPK.RESERVE topk1 2 1 1 1
    TDIGEST.CREATE tdigest0
    TDIGEST.CREATE tdigest1 COMPRESSION 1
    TDIGEST.ADD tdigest1 -1e308 1e308 1e308 -1e308 0 5e-324 1e308 1e308
    TS.ADD timeseries0 0 -1e308 RETENTION 9223372036854775807 CHUNK_SIZE 48 DUPLICATE_POLICY SUM LABELS a b
    TS.CREATE timeseries1 UNCOMPRESSED LABELS a b
    TS.CREATERULE timeseries0 timeseries1 AGGREGATION twa 4611686018427387904 9223372036854775807
    TS.MADD timeseries0 1 nan timeseries0 9223372036854775806 1e308
    VADD vectorset0 VALUES 1 1 a SETATTR {}
    VADD vectorset0 VALUES 1 0 b
    VADD vectorset1 REDUCE 1 VALUES 2 1e38 -1e-45 a BIN M 4096
    LOCK.ACQUIRE recipes0 a 70368744177664 SHARED
    SET recipes1 9223372036854775807
    XADD stream0 1-0 a b
    XADD stream0 2-0 a b
    XADD stream0 3-0 b a
    XADD stream1 18446744073709551615-18446744073709551615 a b
    XGROUP CREATE stream0 a 0
    XGROUP CREATE stream1 a 0 ENTRIESREAD 9223372036854775807
    XREADGROUP GROUP a a COUNT 2 STREAMS stream0 >
";

const TYPES: &[&str] = &[
    "string",
    "bitmap",
    "list",
    "hash",
    "set",
    "sorted-set",
    "geo",
    "hyperloglog",
    "stream",
    "array",
    "json",
    "bf",
    "cf",
    "cms",
    "topk",
    "tdigest",
    "timeseries",
    "vectorset",
    "recipes",
];

const EXTREMES: &str = "|0|-0|-1|-2|255|65536|2147483647|2147483648|-2147483648|4294967295|4294967296|\
    9223372036854775807|9223372036854775806|-9223372036854775808|-9223372036854775807|4611686018427387904|\
    -4611686018427387904|9223372036854775|-9223372036854775|281474976710655|18446744073709551615|\
    18446744073709551616|inf|-inf|nan|1e308|-1e308|1e4932|5e-324|0.5|(|[|(inf|-|+|*|$|>|#|#9223372036854775807|0-0|\
    (0-0|1-*|18446744073709551615-*|18446744073709551615-18446744073709551615|\
    (18446744073709551615-18446744073709551615|i64|u64|i0|*->|\0|\r\n|é";

/// Values that a command is likely to accept for the argument of this name.
fn ordinary(name: &str) -> &'static str {
    match name {
        "group" | "consumer" | "pid" | "iid" => "a",
        "field" | "member" | "member1" | "member2" | "element" | "pivot" => "a|b|1",
        "id" | "last-id" | "lastid" | "stream-id" | "max-deleted-id" => "0|1-0|2|9-9|>|*",
        "min" | "max" | "start" | "stop" | "end" => "0|1|5|-1|-|+",
        "error_rate" | "error" | "probability" | "decay" | "quantile" => "0.01|0.999|1e-300",
        "path" => "$|.|$.a|.b|$..*|$[0]|$.a[-1]|$[?(@>0)]",
        "owner" => "a|b",
        "encoding" => "i1|u8|u63|i64",
        "pattern" => "*|#|hash*->a",
        "script" => "return KEYS|return tonumber(ARGV[1])",
        "timeout" => "0.001|1",
        _ => "0|1|2|3|50",
    }
}

fn field<'a>(map: &'a Value, name: &str) -> Option<&'a Value> {
    map.as_items()?.chunks(2).find(|pair| pair[0].as_str() == Some(name)).map(|pair| &pair[1])
}

fn text<'a>(map: &'a Value, name: &str) -> Option<&'a str> {
    field(map, name)?.as_str()
}

fn items<'a>(map: &'a Value, name: &str) -> &'a [Value] {
    field(map, name).and_then(Value::as_items).unwrap_or_default()
}

/// Whether an argument names another machine, which a test must never reach for.
fn takes_a_host(docs: &Value) -> bool {
    matches!(text(docs, "name"), Some("host" | "ip" | "host:port")) || items(docs, "arguments").iter().any(takes_a_host)
}

struct Writer<'a> {
    rng: &'a mut Rng,
    group: &'a str,
    /// How often each repeatable argument comes.
    repeats: usize,
    words: Request,
}

impl Writer<'_> {
    fn request(rng: &mut Rng, name: &str, docs: &Value) -> Request {
        let (words, repeats) = (name.split('|').map(Vec::from).collect(), rng.usize(1..=2));
        let mut writer = Writer { rng, group: text(docs, "group").unwrap(), repeats, words };
        items(docs, "arguments").iter().for_each(|argument| writer.argument(argument));
        let Writer { rng, mut words, .. } = writer;
        let place = rng.usize(1..=words.len());
        match rng.u8(..16) {
            0 => words.truncate(place),
            1 => words.insert(place, words[place - 1].clone()),
            _ => {}
        }
        words
    }

    fn argument(&mut self, docs: &Value) {
        let has = |flag| items(docs, "flags").iter().any(|it| it.as_str() == Some(flag));
        if has("optional") && self.rng.bool() {
            return;
        }
        self.words.extend(text(docs, "token").map(Vec::from));
        let parts = items(docs, "arguments");
        for _ in 0..if has("multiple") { self.repeats } else { 1 } {
            match text(docs, "type").unwrap() {
                "pure-token" => {}
                "block" => parts.iter().for_each(|part| self.argument(part)),
                "oneof" => self.rng.choice(parts).into_iter().for_each(|part| self.argument(part)),
                "key" => self.key(),
                _ => self.value(text(docs, "name").unwrap()),
            }
        }
    }

    fn key(&mut self) {
        let fits = TYPES.contains(&self.group) && self.rng.u8(..8) > 0;
        let kind = if fits { self.group } else { self.rng.choice(TYPES).copied().unwrap() };
        self.words.push(format!("{kind}{}", self.rng.u8(..5) / 2).into());
    }

    fn value(&mut self, name: &str) {
        let (count, usual) = (self.repeats.to_string(), ordinary(name));
        let (usual, odds) =
            if name.starts_with("num") { (&*count, 8) } else { (usual, if usual == "a" { 8 } else { 3 }) };
        let pool: Vec<_> = if self.rng.u8(..odds) == 0 { EXTREMES } else { usual }.split('|').collect();
        self.words.push(self.rng.choice(pool).unwrap().into());
    }
}

/// A few requests: alone, in a transaction, and from a script.
fn batch(rng: &mut Rng, name: &str, docs: &Value) -> Vec<Request> {
    let words = |words: &[&str]| words.iter().copied().map(Vec::from).collect::<Request>();
    let mut requests = vec![words(&["HELLO", if rng.bool() { "2" } else { "3" }])];
    for _ in 0..5 {
        let [alone, queued, called] = [(); 3].map(|()| Writer::request(rng, name, docs));
        let script = [words(&["EVAL", "return redis.pcall(unpack(ARGV))", "0"]), called].concat();
        requests.extend([alone, words(&["MULTI"]), queued, words(&["EXEC"]), script]);
    }
    requests
}

/// Runs the requests on fresh keys, unblocking those that block. Returns whether the server got through them.
fn survives(server: &Server, requests: &[Request]) -> std::io::Result<bool> {
    let (mut client, mut wire, started) = (server.client(), Vec::new(), Instant::now());
    let id = client.run("CLIENT ID").as_integer().unwrap().to_string();
    client.send_raw(FIXTURE.as_bytes())?;
    for _ in FIXTURE.lines() {
        assert_eq!(client.receive()?.as_error(), None);
    }
    requests.iter().for_each(|request| encode_request(request, &mut wire));
    wire.extend(b"RESET\nECHO finished\n");
    client.send_raw(&wire)?;
    while started.elapsed() < PATIENCE {
        match client.receive_within(Duration::from_millis(2)).map_err(|error| error.kind()) {
            Ok(reply) if reply.as_str() != Some("finished") => {}
            // `CLIENT KILL` may close this second connection before it is answered.
            Err(ErrorKind::TimedOut) => drop(Client::connect(server.port())?.try_call(&["CLIENT", "UNBLOCK", &id])),
            // A request may close its own connection.
            Ok(_) | Err(ErrorKind::UnexpectedEof) => return Ok(!server.log().contains("panicked")),
            Err(kind) => return Err(kind.into()),
        }
    }
    Ok(false)
}

#[test]
fn no_argument_makes_a_command_panic() {
    let setting = |name| std::env::var(name).map_or(1, |number| number.parse().unwrap());
    let start = || crate::start(&SETTINGS.split_whitespace().collect::<Vec<_>>());
    let (mut server, mut rng, mut failures) = (start(), Rng::with_seed(setting("HOSTILE_SEED")), Vec::new());
    let all = server.client().run("COMMAND DOCS");
    let commands = all.as_items().unwrap().chunks(2);
    let commands = commands.flat_map(|pair| [pair].into_iter().chain(items(&pair[1], "subcommands").chunks(2)));
    let mut commands: Vec<_> = commands.map(|pair| (pair[0].as_str().unwrap(), &pair[1])).collect();
    commands.retain(|(name, docs)| !LEFT_OUT.contains(name) && !takes_a_host(docs));
    commands.sort_by_key(|(name, _)| *name);
    for (name, docs) in &commands {
        let rounds = if items(docs, "arguments").is_empty() { 1 } else { setting("HOSTILE_ROUNDS") };
        let mut batches = (0..rounds).map(|_| batch(&mut rng, name, docs));
        if let Some(requests) = batches.find(|requests| !survives(&server, requests).unwrap_or(false)) {
            let (log, lines) = (server.log(), requests.iter().map(|request| render_command(request)));
            let complaint = &log[log.find("panicked").unwrap_or(0)..];
            failures.push(format!("{}\n{complaint}", lines.collect::<Vec<_>>().join("; ")));
            server = start();
        }
    }
    assert!(failures.is_empty(), "of {} commands, these failed:\n{}", commands.len(), failures.join("\n"));
}
