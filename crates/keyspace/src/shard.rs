//! What one lock guards: a part of every database, and whoever listens to its keys.

use std::fmt;

use ruddle_types::table::Table;
use ruddle_types::{Entry, UnixMs};

use crate::Placement;
use crate::counters::Census;
use crate::dbs::Dbs;
use crate::labels::LabelIndex;
use crate::last_writes::LastWrites;
use crate::listeners::Listeners;

/// The number of a database, below the keyspace's count of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DbIndex(pub u32);

impl DbIndex {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for DbIndex {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// In this order, all that a transaction writes on entering lies in the lock's own cache line.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Shard {
    /// The time of the last transaction here. No later one may run at an earlier time.
    pub now: UnixMs,
    pub listeners: Option<Box<Listeners>>,
    pub last_writes: LastWrites,
    /// The mark of entries that the running snapshot needs no more, and of all entries when none runs.
    pub mark: bool,
    pub dbs: Dbs,
}

impl Shard {
    pub fn new(placement: Placement) -> Self {
        Self { dbs: Dbs::new(placement.table()), ..Self::default() }
    }

    /// For prefetching. A small database may have keys and [no table](Dbs::table).
    #[inline]
    pub fn table(&self, db: DbIndex) -> Option<&Table<Entry>> {
        self.dbs.table(db)
    }

    #[inline]
    pub fn db_mut(&mut self, db: DbIndex) -> &mut Db {
        self.dbs.get_or_add(db)
    }
}

/// One shard's part of one database.
#[derive(Default)]
pub(crate) struct Db {
    pub table: Table<Entry>,
    pub census: Census,
    pub labels: LabelIndex,
    /// Set while the running snapshot has not finished with this table. It moves with the table in `SWAPDB`.
    pub walk: Option<Walk>,
}

impl Db {
    pub fn take(&mut self) -> Self {
        let (census, labels) = (std::mem::take(&mut self.census), std::mem::take(&mut self.labels));
        Self { table: self.table.take_all(), census, labels, walk: self.walk.take() }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Walk {
    /// The database's number at the snapshot's instant.
    pub db: DbIndex,
    pub cursor: u64,
}
