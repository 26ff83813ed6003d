//! Tests of the `ruddle` binary, through the protocol. One module per topic.

mod acl;
mod aggregation;
mod barrier;
mod benchmark;
mod bus;
mod cli;
mod concurrency;
mod container;
mod group;
mod hardening;
mod hostile;
mod http;
mod image;
mod json;
mod layout;
mod limits;
mod linearizable;
mod listening;
mod manual;
mod memory;
mod migrate;
mod observing;
mod persistence;
mod process;
mod recipes;
mod redis_8_types;
mod replication;
mod rounds;
mod scan;
mod script_lanes;
mod scripting;
mod search;
mod sentinel;
mod settings;
mod sketches;
mod slow_readers;
mod stalls;
mod time_series;
mod tls;
mod transcripts;
mod transport;
mod vectors;

use ruddle_testkit::{Client, Server};

const RUDDLE: &str = env!("CARGO_BIN_EXE_ruddle");

#[track_caller]
fn start(arguments: &[&str]) -> Server {
    Server::start(RUDDLE, arguments).unwrap_or_else(|error| panic!("{error}"))
}

/// Runs `work` on `count` connections at once.
fn in_parallel<T: Send>(server: &Server, count: usize, work: impl Fn(usize, Client) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> =
            (0..count).map(|number| (number, server.client())).map(|(n, c)| scope.spawn(move || work(n, c))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
