//! The files against `openraft`'s own suite, and on a disk that fails and then loses power.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::Stream;
use openraft::storage::{EntryResponder, RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, LogIdOptionExt, RaftLogReader, StorageError};
use ruddle_persist::storage::{Fault, Simulated, Storage};

use crate::log::LogStore;
use crate::machine::{LatestSnapshot, Machine};
use crate::*;

const NODE: NodeId = 7;

struct Deaf;

impl Listener for Deaf {
    fn committed(&self, _: &[Committed]) {}

    fn snapshot_installed(&self, _: u64) {}
}

fn folder(disk: &Simulated) -> io::Result<Folder> {
    Folder::claim(Arc::new(disk.clone()), "/group".into())
}

fn new_disk() -> Simulated {
    let disk = Simulated::default();
    Store::create(&folder(&disk).unwrap(), NODE).unwrap();
    disk
}

fn open(disk: &Simulated) -> Result<(Store, Writing), OpenError> {
    Store::open(&folder(disk)?, NODE)
}

/// The machine, with an owner of the data who has a snapshot ready whenever Raft wants one.
struct WithData(Machine);

impl RaftStateMachine<Types> for WithData {
    type SnapshotData = Arc<SnapshotFile>;
    type SnapshotBuilder = LatestSnapshot;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        self.0.applied_state().await
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        self.0.apply(entries).await
    }

    async fn get_snapshot_builder(&mut self) -> LatestSnapshot {
        let (snapshots, path) = (&self.0.snapshots, self.0.snapshots.new_path());
        snapshots.storage.create(&path).unwrap();
        let meta = SnapshotMeta { last_log_id: self.0.last, last_membership: self.0.membership.clone() };
        let position = Position { index: self.0.last.index().unwrap_or(0), ..Position::default() };
        snapshots.store(snapshots.describe(path, &meta, position).unwrap()).unwrap();
        self.0.get_snapshot_builder().await
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, file: Arc<SnapshotFile>) -> io::Result<()> {
        self.0.install_snapshot(meta, file).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        self.0.get_current_snapshot().await
    }
}

struct OnNewDisk;

impl StoreBuilder<Types, LogStore, WithData> for OnNewDisk {
    async fn build(&self) -> Result<((), LogStore, WithData), StorageError<Types>> {
        let (store, writing) = open(&new_disk()).unwrap();
        Ok(((), writing.log, WithData(store.machine(Arc::new(Deaf)))))
    }
}

#[tokio::test]
async fn the_suite_of_openraft_passes() {
    Suite::test_all(OnNewDisk).await.unwrap();
}

fn id(term: u64, index: u64) -> LogId {
    stored::LogId { term, leader: NODE, index }.into()
}

fn entry(term: u64, index: u64) -> Entry {
    let piece = Piece { number: index, bytes: vec![term as u8; 70].into(), ..Piece::default() };
    Entry { log_id: id(term, index), payload: EntryPayload::Normal(piece) }
}

#[derive(Clone, Copy)]
enum Act {
    Vote(u64),
    /// Of a term, from one index up to another.
    Append(u64, u64, u64),
    TruncateAfter(u64, u64),
    /// Takes a snapshot at a term and index, and drops the entries that it covers.
    Cut(u64, u64),
}

const STORY: [Act; 12] = [
    Act::Vote(1),
    Act::Append(1, 0, 3),
    Act::Append(1, 3, 14),
    Act::Vote(2),
    Act::TruncateAfter(1, 4),
    Act::Append(2, 5, 18),
    Act::Cut(2, 11),
    Act::Append(2, 18, 19),
    Act::TruncateAfter(2, 17),
    Act::Vote(3),
    Act::Append(3, 18, 20),
    Act::Cut(3, 19),
];

/// What Raft may count on.
#[derive(Clone, Debug, Default, PartialEq)]
struct Model {
    vote: Option<u64>,
    entries: Vec<LogId>,
    snapshot: Option<u64>,
}

impl Model {
    fn act(&mut self, act: Act) {
        match act {
            Act::Vote(term) => self.vote = Some(term),
            Act::Append(term, from, to) => self.entries.extend((from..to).map(|index| id(term, index))),
            Act::TruncateAfter(_, index) => self.entries.truncate(index as usize + 1),
            Act::Cut(_, index) => self.snapshot = Some(index),
        }
    }
}

async fn act(store: &Store, log: &mut LogStore, act: Act) -> io::Result<()> {
    match act {
        Act::Vote(term) => log.save_vote(&Vote::new(term, NODE)).await,
        Act::Append(term, from, to) => {
            log.blocking_append((from..to).map(|index| entry(term, index))).await.map_err(io::Error::other)
        }
        Act::TruncateAfter(term, index) => log.truncate_after(Some(id(term, index))).await,
        Act::Cut(term, index) => {
            let path = store.new_snapshot_path();
            let file = store.snapshots.storage.create(&path)?;
            file.write_at(0, b"data").and_then(|()| file.sync())?;
            store.store_snapshot(path, Position { index, ..Position::default() })?;
            log.purge(id(term, index)).await?;
            log.blocking_append([]).await.map_err(io::Error::other)
        }
    }
}

/// Tells the story until the disk fails. Returns the state before and after the act at which it did.
async fn tell(disk: &Simulated, failure: Option<(u64, Fault)>) -> (Model, Option<Model>) {
    let ((store, mut writing), mut model) = (open(disk).unwrap(), Model::default());
    if let Some((count, fault)) = failure {
        disk.fail_after(count, fault);
    }
    let mut unsure = None;
    for step in STORY {
        let mut after = model.clone();
        after.act(step);
        if act(&store, &mut writing.log, step).await.is_err() {
            unsure = Some(after);
            break;
        }
        model = after;
    }
    writing.close();
    (model, unsure)
}

/// The files must be as before the act that failed, as after it, or on the way there.
async fn check(disk: &Simulated, before: &Model, after: &Model) {
    let (store, mut writing) = open(disk).unwrap();
    let mut reader = writing.log.get_log_reader().await;
    assert!([before.vote, after.vote].contains(&reader.read_vote().await.unwrap().map(|vote| vote.leader_id.term)));
    let snapshot = store.snapshot();
    assert!(snapshot.iter().all(|file| file.is_intact().unwrap()));
    assert!([before.snapshot, after.snapshot].contains(&snapshot.map(|file| file.position().index)));

    let state = writing.log.get_log_state().await.unwrap();
    let (start, end) = (state.last_purged_log_id.next_index() as usize, state.last_log_id.next_index() as usize);
    let (shorter, longer) = if before.entries.len() < after.entries.len() { (before, after) } else { (after, before) };
    assert!((shorter.entries.len()..=longer.entries.len()).contains(&end));
    let expected: Vec<_> = longer.entries[start..end].iter().map(|id| entry(id.leader_id.term, id.index)).collect();
    assert_eq!(reader.try_get_log_entries(..).await.unwrap(), expected);

    writing.log.blocking_append([entry(9, end as u64)]).await.unwrap();
    writing.close();
    let (store, writing) = open(&disk.after_power_loss(0)).unwrap();
    assert_eq!(store.last_index(), end as u64);
    writing.close();
}

#[tokio::test]
async fn no_failure_of_a_write_or_sync_loses_what_was_confirmed() {
    let mut failures = 0;
    for fault in [Fault::Once, Fault::Lasting] {
        for count in 0.. {
            let disk = new_disk();
            let (before, after) = tell(&disk, Some((count, fault))).await;
            let is_told = after.is_none() && disk.operations() < count;
            let after = after.inspect(|_| failures += 1).unwrap_or_else(|| before.clone());
            disk.mend();
            check(&disk.after_kill(), &before, &after).await;
            for seed in 0..3 {
                check(&disk.after_power_loss(seed), &before, &after).await;
            }
            if is_told {
                break;
            }
        }
    }
    assert!(failures > 100, "{failures}");
}

/// A log of three segments, whose writer has ended in peace.
async fn written_log() -> (Simulated, Vec<PathBuf>) {
    let disk = new_disk();
    let (_, mut writing) = open(&disk).unwrap();
    for index in 0..14 {
        writing.log.blocking_append([entry(1, index)]).await.unwrap();
    }
    writing.close();
    let node = folder(&disk).unwrap().of_node(NODE);
    let mut paths: Vec<_> = disk.list(&node).unwrap().into_iter().map(|name| node.join(name)).collect();
    paths.sort();
    assert_eq!(paths.len(), 4);
    (disk, paths)
}

#[tokio::test]
async fn a_changed_byte_is_damage_or_costs_no_entry() {
    let ((disk, paths), mut damages) = (written_log().await, 0);
    for path in paths {
        let mut bytes = Vec::new();
        disk.read(&path).unwrap().read_to_end(&mut bytes).unwrap();
        for (offset, byte) in bytes.iter().enumerate().step_by(3) {
            let disk = disk.after_kill();
            disk.open(&path).unwrap().write_at(offset as u64, &[byte ^ 0x10]).unwrap();
            match open(&disk) {
                Ok((store, writing)) => {
                    assert_eq!(store.read(0..14).unwrap().first().map(|entry| entry.index), Some(0));
                    assert_eq!(store.last_index(), 13, "{path:?} at {offset}");
                    writing.close();
                }
                Err(OpenError::Damaged(_)) => damages += 1,
                Err(error) => panic!("{error}"),
            }
        }
    }
    assert!(damages > 400, "{damages}");
}

#[tokio::test]
async fn a_missing_file_is_damage() {
    let (disk, paths) = written_log().await;
    for path in paths {
        let disk = disk.after_kill();
        disk.remove(&path).unwrap();
        assert!(matches!(open(&disk), Err(OpenError::Damaged(_))), "{path:?}");
    }
}

#[test]
fn the_first_node_starts_from_its_snapshot() {
    let (disk, members) = (Simulated::default(), Members::of_voters([(NODE, "a:1".into()), (8, "b:1".into())].into()));
    let write = |path: &std::path::Path| disk.create(path)?.sync();
    Store::found(&folder(&disk).unwrap(), NODE, &members, 5, write).unwrap();
    let (store, writing) = open(&disk.after_power_loss(1)).unwrap();
    assert_eq!((store.members(), store.committed_index()), (members, 1));
    assert_eq!(store.snapshot().unwrap().position().time_ms, 5);
    writing.close();
}
