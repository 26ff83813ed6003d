//! Who is subscribed to what, and delivery.
//!
//! A message is delivered under the lock of its channel's stripe, so all subscribers see one channel's messages in
//! one order. The locks are taken in the order stripes (ascending), patterns, inbox.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use parking_lot::{Mutex, MutexGuard, RwLock};
use ruddle_resp::{Protocol, Reply};
use ruddle_types::table::KeyHash;
use smallvec::SmallVec;

use crate::client::Client;
use crate::patterns::PatternMap;
use crate::table::Topic;

const STRIPES: usize = 64;

#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub topic: Topic,
    pub channel: &'a [u8],
    pub payload: &'a [u8],
}

type Subscribers = IndexMap<u64, Arc<Client>, RandomState>;
type Channels = HashMap<Box<[u8]>, Subscribers>;

#[derive(Default)]
struct Stripe {
    channels: Channels,
    shard_channels: Channels,
}

impl Stripe {
    fn channels(&mut self, topic: Topic) -> &mut Channels {
        if topic == Topic::ShardChannel { &mut self.shard_channels } else { &mut self.channels }
    }
}

pub struct Hub {
    stripes: Box<[Mutex<Stripe>]>,
    patterns: RwLock<PatternMap<Subscribers>>,
    /// By topic, how many names the stripes have.
    counts: [AtomicUsize; 3],
}

impl Hub {
    pub(crate) fn new() -> Self {
        let stripes = (0..STRIPES).map(|_| Mutex::default()).collect();
        Self { stripes, patterns: RwLock::default(), counts: Default::default() }
    }

    fn stripe(&self, channel: &[u8]) -> &Mutex<Stripe> {
        &self.stripes[stripe_of(channel)]
    }

    pub(crate) fn subscribe(&self, topic: Topic, name: &[u8], client: &Arc<Client>) {
        let add = |subscribers: &mut Subscribers| subscribers.insert(client.id, Arc::clone(client));
        if topic == Topic::Pattern {
            add(self.patterns.write().get_or_insert(name, Subscribers::default()));
        } else {
            add(self.stripe(name).lock().channels(topic).entry(name.into()).or_insert_with(|| {
                self.counts[topic as usize].fetch_add(1, Relaxed);
                Subscribers::default()
            }));
        }
    }

    /// Once this returns, no more messages for the subscription enter the client's inbox.
    pub(crate) fn unsubscribe(&self, topic: Topic, name: &[u8], client: &Client) {
        let was_last = |subscribers: &mut Subscribers| {
            subscribers.swap_remove(&client.id);
            subscribers.is_empty()
        };
        if topic == Topic::Pattern {
            let mut patterns = self.patterns.write();
            if patterns.get_mut(name).is_some_and(was_last) {
                patterns.remove(name);
            }
        } else {
            let mut stripe = self.stripe(name).lock();
            if stripe.channels(topic).get_mut(name).is_some_and(was_last) {
                stripe.channels(topic).remove(name);
                self.counts[topic as usize].fetch_sub(1, Relaxed);
            }
        }
    }

    /// Drops all subscribers of the chosen shard channels. Their connections tell them.
    pub fn close_shard_channels(&self, chosen: impl Fn(&[u8]) -> bool) {
        for stripe in &self.stripes {
            for (_, subscribers) in stripe.lock().shard_channels.extract_if(|name, _| chosen(name)) {
                self.counts[Topic::ShardChannel as usize].fetch_sub(1, Relaxed);
                subscribers.values().for_each(|client| client.note_lost_channels());
            }
        }
    }

    pub fn has_shard_subscriber(&self, channel: &[u8], client: &Client) -> bool {
        self.stripe(channel).lock().shard_channels.get(channel).is_some_and(|all| all.contains_key(&client.id))
    }

    pub fn for_each_subscription(&self, mut visit: impl FnMut(Topic, &[u8], &Client)) {
        let mut visit_all = |topic, name: &[u8], subscribers: &Subscribers| {
            subscribers.values().for_each(|client| visit(topic, name, client))
        };
        for stripe in &self.stripes {
            for topic in [Topic::Channel, Topic::ShardChannel] {
                stripe
                    .lock()
                    .channels(topic)
                    .iter()
                    .for_each(|(name, subscribers)| visit_all(topic, name, subscribers));
            }
        }
        self.patterns.read().iter().for_each(|(name, subscribers)| visit_all(Topic::Pattern, name, subscribers));
    }

    /// Visits each group of subscribers that a message reaches, with the pattern that it is reached by.
    fn audience(
        &self,
        stripe: &mut Stripe,
        topic: Topic,
        channel: &[u8],
        mut visit: impl FnMut(Option<&[u8]>, &Subscribers),
    ) -> usize {
        let mut count = 0;
        if let Some(subscribers) = stripe.channels(topic).get(channel) {
            visit(None, subscribers);
            count += subscribers.len();
        }
        if topic == Topic::Channel {
            self.patterns.read().for_each_match(channel, |name, subscribers| {
                visit(Some(name), subscribers);
                count += subscribers.len();
            });
        }
        count
    }

    /// How many deliveries a message would make.
    pub fn reach(&self, topic: Topic, channel: &[u8]) -> usize {
        self.audience(&mut self.stripe(channel).lock(), topic, channel, |_, _| {})
    }

    /// Locks channels, so that no other message on them comes between those that are delivered under the lock.
    pub(crate) fn lock<'a>(&self, channels: impl Iterator<Item = &'a [u8]>) -> LockedChannels<'_> {
        let mut numbers: SmallVec<[usize; 8]> = channels.map(stripe_of).collect();
        numbers.sort_unstable();
        numbers.dedup();
        let stripes = numbers.iter().map(|&number| (number, self.stripes[number].lock())).collect();
        LockedChannels { hub: self, stripes }
    }

    /// The names that have subscribers.
    pub fn names(&self, topic: Topic, mut visit: impl FnMut(&[u8])) {
        if topic == Topic::Pattern {
            return self.patterns.read().iter().for_each(|(name, _)| visit(name));
        }
        self.stripes.iter().for_each(|stripe| stripe.lock().channels(topic).keys().for_each(|name| visit(name)));
    }

    /// How many names have subscribers.
    pub fn count(&self, topic: Topic) -> usize {
        match topic {
            Topic::Pattern => self.patterns.read().len(),
            _ => self.counts[topic as usize].load(Relaxed),
        }
    }

    pub fn subscriber_count(&self, topic: Topic, channel: &[u8]) -> usize {
        self.stripe(channel).lock().channels(topic).get(channel).map_or(0, IndexMap::len)
    }
}

pub(crate) struct LockedChannels<'h> {
    hub: &'h Hub,
    /// In the order of their numbers.
    stripes: SmallVec<[(usize, MutexGuard<'h, Stripe>); 8]>,
}

impl LockedChannels<'_> {
    /// Gives `push` each subscriber with its encoding of the message, and returns how many they were.
    pub fn deliver(&mut self, message: Message, mut push: impl FnMut(&Client, &[u8])) -> usize {
        let Message { topic, channel, payload } = message;
        let place = self.stripes.binary_search_by_key(&stripe_of(channel), |(number, _)| *number);
        let (_, stripe) = &mut self.stripes[place.expect("the channel is locked")];
        self.hub.audience(stripe, topic, channel, |pattern, subscribers| {
            let mut frames = [Reply::new(Protocol::Resp2), Reply::new(Protocol::Resp3)];
            for client in subscribers.values() {
                let frame = &mut frames[client.protocol() as usize];
                if frame.is_empty() {
                    encode(frame, topic, pattern, channel, payload);
                }
                push(client, frame.as_bytes());
            }
        })
    }
}

fn stripe_of(channel: &[u8]) -> usize {
    KeyHash::of(channel).0 as usize % STRIPES
}

fn encode(frame: &mut Reply, topic: Topic, pattern: Option<&[u8]>, channel: &[u8], payload: &[u8]) {
    frame.buffer().reserve(pattern.map_or(0, <[u8]>::len) + channel.len() + payload.len() + 96);
    frame.push(3 + usize::from(pattern.is_some()));
    match pattern {
        Some(pattern) => [b"pmessage", pattern].into_iter().for_each(|part| frame.bulk(part)),
        None => frame.bulk(if topic == Topic::ShardChannel { "smessage" } else { "message" }),
    }
    frame.bulk(channel);
    frame.bulk(payload);
}
