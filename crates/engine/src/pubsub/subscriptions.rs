//! One client's subscriptions, by topic.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use ruddle_resp::Reply;

use super::Hub;
use crate::client::{Client, Role, registration_size};
use crate::table::Topic;

#[derive(Default)]
pub struct Subscriptions {
    names: [IndexSet<Box<[u8]>, RandomState>; 3],
    any: bool,
    pub bytes: usize,
}

impl Subscriptions {
    #[inline]
    pub fn any(&self) -> bool {
        self.any
    }

    pub fn names(&self, topic: Topic) -> Vec<Box<[u8]>> {
        self.names[topic as usize].iter().cloned().collect()
    }

    /// Returns whether it is new.
    pub fn add(&mut self, topic: Topic, name: &[u8], client: &Arc<Client>, hub: &Hub) -> bool {
        let is_new = self.names[topic as usize].insert(name.into());
        if is_new {
            self.bytes += registration_size(name);
            hub.subscribe(topic, name, client);
            self.publish_count(topic, client);
        }
        is_new
    }

    pub fn remove(&mut self, topic: Topic, name: &[u8], client: &Client, hub: &Hub) {
        if self.names[topic as usize].swap_remove(name) {
            self.bytes -= registration_size(name);
            hub.unsubscribe(topic, name, client);
            self.publish_count(topic, client);
        }
    }

    pub fn remove_all(&mut self, client: &Client, hub: &Hub) {
        for topic in [Topic::Channel, Topic::Pattern, Topic::ShardChannel] {
            for name in self.names(topic) {
                self.remove(topic, &name, client, hub);
            }
        }
    }

    /// The shard channels that the hub has closed.
    pub fn lost_channels(&self, client: &Client, hub: &Hub) -> Vec<Box<[u8]>> {
        let mut names = self.names(Topic::ShardChannel);
        names.retain(|name| !hub.has_shard_subscriber(name, client));
        names
    }

    /// The count that confirmations carry. Channels and patterns share theirs.
    fn count(&self, topic: Topic) -> usize {
        let [channels, patterns, shard_channels] = &self.names;
        if topic == Topic::ShardChannel { shard_channels.len() } else { channels.len() + patterns.len() }
    }

    fn publish_count(&mut self, topic: Topic, client: &Client) {
        self.any = self.names.iter().any(|names| !names.is_empty());
        client.set_role(Role::Subscriber, self.any);
        client.activity.subscriptions[topic as usize].store(self.names[topic as usize].len(), Relaxed);
    }

    pub fn confirm(&self, command: &[u8], name: Option<&[u8]>, topic: Topic, reply: &mut Reply) {
        reply.push(3);
        reply.bulk(command.to_ascii_lowercase());
        reply.bulk_or_null(name);
        reply.count(self.count(topic));
    }
}
