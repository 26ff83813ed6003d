//! Clients that go away without a word, each in a state that the server has to clean up.
//!
//! One counts only if the server's `CLIENT LIST` showed it in that state just before.

use std::net::Shutdown;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use ruddle_testkit::Client;
use ruddle_testkit::transcript::render;

use super::clients::{rounds, wire, words};
use super::families;
use super::node::Node;
use super::run::Run;
use crate::differential::{one_in, pick};

/// What a line of `CLIENT LIST` shows of a state.
#[derive(Clone, Copy)]
enum Sign {
    Flag(char),
    NonZero(&'static str),
}

impl Sign {
    fn is_in(self, line: &str) -> bool {
        line.split(' ').filter_map(|field| field.split_once('=')).any(|(name, value)| match self {
            Self::Flag(flag) => name == "flags" && value.contains(flag),
            Self::NonZero(field) => name == field && value != "0",
        })
    }
}

#[derive(Clone, Copy)]
struct Way(&'static str, Sign);

/// The commands that lead to each state. `?` stands for a number that never returns.
const STATES: &[(Way, &[&str])] = &[
    (Way("in MULTI", Sign::Flag('x')), &["WATCH string:0 missing:? ; MULTI ; INCR string:0 ; RPUSH queue:0 ?"]),
    (
        Way("blocked", Sign::Flag('b')),
        &[
            "BLPOP missing:? queue:1 0 ; PING",
            "BLMOVE queue:2 queue:3 LEFT LEFT 0",
            "BZPOPMIN ranking:0 missing:? 1000",
            "XREAD BLOCK 0 STREAMS jobs:0 missing:? $ $",
            "XREADGROUP GROUP workers w0 BLOCK 0 STREAMS jobs:1 >",
            "SET string:0 ? ; WAIT 9 0",
            "SET string:0 ? ; WAITAOF 0 9 0",
            "CACHE.GET missing:? LEASE 500 ; CACHE.GET missing:? LEASE 500 WAIT 0",
        ],
    ),
    (
        Way("at a lock", Sign::Flag('b')),
        &[
            "LOCK.ACQUIRE lock:0 ? 60 WAIT 0 KEEPALIVE",
            "LOCK.ACQUIRE lock:? a 60 KEEPALIVE ; LOCK.ACQUIRE lock:? b 9 WAIT 0",
        ],
    ),
    (
        Way("subscribed", Sign::Flag('P')),
        &["SUBSCRIBE news:0 news:?", "PSUBSCRIBE news:* ?*", "HELLO 3 ; SSUBSCRIBE news:1 news:?"],
    ),
    (
        Way("tracking", Sign::Flag('t')),
        &[
            "HELLO 3 ; CLIENT TRACKING ON ; MGET string:0 missing:?",
            "HELLO 3 ; CLIENT TRACKING ON BCAST PREFIX ? PREFIX q",
        ],
    ),
];
const MID_REQUEST: Way = Way("in a request", Sign::NonZero("qbuf"));
const MID_ARRAY: Way = Way("in a long array", Sign::NonZero("omem"));
const MID_STRING: Way = Way("in a long string", Sign::NonZero("omem"));

/// So many copies of a string of 200 KB are more than the sockets hold.
const COPIES: usize = 30;

pub fn ways() -> impl Iterator<Item = &'static str> {
    STATES.iter().map(|(way, _)| *way).chain([MID_REQUEST, MID_ARRAY, MID_STRING]).map(|way| way.0)
}

pub fn keep_vanishing(run: &Run, node: &Node, mut rng: Rng) -> Result<()> {
    let mut next_round = rounds(run, families::BUSY, rng.fork())?;
    run.repeat(|| {
        let mut client = node.connect()?;
        let reply = client.try_call(&["CLIENT", "ID"])?;
        let id = reply.as_integer().with_context(|| format!("CLIENT ID gave {}", render(&reply)))?;
        let script = |text: &str| wire(&text.replace('?', &id.to_string()).split(" ; ").map(words).collect::<Vec<_>>());
        let (Way(name, sign), requests) = match rng.u32(..1000) {
            0..8 => return stop_reading(node, &mut client, id),
            8..25 => {
                let keys = " reply:?".repeat(COPIES);
                (MID_ARRAY, script(&format!("MULTI ; SETRANGE reply:? 200000 x ; MGET{keys} ; DEL reply:? ; EXEC")))
            }
            25..50 => {
                let reads = "GET reply ; ".repeat(COPIES);
                (MID_STRING, script(&format!("SETRANGE reply 200000 ? ; {reads}DEL reply")))
            }
            50..150 => {
                let mut requests = wire(&next_round());
                requests.truncate(rng.usize(1..requests.len()));
                (MID_REQUEST, requests)
            }
            _ => {
                let (way, scripts) = pick(&mut rng, STATES);
                (*way, script(pick::<&str>(&mut rng, scripts)))
            }
        };
        client.send_raw(&requests)?;
        if !one_in(&mut rng, 4) {
            thread::sleep(Duration::from_millis(rng.u64(..150)));
            let line = node.ask(&format!("CLIENT LIST ID {id}"))?;
            run.count(name, usize::from(sign.is_in(line.as_str().context("CLIENT LIST gives text")?)));
        }
        // Otherwise the socket is just closed, which resets the connection if a reply lies unread.
        match rng.u8(..8) {
            0 => _ = node.ask(&format!("CLIENT KILL ID {id}"))?,
            1 => _ = node.ask(&format!("CLIENT UNBLOCK {id}"))?,
            2 => _ = client.stream().shutdown(Shutdown::Write),
            _ => {}
        }
        Ok(())
    })
}

/// Subscribes, and is sent messages until the server gives up on it.
fn stop_reading(node: &Node, client: &mut Client, id: i64) -> Result<()> {
    let (channel, message, mut publisher) = (format!("deaf:{id}"), "x".repeat(1 << 18), node.connect()?);
    client.try_call(&["SUBSCRIBE", &channel])?;
    for _ in 0..400 {
        if publisher.try_call(&["PUBLISH", &channel, &message])?.as_integer() == Some(0) {
            return Ok(());
        }
    }
    bail!("a subscriber that is 100 MB behind is still connected")
}
