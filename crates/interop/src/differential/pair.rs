//! A Ruddle and a Redis with the same settings, driven in step.

use std::io::{self, Write};
use std::net::Shutdown;
use std::path::Path;
use std::thread;

use anyhow::{Context, Result, ensure};
use ruddle_resp::value::encode_request;
use ruddle_testkit::transcript::render_command;
use ruddle_testkit::{Client, Server, Value};

use super::Request;
use crate::reference::Reference;

#[derive(Clone, Copy)]
pub enum Protocol {
    Resp2,
    Resp3,
}

/// The first request whose replies do not agree.
pub struct Difference {
    pub index: usize,
    pub redis: Value,
    /// Ruddle's reply, or why there was none.
    pub ruddle: io::Result<Value>,
}

impl Difference {
    /// The same difference, counted in a list that has `earlier` more requests at its start.
    pub fn after(self, earlier: usize) -> Self {
        Self { index: earlier + self.index, ..self }
    }
}

pub struct Pair<'a> {
    pub settings: &'static str,
    ruddle_program: &'a Path,
    ruddle: Server,
    redis: Server,
}

impl<'a> Pair<'a> {
    pub fn start(ruddle: &'a Path, redis: &Reference, settings: &'static str) -> Result<Self> {
        let redis = redis.start(&settings.split_whitespace().collect::<Vec<_>>())?;
        Ok(Self { settings, ruddle_program: ruddle, ruddle: start(ruddle, settings)?, redis })
    }

    pub fn redis_client(&self) -> Client {
        self.redis.client()
    }

    pub fn run_from_empty(&mut self, protocol: Protocol, requests: &[Request]) -> Result<Option<Difference>> {
        for server in [&self.ruddle, &self.redis] {
            let reply = Client::connect(server.port())?.try_call(&["FLUSHALL"])?;
            ensure!(reply == Value::simple("OK"), "FLUSHALL answered {reply:?}");
        }
        self.run(protocol, requests)
    }

    /// Sends the requests to both servers, as one pipeline on a new connection.
    pub fn run(&mut self, protocol: Protocol, requests: &[Request]) -> Result<Option<Difference>> {
        let mut wire = Vec::new();
        requests.iter().for_each(|request| encode_request(&request.words, &mut wire));
        let (mut ruddle, mut redis) = (connect(&self.ruddle, protocol)?, connect(&self.redis, protocol)?);
        let (difference, ruddle_is_gone) = thread::scope(|scope| {
            for client in [&ruddle, &redis] {
                let (mut stream, wire) = (client.stream().try_clone()?, &wire);
                // A failed write shows as a missing reply.
                scope.spawn(move || stream.write_all(wire));
            }
            read_replies(requests, &mut ruddle, &mut redis).with_context(|| crash_report(&self.redis))
        })?;
        let Some(mut difference) = difference else { return Ok(None) };
        if ruddle_is_gone {
            let log = self.ruddle.log();
            let last_words = &log[log.rfind("panicked").unwrap_or(log.len())..];
            difference.ruddle = difference.ruddle.map_err(|e| io::Error::new(e.kind(), format!("{e} {last_words}")));
            self.ruddle = start(self.ruddle_program, self.settings)?;
        }
        Ok(Some(difference))
    }
}

/// Reads on past a difference, so that no request is still running when the next round starts. Also says whether
/// Ruddle stopped answering.
fn read_replies(requests: &[Request], ruddle: &mut Client, redis: &mut Client) -> Result<(Option<Difference>, bool)> {
    let (mut first, mut ruddle_is_gone) = (None, false);
    for (index, Request { words, compare }) in requests.iter().enumerate() {
        let expected = redis.receive().with_context(|| format!("Redis did not answer {}", render_command(words)))?;
        if ruddle_is_gone {
            continue;
        }
        let actual = ruddle.receive();
        ruddle_is_gone = actual.is_err();
        if first.is_none() && !actual.as_ref().is_ok_and(|actual| compare.agree(words, &expected, actual)) {
            first = Some(Difference { index, redis: expected, ruddle: actual });
        }
    }
    // Frees the writer if Ruddle stopped reading. It fails only on a socket that is closed already.
    let _ = ruddle.stream().shutdown(Shutdown::Both);
    Ok((first, ruddle_is_gone))
}

/// A crash also loses the replies to earlier requests, so only the log names its cause.
fn crash_report(redis: &Server) -> String {
    let log = redis.log();
    let words: Vec<_> = log.lines().filter_map(|line| Some(line.strip_prefix("argv[")?.split_once(": ")?.1)).collect();
    if words.is_empty() { "Redis logs no crash".into() } else { format!("Redis crashed on {}", words.join(" ")) }
}

fn start(program: &Path, settings: &str) -> io::Result<Server> {
    Server::start(program, &settings.split_whitespace().collect::<Vec<_>>())
}

fn connect(server: &Server, protocol: Protocol) -> Result<Client> {
    let mut client = Client::connect(server.port())?;
    if matches!(protocol, Protocol::Resp3) {
        let reply = client.try_call(&["HELLO", "3"])?;
        ensure!(matches!(reply, Value::Map(_)), "HELLO 3 answered {reply:?}");
    }
    Ok(client)
}
