//! The clients in `MONITOR`. A command is shown while it holds its locks, so those that conflict appear in their order.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use ruddle_text::quote;

use super::outbox::Effect;
use super::{Observer, Origin, ServerContext};
use crate::args::Args;
use crate::client::Client;
use crate::table::Spec;
use crate::table::flags::ADMIN;

pub(super) struct MonitorLine {
    time: Duration,
    /// What follows the time.
    text: String,
}

#[derive(Default)]
struct State {
    clients: Vec<Arc<Client>>,
    last_time: Duration,
}

#[derive(Default)]
pub(crate) struct Monitors(Mutex<State>);

impl Monitors {
    /// Gives `push` each monitor with the encoded line.
    pub(super) fn show(&self, line: &MonitorLine, push: impl Fn(&Client, &[u8])) {
        let mut state = self.0.lock();
        // Transactions do not commit in the order in which their commands ran, yet the times must not run back.
        let time = line.time.max(state.last_time).min(ruddle_types::since_epoch());
        state.last_time = time;
        let encoded = format!("+{}.{:06} {}\r\n", time.as_secs(), time.subsec_micros(), line.text);
        for client in &state.clients {
            push(client, encoded.as_bytes());
        }
    }
}

impl ServerContext<'_> {
    pub(crate) fn start_monitoring(&self) {
        if !self.session.client.activity.is_monitor.swap(true, Relaxed) {
            let mut state = self.engine.monitors.0.lock();
            state.clients.push(Arc::clone(&self.session.client));
            self.engine.set_observer(Observer::MONITORS, true);
        }
    }

    pub(crate) fn stop_monitoring(&self) {
        if self.session.client.activity.is_monitor.swap(false, Relaxed) {
            let mut state = self.engine.monitors.0.lock();
            state.clients.retain(|other| other.id != self.session.client.id);
            self.engine.set_observer(Observer::MONITORS, !state.clients.is_empty());
        }
    }

    #[inline]
    pub fn show_to_monitors(&mut self, spec: &Spec, args: Args) {
        // A blocked command was shown when it arrived.
        let is_shown = self.origin.is_observed() && self.origin != Origin::Waiter && !spec.flags.contains(ADMIN);
        if self.engine.observers().contains(Observer::MONITORS) && is_shown {
            self.add_monitor_line(spec, args);
        }
    }

    #[cold]
    fn add_monitor_line(&mut self, spec: &Spec, args: Args) {
        let peer = &self.session.client.peer;
        let source = match self.origin {
            Origin::Script => "lua".into(),
            _ if peer.is_unix => format!("unix:{}", peer.address.trim_end_matches(":0")),
            _ => peer.address.clone(),
        };
        let words = self.engine.table.redacted(spec, args).map(quote).collect::<Vec<_>>().join(" ");
        let text = format!("[{} {source}] {words}", self.db.db());
        self.outbox.effects.push(Effect::MonitorLine(MonitorLine { time: ruddle_types::since_epoch(), text }));
    }
}
