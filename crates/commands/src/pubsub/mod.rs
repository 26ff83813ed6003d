//! Publishing and subscribing.

mod events;
mod hub;

use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use ruddle_resp::Reply;
use ruddle_text::Glob;
use ruddle_topology::cluster::Published;

use crate::engine::{Caller, Client, registration_size};
use crate::prelude::*;
pub use events::Message;
pub use hub::{Hub, Topic};

pub fn commands() -> Vec<Spec> {
    use Topic::{Channel, Pattern, ShardChannel};
    let open = PUBSUB | LOADING | STALE;
    let leave = open | NOSCRIPT | SUBSCRIBER;
    let join = leave | DENYOOM;
    let subcommands = vec![
        Spec::new("pubsub|channels", -2, open, |cx, args| channels(cx, args, Channel)).doc(
            "2.8.0",
            "[pattern]",
            "Lists the channels that have subscribers.",
        ),
        Spec::new("pubsub|shardchannels", -2, open, |cx, args| channels(cx, args, ShardChannel)).doc(
            "7.0.0",
            "[pattern]",
            "Lists the shard channels that have subscribers.",
        ),
        Spec::new("pubsub|numsub", -2, open, |cx, args| numsub(cx, args, Channel)).doc(
            "2.8.0",
            "[channel ...]",
            "Counts the subscribers of each channel.",
        ),
        Spec::new("pubsub|shardnumsub", -2, open, |cx, args| numsub(cx, args, ShardChannel)).doc(
            "7.0.0",
            "[shardchannel ...]",
            "Counts the subscribers of each shard channel.",
        ),
        Spec::new("pubsub|numpat", 2, open, numpat).doc("2.8.0", "", "Counts the patterns that have subscribers."),
        Spec::help("pubsub|help", "6.2.0"),
    ];
    vec![
        Spec::new("subscribe", -2, join, |cx, args| subscribe(cx, args, Channel)).doc(
            "2.0.0",
            "channel ...",
            "Receives the messages of channels.",
        ),
        Spec::new("psubscribe", -2, join, |cx, args| subscribe(cx, args, Pattern)).doc(
            "2.0.0",
            "pattern ...",
            "Receives the messages of all channels that match patterns.",
        ),
        Spec::new("ssubscribe", -2, join, |cx, args| subscribe(cx, args, ShardChannel)).keys(1, -1, 1, NOT_KEY).doc(
            "7.0.0",
            "shardchannel ...",
            "Receives the messages of shard channels.",
        ),
        Spec::new("unsubscribe", -1, leave, |cx, args| unsubscribe(cx, args, Channel)).doc(
            "2.0.0",
            "[channel ...]",
            "Leaves some channels, or all.",
        ),
        Spec::new("punsubscribe", -1, leave, |cx, args| unsubscribe(cx, args, Pattern)).doc(
            "2.0.0",
            "[pattern ...]",
            "Leaves some patterns, or all.",
        ),
        Spec::new("sunsubscribe", -1, leave, |cx, args| unsubscribe(cx, args, ShardChannel))
            .keys(1, -1, 1, NOT_KEY)
            .doc("7.0.0", "[shardchannel ...]", "Leaves some shard channels, or all."),
        Spec::new("publish", 3, open | FAST, |cx, args| publish(cx, args, Channel)).peers(Peers::ALL).doc(
            "2.0.0",
            "channel message",
            "Sends a message to the subscribers of a channel.",
        ),
        Spec::new("spublish", 3, open | FAST, |cx, args| publish(cx, args, ShardChannel))
            .peers_by(Peers::ALL, |_, replica| replica.skips_unless_among(Peers::redis(7, 0)))
            .key(1, NOT_KEY)
            .doc("7.0.0", "shardchannel message", "Sends a message to the subscribers of a shard channel."),
        Spec::container("pubsub", subcommands).doc("2.8.0", "", "Inspects channels and their subscribers."),
    ]
}

/// One client's subscriptions, by topic.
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

    /// The count that confirmations carry. Channels and patterns share theirs.
    fn count(&self, topic: Topic) -> usize {
        let [channels, patterns, shard_channels] = &self.names;
        if topic == Topic::ShardChannel { shard_channels.len() } else { channels.len() + patterns.len() }
    }

    fn publish_count(&mut self, topic: Topic, client: &Client) {
        self.any = self.names.iter().any(|names| !names.is_empty());
        client.activity.subscriptions[topic as usize].store(self.names[topic as usize].len(), Relaxed);
    }

    fn confirm(&self, command: &[u8], name: Option<&[u8]>, topic: Topic, reply: &mut Reply) {
        reply.push(3);
        reply.bulk(command.to_ascii_lowercase());
        reply.bulk_or_null(name);
        reply.count(self.count(topic));
    }

    /// Tells the client of the shard channels that the hub has closed, as if it had left them.
    #[cold]
    pub fn leave_lost_channels(&mut self, client: &Client, hub: &Hub, reply: &mut Reply) {
        let topic = Topic::ShardChannel;
        let lost = self.names[topic as usize].iter().filter(|name| !hub.has_shard_subscriber(name, client));
        let lost: Vec<_> = lost.cloned().collect();
        client.drain_inbox(reply);
        for name in lost {
            self.names[topic as usize].swap_remove(&name);
            self.bytes -= registration_size(&name);
            self.confirm(b"sunsubscribe", Some(&name), topic, reply);
        }
        self.publish_count(topic, client);
    }
}

impl Context<'_> {
    pub(crate) fn unsubscribe_all(&mut self) {
        for topic in [Topic::Channel, Topic::Pattern, Topic::ShardChannel] {
            for name in std::mem::take(&mut self.session.subscriptions.names[topic as usize]) {
                self.session.subscriptions.bytes -= registration_size(&name);
                self.engine.pubsub.unsubscribe(topic, &name, &self.session.client);
            }
            self.note_subscriptions(topic);
        }
    }

    fn note_subscriptions(&mut self, topic: Topic) {
        self.session.subscriptions.publish_count(topic, &self.session.client);
        self.bound_reply();
    }

    fn confirm(&mut self, command: &[u8], name: Option<&[u8]>, topic: Topic) {
        self.note_subscriptions(topic);
        self.session.subscriptions.confirm(command, name, topic, self.reply);
    }
}

fn subscribe(cx: &mut Context, args: Args, topic: Topic) -> Result {
    if topic == Topic::ShardChannel && cx.caller != Caller::Client {
        return Err(Error::new("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
    }
    for &name in &args[1..] {
        if cx.session.subscriptions.names[topic as usize].insert(name.into()) {
            cx.session.subscriptions.bytes += registration_size(name);
            cx.engine.pubsub.subscribe(topic, name, &cx.session.client);
            cx.recheck_subscription(topic, name);
        }
        cx.confirm(args[0], Some(name), topic);
    }
    Ok(())
}

fn unsubscribe(cx: &mut Context, args: Args, topic: Topic) -> Result {
    let names: Vec<Box<[u8]>> = match &args[1..] {
        [] => cx.session.subscriptions.names[topic as usize].iter().cloned().collect(),
        named => named.iter().map(|&name| name.into()).collect(),
    };
    if names.is_empty() {
        cx.confirm(args[0], None, topic);
    }
    for name in &names {
        if cx.session.subscriptions.names[topic as usize].swap_remove(name) {
            cx.session.subscriptions.bytes -= registration_size(name);
            cx.engine.pubsub.unsubscribe(topic, name, &cx.session.client);
        }
        // Messages that got in before must not follow the confirmation. Inside EXEC they cannot come before it.
        if cx.caller == Caller::Client {
            cx.session.client.drain_inbox(cx.reply);
        }
        cx.confirm(args[0], Some(name), topic);
    }
    Ok(())
}

fn publish(cx: &mut Context, args: Args, topic: Topic) -> Result {
    let (hub, channel, payload) = (&cx.engine.pubsub, args[1], args[2]);
    let receivers = if cx.caller == Caller::Client {
        hub.publish(topic, channel, payload, cx.engine, &cx.settings.client_output_buffer_limit)
    } else {
        cx.outbox.push(Message { topic, channel: channel.to_vec(), payload: payload.to_vec() });
        hub.reach(topic, channel)
    };
    if let Some(mut cluster) = cx.engine.cluster() {
        cluster.publish(Published { channel, message: payload, is_sharded: topic == Topic::ShardChannel });
    } else {
        cx.db.replicate(args);
    }
    cx.reply.count(receivers);
    Ok(())
}

fn channels(cx: &mut Context, args: Args, topic: Topic) -> Result {
    let pattern = match args[2..] {
        [] => Glob::new(b"*"),
        [pattern] => Glob::new(pattern),
        _ => return Err(Error::bad_subcommand(args)),
    };
    let (start, mut count) = (cx.reply.defer(), 0);
    cx.engine.pubsub.names(topic, |name| {
        if pattern.matches_everything() || pattern.matches(name) {
            cx.reply.bulk(name);
            count += 1;
        }
    });
    cx.reply.finish_array(start, count);
    Ok(())
}

fn numsub(cx: &mut Context, args: Args, topic: Topic) -> Result {
    cx.reply.array(args[2..].len() * 2);
    for channel in &args[2..] {
        cx.reply.bulk(channel);
        cx.reply.count(cx.engine.pubsub.subscriber_count(topic, channel));
    }
    Ok(())
}

fn numpat(cx: &mut Context, _: Args) -> Result {
    cx.reply.count(cx.engine.pubsub.count(Topic::Pattern));
    Ok(())
}
