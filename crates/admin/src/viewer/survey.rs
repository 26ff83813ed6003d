//! Where a database's memory is, found in short steps that a viewer takes. Between them the server does nothing for it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ruddle_engine::Service;
use ruddle_engine::server_prelude::*;
use ruddle_survey::{BigKey, Row, Survey, Tally};
use ruddle_types::lock;

use super::Viewer;
use super::keys::{SIZE_SAMPLES, STEP};

/// A survey that nobody has asked for in this long is forgotten.
const LINGER: Duration = Duration::from_secs(60);

/// Beyond so many, a new one replaces that which was left longest ago.
const MOST_SURVEYS: usize = 16;

const MOST_LOCKS: usize = 200;

#[derive(Default)]
struct Progress {
    survey: Survey,
    cursor: u64,
    /// Those that the user may not see count too.
    visited: u64,
    is_done: bool,
    locks: BTreeSet<Vec<u8>>,
}

/// A user's name and a database, since each user sees other keys.
type Subject = (Vec<u8>, i64);

/// With the time at which it was last asked for.
type Kept = (Instant, Arc<Mutex<Progress>>);

#[derive(Default)]
pub struct Surveys(Mutex<HashMap<Subject, Kept>>);

impl Service for Surveys {
    fn tick(&self, _: &mut ServerContext) {
        self.0.lock().retain(|_, (asked, _)| asked.elapsed() < LINGER);
    }
}

/// What the keys that were visited add up to. They are a random sample, but in a cluster whole slots.
pub struct Findings {
    /// From 0 to 1. Dividing by it gives estimates for the database.
    pub share_visited: f64,
    pub is_done: bool,
    pub total: Tally,
    pub prefixes: Vec<Row>,
    pub biggest: Vec<BigKey>,
}

impl Viewer<'_> {
    fn progress(&self, db: i64) -> Result<Arc<Mutex<Progress>>> {
        self.engine.keyspace.db(db).ok_or(Error::NO_SUCH_DB)?;
        let service = self.engine.find_service::<Surveys>().ok_or(Error::NO_SUCH_DB)?;
        let (mut surveys, subject) = (service.0.lock(), (self.user().to_vec(), db));
        if surveys.len() >= MOST_SURVEYS && !surveys.contains_key(&subject) {
            let oldest = surveys.values().map(|(asked, _)| *asked).min();
            surveys.retain(|_, (asked, _)| Some(*asked) != oldest);
        }
        let (asked, progress) = surveys.entry(subject).or_insert_with(|| (Instant::now(), Arc::default()));
        *asked = Instant::now();
        Ok(Arc::clone(progress))
    }

    pub fn restart_survey(&mut self, db: i64) -> Result {
        self.permit(&[b"scan", b"0"])?;
        *self.progress(db)?.lock() = Progress::default();
        Ok(())
    }

    /// Looks at about a hundred more keys, and returns whether it has seen all. It may have to wait, as a search.
    pub fn advance_survey(&mut self, db: i64) -> Result<bool> {
        self.in_db(db, &[b"scan", b"0"], |viewer, txn| {
            let progress = viewer.progress(db)?;
            let Progress { survey, cursor, visited, is_done, locks } = &mut *progress.lock();
            if !*is_done {
                *cursor = txn.scan(*cursor, STEP, None, |entry| {
                    *visited += 1;
                    if !viewer.may_measure(entry.key()) {
                        return;
                    }
                    let (bytes, expires) =
                        (entry.heap_size(SIZE_SAMPLES) + size_of_val(entry), entry.deadline().is_some());
                    survey.add(entry.key(), entry.kind().name(), bytes as u64, expires);
                    if expires && locks.len() < MOST_LOCKS && lock::latest(entry).is_some() {
                        locks.insert(entry.key().into());
                    }
                })?;
                *is_done = *cursor == 0;
            }
            Ok(*is_done)
        })
    }

    fn may_measure(&self, key: &[u8]) -> bool {
        let requests: [Args; 3] = [&[b"type", key], &[b"pttl", key], &[b"memory", b"usage", key]];
        self.session.account.is_unrestricted() || requests.into_iter().all(|request| self.permit(request).is_ok())
    }

    pub fn findings(&mut self, db: i64) -> Result<Findings> {
        self.in_db(db, &[b"scan", b"0"], |viewer, txn| {
            let progress = viewer.progress(db)?;
            let Progress { survey, visited, is_done, .. } = &*progress.lock();
            txn.see_whole_log();
            let keys = viewer.engine.keyspace.census(txn.db()).keys.max(1);
            Ok(Findings {
                share_visited: if *is_done { 1.0 } else { (*visited as f64 / keys as f64).min(1.0) },
                is_done: *is_done,
                total: survey.total,
                prefixes: survey.rows(),
                biggest: survey.biggest().iter().filter(|key| viewer.may_measure(&key.name)).cloned().collect(),
            })
        })
    }

    /// The keys that were locks when the survey came by.
    pub(super) fn surveyed_locks(&self, db: i64) -> Result<BTreeSet<Vec<u8>>> {
        Ok(self.progress(db)?.lock().locks.clone())
    }
}
