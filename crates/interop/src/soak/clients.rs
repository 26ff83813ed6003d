//! Clients that behave. Each must get one reply for each request, in time, and never be disconnected.

use std::io::ErrorKind;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use ruddle_resp::value::encode_request;
use ruddle_testkit::transcript::{render, render_command};
use ruddle_testkit::{Client, Value};

use super::node::Node;
use super::run::{HANG, Run};
use super::{families, probes, strings, vanish};
use crate::differential::families::{ALL, Family};
use crate::differential::{one_in, pick, rounds_of};

pub type Work = fn(&Run, &Node, Rng) -> Result<()>;

/// The clients of a server that takes writes: who they are, how many, and what they do.
pub const CROWD: &[(&str, usize, Work)] = &[
    ("a client", 10, |run, node, rng| talk(run, node, ALL, rng)),
    ("a busy client", 14, |run, node, rng| talk(run, node, families::BUSY, rng)),
    ("a searching client", 3, |run, node, rng| talk(run, node, families::SEARCHING, rng)),
    ("a waiting client", 16, |run, node, rng| talk(run, node, families::WAITING, rng)),
    ("a listener", 3, listen),
    ("a writer of long strings", 3, |run, node, rng| strings::churn(run, node, true, rng)),
    ("a vanishing client", 6, vanish::keep_vanishing),
    ("a racer of scripts", 3, probes::race_scripts),
    ("a keeper of a long queue", 1, probes::turn_queue),
    ("a reader of cursors", 1, probes::page),
    ("a feeder of time series", 1, |run, node, rng| talk(run, node, families::COMPACTING, rng)),
];

const ROUND_SIZE: usize = 100;

const GREETINGS: &[&[&str]] = &[
    &[],
    &["SELECT 1"],
    &["HELLO 3"],
    &["HELLO 3", "CLIENT TRACKING ON"],
    &["HELLO 3", "CLIENT TRACKING ON BCAST PREFIX lock: PREFIX hash: NOLOOP"],
];

const SUBSCRIPTIONS: &[&str] = &[
    "SUBSCRIBE news:0 news:1 __keyevent@0__:evicted __keyevent@0__:expired __keyevent@0__:hexpired",
    "PSUBSCRIBE news:* __keyspace@?__:queue:1*",
    "SSUBSCRIBE news:2",
];

pub fn words(command: &str) -> Vec<Vec<u8>> {
    command.split(' ').map(Vec::from).collect()
}

pub fn wire(requests: &[Vec<Vec<u8>>]) -> Vec<u8> {
    let mut wire = Vec::new();
    requests.iter().for_each(|words| encode_request(words, &mut wire));
    wire
}

/// A connection on which one command has succeeded.
pub fn connect(run: &Run, node: &Node, command: &str) -> Result<Client> {
    let mut client = node.connect()?;
    let reply = exchange(run, &mut client, &[words(command)])?;
    ensure!(reply.as_error().is_none(), "{command}: {}", render(&reply));
    Ok(client)
}

/// Whether an error is one that any request may meet in a soak.
pub fn is_refusal(error: &[u8]) -> bool {
    error.starts_with(b"OOM") || error.starts_with(b"LOADING")
}

/// Endless rounds without most of the commands on whole databases, which would keep the data from building up.
pub fn rounds(run: &Run, families: &'static [&Family], mut rng: Rng) -> Result<impl FnMut() -> Vec<Vec<Vec<u8>>>> {
    let mut rounds = rounds_of(families, ROUND_SIZE, rng.u64(..))?;
    Ok(move || {
        let mut round = rounds.next().expect("the rounds are endless");
        round.retain(|words| match &words[0].to_ascii_uppercase()[..] {
            b"FLUSHALL" | b"FLUSHDB" => false,
            b"SWAPDB" | b"KEYS" => one_in(&mut rng, 30),
            b"TS.CREATERULE" => run.allows_rules(),
            _ => true,
        });
        round
    })
}

/// Sends random commands, alone and in pipelines. Half of these clients keep one connection for the whole soak.
pub fn talk(run: &Run, node: &Node, families: &'static [&Family], mut rng: Rng) -> Result<()> {
    let (mut next_round, mut client, reconnects) = (rounds(run, families, rng.fork())?, node.connect()?, rng.bool());
    run.repeat(|| {
        if one_in(&mut rng, 20) {
            if reconnects {
                client = node.connect()?;
            }
            let greeting = ["RESET"].iter().chain(*pick(&mut rng, GREETINGS));
            exchange(run, &mut client, &greeting.map(|command| words(command)).collect::<Vec<_>>())?;
        }
        for pipeline in next_round().chunks(*pick(&mut rng, &[1, 4, 16, 16, 200])) {
            run.pace();
            exchange(run, &mut client, pipeline)?;
        }
        // Unlike ECHO, this is answered while a replica loads.
        let marker = format!("n{}", rng.u64(..));
        let last = exchange(run, &mut client, &[words(&format!("CLIENT SETNAME {marker}")), words("CLIENT GETNAME")])?;
        ensure!(last.as_str() == Some(&marker), "the replies are out of step: {:.200}", render(&last));
        Ok(())
    })
}

/// Gives the last reply.
pub fn exchange(run: &Run, client: &mut Client, requests: &[Vec<Vec<u8>>]) -> Result<Value> {
    client.send_raw(&wire(requests)).context("the server takes no requests")?;
    let mut last = Value::Null;
    for words in requests {
        last = reply(run, client).with_context(|| format!("{:.300}", render_command(words)))?;
    }
    run.count("requests", requests.len());
    Ok(last)
}

/// The next reply, past any invalidations.
pub fn reply(run: &Run, client: &mut Client) -> Result<Value> {
    let deadline = run.now() + HANG;
    while run.now() < deadline {
        match client.receive() {
            Ok(Value::Push(items)) if items[0].as_str() == Some("invalidate") => run.count("invalidations", 1),
            Ok(reply) if has_internal_error(&reply) => bail!("{:.300}", render(&reply)),
            Err(error) if error.kind() == ErrorKind::TimedOut => {}
            reply => return Ok(reply?),
        }
    }
    bail!("no reply in {HANG:?}")
}

fn has_internal_error(reply: &Value) -> bool {
    match reply.as_error() {
        Some(text) => String::from_utf8_lossy(text).contains("internal error"),
        None => reply.as_items().is_some_and(|items| items.iter().any(has_internal_error)),
    }
}

/// Subscribes or monitors for a while, again and again on one connection.
pub fn listen(run: &Run, node: &Node, mut rng: Rng) -> Result<()> {
    let mut client = node.connect()?;
    run.repeat(|| {
        let (what, command, span_ms) = match one_in(&mut rng, 30) {
            true => ("monitored commands", "MONITOR", 20),
            false => ("messages", *pick(&mut rng, SUBSCRIPTIONS), rng.u64(..1000)),
        };
        client.send_raw(&wire(&[words(&format!("HELLO {}", rng.u8(2..=3))), words(command)]))?;
        thread::sleep(Duration::from_millis(span_ms));
        client.send(&["RESET"])?;
        loop {
            let heard = reply(run, &mut client).context(command)?;
            match heard.as_items().and_then(<[_]>::first).unwrap_or(&heard).as_str() {
                Some("RESET") => return Ok(()),
                Some(text) if text.ends_with("message") || text.ends_with('"') => run.count(what, 1),
                _ => {}
            }
        }
    })
}
