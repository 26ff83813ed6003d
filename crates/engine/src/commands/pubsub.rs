//! Publishing and subscribing.

use ruddle_text::Glob;

use ruddle_resp::peers::Peers;

use crate::args::Args;
use crate::client::Urgency;
use crate::error::{Error, Result};
use crate::execution::{Mode, Origin, Row, ServerContext};
use crate::pubsub::Message;
use crate::table::Topic;
use crate::table::flags::*;

pub fn rows() -> Vec<Row> {
    use Topic::{Channel, Pattern, ShardChannel};
    let open = PUBSUB | LOADING | STALE;
    let leave = open | NOSCRIPT | SUBSCRIBER;
    let join = leave | DENYOOM;
    let subcommands = vec![
        Row::server("pubsub|channels", -2, open, |cx, args| channels(cx, args, Channel)).doc(
            "2.8.0",
            "[pattern]",
            "Lists the channels that have subscribers.",
        ),
        Row::server("pubsub|shardchannels", -2, open, |cx, args| channels(cx, args, ShardChannel)).doc(
            "7.0.0",
            "[pattern]",
            "Lists the shard channels that have subscribers.",
        ),
        Row::server("pubsub|numsub", -2, open, |cx, args| numsub(cx, args, Channel)).doc(
            "2.8.0",
            "[channel ...]",
            "Counts the subscribers of each channel.",
        ),
        Row::server("pubsub|shardnumsub", -2, open, |cx, args| numsub(cx, args, ShardChannel)).doc(
            "7.0.0",
            "[shardchannel ...]",
            "Counts the subscribers of each shard channel.",
        ),
        Row::server("pubsub|numpat", 2, open, numpat).doc("2.8.0", "", "Counts the patterns that have subscribers."),
        Row::help("pubsub|help", "6.2.0"),
    ];
    vec![
        Row::server("subscribe", -2, join, |cx, args| subscribe(cx, args, Channel)).channels(Channel).doc(
            "2.0.0",
            "channel ...",
            "Receives the messages of channels.",
        ),
        Row::server("psubscribe", -2, join, |cx, args| subscribe(cx, args, Pattern)).channels(Pattern).doc(
            "2.0.0",
            "pattern ...",
            "Receives the messages of all channels that match patterns.",
        ),
        Row::server("ssubscribe", -2, join, |cx, args| subscribe(cx, args, ShardChannel))
            .channels(ShardChannel)
            .keys(1, -1, 1, NOT_KEY)
            .doc("7.0.0", "shardchannel ...", "Receives the messages of shard channels."),
        Row::server("unsubscribe", -1, leave, |cx, args| unsubscribe(cx, args, Channel)).doc(
            "2.0.0",
            "[channel ...]",
            "Leaves some channels, or all.",
        ),
        Row::server("punsubscribe", -1, leave, |cx, args| unsubscribe(cx, args, Pattern)).doc(
            "2.0.0",
            "[pattern ...]",
            "Leaves some patterns, or all.",
        ),
        Row::server("sunsubscribe", -1, leave, |cx, args| unsubscribe(cx, args, ShardChannel))
            .keys(1, -1, 1, NOT_KEY)
            .doc("7.0.0", "[shardchannel ...]", "Leaves some shard channels, or all."),
        Row::server("publish", 3, open | FAST | SIDE_EFFECTS | REPLAYABLE, |cx, args| publish(cx, args, Channel))
            .channel(Channel)
            .peers(Peers::ALL)
            .doc("2.0.0", "channel message", "Sends a message to the subscribers of a channel."),
        Row::server("spublish", 3, open | FAST | SIDE_EFFECTS | REPLAYABLE, |cx, args| publish(cx, args, ShardChannel))
            .channel(ShardChannel)
            .peers_by(Peers::ALL, |_, replica| replica.tries_unless_among(Peers::redis(7, 0)))
            .key(1, NOT_KEY)
            .doc("7.0.0", "shardchannel message", "Sends a message to the subscribers of a shard channel."),
        Row::container("pubsub", subcommands).doc("2.8.0", "", "Inspects channels and their subscribers."),
    ]
}

fn confirm(cx: &mut ServerContext, command: &[u8], name: Option<&[u8]>, topic: Topic) {
    // A subscriber has other output limits.
    cx.bound_reply();
    cx.session.subscriptions.confirm(command, name, topic, cx.reply);
}

fn subscribe(cx: &mut ServerContext, args: Args, topic: Topic) -> Result {
    if topic == Topic::ShardChannel && cx.origin != Origin::Client {
        return Err(Error::new("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
    }
    for &name in &args[1..] {
        let session = &mut *cx.session;
        let is_new = session.subscriptions.add(topic, name, &session.client, &cx.engine.pubsub);
        // A change of rules between the request's admission and its entry in the hub has not seen it.
        if is_new && !session.account.is_unrestricted() && !session.account.user().allows_channel(topic, name) {
            session.client.kill();
        }
        confirm(cx, args[0], Some(name), topic);
    }
    Ok(())
}

fn unsubscribe(cx: &mut ServerContext, args: Args, topic: Topic) -> Result {
    let names: Vec<Box<[u8]>> = match &args[1..] {
        [] => cx.session.subscriptions.names(topic),
        named => named.iter().map(|&name| name.into()).collect(),
    };
    if names.is_empty() {
        confirm(cx, args[0], None, topic);
    }
    for name in &names {
        cx.session.subscriptions.remove(topic, name, &cx.session.client, &cx.engine.pubsub);
        // Messages that got in before must not follow the confirmation. Inside EXEC they cannot come before it.
        if cx.origin == Origin::Client {
            cx.session.collect_pushes(cx.engine, cx.reply, Urgency::BeforeLeaving);
        }
        confirm(cx, args[0], Some(name), topic);
    }
    Ok(())
}

fn publish(cx: &mut ServerContext, args: Args, topic: Topic) -> Result {
    let receivers = cx.publish(Message { topic, channel: args[1], payload: args[2] });
    // In a cluster, replicas get it over the bus like all other nodes.
    if cx.engine.mode != Mode::Cluster {
        cx.db.replicate(args);
    }
    cx.reply.count(receivers);
    Ok(())
}

fn channels(cx: &mut ServerContext, args: Args, topic: Topic) -> Result {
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

fn numsub(cx: &mut ServerContext, args: Args, topic: Topic) -> Result {
    cx.reply.array(args[2..].len() * 2);
    for channel in &args[2..] {
        cx.reply.bulk(channel);
        cx.reply.count(cx.engine.pubsub.subscriber_count(topic, channel));
    }
    Ok(())
}

fn numpat(cx: &mut ServerContext, _: Args) -> Result {
    cx.reply.count(cx.engine.pubsub.count(Topic::Pattern));
    Ok(())
}
