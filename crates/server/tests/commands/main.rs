//! What the engine does that no client can see.

mod bystanders;
mod json;
mod log;
mod patterns;
mod upkeep;

use std::sync::Arc;

use ruddle_config::Settings;
use ruddle_engine::client::Peer;
use ruddle_engine::{Engine, Host, Next, Session, Stop};
use ruddle_persist::storage::Disk;
use ruddle_resp::Reply;
use ruddle_server::node::{Node, Surroundings};

struct NoHost;

impl Host for NoHost {
    fn stop(&self, reason: Stop) {
        panic!("the engine stopped: {reason:?}");
    }
}

fn node(settings: Settings) -> Node {
    let surroundings = Surroundings {
        host: Box::new(NoHost),
        run_blocking: |work| work(),
        storage: Arc::new(Disk),
        config_file: None,
    };
    Node::new(settings, surroundings).unwrap()
}

/// Runs inline commands, and returns their replies.
fn run(engine: &Engine, session: &mut Session, commands: &str) -> String {
    let (mut reply, mut input) = (Reply::default(), format!("{commands}\n").into_bytes());
    loop {
        let progress = engine.run(session, &input, &mut reply, None);
        input.drain(..progress.consumed);
        // On a slow machine, the session's turn can end between any two commands.
        if !matches!(progress.next, Next::Yield) {
            return String::from_utf8_lossy(reply.as_bytes()).into_owned();
        }
    }
}

fn sessions<const N: usize>(engine: &Engine) -> [Session; N] {
    [(); N].map(|()| engine.connect(Peer::default()).unwrap())
}
