//! One shard's parts of the databases. Only those in use take memory.
//!
//! A database of a few hundred keys has about one in each shard, and a table for one key would take ten times its size.
//! So a small part is *packed* into a plain list once [`RECENT`] others have been opened after it, and becomes a table
//! again when it is next used. With the default of 16 databases that never happens.

use std::collections::VecDeque;

use ruddle_heap::Tagged;
use ruddle_types::table::{Among, Item, KeyHash, Table};
use ruddle_types::{Entry, UnixMs};
use smallvec::SmallVec;

use crate::labels::LabelIndex;
use crate::shard::{Db, Walk};
use crate::{Census, DbIndex};

const RECENT: usize = 16;
const MOST_PACKED_KEYS: usize = 14;

#[derive(Default)]
pub(crate) struct Dbs {
    /// Database 0, which is always a table.
    first: Db,
    others: Option<Box<Others>>,
}

#[derive(Default)]
struct Others {
    /// In order, and apart from `parts` so that a search reads few cache lines.
    numbers: Vec<DbIndex>,
    parts: Vec<Part>,
    /// The parts that were last unpacked or added, oldest first.
    recent: VecDeque<DbIndex>,
    /// Nothing is due before this. It is unknown once a part has been opened.
    earliest: Option<UnixMs>,
    /// The running snapshot has finished with the databases below this.
    walked: DbIndex,
}

pub(crate) enum Part {
    Table(Box<Db>),
    Packed(Packed),
}

#[derive(Default)]
pub(crate) struct Packed {
    pub entries: SmallVec<[Entry; 2]>,
    /// With the same salt, the table has the same order again, and the cursor of a scan holds.
    salt: u64,
    with_deadline: u8,
    /// The [`Walk::db`] of the running snapshot. The walk starts over, and passes what it has saved.
    pub walk: Option<DbIndex>,
}

impl Packed {
    pub fn census(&self) -> Census {
        self.entries.iter().fold(Census::default(), |sum, entry| sum + Census::of(entry))
    }

    #[cold]
    pub fn unpack(self) -> Db {
        let (mut table, census) = (Table::with_salt(self.salt), self.census());
        for entry in self.entries {
            table.insert(entry);
        }
        Db { table, census, labels: LabelIndex::default(), walk: self.walk.map(|db| Walk { db, cursor: 0 }) }
    }
}

impl Part {
    fn len(&self) -> usize {
        match self {
            Self::Table(db) => db.table.len(),
            Self::Packed(packed) => packed.entries.len(),
        }
    }

    fn earliest(&self) -> Option<UnixMs> {
        match self {
            Self::Table(db) => db.table.earliest(),
            Self::Packed(packed) => {
                packed.entries.iter().filter(|entry| entry.pointer().flag()).filter_map(Item::due).min()
            }
        }
    }

    fn is_unwalked(&self) -> bool {
        match self {
            Self::Table(db) => db.walk.is_some(),
            Self::Packed(packed) => packed.walk.is_some(),
        }
    }
}

impl Others {
    #[inline]
    fn part(&self, db: DbIndex) -> Option<&Part> {
        self.numbers.binary_search(&db).ok().map(|index| &self.parts[index])
    }

    /// The table of a part, which is added or unpacked if need be.
    fn open(&mut self, db: DbIndex) -> &mut Db {
        self.earliest = None;
        let index = match self.numbers.binary_search(&db) {
            Ok(index) if matches!(self.parts[index], Part::Table(_)) => index,
            _ => self.make_table(db),
        };
        let Part::Table(table) = &mut self.parts[index] else { unreachable!("the part is a table") };
        table
    }

    #[cold]
    fn make_table(&mut self, db: DbIndex) -> usize {
        if !self.recent.contains(&db) {
            if self.recent.len() == RECENT
                && let Some(oldest) = self.recent.pop_front()
                && let Ok(index) = self.numbers.binary_search(&oldest)
            {
                self.pack_if_small(index);
            }
            self.recent.push_back(db);
        }
        match self.numbers.binary_search(&db) {
            Ok(index) => {
                if let Part::Packed(packed) = &mut self.parts[index] {
                    self.parts[index] = Part::Table(Box::new(std::mem::take(packed).unpack()));
                }
                index
            }
            Err(index) => {
                if self.parts.len() == self.parts.capacity() {
                    self.parts.reserve_exact(1 + self.parts.len() / 4);
                }
                self.numbers.insert(index, db);
                self.parts.insert(index, Part::Table(Box::default()));
                index
            }
        }
    }

    /// An empty part is removed.
    fn pack_if_small(&mut self, index: usize) {
        let Part::Table(db) = &mut self.parts[index] else { return };
        if db.table.is_empty() {
            self.remove(index);
        } else if db.table.len() <= MOST_PACKED_KEYS && db.labels.is_empty() {
            let (salt, with_deadline) = (db.table.salt(), db.census.with_deadline as u8);
            let (walk, mut entries) = (db.walk.map(|walk| walk.db), SmallVec::with_capacity(db.table.len()));
            db.table.take_all().drain(|entry| entries.push(entry));
            self.parts[index] = Part::Packed(Packed { entries, salt, with_deadline, walk });
        }
    }

    fn remove(&mut self, index: usize) -> Part {
        self.numbers.remove(index);
        let part = self.parts.remove(index);
        if self.parts.len() * 4 < self.parts.capacity() {
            self.numbers.shrink_to_fit();
            self.parts.shrink_to_fit();
        }
        part
    }

    /// Also packs the tables that have become small since they were recent.
    fn find_due(&mut self, now: UnixMs) -> Option<DbIndex> {
        if self.earliest.is_some_and(|earliest| !earliest.is_past(now)) {
            return None;
        }
        let mut earliest = UnixMs::MAX;
        for index in (0..self.parts.len()).rev() {
            earliest = earliest.min(self.parts[index].earliest().unwrap_or(UnixMs::MAX));
            if earliest.is_past(now) {
                return Some(self.numbers[index]);
            }
            if matches!(self.parts[index], Part::Table(_)) && !self.recent.contains(&self.numbers[index]) {
                self.pack_if_small(index);
            }
        }
        self.earliest = Some(earliest);
        None
    }
}

impl Dbs {
    pub fn new(first: Table<Entry>) -> Self {
        Self { first: Db { table: first, ..Db::default() }, others: None }
    }

    #[inline]
    fn other(&self, db: DbIndex) -> Option<&Part> {
        self.others.as_ref()?.part(db)
    }

    fn others(&self) -> impl Iterator<Item = (DbIndex, &Part)> {
        self.others.iter().flat_map(|others| others.numbers.iter().copied().zip(&others.parts))
    }

    /// The table of a database. A packed one has none, although it has keys.
    #[inline]
    pub fn table(&self, db: DbIndex) -> Option<&Table<Entry>> {
        if db.0 == 0 {
            return Some(&self.first.table);
        }
        match self.other(db)? {
            Part::Table(db) => Some(&db.table),
            Part::Packed(_) => None,
        }
    }

    /// A database's part, unless that is packed.
    pub fn get(&self, db: DbIndex) -> Option<&Db> {
        match self.other(db) {
            Some(Part::Table(db)) => Some(db),
            _ => (db.0 == 0).then_some(&self.first),
        }
    }

    fn packed(&self, db: DbIndex) -> &[Entry] {
        match self.other(db) {
            Some(Part::Packed(packed)) => &packed.entries,
            _ => &[],
        }
    }

    #[inline]
    pub fn find(&self, db: DbIndex, hash: KeyHash, key: &[u8]) -> Option<&Entry> {
        match self.table(db) {
            Some(table) => table.get_hashed(hash, key),
            None => self.packed(db).iter().find(|entry| entry.key() == key),
        }
    }

    pub fn entries(&self, db: DbIndex) -> impl Iterator<Item = &Entry> {
        self.table(db).into_iter().flat_map(Table::iter).chain(self.packed(db))
    }

    pub fn len(&self, db: DbIndex) -> usize {
        if db.0 == 0 { self.first.table.len() } else { self.other(db).map_or(0, Part::len) }
    }

    /// A database's part, unless it has none here.
    #[inline]
    pub fn get_mut(&mut self, db: DbIndex) -> Option<&mut Db> {
        if db.0 == 0 { Some(&mut self.first) } else { self.other_mut(db) }
    }

    fn other_mut(&mut self, db: DbIndex) -> Option<&mut Db> {
        Some(self.others.as_mut().filter(|others| others.part(db).is_some())?.open(db))
    }

    #[inline]
    pub fn get_or_add(&mut self, db: DbIndex) -> &mut Db {
        if db.0 == 0 { &mut self.first } else { self.others.get_or_insert_default().open(db) }
    }

    /// The databases that have a part here, in order, each with its number of keys or of those with a deadline.
    pub fn sizes(&self, among: Among) -> impl Iterator<Item = (DbIndex, usize)> {
        let of_table = move |db: &Db| if among == Among::All { db.census.keys } else { db.census.with_deadline };
        let others = self.others().map(move |(number, part)| match part {
            Part::Table(db) => (number, of_table(db) as usize),
            Part::Packed(packed) if among == Among::All => (number, packed.entries.len()),
            Part::Packed(packed) => (number, packed.with_deadline.into()),
        });
        [(DbIndex(0), of_table(&self.first) as usize)].into_iter().chain(others)
    }

    /// The first database after `db` that has a part here.
    pub fn next_after(&self, db: DbIndex) -> Option<DbIndex> {
        let numbers = &self.others.as_ref()?.numbers;
        numbers.get(numbers.partition_point(|&number| number <= db)).copied()
    }

    /// A database in which something may be due.
    pub fn find_due(&mut self, now: UnixMs) -> Option<DbIndex> {
        if self.first.table.earliest().is_some_and(|due| due.is_past(now)) {
            return Some(DbIndex(0));
        }
        self.others.as_mut()?.find_due(now)
    }

    /// Takes the keys of one database, or of all.
    #[inline]
    pub fn take(&mut self, only: Option<DbIndex>) -> Vec<(DbIndex, Part)> {
        let mut taken = Vec::new();
        if only.is_none_or(|db| db.0 == 0) && !self.first.table.is_empty() {
            taken.push((DbIndex(0), Part::Table(Box::new(self.first.take()))));
        }
        if let Some(others) = self.others.take_if(|_| only.is_none()) {
            taken.extend(others.numbers.into_iter().zip(others.parts));
        } else if let Some((db, others)) = only.zip(self.others.as_mut())
            && let Ok(index) = others.numbers.binary_search(&db)
        {
            taken.push((db, others.remove(index)));
        }
        taken
    }

    /// Exchanges two databases. Returns by how much the first has grown.
    pub fn swap(&mut self, first: DbIndex, second: DbIndex) -> Census {
        if self.len(first) + self.len(second) == 0 {
            return Census::default();
        }
        let of_first = self.get_or_add(first).take();
        let lost = of_first.census;
        let of_second = std::mem::replace(self.get_or_add(second), of_first);
        let change = of_second.census - lost;
        *self.get_or_add(first) = of_second;
        if let Some(others) = &mut self.others {
            others.walked = DbIndex(0);
        }
        change
    }

    /// Gives every database that has keys to the snapshot that begins.
    pub fn begin_walk(&mut self) {
        let walk = |db: &Db, number| (!db.table.is_empty()).then_some(Walk { db: number, cursor: 0 });
        self.first.walk = walk(&self.first, DbIndex(0));
        let Some(others) = &mut self.others else { return };
        others.walked = DbIndex(0);
        for (&number, part) in others.numbers.iter().zip(&mut others.parts) {
            match part {
                Part::Table(db) => db.walk = walk(db, number),
                Part::Packed(packed) => packed.walk = Some(number),
            }
        }
    }

    /// A database that the running snapshot has not finished with.
    pub fn next_unwalked(&mut self) -> Option<&mut Db> {
        if self.first.walk.is_some() {
            return Some(&mut self.first);
        }
        let others = self.others.as_mut()?;
        let start = others.numbers.partition_point(|&number| number < others.walked);
        others.walked = others.numbers[start + others.parts[start..].iter().position(Part::is_unwalked)?];
        Some(others.open(others.walked))
    }
}
