//! Keyspace notifications.

use ruddle_config::EventClasses;
use ruddle_keyspace::{Change, KeyChange};

use super::outbox::Effect;
use super::{ChangeListener, Origin, ServerContext};
use crate::table::Topic;

/// Turns changes into messages.
pub(super) struct KeyspaceEvents;

impl ChangeListener for KeyspaceEvents {
    fn changed(&self, cx: &mut ServerContext, changes: &[Change]) {
        let classes = cx.settings.notify_keyspace_events;
        if cx.origin == Origin::Aof {
            return;
        }
        for change in changes.iter().filter_map(Change::of_key).filter(|it| classes.intersects(it.event.class)) {
            notifications(change, classes, |kind, subject, payload| {
                let channel = [format!("__{kind}@{}__:", change.db).as_bytes(), &subject.concat()].concat();
                let (topic, payload) = (Topic::Channel, payload.concat());
                cx.outbox.effects.push(Effect::Message { topic, channel, payload, is_forwarded: false });
            });
        }
    }
}

/// Gives the kind of channel, the rest of its name and the payload of each message about a change.
fn notifications(change: &KeyChange, classes: EventClasses, mut send: impl FnMut(&str, &[&[u8]], &[&[u8]])) {
    let (key, event) = (&*change.key, change.event.name.as_bytes());
    if classes.contains(EventClasses::KEYSPACE) {
        send("keyspace", &[key], &[event]);
    }
    if classes.contains(EventClasses::KEYEVENT) {
        send("keyevent", &[event], &[key]);
    }
    if change.fields.is_empty() {
        return;
    }
    let counted = |text: &[u8]| [format!("{}:", text.len()).as_bytes(), text].concat();
    let fields = change.fields.iter().map(|field| counted(field)).collect::<Vec<_>>().join(&b',');
    if classes.contains(EventClasses::SUBKEYSPACE) {
        send("subkeyspace", &[key], &[event, b"|", &fields]);
    }
    if classes.contains(EventClasses::SUBKEYEVENT) {
        send("subkeyevent", &[event], &[&counted(key), b"|", &fields]);
    }
    // A line break in the key would make the channel's name ambiguous.
    if classes.contains(EventClasses::SUBKEYSPACE_ITEM) && !key.contains(&b'\n') {
        change.fields.iter().for_each(|field| send("subkeyspaceitem", &[key, b"\n", field], &[event]));
    }
    if classes.contains(EventClasses::SUBKEYSPACE_EVENT) {
        send("subkeyspaceevent", &[event, b"|", key], &[&fields]);
    }
}
