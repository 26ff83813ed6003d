//! The group as the snapshot thread, replication and the engine see it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use ruddle_config::{MemberAddress, SetError, Settings};
use ruddle_durability::{Checkpoint, GroupLog};
use ruddle_engine::stats::{Report, Section};
use ruddle_engine::{ServerContext, Service};
use ruddle_keyspace::EntryNumber;
use ruddle_raft::{Node, Position, Store, View};
use ruddle_replication::{Address, GroupMember, GroupRole, Holders};
use tokio::time::timeout;

use crate::survey::{Sightings, is_well};
use crate::{Group, Route};

impl Service for Group {
    fn report(&self, section: Section, report: &mut Report) {
        if section == Section::Group {
            self.report_group(report);
        }
    }

    fn reset_stats(&self) {
        self.counts.forget_latencies();
    }

    fn vet_settings(&self, new: &Settings) -> Result<(), SetError> {
        if !self.engine.is_member() {
            return Ok(());
        }
        let old = self.engine.settings.load();
        let refusal = if new.appendonly && !old.appendonly {
            Some(("appendonly", "in a group, the group's log takes the place of the AOF"))
        } else if new.dir != old.dir {
            Some(("dir", "the files of a group cannot move while the server runs"))
        } else {
            new.conflict_with_group()
        };
        refusal.map_or(Ok(()), |(name, reason)| Err(SetError::refused(name, reason)))
    }

    fn apply_settings(&self, cx: &mut ServerContext) -> Result<(), SetError> {
        self.share_events(cx.settings.notify_keyspace_events);
        Ok(())
    }
}

struct PendingSnapshot {
    group: Arc<Group>,
    store: Store,
    path: PathBuf,
    /// A leader's snapshot has writes that are not committed, and counts only once they are.
    position: mpsc::Receiver<Position>,
}

impl Checkpoint for PendingSnapshot {
    fn path(&self) -> &Path {
        &self.path
    }

    fn earlier_files(&self) -> io::Result<Vec<PathBuf>> {
        self.store.files()
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        match self.position.recv() {
            Ok(position) => self.store.store_snapshot(self.path, position),
            Err(_) => {
                self.group.durability.storage().remove(&self.path)?;
                Err(io::Error::other("what it holds has not been committed"))
            }
        }
    }
}

impl GroupLog for Group {
    /// The log is cut when it has outgrown the snapshot, by the settings that do so for the AOF.
    fn wants_snapshot(&self) -> bool {
        let Some(store) = self.running().map(|running| running.node.store) else { return false };
        let (Some(snapshot), settings) = (store.snapshot(), self.engine.settings.load()) else { return false };
        let most = (snapshot.size() / 100).saturating_mul(settings.auto_aof_rewrite_percentage);
        let has_grown = store.log_bytes() > most.max(settings.auto_aof_rewrite_min_size);
        has_grown && settings.auto_aof_rewrite_percentage > 0 || snapshot.is_rotten()
    }

    fn begin_snapshot(&self) -> io::Result<Box<dyn Checkpoint>> {
        let unfit = || io::Error::other("the data is not what the group has committed");
        let running = self.running().ok_or_else(unfit)?;
        let applied = *running.feed.applied.lock();
        let position = match applied {
            Some(position) => {
                let (sender, receiver) = mpsc::channel();
                sender.send(position).expect("the receiver is here");
                receiver
            }
            None => self.reign().and_then(|reign| reign.cut(&self.engine.keyspace)).ok_or_else(unfit)?,
        };
        let store = running.node.store;
        Ok(Box::new(PendingSnapshot { group: self.arc(), path: store.new_snapshot_path(), store, position }))
    }
}

/// On a leader, the last entry that it and each follower that answers have synced.
#[derive(Default)]
pub struct HolderTable {
    own: Option<EntryNumber>,
    followers: Vec<(Address, u64, Option<EntryNumber>)>,
}

pub fn address_of(text: &str) -> Option<Address> {
    MemberAddress::split(text).map(|(host, port)| Address { host: host.into(), port })
}

impl GroupMember for Group {
    fn role(&self) -> GroupRole {
        let route = self.route();
        if self.standing.lock().is_leading() {
            let followers = &self.holders.lock().followers;
            return GroupRole::Leader(followers.iter().map(|(address, lag, _)| (address.clone(), *lag)).collect());
        }
        let leader = if let Route::To(leader) = route { address_of(&leader.address) } else { None };
        let applied = self.running().map(|it| it.feed.applied_index.load(std::sync::atomic::Ordering::Relaxed));
        GroupRole::Follower { leader, applied_index: applied.unwrap_or(0) }
    }

    fn holders(&self, entry: EntryNumber) -> Holders {
        let table = self.holders.lock();
        let followers = table.followers.iter().filter(|(_, _, synced)| *synced >= Some(entry)).count();
        Holders { has_leader: table.own >= Some(entry), followers }
    }

    fn await_holders(&self) {
        self.holders_wanted.notify_one();
    }
}

impl Group {
    pub(crate) fn note_holders(&self, view: &View, sightings: &Sightings) {
        let mut table = HolderTable::default();
        if let Some((reign, own)) = self.reign().zip(self.identity()) {
            for (&node, &synced) in &view.synced {
                let address = view.members.addresses.get(&node).and_then(|address| address_of(address));
                if node == own.node {
                    table.own = reign.entry_at(synced);
                } else if let Some(address) = address.filter(|_| is_well(sightings, &view.members, node)) {
                    table.followers.push((address, view.last_index.saturating_sub(synced), reign.entry_at(synced)));
                }
            }
        }
        *self.holders.lock() = table;
    }

    /// Raft tells of commits, but not of the followers that have an entry after that. So `WAIT` has them looked at, often
    /// at first.
    pub(crate) async fn answer_waits(self: Arc<Self>, node: Node) {
        let mut pause = Duration::MAX;
        loop {
            let is_new = timeout(pause, self.holders_wanted.notified()).await.is_ok();
            self.note_holders(&node.view(), &self.sightings());
            self.replication.answer_waits();
            pause = match self.replication.has_waits() {
                false => Duration::MAX,
                true if is_new => Duration::from_micros(500),
                true => (pause * 5 / 4).min(Duration::from_millis(50)),
            };
        }
    }
}
