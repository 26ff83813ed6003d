//! Where a database's memory is, found in short steps that a viewer takes. Between them the server does nothing for it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ruddle_engine::Service;
use ruddle_engine::acl::rules::User;
use ruddle_engine::server_prelude::*;
use ruddle_survey::{BigKey, Row, Survey, Tally};
use ruddle_types::lock;

use super::Viewer;
use super::keys::{STEP, memory_usage};

/// A survey that nobody has asked for in this long is forgotten.
const LINGER: Duration = Duration::from_secs(60);

/// Between the end of one pass through the keys and the start of the next.
const REST: Duration = Duration::from_secs(3);

/// Beyond so many, a new one replaces that which was left longest ago.
const MOST_SURVEYS: usize = 16;

const MOST_LOCKS: usize = 200;

/// One way through all keys.
#[derive(Default)]
struct Pass {
    survey: Survey,
    cursor: u64,
    /// Those that the user may not see count too.
    visited: u64,
    locks: BTreeSet<Vec<u8>>,
}

#[derive(Default)]
struct Progress {
    current: Pass,
    /// The last whole pass, and when it ended.
    last: Option<(Pass, Instant)>,
}

/// A user's name and a database, since each user sees other keys.
type Subject = (Vec<u8>, i64);

struct Kept {
    asked: Instant,
    /// The rules that it was made under. Under others it could show too much.
    rules: Arc<User>,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Default)]
pub struct Surveys(Mutex<HashMap<Subject, Kept>>);

impl Service for Surveys {
    fn tick(&self, _: &mut ServerContext) {
        self.0.lock().retain(|_, kept| kept.asked.elapsed() < LINGER);
    }
}

/// What the last whole pass has found. Until there is one, the keys so far are a random sample, but in a cluster whole slots.
pub struct Findings {
    /// From 0 to 1. Dividing by it gives estimates for the database.
    pub share_visited: f64,
    /// Since the pass ended.
    pub age: Option<Duration>,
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
            let oldest = surveys.values().map(|kept| kept.asked).min();
            surveys.retain(|_, kept| Some(kept.asked) != oldest);
        }
        let rules = Arc::clone(&self.session.account.user());
        let earlier = surveys.remove(&subject).filter(|kept| Arc::ptr_eq(&kept.rules, &rules));
        let progress = earlier.map(|kept| kept.progress).unwrap_or_default();
        surveys.insert(subject, Kept { asked: Instant::now(), rules, progress: Arc::clone(&progress) });
        Ok(progress)
    }

    /// Looks at about a hundred more keys, and returns whether there is more to do now. It may have to wait, as a search.
    pub fn advance_survey(&mut self, db: i64) -> Result<bool> {
        self.in_db(db, &[b"scan", b"0"], |viewer, txn| {
            let progress = viewer.progress(db)?;
            let Progress { current, last } = &mut *progress.lock();
            if last.as_ref().is_some_and(|(_, ended)| ended.elapsed() < REST) {
                return Ok(false);
            }
            let Pass { survey, cursor, visited, locks } = current;
            *cursor = txn.scan(*cursor, STEP, None, |entry| {
                *visited += 1;
                if !viewer.may_measure(entry.key()) {
                    return;
                }
                let (bytes, expires) = (memory_usage(entry), entry.deadline().is_some());
                survey.add(entry.key(), entry.kind().name(), bytes as u64, expires);
                if expires && locks.len() < MOST_LOCKS && lock::latest(entry).is_some() {
                    locks.insert(entry.key().into());
                }
            })?;
            let is_whole = *cursor == 0;
            if is_whole {
                *last = Some((std::mem::take(current), Instant::now()));
            }
            Ok(!is_whole)
        })
    }

    fn may_measure(&self, key: &[u8]) -> bool {
        let requests: [Args; 3] = [&[b"type", key], &[b"pttl", key], &[b"memory", b"usage", key]];
        self.session.account.is_unrestricted() || requests.into_iter().all(|request| self.permit(request).is_ok())
    }

    pub fn findings(&mut self, db: i64) -> Result<Findings> {
        self.in_db(db, &[b"scan", b"0"], |viewer, txn| {
            let progress = viewer.progress(db)?;
            let Progress { current, last } = &*progress.lock();
            let Pass { survey, visited, .. } = last.as_ref().map_or(current, |(pass, _)| pass);
            txn.see_whole_log();
            let keys = viewer.engine.keyspace.census(txn.db()).keys.max(1);
            Ok(Findings {
                share_visited: if last.is_some() { 1.0 } else { (*visited as f64 / keys as f64).min(1.0) },
                age: last.as_ref().map(|(_, ended)| ended.elapsed()),
                total: survey.total,
                prefixes: survey.rows(),
                biggest: survey.biggest().iter().filter(|key| viewer.may_measure(&key.name)).cloned().collect(),
            })
        })
    }

    /// The keys that were locks when the survey came by.
    pub(super) fn surveyed_locks(&self, db: i64) -> Result<BTreeSet<Vec<u8>>> {
        let progress = self.progress(db)?;
        let Progress { current, last } = &*progress.lock();
        Ok(last.iter().flat_map(|(pass, _)| &pass.locks).chain(&current.locks).cloned().collect())
    }
}
