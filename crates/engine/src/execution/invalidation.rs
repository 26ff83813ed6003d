//! Client-side caching: noting who reads a key, and telling them when it changes.
//!
//! A read registers, and a change invalidates, while the key's shard is locked. So every change either comes before a
//! read and is in its reply, or finds the reader registered. An invalidation goes through the client's inbox, which its
//! own task drains behind the replies already made, and so cannot overtake the reply that it concerns.
//!
//! Writers record their changes only in shards that ask for it. The first client to turn tracking on has all shards
//! ask, under the global lock, and the upkeep undoes that when the last has gone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ruddle_config::EventClasses;
use ruddle_keyspace::{Change, ChangeKind, Event, KeyChange, ShardId};

use super::outbox::Effect;
use super::{ChangeListener, Observer, Origin, ServerContext};
use crate::args::Args;
use crate::client::{Client, Tracker, TrackingMode};
use crate::table::Spec;
use crate::table::flags::*;

/// How many keys a command, or a round of upkeep, forgets at most to get back under `tracking-table-max-keys`.
const MOST_FORGOTTEN_AT_ONCE: usize = 1000;

/// A change that broadcast clients hear of at commit.
pub(super) struct Broadcast {
    key: Box<[u8]>,
    author: Option<u64>,
}

pub(super) struct Invalidation;

impl ChangeListener for Invalidation {
    /// Readers are forgotten at once, so that a later read of the same transaction registers anew.
    fn changed(&self, cx: &mut ServerContext, changes: &[Change]) {
        if !cx.engine.observers().contains(Observer::TRACKING) {
            return;
        }
        for change in changes {
            match change {
                Change::Key(change) if change.kind == ChangeKind::Modified => cx.invalidate(change),
                // Loading follows a flush, which has emptied the caches.
                Change::Key(_) => {}
                Change::Flushed(_) | Change::Swapped(..) => cx.invalidate_everything(),
            }
        }
    }
}

impl ServerContext<'_> {
    /// Registers the keys that a command has read. They are still locked, and its own changes are announced.
    #[cold]
    pub(super) fn track(&mut self, spec: &Spec, args: Args) {
        let (tracking, client) = (&self.engine.tracking, self.requester());
        // Of a script, the commands that it calls are tracked, and not the keys that it declares.
        if spec.flags.contains(READONLY)
            && !spec.flags.contains(NO_MANDATORY_KEYS)
            && client.tracker.load().as_ref().is_some_and(|tracker| self.wants_read_tracked(tracker.mode))
        {
            let is_tracking = |id| tracking.registry.read().clients.contains_key(&id);
            spec.for_each_key(args, |index, _| tracking.readers.add(args[index], client.id, is_tracking));
        }
        if self.origin == Origin::Client {
            if !spec.flags.contains(KEEPS_CACHING) {
                self.session.end_caching_exception();
            }
            self.forget_excess_keys();
        }
    }

    fn wants_read_tracked(&self, mode: TrackingMode) -> bool {
        match mode {
            TrackingMode::Broadcast => false,
            TrackingMode::Default => true,
            // What a blocked client asked for is no longer known. A needless invalidation does no harm.
            _ if self.origin == Origin::Waiter => true,
            TrackingMode::OptIn => self.session.caching_exception,
            TrackingMode::OptOut => !self.session.caching_exception,
        }
    }

    fn invalidate(&mut self, change: &KeyChange) {
        let tracking = &self.engine.tracking;
        let is_removal = change.event.class.intersects(EventClasses::EXPIRED | EventClasses::EVICTED)
            || change.event == Event::FIELDS_EXPIRED;
        let author = (!is_removal).then(|| self.requester().id);
        self.tell_readers(&change.key, &tracking.readers.take(&change.key), author);
        if !tracking.registry.read().prefixes.is_empty() {
            self.outbox.broadcasts.push(Broadcast { key: change.key.clone(), author });
        }
    }

    fn tell(&mut self, client: &Arc<Client>, tracker: &Tracker, keys: Option<&[&[u8]]>) {
        if let Some((receiver, frame)) = tracker.invalidation(client, keys) {
            self.outbox.effects.push(Effect::Invalidation(receiver, frame));
        }
    }

    fn tell_readers(&mut self, key: &[u8], readers: &[u64], author: Option<u64>) {
        if readers.is_empty() {
            return;
        }
        let registry = self.engine.tracking.registry.read();
        for (client, tracker) in readers.iter().filter_map(|&id| registry.get(id)) {
            if tracker.mode != TrackingMode::Broadcast && tracker.hears_of(client, author) {
                self.tell(client, tracker, Some(&[key]));
            }
        }
    }

    /// Gives each broadcast client one message for each of its prefixes that the transaction has changed keys under.
    pub(super) fn add_broadcasts(&mut self) {
        if self.outbox.broadcasts.is_empty() {
            return;
        }
        let (changes, registry) = (std::mem::take(&mut self.outbox.broadcasts), self.engine.tracking.registry.read());
        let mut by_prefix = BTreeMap::<_, Vec<_>>::new();
        for change in &changes {
            registry.for_each_prefix_of(&change.key, |prefix| by_prefix.entry(prefix).or_default().push(change));
        }
        for (prefix, changes) in by_prefix {
            for (client, tracker) in registry.prefixes[prefix].iter().filter_map(|&id| registry.get(id)) {
                let heard = changes.iter().filter(|change| tracker.hears_of(client, change.author));
                let keys: BTreeSet<&[u8]> = heard.map(|change| &*change.key).collect();
                if !keys.is_empty() {
                    self.tell(client, tracker, Some(&Vec::from_iter(keys)));
                }
            }
        }
    }

    /// Has every client drop its whole cache, after a change to whole databases. The transaction holds all shards.
    fn invalidate_everything(&mut self) {
        let tracking = &self.engine.tracking;
        self.engine.keyspace.free_in_background(tracking.readers.take_all());
        for (client, tracker) in tracking.registry.read().clients.values() {
            self.tell(client, tracker, None);
        }
    }

    fn forget_excess_keys(&mut self) {
        let (readers, most) = (&self.engine.tracking.readers, self.settings.tracking_table_max_keys);
        let excess = if most == 0 { 0 } else { readers.key_count().saturating_sub(most) };
        for (key, ids) in std::iter::from_fn(|| readers.take_any()).take(excess.min(MOST_FORGOTTEN_AT_ONCE)) {
            self.tell_readers(&key, &ids, None);
        }
    }

    /// The transaction holds the global lock.
    pub(crate) fn set_tracking_active(&mut self, active: bool) {
        if self.engine.observers().contains(Observer::TRACKING) != active {
            for shard in ShardId::all() {
                self.db.record_all_changes(shard, active);
            }
            self.engine.set_observer(Observer::TRACKING, active);
        }
    }

    /// Keeps the table within its limit, and spares writers the work once nobody tracks.
    pub(super) fn tidy_tracking(&mut self) {
        let tracking = &self.engine.tracking;
        self.forget_excess_keys();
        // Clients start tracking under the global lock, so the second count holds.
        if self.engine.observers().contains(Observer::TRACKING)
            && tracking.client_count() == 0
            && self.db.take_global_lock().is_ok()
            && tracking.client_count() == 0
        {
            self.set_tracking_active(false);
            self.engine.keyspace.free_in_background(tracking.readers.take_all());
        }
    }

    pub(crate) fn stop_tracking(&mut self) {
        self.session.caching_exception = false;
        if self.session.client.tracker.load().is_some() {
            self.engine.tracking.registry.write().set(&self.session.client, None);
        }
    }
}
