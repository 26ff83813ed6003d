//! What other connections have for a client: messages, invalidations, and the answer to its blocked command.
//!
//! All of them are queued under the locks of the transaction that causes them, in one queue, so the client gets them in
//! the order of those transactions. Each waits here until the log entry that it may show is released.

use std::collections::VecDeque;

use parking_lot::Mutex;
use ruddle_keyspace::EntryNumber;
use ruddle_resp::Reply;

use crate::barrier::{Gate, Release};

/// An inbox up to this size keeps its memory for the next messages.
const KEPT_CAPACITY: usize = 6 << 10;

/// What becomes of a push whose log entry is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfLost {
    /// An invalidation: reads go on and show the write, so caches must not keep the old value.
    Send,
    /// A message. Later ones pass it, and it follows if the entry is released after all.
    Withhold,
    /// An answer. The client cannot be told whether its command has happened.
    CloseConnection,
}

#[derive(Clone, Copy)]
pub struct Push<'a> {
    pub bytes: &'a [u8],
    /// The entry that it waits for, or [`EntryNumber::NONE`].
    pub after: EntryNumber,
    pub if_lost: IfLost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// Pushes whose entries are pending stay in the inbox.
    WhenReleased,
    /// A reply comes next and must not overtake them, so they join the output and wait there.
    BeforeReply,
    /// The same, and the reply ends a subscription. No message may follow it, so those that are lost are dropped.
    BeforeLeaving,
}

/// What the connection has to know after collecting.
#[derive(Default)]
pub struct Collected {
    /// The last entry that the collected pushes wait for.
    pub shown: EntryNumber,
    /// The last such entry that the client must not hear of if it is lost.
    pub essential: EntryNumber,
    /// The entry that the first push still in the inbox waits for.
    pub awaited: Option<EntryNumber>,
    /// Whether messages of lost entries stay behind.
    pub has_lost: bool,
}

struct Held {
    bytes: Box<[u8]>,
    after: EntryNumber,
    if_lost: IfLost,
}

#[derive(Default)]
pub struct Inbox {
    /// Encoded pushes that may leave. They come before all that are held.
    ready: Vec<u8>,
    held: VecDeque<Held>,
    held_len: usize,
}

impl Inbox {
    pub fn len(&self) -> usize {
        self.ready.len() + self.held_len
    }

    /// Whether it holds the answer to a blocked command that waits for a later entry than this.
    pub fn has_answer_after(&self, entry: EntryNumber) -> bool {
        self.held.iter().any(|push| push.if_lost == IfLost::CloseConnection && push.after > entry)
    }

    /// Returns whether the connection's task has to be told.
    #[inline]
    pub fn add(&mut self, Push { bytes, after, if_lost }: Push) -> bool {
        if after == EntryNumber::NONE && self.held.is_empty() {
            let was_empty = self.ready.is_empty();
            self.ready.extend_from_slice(bytes);
            return was_empty;
        }
        self.held.push_back(Held { bytes: bytes.into(), after, if_lost });
        self.held_len += bytes.len();
        true
    }

    /// Moves what may leave behind the replies made so far.
    pub fn collect(inbox: &Mutex<Self>, reply: &mut Reply, gate: &Gate, urgency: Urgency) -> Collected {
        let mut inbox = inbox.lock();
        let collected = if inbox.held.is_empty() { Collected::default() } else { inbox.release(gate, urgency) };
        if inbox.ready.capacity() <= KEPT_CAPACITY {
            reply.buffer().append(&mut inbox.ready);
        } else {
            // A long copy must not hold up publishers.
            let ready = std::mem::take(&mut inbox.ready);
            drop(inbox);
            if reply.is_empty() { *reply.buffer() = ready } else { reply.raw(&ready) }
        }
        collected
    }

    fn release(&mut self, gate: &Gate, urgency: Urgency) -> Collected {
        let (mut collected, mut withheld) = (Collected::default(), Vec::new());
        while let Some(push) = self.held.pop_front() {
            match gate.status(push.after) {
                Release::Released => {}
                Release::Pending if urgency == Urgency::WhenReleased => {
                    collected.awaited = Some(push.after);
                    self.held.push_front(push);
                    break;
                }
                Release::Lost if push.if_lost == IfLost::Withhold => {
                    if urgency == Urgency::BeforeLeaving {
                        self.held_len -= push.bytes.len();
                    } else {
                        withheld.push(push);
                    }
                    continue;
                }
                Release::Pending | Release::Lost => {
                    collected.shown = collected.shown.max(push.after);
                    if push.if_lost != IfLost::Send {
                        collected.essential = collected.essential.max(push.after);
                    }
                }
            }
            self.held_len -= push.bytes.len();
            self.ready.extend_from_slice(&push.bytes);
        }
        collected.has_lost = !withheld.is_empty();
        for push in withheld.into_iter().rev() {
            self.held.push_front(push);
        }
        if self.held.is_empty() {
            self.held = VecDeque::new();
        }
        collected
    }
}
