//! Locks, cache fills and ids under races and restarts. Their replies are in the transcripts.

mod cache;
#[cfg(target_os = "linux")]
mod clocks;
mod eviction;
mod ids;
mod locks;
mod notify;
mod roles;
mod slots;

use std::path::Path;

use ruddle_testkit::transcript::{self, Target};
use ruddle_testkit::{Client, Server, Value};

/// Every write is in the AOF before its reply, so the server may be killed at any time.
fn start_logging(dir: &Path, arguments: &[&str]) -> Server {
    Server::start_in(crate::RUDDLE, dir, &[&["--appendonly", "yes", "--appendfsync", "no"], arguments].concat())
        .unwrap()
}

/// The value and the token of a `CACHE.GET`.
#[track_caller]
fn value_and_token(reply: &Value) -> [Option<String>; 2] {
    let Some([value, token]) = reply.as_items() else { panic!("CACHE.GET answered {reply:?}") };
    [value, token].map(|text| text.as_str().map(str::to_owned))
}

#[track_caller]
fn lease(client: &mut Client, key: &str) -> String {
    let [_, token] = value_and_token(&client.run(&format!("CACHE.GET {key} LEASE 600000 REFRESH 6000000")));
    token.expect("nobody else has the lease")
}

#[test]
fn the_examples_of_the_manual_run() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("recipes.md");
    std::fs::write(&file, transcript::from_markdown(include_str!("../../../docs/recipes.md"))).unwrap();
    let report = transcript::replay(&[file], Target::Ruddle(Path::new(crate::RUDDLE)));
    assert!(report.failures.is_empty() && report.cases > 20, "\n{report}");
}
