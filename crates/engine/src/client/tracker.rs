//! What one client has asked of `CLIENT TRACKING`, and how it is told.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use ruddle_resp::{Protocol, Reply};

use super::Client;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrackingMode {
    Default,
    OptIn,
    OptOut,
    Broadcast,
}

pub struct Tracker {
    pub mode: TrackingMode,
    pub skips_own_writes: bool,
    pub prefixes: BTreeSet<Vec<u8>>,
    /// The client that gets the messages in its place, with its id.
    pub redirect: Option<(u64, Weak<Client>)>,
    /// Whether a message has found that client gone.
    pub is_broken: AtomicBool,
}

impl Tracker {
    /// As `CLIENT GETREDIR` gives it.
    pub fn redirect_id(client: &Client) -> i64 {
        client.tracker.load().as_ref().map_or(-1, |tracker| tracker.redirect.as_ref().map_or(0, |(id, _)| *id as i64))
    }

    /// The flags of `CLIENT LIST`, each with whether it is set.
    pub fn flags(client: &Client) -> [(char, bool); 3] {
        let tracker = client.tracker.load();
        let is = |test: fn(&Self) -> bool| tracker.as_deref().is_some_and(test);
        [
            ('t', is(|_| true)),
            ('R', is(|it| it.is_broken.load(Relaxed))),
            ('B', is(|it| it.mode == TrackingMode::Broadcast)),
        ]
    }

    pub fn hears_of(&self, client: &Client, author: Option<u64>) -> bool {
        !self.skips_own_writes || author != Some(client.id)
    }

    /// What invalidates some keys in the cache of `client`, or all of them, and who is to get it.
    pub fn invalidation(&self, client: &Arc<Client>, keys: Option<&[&[u8]]>) -> Option<(Arc<Client>, Reply)> {
        let receiver = match &self.redirect {
            None => Arc::clone(client),
            Some((id, other)) => match other.upgrade().filter(|other| !other.activity.has_ended.load(Relaxed)) {
                Some(other) => other,
                None => return self.report_broken(client, *id),
            },
        };
        let mut frame = Reply::new(receiver.protocol());
        if frame.is_resp3() {
            frame.push(2);
            frame.bulk("invalidate");
        } else if self.redirect.is_some() && receiver.is_subscriber() {
            frame.array(3);
            frame.bulk("message");
            frame.bulk("__redis__:invalidate");
        } else {
            // In RESP2 anything else would be taken for the reply to a command.
            return None;
        }
        match keys {
            Some(keys) => frame.bulks(keys),
            None => frame.null(),
        }
        Some((receiver, frame))
    }

    fn report_broken(&self, client: &Arc<Client>, id: u64) -> Option<(Arc<Client>, Reply)> {
        self.is_broken.store(true, Relaxed);
        let mut frame = Reply::new(Protocol::Resp3);
        frame.push(2);
        frame.bulk("tracking-redir-broken");
        frame.integer(id as i64);
        (client.protocol() == Protocol::Resp3).then(|| (Arc::clone(client), frame))
    }
}
