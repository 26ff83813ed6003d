//! Figures that each thread keeps for itself and that are summed on demand, without locking.

use std::ops::{Add, Neg, Sub};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicI64, Ordering::Relaxed};

use ruddle_types::extension::LoadedBy;
use ruddle_types::{Entry, UnixMs};

/// A number that one thread changes, by plain stores, and any thread reads.
#[derive(Debug, Default)]
pub struct Counter(AtomicI64);

impl Counter {
    #[inline]
    pub fn add(&self, amount: i64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    #[inline]
    pub fn get(&self) -> i64 {
        self.0.load(Relaxed)
    }
}

/// How many keys there are, or the change in that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub keys: i64,
    pub with_deadline: i64,
    pub with_field_deadline: i64,
    /// In whole seconds, each capped, so that a billion deadlines fit.
    deadline_sum: i64,
    /// The values of extension types, by the servers that load them.
    extensions: [i32; LoadedBy::COUNT],
}

impl Census {
    pub(crate) const ORDINARY_KEY: Self =
        Self { keys: 1, with_deadline: 0, with_field_deadline: 0, deadline_sum: 0, extensions: [0; LoadedBy::COUNT] };

    #[inline(always)]
    pub(crate) fn of(entry: &Entry) -> Self {
        if entry.is_ordinary() { Self::ORDINARY_KEY } else { Self::of_any(entry) }
    }

    fn of_any(entry: &Entry) -> Self {
        let deadline = entry.deadline();
        let mut extensions = [0; LoadedBy::COUNT];
        if let Some(value) = entry.extension() {
            extensions[value.format().loaded_by.index()] = 1;
        }
        Self {
            keys: 1,
            with_deadline: deadline.is_some().into(),
            with_field_deadline: entry.field_deadline().is_some().into(),
            deadline_sum: deadline.map_or(0, |deadline| (deadline.0.clamp(0, 1 << 43) + 500) / 1000),
            extensions,
        }
    }

    /// Whether there is a value that only these servers load.
    pub fn has(&self, loaded_by: LoadedBy) -> bool {
        self.extensions[loaded_by.index()] != 0
    }

    /// The mean time to live of the keys that have one, to within a second.
    pub fn mean_ttl_ms(&self, now: UnixMs) -> i64 {
        let mean = (i128::from(self.deadline_sum) * 1000).checked_div(self.with_deadline.into());
        mean.map_or(0, |deadline| (deadline as i64).saturating_sub(now.0).max(0))
    }

    #[inline]
    fn fields(self) -> [i64; 4] {
        [self.keys, self.with_deadline, self.with_field_deadline, self.deadline_sum]
    }

    #[inline]
    fn from_fields(fields: [i64; 4], extensions: [i32; LoadedBy::COUNT]) -> Self {
        let [keys, with_deadline, with_field_deadline, deadline_sum] = fields;
        Self { keys, with_deadline, with_field_deadline, deadline_sum, extensions }
    }
}

impl Add for Census {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self::from_fields(
            std::array::from_fn(|field| self.fields()[field].wrapping_add(other.fields()[field])),
            std::array::from_fn(|index| self.extensions[index].wrapping_add(other.extensions[index])),
        )
    }
}

impl Neg for Census {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        Self::from_fields(self.fields().map(i64::wrapping_neg), self.extensions.map(i32::wrapping_neg))
    }
}

impl Sub for Census {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

/// What has happened since the keyspace was made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals<N = i64> {
    pub hits: N,
    pub misses: N,
    pub expired_keys: N,
    pub expired_fields: N,
    /// Those of the expired keys and fields that the sweep found before a command did.
    pub swept_keys: N,
    pub swept_fields: N,
    pub evicted_keys: N,
    /// Changed elements, as `save` rules count them.
    pub changes: N,
    /// Bytes on the data heap now.
    pub memory: N,
}

#[repr(align(128))]
pub(crate) struct ThreadCounters {
    pub totals: Totals<Counter>,
    first_db: CensusCounters,
    /// For the other databases. A page is made when the thread first writes to one of its databases.
    pages: Box<[OnceLock<Box<[CensusCounters]>>]>,
}

const DBS_PER_PAGE: usize = 128;

#[derive(Default)]
#[repr(align(64))]
struct CensusCounters {
    fields: [Counter; 4],
    extensions: [AtomicI32; LoadedBy::COUNT],
}

impl CensusCounters {
    #[inline]
    fn add(&self, change: Census) {
        for (counter, amount) in self.fields.iter().zip(change.fields()) {
            counter.add(amount);
        }
        if change.extensions != [0; LoadedBy::COUNT] {
            for (counter, amount) in self.extensions.iter().zip(change.extensions) {
                counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed);
            }
        }
    }

    fn get(&self) -> Census {
        let extensions = self.extensions.each_ref().map(|counter| counter.load(Relaxed));
        Census::from_fields(self.fields.each_ref().map(Counter::get), extensions)
    }
}

impl ThreadCounters {
    pub fn new(databases: usize) -> Self {
        let pages = (0..databases.div_ceil(DBS_PER_PAGE)).map(|_| OnceLock::new()).collect();
        Self { totals: Totals::default(), first_db: CensusCounters::default(), pages }
    }

    #[inline]
    pub fn add_census(&self, db: usize, change: Census) {
        let counters = if db == 0 { &self.first_db } else { self.other_db(db) };
        counters.add(change);
    }

    fn other_db(&self, db: usize) -> &CensusCounters {
        let new_page = || (0..DBS_PER_PAGE).map(|_| CensusCounters::default()).collect();
        &self.pages[db / DBS_PER_PAGE].get_or_init(new_page)[db % DBS_PER_PAGE]
    }

    pub fn census(&self, db: usize) -> Census {
        let page = self.pages[db / DBS_PER_PAGE].get();
        let counters = if db == 0 { Some(&self.first_db) } else { page.map(|page| &page[db % DBS_PER_PAGE]) };
        counters.map_or(Census::default(), CensusCounters::get)
    }

    /// The databases after the first in which this thread has changed the number of keys.
    pub fn changed_dbs(&self) -> impl Iterator<Item = usize> {
        let pages = self.pages.iter().enumerate().filter(|(_, page)| page.get().is_some());
        let dbs = pages.flat_map(|(number, _)| number * DBS_PER_PAGE..(number + 1) * DBS_PER_PAGE);
        dbs.filter(|&db| db > 0 && self.census(db).keys != 0)
    }

    /// Adds to the totals what this thread has allocated and freed since the last call.
    #[inline]
    pub fn book_memory(&self) {
        self.totals.memory.add(ruddle_heap::take_metered() as i64);
    }
}
