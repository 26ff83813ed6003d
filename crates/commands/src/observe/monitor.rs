//! `MONITOR`. A command is shown while it holds its locks, so those that conflict appear in the order they ran.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use ruddle_text::quote;

use super::secrets::redacted;
use crate::engine::{Caller, Client};
use crate::prelude::*;

pub fn row() -> Spec {
    Spec::new("monitor", 1, ADMIN | NOSCRIPT | LOADING | STALE, monitor).doc(
        "1.0.0",
        "",
        "Streams the commands that the server runs.",
    )
}

#[derive(Default)]
pub struct Monitors {
    clients: Mutex<Vec<Arc<Client>>>,
    any: AtomicBool,
}

impl Monitors {
    #[inline]
    pub fn any(&self) -> bool {
        self.any.load(Relaxed)
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Arc<Client>>)) {
        let mut clients = self.clients.lock();
        change(&mut clients);
        self.any.store(!clients.is_empty(), Relaxed);
    }
}

fn monitor(cx: &mut Context, _: Args) -> Result {
    if cx.caller != Caller::Client {
        return Err(Error::new("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    let client = &cx.session.client;
    if !client.activity.is_monitor.swap(true, Relaxed) {
        cx.engine.observers.monitors.change(|clients| clients.push(Arc::clone(client)));
    }
    cx.reply.ok();
    Ok(())
}

impl Context<'_> {
    pub(crate) fn stop_monitoring(&self) {
        let client = &self.session.client;
        if client.activity.is_monitor.swap(false, Relaxed) {
            self.engine.observers.monitors.change(|clients| clients.retain(|other| other.id != client.id));
        }
    }

    #[cold]
    pub(crate) fn show_to_monitors(&self, spec: &Spec, args: Args) {
        let peer = &self.session.client.peer;
        let source = match self.caller {
            _ if spec.flags.contains(ADMIN) => return,
            // A blocked command was shown when it arrived.
            Caller::Waker => return,
            Caller::Script => "lua".into(),
            _ if peer.is_unix => format!("unix:{}", peer.address.trim_end_matches(":0")),
            _ => peer.address.clone(),
        };
        let words = redacted(spec, args).map(quote).collect::<Vec<_>>().join(" ");
        // Reading the clock under the lock keeps the times in order.
        let monitors = self.engine.observers.monitors.clients.lock();
        let now = ruddle_types::since_epoch();
        let line = format!("+{}.{:06} [{} {source}] {words}\r\n", now.as_secs(), now.subsec_micros(), self.db.db());
        for monitor in monitors.iter() {
            monitor.push(line.as_bytes(), self.engine, &self.settings.client_output_buffer_limit);
        }
    }
}
