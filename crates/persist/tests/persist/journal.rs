//! Fails or cuts every step of a life of appending and rewriting, and loads what a crash at any moment would leave.
//!
//! History is a count of transactions. Transaction `n` logs `n` twice, and a base lists all numbers up to its instant.

use std::io;
use std::sync::Arc;
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use ruddle_persist::aof::{CommitLog, Folder, Journal, Phase, Unwritten};
use ruddle_persist::storage::{Fault, Replacement, Simulated};

use crate::aof::{commands, open, replay};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    untaken: Vec<u8>,
    last: u64,
    released: u64,
}

impl CommitLog for Log {
    fn last(&self) -> u64 {
        self.0.lock().last
    }

    fn take(&self, into: &mut Vec<u8>) -> u64 {
        let mut entries = self.0.lock();
        into.append(&mut entries.untaken);
        entries.last
    }

    fn release(&self, entry: u64) {
        let mut entries = self.0.lock();
        assert!(entries.released < entry && entry <= entries.last);
        entries.released = entry;
    }
}

fn transaction(number: usize) -> Vec<u8> {
    commands(&["MULTI", &number.to_string(), &number.to_string(), "EXEC"])
}

struct Life {
    disk: Simulated,
    folder: Folder,
    log: Log,
    journal: Arc<Journal>,
    committed: usize,
    /// How many transactions a kill must not lose.
    acknowledged: usize,
    /// How many transactions a loss of power must not lose.
    synced: usize,
}

impl Life {
    fn begin(always: bool) -> Self {
        let (disk, log) = (Simulated::default(), Log::default());
        let journal = Arc::new(Journal::new(log.clone()));
        journal.set_release_after_sync(always);
        journal.turn_on();
        Self { folder: open(&disk).unwrap(), disk, log, journal, committed: 0, acknowledged: 0, synced: 0 }
    }

    fn commit(&mut self) {
        if !self.journal.has_failed() {
            let mut entries = self.log.0.lock();
            entries.untaken.extend(transaction(self.committed));
            entries.last += 1;
            self.committed += 1;
        }
    }

    fn write(&mut self) {
        self.commit();
        let poll = || self.journal.poll_released(self.log.last(), Waker::noop());
        if poll().is_pending() {
            _ = self.journal.sync();
        }
        let Poll::Ready(outcome) = poll() else { panic!("the reply still waits") };
        assert_eq!(outcome == Err(Unwritten), self.journal.has_failed() && !self.journal.is_released(self.log.last()));
        assert_eq!(outcome.is_ok(), self.log.0.lock().released == self.committed as u64);
        if outcome.is_ok() && self.journal.status().phase == Phase::On {
            self.acknowledged = self.committed;
            if self.journal.releases_after_sync() {
                self.synced = self.committed;
            }
        }
        self.check();
    }

    fn sync(&mut self) {
        _ = self.journal.sync();
        let status = self.journal.status();
        if status.phase == Phase::On && status.synced == self.log.last() {
            self.synced = self.committed;
        }
        self.check();
    }

    fn rewrite(&mut self) -> io::Result<()> {
        let mut rewrite = self.journal.prepare_rewrite(&mut self.folder)?;
        self.commit();
        let (journal, instant) = (Arc::clone(&self.journal), self.committed);
        let mut pause = journal.pause();
        let last_taken = pause.take_log();
        self.commit();
        if let Err(error) = pause.begin_rewrite(&self.folder, &mut rewrite, last_taken) {
            return self.journal.finish(&mut self.folder, rewrite, Err(error));
        }
        self.write();
        let base: Vec<_> = b"REDIS0003\xff".iter().copied().chain((0..instant).flat_map(transaction)).collect();
        let path = self.folder.path_of(&rewrite.base);
        let written = Replacement::begin(&self.disk, &path).and_then(|file| {
            file.file().write_at(0, &base)?;
            file.commit().map(|()| base.len() as u64)
        });
        self.write();
        self.journal.finish(&mut self.folder, rewrite, written)
    }

    fn live(&mut self) {
        for _ in 0..3 {
            _ = self.rewrite();
            self.check();
            self.write();
            self.sync();
            self.write();
        }
    }

    fn check(&self) {
        assert!(self.load(&self.disk.after_kill()) >= self.acknowledged, "a kill lost an acknowledged write");
        for seed in 0..2 {
            let disk = self.disk.after_power_loss(self.disk.operations() * 2 + seed);
            assert!(self.load(&disk) >= self.synced, "a loss of power lost a synced write");
        }
    }

    /// Checks that the disk holds a first part of history, and returns its length.
    fn load(&self, disk: &Simulated) -> usize {
        let (seen, tail) = replay(disk, &open(disk).unwrap().parts()).unwrap();
        assert!(tail.is_none_or(|tail| tail.is_truncation()));
        let count = seen.len() / 2;
        assert_eq!(seen, Vec::from_iter((0..2 * count).map(|index| (index / 2).to_string())));
        assert!(count <= self.committed);
        count
    }
}

fn fail_every_step(always: bool, fault: Fault) {
    let mut undisturbed = Life::begin(always);
    let before = undisturbed.disk.operations();
    undisturbed.live();
    assert_eq!(undisturbed.acknowledged, undisturbed.committed);
    for step in 0..undisturbed.disk.operations() - before {
        println!("step {step}");
        let mut life = Life::begin(always);
        life.disk.fail_after(step, fault);
        life.live();

        life.disk.mend();
        life.sync();
        if life.journal.status().phase == Phase::AwaitingRewrite {
            life.rewrite().unwrap();
        }
        let committed = life.committed;
        life.write();
        life.sync();
        assert_eq!((life.acknowledged, life.synced), (committed + 1, committed + 1), "it recovers");
    }
}

#[test]
fn one_failed_step_under_always() {
    fail_every_step(true, Fault::Once);
}

#[test]
fn one_failed_step_under_everysec() {
    fail_every_step(false, Fault::Once);
}

#[test]
fn a_dead_disk_under_always() {
    fail_every_step(true, Fault::Lasting);
}

#[test]
fn a_dead_disk_under_everysec() {
    fail_every_step(false, Fault::Lasting);
}

#[test]
fn many_replies_share_one_write_and_one_sync() {
    let mut life = Life::begin(true);
    life.rewrite().unwrap();
    let before = life.disk.operations();
    (0..50).for_each(|_| life.commit());
    life.write();
    assert_eq!(life.disk.operations(), before + 2);
}

#[test]
fn nothing_is_released_while_its_sync_hangs() {
    let mut life = Life::begin(true);
    life.rewrite().unwrap();
    life.commit();
    life.disk.hold_syncs(true);
    std::thread::scope(|scope| {
        let syncing = scope.spawn(|| life.journal.sync());
        while life.journal.status().written < life.log.last() || life.journal.stalled_for().is_zero() {
            std::thread::yield_now();
        }
        let was_pending = life.journal.poll_released(life.log.last(), Waker::noop()).is_pending();
        let released = life.log.0.lock().released;
        life.disk.hold_syncs(false);
        syncing.join().unwrap().unwrap();
        assert!(was_pending && released < life.log.last());
    });
    assert_eq!(life.log.0.lock().released, life.committed as u64);
}
