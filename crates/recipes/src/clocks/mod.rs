//! Where fencing tokens and ids come from, and how replicas and restarted servers go on from there.
//!
//! Both are readings of the *rising clock*. It follows the system's clock forward, and when that is set back it runs on
//! from where it was. A replica's runs along with its primary's, and so has passed even the tokens that a failover
//! lost.
//!
//! Before a token or id is given out, its time is *reserved*, a little ahead, in a [`Note`]. Whoever reads a note gives
//! out nothing below that. The note also has the time of the [lease clock](ruddle_keyspace::LeaseClock). It goes into
//! every snapshot, into a [file] of its own, and into the log as the message of a `PING`, which means nothing to Redis.

mod file;
mod note;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI64};

use parking_lot::Mutex;
use ruddle_engine::ServerContext;
use ruddle_keyspace::{Keyspace, LeaseClock, boot_ns};
use ruddle_persist::storage::Storage;
use ruddle_types::since_epoch;

use file::ClockFile;
pub use note::Note;

pub const SECOND: i64 = 1_000_000_000;

/// While locks or ids are in use, there is a note this often. Each reserves twice as far ahead.
const NOTE_PERIOD: i64 = SECOND;

/// A stored token or id raises the clock only if it is at most this far ahead. Otherwise anybody who may write one key
/// could use up all tokens and ids.
const MOST_TRUSTED_LEAD: i64 = 24 * 60 * 60 * SECOND;

/// Starts the message of a `PING` that holds a note.
pub const NOTE_PREFIX: &str = "ruddle-clocks ";

/// The field of an RDB file that holds a note.
pub const NOTE_PROPERTY: &str = "ruddle-clocks";

fn wall_ns() -> i64 {
    since_epoch().as_nanos() as i64
}

pub struct Clocks {
    /// The rising clock less the time since boot. It stays 0 until tokens or ids are used.
    rising_offset: AtomicI64,
    /// What others have reserved, or this server before its restart.
    floor: AtomicI64,
    reserved: AtomicI64,
    /// The time since boot after which the next use writes a note.
    note_due: AtomicI64,
    last_token: AtomicI64,
    storage: Arc<dyn Storage>,
    /// Present once the files are loaded. Its lock is held while a note is written.
    file: Mutex<Option<ClockFile>>,
    has_started: AtomicBool,
}

impl Clocks {
    pub fn new(storage: Arc<dyn Storage>) -> Self {
        Self {
            rising_offset: AtomicI64::new(0),
            floor: AtomicI64::new(0),
            reserved: AtomicI64::new(0),
            note_due: AtomicI64::new(0),
            last_token: AtomicI64::new(0),
            storage,
            file: Mutex::new(None),
            has_started: AtomicBool::new(false),
        }
    }

    /// Follows the loading of the data at start-up.
    pub fn open_file(&self, dir: &Path) {
        let file = ClockFile::new(Arc::clone(&self.storage));
        if let Some(note) = file.read(dir) {
            self.rise_to(&note, note.exact_age_ns().unwrap_or(0));
        }
        *self.file.lock() = Some(file);
        self.has_started.store(true, Relaxed);
    }

    pub fn has_started(&self) -> bool {
        self.has_started.load(Relaxed)
    }

    /// Syncs the latest note, unless that is done.
    pub fn sync_file(&self, keyspace: &Keyspace) {
        let unsynced = self.file.try_lock().and_then(|mut file| file.as_mut()?.take_unsynced());
        if let Some(unsynced) = unsynced {
            keyspace.run_blocking(|| unsynced.sync());
        }
    }

    fn rising_ns(&self) -> i64 {
        // In this order, a delay between the readings cannot put the clock ahead.
        let (wall, boot) = (wall_ns(), boot_ns());
        let offset = self.rising_offset.load(Relaxed);
        if wall - boot > offset {
            self.rising_offset.fetch_max(wall - boot, Relaxed);
        }
        wall.max(boot.saturating_add(offset))
    }

    /// The time for a new token or id.
    pub fn issue_ns(&self) -> i64 {
        self.rising_ns().max(self.floor.load(Relaxed) + 1)
    }

    /// Whether a stored token or id for this time may raise the others.
    pub fn trusts(&self, time_ns: i64) -> bool {
        time_ns.saturating_sub(self.rising_ns()) <= MOST_TRUSTED_LEAD
    }

    pub fn raise_floor(&self, time_ns: i64) {
        self.floor.fetch_max(time_ns, Relaxed);
    }

    /// A fencing token: the time in microseconds, or the one after the last token if that is higher.
    pub fn new_token(&self, cx: &mut ServerContext) -> i64 {
        let now_us = self.issue_ns() / 1000 + 1;
        let after = |last: i64| now_us.max(last + 1);
        let token = after(self.last_token.update(Relaxed, Relaxed, after));
        self.reserve(cx, token.saturating_mul(1000));
        token
    }

    /// Writes a note, unless there is a recent one.
    pub fn refresh_note(&self, cx: &mut ServerContext) {
        self.reserve(cx, 0);
    }

    /// Writes a note that reserves `time_ns`, unless a recent one does.
    pub fn reserve(&self, cx: &mut ServerContext, time_ns: i64) {
        let is_covered =
            || time_ns < self.reserved.load(Acquire) - NOTE_PERIOD && boot_ns() < self.note_due.load(Relaxed);
        if is_covered() {
            return;
        }
        let mut file = self.file.lock();
        if is_covered() {
            return;
        }
        let mut note = self.note(&cx.engine.keyspace.lease_clock);
        note.reserved_ns = note.reserved_ns.max(time_ns.saturating_add(2 * NOTE_PERIOD));
        if let Some(file) = &mut *file {
            file.write(&cx.settings.dir, &note);
        }
        cx.db.log_as(&["PING", &format!("{NOTE_PREFIX}{note}")]);
        self.note_due.store(note.boot_ns + NOTE_PERIOD, Relaxed);
        self.reserved.store(note.reserved_ns, Release);
    }

    /// Makes the latest note count as old, so that the next use writes another.
    pub fn outdate_note(&self) {
        self.note_due.store(0, Relaxed);
    }

    pub fn note(&self, lease_clock: &LeaseClock) -> Note {
        // In this order, a delay between the readings can only make a reader's lease clock slow, which is safe.
        let (lease_ns, earlier_boot_ns) = (lease_clock.now_ns(), boot_ns());
        Note {
            lease_ns,
            rising_ns: earlier_boot_ns.saturating_add(self.rising_offset.load(Relaxed)),
            reserved_ns: self.reserved.load(Acquire).max(self.floor.load(Relaxed)),
            wall_ns: wall_ns(),
            boot_ns: boot_ns(),
            boot_id: note::BOOT_ID.clone(),
        }
    }

    /// Takes on a note that came with the data. One from a primary counts as new, since leases may end late but never
    /// early. One from a file of an earlier boot can only be aged by the system's clock.
    pub fn adopt(&self, note: &Note, is_from_primary: bool, lease_clock: &LeaseClock) {
        let exact_age = if is_from_primary { Some(0) } else { note.exact_age_ns() };
        lease_clock.set(note.lease_ns.saturating_add(exact_age.unwrap_or((wall_ns() - note.wall_ns).max(0))));
        self.rise_to(note, exact_age.unwrap_or(0));
        self.outdate_note();
    }

    fn rise_to(&self, note: &Note, age_ns: i64) {
        self.rising_offset.fetch_max(note.rising_ns + age_ns - boot_ns(), Relaxed);
        self.raise_floor(note.reserved_ns);
    }
}
