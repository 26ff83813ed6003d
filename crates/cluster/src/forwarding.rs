//! Published messages on their way to the other nodes, which pass the barrier like all that leaves the process.
//!
//! They go in the order in which they were published. One whose log entry is lost is set aside, so that it holds up no
//! later one, and follows if that entry is released after all.

use std::collections::VecDeque;
use std::task::{Poll, Waker};

use ruddle_engine::barrier::{Gate, Release};
use ruddle_engine::pubsub::Message;
use ruddle_engine::table::Topic;
use ruddle_keyspace::EntryNumber;
use ruddle_topology::cluster::Published;

use crate::Cluster;
use crate::member::State;

struct HeldMessage {
    channel: Box<[u8]>,
    payload: Box<[u8]>,
    is_sharded: bool,
    after: EntryNumber,
}

impl HeldMessage {
    fn size(&self) -> usize {
        size_of::<Self>() + self.channel.len() + self.payload.len()
    }
}

#[derive(Default)]
pub struct HeldMessages {
    queue: VecDeque<HeldMessage>,
    /// Those whose entries are lost. All were published before those in the queue.
    withheld: Vec<HeldMessage>,
    /// The lowest entry among those, which is the first that can be released.
    lowest_lost: Option<EntryNumber>,
    bytes: usize,
    /// Of the task that waits for the barrier, while it has nothing to wait for.
    idle_task: Option<Waker>,
}

impl HeldMessages {
    fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.withheld.is_empty()
    }

    /// `limit` is that of a link's buffer, and as there, passing it drops all that waits.
    fn add(&mut self, Published { channel, message, is_sharded }: Published, after: EntryNumber, limit: usize) {
        if limit != 0 && self.bytes > limit {
            tracing::warn!("Dropping {} bytes of messages for other nodes that wait for the AOF", self.bytes);
            *self = Self { idle_task: self.idle_task.take(), ..Self::default() };
        }
        let held = HeldMessage { channel: channel.into(), payload: message.into(), is_sharded, after };
        self.bytes += held.size();
        self.queue.push_back(held);
    }

    /// Sends all that may leave, and returns the pending entry that the next message waits for.
    fn send_released(&mut self, gate: &Gate, mut send: impl FnMut(Published)) -> Option<EntryNumber> {
        if self.lowest_lost.is_some_and(|entry| gate.status(entry) != Release::Lost) {
            self.lowest_lost = None;
            for held in std::mem::take(&mut self.withheld).into_iter().rev() {
                self.queue.push_front(held);
            }
        }
        while let Some(held) = self.queue.pop_front() {
            let entry = held.after;
            match gate.status(entry) {
                Release::Released => {
                    self.bytes -= held.size();
                    send(Published { channel: &held.channel, message: &held.payload, is_sharded: held.is_sharded });
                }
                Release::Pending => {
                    self.queue.push_front(held);
                    return Some(entry);
                }
                Release::Lost => {
                    self.lowest_lost = Some(self.lowest_lost.map_or(entry, |lowest| lowest.min(entry)));
                    self.withheld.push(held);
                }
            }
        }
        // A slow sync may have made it long.
        self.queue = VecDeque::new();
        None
    }
}

impl Cluster {
    /// Sends a message to the other nodes, at once if it may leave. The caller may hold shards.
    pub(crate) fn forward(&self, message: Message, after: EntryNumber) {
        let Some(mut member) = self.lock_if_joined() else { return };
        let State { machine, held_messages, settings, .. } = &mut *member.state;
        let is_sharded = message.topic == Topic::ShardChannel;
        let published = Published { channel: message.channel, message: message.payload, is_sharded };
        if held_messages.is_empty() && self.engine.gate.is_released(after) {
            return machine.publish(published);
        }
        held_messages.add(published, after, settings.cluster_link_sendbuf_limit);
        held_messages.send_released(&self.engine.gate, |published| machine.publish(published));
        if let Some(task) = held_messages.idle_task.take() {
            task.wake();
        }
    }

    /// Sends the held messages as their entries are released. It may write the AOF, so the bus must not call it.
    ///
    /// It is ready if some wait for lost entries. Nothing wakes the caller for those, so it must look again in a while.
    pub fn poll_held_messages(&self, waker: &Waker) -> Poll<()> {
        let gate = &self.engine.gate;
        let mut member = self.lock();
        let State { machine, held_messages, .. } = &mut *member.state;
        let Some(awaited) = held_messages.send_released(gate, |published| machine.publish(published)) else {
            if !held_messages.withheld.is_empty() {
                return Poll::Ready(());
            }
            held_messages.idle_task = Some(waker.clone());
            return Poll::Pending;
        };
        drop(member);
        if gate.poll(awaited, waker) != Release::Pending {
            waker.wake_by_ref();
        }
        Poll::Pending
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::sync::{Arc, LazyLock};

    use ruddle_config::Settings;
    use ruddle_engine::barrier::Barrier;
    use ruddle_engine::{Commands, Engine, Host, Mode, Plugins, Stop};
    use ruddle_types::Registry;

    use super::*;

    struct NoHost;

    impl Host for NoHost {
        fn stop(&self, _: Stop) {}
    }

    #[derive(Default)]
    struct Disk {
        has_failed: AtomicBool,
    }

    impl Barrier for Disk {
        fn has_failed(&self) -> bool {
            self.has_failed.load(Relaxed)
        }

        fn poll(&self, _: EntryNumber, _: &Waker) -> Release {
            unreachable!("the queue is used under locks, where nothing may be written")
        }
    }

    struct Rig {
        engine: Engine,
        disk: Arc<Disk>,
        held: HeldMessages,
        limit: usize,
    }

    impl Rig {
        fn new() -> Self {
            static COMMANDS: LazyLock<Commands> = LazyLock::new(|| Commands::new([], Registry::EMPTY));
            let engine = Engine::new(Mode::Cluster, &COMMANDS, Settings::default(), Box::new(NoHost), |work| work());
            let (engine, disk, mut plugins) = (engine.unwrap(), Arc::<Disk>::default(), Plugins::default());
            plugins.barrier = Some(Arc::downgrade(&disk) as _);
            engine.plug_in(plugins);
            Self { engine, disk, held: HeldMessages::default(), limit: 0 }
        }

        fn publish(&mut self, message: &str, after: u64) {
            let published = Published { channel: b"c", message: message.as_bytes(), is_sharded: false };
            self.held.add(published, EntryNumber(after), self.limit);
        }

        fn release(&self, entry: u64) {
            self.engine.keyspace.log().release(EntryNumber(entry));
        }

        /// The messages that leave, and the entry that the next waits for.
        fn send(&mut self) -> (String, Option<u64>) {
            let mut sent = Vec::new();
            let awaited = self.held.send_released(&self.engine.gate, |published| sent.extend(published.message));
            (String::from_utf8(sent).unwrap(), awaited.map(|entry| entry.0))
        }
    }

    #[test]
    fn messages_leave_in_order_as_their_entries_are_released() {
        let mut rig = Rig::new();
        for (message, after) in [("a", 0), ("b", 1), ("c", 0), ("d", 2)] {
            rig.publish(message, after);
        }
        assert_eq!(rig.send(), ("a".into(), Some(1)));
        rig.release(1);
        assert_eq!(rig.send(), ("bc".into(), Some(2)));
        rig.release(2);
        assert_eq!(rig.send(), ("d".into(), None));
        assert!(rig.held.is_empty() && rig.held.bytes == 0);
    }

    #[test]
    fn a_lost_message_holds_up_no_other_and_follows_once_it_is_released() {
        let mut rig = Rig::new();
        rig.disk.has_failed.store(true, Relaxed);
        for (message, after) in [("a", 2), ("b", 1), ("c", 0), ("d", 3)] {
            rig.publish(message, after);
        }
        assert_eq!(rig.send(), ("c".into(), None));
        rig.release(1);
        assert_eq!(rig.send(), ("b".into(), None));
        rig.disk.has_failed.store(false, Relaxed);
        rig.publish("e", 0);
        assert_eq!(rig.send(), (String::new(), Some(2)));
        rig.release(3);
        assert_eq!(rig.send(), ("ade".into(), None));
    }

    #[test]
    fn what_waits_is_dropped_beyond_the_limit() {
        let mut rig = Rig { limit: 1000, ..Rig::new() };
        rig.publish(&"a".repeat(1000), 1);
        rig.publish("b", 1);
        rig.publish("c", 1);
        rig.release(1);
        assert_eq!(rig.send(), ("bc".into(), None));
    }
}
