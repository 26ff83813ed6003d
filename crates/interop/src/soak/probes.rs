//! Clients that check their replies, and so also show that a feature was at work.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use ruddle_testkit::transcript::render;
use ruddle_testkit::{Client, Value};

use super::clients::{self, exchange, is_refusal, wire, words};
use super::node::Node;
use super::run::Run;
use crate::differential::{one_in, pick};

pub const SIDE_BY_SIDE: &str = "pairs of writers ran side by side";
pub const ATOMIC_READS: &str = "atomic reads checked";
pub const COMPRESSED: &str = "reads in compressed lists checked";
pub const READ_CURSORS: &str = "cursors read to the end";
pub const ABANDONED_CURSORS: &str = "cursors abandoned";

/// No other client uses this database, and none swaps it.
const SELECT: &str = "SELECT 4";

/// Gives all its keys a new stamp, with pauses. It returns the process's CPU time before and after, in microseconds.
const STAMP: &str = "--!declared-keys-only
    local start = os.clock()
    for i, key in ipairs(KEYS) do
        redis.call('SET', key, ARGV[1] .. start)
        repeat until os.clock() > start + i * ARGV[2] / 1e6
    end
    return {start * 1e6, os.clock() * 1e6}";

/// Reads keys that it has not declared, too.
const READ_STAMPS: &str = "#!lua flags=no-writes
    local stamps = {redis.call('GET', KEYS[1])}
    for i, key in ipairs(ARGV) do stamps[i + 1] = redis.call('GET', key) end
    return stamps";

const REPEATS: usize = 4;

/// Two scripts write a row of keys each while a third reads one. It must find no row half written.
pub fn race_scripts(run: &Run, node: &Node, mut rng: Rng) -> Result<()> {
    let connect = || clients::connect(run, node, SELECT);
    let mut clients = [connect()?, connect()?, connect()?];
    run.repeat(|| {
        thread::sleep(Duration::from_millis(rng.u64(..100)));
        let (row, pause_us) = (rng.u8(..4), if one_in(&mut rng, 15) { 1000 } else { 0 });
        let keys = |row| format!("row:{row}:a row:{row}:b row:{row}:c");
        let requests = [
            eval(STAMP, &format!("3 {} {} {pause_us}", keys(row), rng.u64(..))),
            eval(STAMP, &format!("3 {} {} {pause_us}", keys(row + 1), rng.u64(..))),
            eval(READ_STAMPS, &format!("1 {}", keys(row))),
        ];
        // A script runs alone for the first time on each thread, and after any new script has been loaded.
        for (client, request) in clients.iter_mut().zip(requests) {
            client.send_raw(&wire(&vec![request; REPEATS]))?;
        }
        let mut replies = [const { Vec::new() }; 3];
        for (client, replies) in clients.iter_mut().zip(&mut replies) {
            for _ in 0..REPEATS {
                replies.extend(items(clients::reply(run, client)?)?);
            }
        }
        let [spans, other_spans, reads] = replies;
        let overlaps = |one: &&Vec<Value>| other_spans.iter().any(|other| one[0] < other[1] && other[0] < one[1]);
        run.count(SIDE_BY_SIDE, spans.iter().filter(overlaps).count());
        for stamps in reads {
            // Eviction may take any of them.
            let found: Vec<_> = stamps.iter().filter_map(Value::as_str).collect();
            ensure!(found.iter().all(|stamp| *stamp == found[0]), "a script read the stamps {found:?}");
            run.count(ATOMIC_READS, usize::from(found.len() > 1));
        }
        Ok(())
    })
}

/// Keeps a queue of numbered jobs, rewrites one in the middle, and returns its size and some jobs from there on.
const TURN_QUEUE: &str = "
    local function job(number) return number .. ARGV[3] end
    local last = tonumber((redis.call('LINDEX', KEYS[1], -1) or '0'):match('%d+'))
    for number = last + 1, last + 100 do redis.call('RPUSH', KEYS[1], job(number)) end
    redis.call('LTRIM', KEYS[1], -ARGV[1], -1)
    local length = redis.call('LLEN', KEYS[1])
    local place = ARGV[2] % length
    local number = last + 101 - length + place
    redis.call('LSET', KEYS[1], place, job(number))
    local size = redis.call('MEMORY', 'USAGE', KEYS[1], 'SAMPLES', 0)
    return {length, size, number, redis.call('LRANGE', KEYS[1], place, place + 150)}";

/// Reads inside a list that takes less than half the room of its text.
pub fn turn_queue(run: &Run, node: &Node, mut rng: Rng) -> Result<()> {
    let (mut client, text) = (clients::connect(run, node, SELECT)?, ":a-job".repeat(20));
    run.repeat(|| {
        thread::sleep(Duration::from_millis(rng.u64(..100)));
        let request = eval(TURN_QUEUE, &format!("1 jobs {} {} {text}", rng.u32(1900..2100), rng.u16(..)));
        let Some(facts) = items(exchange(run, &mut client, &[request])?)? else { return Ok(()) };
        let [Value::Integer(length), Value::Integer(size), Value::Integer(first), Value::Array(jobs)] = &facts[..]
        else {
            bail!("the queue's script gave {facts:?}");
        };
        for (number, job) in (*first..).zip(jobs) {
            ensure!(*job == Value::bulk(format!("{number}{text}")), "job {number} was read as {}", render(job));
        }
        run.count(COMPRESSED, usize::from(*size < length * text.len() as i64 / 2));
        Ok(())
    })
}

/// Opens cursors, and reads each to its end, closes it or abandons it. No key may come twice.
pub fn page(run: &Run, node: &Node, mut rng: Rng) -> Result<()> {
    let mut client = node.connect()?;
    run.repeat(|| {
        thread::sleep(Duration::from_millis(rng.u64(..200)));
        let (index, rows) = (pick(&mut rng, &["text", "record"]), rng.u8(1..40));
        let steps = pick(&mut rng, &["", " SORTBY 1 @n", " LOAD 1 @title"]);
        let mut request = format!("FT.AGGREGATE {index} * LOAD 1 @__key{steps} WITHCURSOR COUNT {rows}");
        let mut keys = Vec::new();
        // The index may go at any time, and the cursor with it.
        while let Some((rows, cursor)) = read_page(run, &mut client, &request)? {
            for key in rows.iter().filter_map(|row| row.as_items()?.iter().skip_while(|it| !is_key_name(it)).nth(1)) {
                ensure!(!keys.contains(key), "a cursor gave {} twice", render(key));
                keys.push(key.clone());
            }
            if cursor == 0 || one_in(&mut rng, 8) {
                run.count(if cursor == 0 { READ_CURSORS } else { ABANDONED_CURSORS }, usize::from(!keys.is_empty()));
                break;
            }
            request = format!("FT.CURSOR {} {index} {cursor}", if one_in(&mut rng, 20) { "DEL" } else { "READ" });
        }
        Ok(())
    })
}

fn is_key_name(value: &Value) -> bool {
    value.as_str() == Some("__key")
}

fn read_page(run: &Run, client: &mut Client, request: &str) -> Result<Option<(Vec<Value>, i64)>> {
    let Value::Array(reply) = exchange(run, client, &[words(request)])? else { return Ok(None) };
    let [Value::Array(rows), Value::Integer(cursor)] = &reply[..] else { bail!("{request} gave {reply:?}") };
    Ok(Some((rows.clone(), *cursor)))
}

fn eval(script: &str, arguments: &str) -> Vec<Vec<u8>> {
    [vec![b"EVAL".to_vec(), script.into()], words(arguments)].concat()
}

/// `None` if the server had a reason to refuse.
fn items(reply: Value) -> Result<Option<Vec<Value>>> {
    if reply.as_error().is_some_and(is_refusal) {
        return Ok(None);
    }
    Ok(Some(reply.as_items().with_context(|| render(&reply))?.to_vec()))
}
