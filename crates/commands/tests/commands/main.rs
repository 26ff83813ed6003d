//! What the engine does that no client can see.

mod log;
mod upkeep;

use ruddle_commands::engine::{Engine, Host, Stop};
use ruddle_config::Settings;

struct NoHost;

impl Host for NoHost {
    fn stop(&self, reason: Stop) {
        panic!("the engine stopped: {reason:?}");
    }
}

fn engine(settings: Settings) -> Engine {
    Engine::new(settings, ruddle_types::Registry::EMPTY, Box::new(NoHost), |work| work())
}
