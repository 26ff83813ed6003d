//! Requests that make a run do what they would do one by one, and a slow one among them is noticed.

use std::time::{Duration, Instant};

use proptest::prelude::*;
use ruddle_config::{ByteShare, ChannelDefault, Settings};
use ruddle_engine::{Condition, Engine, Error, PauseOwner, Plugins};

use crate::Rig;

const COMMANDS: [&str; 20] = [
    "GET a",
    "GET b",
    "GET",
    "GET a b",
    "SET a 1",
    "SET b 2",
    "SET awaited 3",
    "SET watched 4",
    "SET a 5 never",
    "PTTL a",
    "CRASH-READING a",
    "MULTI",
    "EXEC",
    "DBSIZE",
    "SELECT 1",
    "CLIENT REPLY SKIP",
    "CLIENT TRACKING ON",
    "HELLO 3",
    "SUBSCRIBE c",
    "RESET",
];

/// What can keep a request from running.
#[derive(Clone, Copy, Debug)]
enum Obstacle {
    None,
    Password,
    KeyRules,
    Pause,
    ReadOnly,
    MemoryLimit,
}

impl Obstacle {
    const ALL: [Self; 5] = [Self::Password, Self::KeyRules, Self::Pause, Self::ReadOnly, Self::MemoryLimit];

    fn raise(self, engine: &Engine) {
        match self {
            Self::None | Self::MemoryLimit => {}
            Self::Password => engine.accounts.set_requirepass(b"secret"),
            Self::KeyRules => {
                engine
                    .accounts
                    .change_user(b"default", &[b"resetkeys", b"%R~a", b"%W~b"], ChannelDefault::None)
                    .unwrap();
            }
            Self::Pause => engine.pause_writes(PauseOwner::Client, Instant::now() + Duration::from_secs(3600)),
            Self::ReadOnly => engine.conditions.raise(Condition::ReadOnly, Error::new("READONLY")),
        }
    }
}

/// All that can be seen of a pipeline. Inline requests never make a run.
fn effects(commands: &[&str], obstacle: Obstacle, is_inline: bool) -> (Vec<String>, Vec<[i64; 4]>) {
    let maxmemory = ByteShare::Bytes(matches!(obstacle, Obstacle::MemoryLimit).into());
    let rig = Rig::with(Settings { maxmemory, ..Settings::default() }, Plugins::default());
    let [mut waiter, mut watcher] = rig.connect();
    waiter.send("TAKE awaited");
    watcher.send("WATCH watched");
    obstacle.raise(&rig.engine);
    let [mut client] = rig.connect();
    match is_inline {
        true => client.send_bytes(format!("{}\n", commands.join("\n")).into_bytes()),
        false => client.send(&commands.join(" ; ")),
    };
    watcher.send("MULTI ; PING ; EXEC");
    let before_sync = client.receive();
    let stats = &rig.engine.stats;
    let counts = (0..rig.engine.table.row_count()).map(|id| {
        let (row, timed) = (&stats.local().commands[id], stats.times()(id).map_or(0, |times| times.calls));
        [row.calls.get(), row.failed.get(), row.rejected.get(), timed]
    });
    (vec![before_sync, rig.sync(), client.receive(), waiter.receive(), watcher.receive()], counts.collect())
}

proptest! {
    #[test]
    fn a_run_does_what_its_requests_do_one_by_one(
        choices in prop::collection::vec((prop_oneof![3 => 0..10usize, 1 => 0..COMMANDS.len()], 1..4usize), 1..30),
        obstacle in prop_oneof![Just(Obstacle::None), prop::sample::select(&Obstacle::ALL[..])],
    ) {
        let commands: Vec<_> = choices.into_iter().flat_map(|(choice, times)| vec![COMMANDS[choice]; times]).collect();
        prop_assert_eq!(effects(&commands, obstacle, false), effects(&commands, obstacle, true));
    }
}

#[test]
fn each_obstacle_stops_a_run() {
    let commands = ["GET a", "GET a", "SET a 1", "SET a 1", "SET a 1"];
    for obstacle in Obstacle::ALL {
        assert_ne!(effects(&commands, obstacle, false).0, effects(&commands, Obstacle::None, false).0, "{obstacle:?}");
    }
}

/// The requests that the slow log says took 20 ms or more.
fn slow_requests(slower_than: i64, pipeline: &str) -> Vec<String> {
    let rig = Rig::with(Settings { slowlog_log_slower_than: slower_than, ..Settings::default() }, Plugins::default());
    let [mut client] = rig.connect();
    client.send(&format!("SET long {}", "x".repeat(5000))).send(pipeline);
    let log = rig.engine.stats.slowlog.lock();
    let slow = log.entries.iter().filter(|(_, command)| command.duration.as_millis() >= 20);
    slow.map(|(_, command)| String::from_utf8_lossy(&command.words.join(&b' ')).into_owned()).collect()
}

#[test]
fn the_slow_log_misses_no_slow_request_of_a_run() {
    for (slower_than, pipeline, named) in [
        (10_000, "LINGER a 0 ; LINGER long 21 ; LINGER b 0", "LINGER long 21"),
        (10_000, "LINGER a 0 ; LINGER b 21 ; GET c", "LINGER b 21"),
        (10_000, "LINGER a 0 ; LINGER b 21 ; LINGER c 0", "LINGER c 0"),
        (500, "LINGER a 0 ; LINGER b 21 ; LINGER c 0", "LINGER b 21"),
    ] {
        let slow = slow_requests(slower_than, pipeline);
        assert!(slow.iter().any(|request| request == named), "{pipeline}: {slow:?}");
    }
}
