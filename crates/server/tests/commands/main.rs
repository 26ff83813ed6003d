//! What the engine does that no client can see.

mod log;
mod upkeep;

use std::sync::Arc;

use ruddle_config::Settings;
use ruddle_engine::{Host, Stop};
use ruddle_persist::storage::Disk;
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
