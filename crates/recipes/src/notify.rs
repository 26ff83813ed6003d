//! `NOTIFY`: waiting for a lock or a cached value without blocking.
//!
//! The caller gets a *reservation*, which stands in the key's line for a stated time. In its turn the reservation takes
//! the lock or the token in the caller's name, and publishes that name. The caller then asks again, as it also does to
//! keep its place, and only that reply tells it what it has. So a message is a hint, and losing one costs only time.
//!
//! What a reservation takes is leased for no longer than the reservation had left. So callers who have died hold a line
//! up for that long at most, however many they are.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use ruddle_engine::acl::Account;
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::{Report, Section};
use ruddle_engine::{Errand, Service};
use ruddle_keyspace::{Awaited, DbIndex, steady_now};
use ruddle_types::UnixMs;
use ruddle_types::lock::Mode;

use crate::rules::{later, require_primary};
use crate::{cache, lock};

/// A reservation with a long key or name counts for more than one.
pub const MOST_RESERVATIONS: usize = 100_000;

const LONGEST_MS: i64 = 60 * 60 * 1000;
const LONGEST_CHANNEL: usize = 1024;

/// How many reservations that have run out are removed in one tick.
const SWEEP_BATCH: usize = 4096;

/// The option `NOTIFY channel ms`.
#[derive(Clone, Copy)]
pub struct Notify<'a> {
    channel: &'a [u8],
    keep_ms: i64,
}

impl<'a> Notify<'a> {
    pub fn parse(options: &mut Options<'a>) -> Result<Self> {
        let (channel, keep_ms) = (options.value()?, options.value()?.integer()?);
        if channel.len() > LONGEST_CHANNEL {
            return Err(Error::text(format!("ERR the channel of NOTIFY can have at most {LONGEST_CHANNEL} bytes")));
        }
        if !(1..=LONGEST_MS).contains(&keep_ms) {
            return Err(Error::text(format!("ERR NOTIFY must be between 1 and {LONGEST_MS} milliseconds")));
        }
        Ok(Self { channel, keep_ms })
    }

    /// Comes before anything is changed, so that a user who lacks the right learns it also when nobody has to wait.
    pub fn admit(self, cx: &mut ServerContext, owner: &[u8]) -> Result {
        require_primary(cx)?;
        cx.require_right_to(&[b"publish", self.channel, owner])
    }
}

#[derive(Clone, Copy)]
pub enum Wanted {
    Lock(Mode),
    ValueOrToken,
}

/// What a caller waits for.
pub struct Claim {
    pub key: Box<[u8]>,
    pub owner: Box<[u8]>,
    pub wanted: Wanted,
    pub lease_ms: i64,
}

/// When a reservation runs out by the steady clock, and a number that no other has.
type End = (UnixMs, u64);

#[derive(Default)]
struct Timetable {
    by_end: BTreeMap<End, (DbIndex, Arc<Claim>)>,
    total_weight: usize,
}

fn weight(claim: &Claim) -> usize {
    1 + (claim.key.len() + claim.owner.len()) / 1024
}

/// It is in the timetable for as long as it exists, and is made and dropped only under the lock of its key.
struct Reservation {
    claim: Arc<Claim>,
    channel: Box<[u8]>,
    account: Arc<Account>,
    end: End,
    timetable: Arc<Mutex<Timetable>>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut timetable = self.timetable.lock();
        timetable.by_end.remove(&self.end);
        timetable.total_weight -= weight(&self.claim);
    }
}

impl Errand for Reservation {
    fn attempt(&self, cx: &mut ServerContext) -> bool {
        let Claim { key, owner, wanted, lease_ms } = &*self.claim;
        let left_ms = self.end.0.0 - steady_now().0;
        if left_ms <= 0 {
            return true;
        }
        let lease_ms = left_ms.min(*lease_ms);
        // A caller who is refused now is told too, and gets the error when it asks again.
        let is_over = match *wanted {
            Wanted::Lock(mode) => {
                !cx.may_write_for(&self.account, &[lock::ACQUIRE.as_bytes(), key, owner, b"1"])
                    || lock::hand_over(cx, key, owner, mode, lease_ms).unwrap_or(true)
            }
            Wanted::ValueOrToken => {
                !cx.may_write_for(&self.account, &[cache::GET.as_bytes(), key, b"LEASE", b"1"])
                    || cache::hand_over(cx, key, owner, lease_ms)
            }
        };
        if is_over {
            cx.publish_for(&self.account, &self.channel, owner);
        }
        is_over
    }
}

#[derive(Default)]
pub struct Reservations {
    timetable: Arc<Mutex<Timetable>>,
    next_number: AtomicU64,
}

impl Reservations {
    /// Gives the owner a place in the line of a locked key, or renews the one that it has. Returns false if the server
    /// has too many.
    pub fn reserve(&self, cx: &mut ServerContext, claim: Claim, notify: Notify) -> bool {
        let is_renewal = cx.has_stand_in(&claim.key, &claim.owner);
        let claim = Arc::new(claim);
        let end = (later(steady_now(), notify.keep_ms), self.next_number.fetch_add(1, Relaxed));
        let mut timetable = self.timetable.lock();
        if !is_renewal && timetable.total_weight + weight(&claim) > MOST_RESERVATIONS {
            return false;
        }
        timetable.total_weight += weight(&claim);
        timetable.by_end.insert(end, (cx.db.db(), Arc::clone(&claim)));
        drop(timetable);

        let reservation = Reservation {
            claim: Arc::clone(&claim),
            channel: notify.channel.into(),
            account: cx.requester().account(),
            end,
            timetable: Arc::clone(&self.timetable),
        };
        let awaited = match claim.wanted {
            Wanted::Lock(_) => Awaited::Turn,
            Wanted::ValueOrToken => Awaited::Change,
        };
        cx.put_stand_in(&claim.key, &claim.owner, awaited, Box::new(reservation));
        true
    }
}

impl Service for Reservations {
    fn report(&self, section: Section, report: &mut Report) {
        if section == Section::Clients {
            report.field("reservations", self.timetable.lock().total_weight);
        }
    }

    /// Removes the reservations that have run out. One whose shard is in use waits for the next time.
    fn tick(&self, cx: &mut ServerContext) {
        let timetable = self.timetable.lock();
        let over = timetable.by_end.range(..(steady_now(), 0)).take(SWEEP_BATCH);
        let over: Vec<_> = over.map(|(end, (db, claim))| (*end, *db, Arc::clone(claim))).collect();
        drop(timetable);
        let selected = cx.db.db();
        for (end, db, claim) in over {
            cx.db.select(db);
            // It may have been renewed since the timetable was read.
            if cx.db.lock_shard_of(&claim.key).is_ok() && self.timetable.lock().by_end.contains_key(&end) {
                cx.remove_stand_in(&claim.key, &claim.owner);
            }
            cx.commit();
        }
        cx.db.select(selected);
    }
}
