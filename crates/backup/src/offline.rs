//! A server that is never started: it has no socket, and writes no file unless it is told to.

use std::io;
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, anyhow};
use ruddle_config::Settings;
use ruddle_engine::{Host, Stop};
use ruddle_persist::aof::Replay;
use ruddle_persist::rdb::Record;
use ruddle_persist::storage::{Disk, Storage};
use ruddle_server::node::{Node, Surroundings};
use ruddle_types::UnixMs;

use crate::progress::{Unit, watch};
use crate::source::{Ending, Source};
use crate::walk::Place;

/// Begins the message of the `PING` with which a server reserves fencing tokens and ids in its log.
const CLOCKS_NOTE: &[u8] = b"ruddle-clocks ";

struct NoHost;

impl Host for NoHost {
    fn stop(&self, _: Stop) {}
}

pub fn node_on(storage: Arc<dyn Storage>, settings: Settings) -> Result<Node> {
    let surroundings = Surroundings { host: Box::new(NoHost), run_blocking: |work| work(), storage, config_file: None };
    Node::new(settings, surroundings).map_err(|reason| anyhow!(reason))
}

/// The end of the process frees its memory faster than dropping it would.
pub struct Offline(pub ManuallyDrop<Node>);

#[derive(Default)]
pub struct Counts {
    pub keys: u64,
    /// Those of the keys whose time to live has run out.
    pub expired: u64,
    pub replayed: u64,
    pub left_out: u64,
    pub failed: u64,
}

impl Offline {
    /// It takes the settings of `server` that bear on what a log means, and the clocks in its `dir`.
    pub fn like(server: &Settings) -> Result<Self> {
        let mut settings = server.clone();
        let defaults = Settings::default();
        (settings.aclfile, settings.users, settings.replicaof) = (None, defaults.users, None);
        (settings.group_members, settings.cluster_enabled) = (defaults.group_members, false);
        (settings.appendonly, settings.maxmemory, settings.rdbchecksum) = (false, defaults.maxmemory, true);
        Ok(Self(ManuallyDrop::new(node_on(Arc::new(Disk), settings)?)))
    }

    /// Loads the source, without the transactions from the number `cut` on.
    pub fn load(&self, source: &Source, cut: Option<u64>) -> Result<(Counts, Ending)> {
        let read = AtomicU64::new(0);
        let load = || {
            self.0.durability.load_offline(|loader, options| {
                let mut target = UpTo {
                    loader,
                    cut,
                    place: Place::default(),
                    is_sound: false,
                    is_base_due: source.has_base_of_commands(),
                    is_in_base: false,
                    counts: Counts::default(),
                };
                let ending = source.replay(true, options, &read, &mut target);
                // What lies behind the cut need not be sound.
                let has_all = target.is_sound && cut.is_some_and(|cut| target.place.number + 1 >= cut);
                anyhow::Ok((if has_all { Ending::Whole } else { ending? }, target.counts))
            })
        };
        let ((ending, counts), failed) =
            watch("Loading", (Unit::Bytes, Some(source.len)), || read.load(Relaxed), load)?;
        Ok((Counts { keys: self.keys(), expired: self.keys() - self.living_keys(), failed, ..counts }, ending))
    }

    fn keys(&self) -> u64 {
        let keyspace = &self.0.engine.keyspace;
        keyspace.dbs().map(|db| keyspace.census(db).keys as u64).sum()
    }

    fn living_keys(&self) -> u64 {
        let (engine, now) = (&self.0.engine, UnixMs::now());
        engine.with_global_lock(|cx| {
            let mut count = 0;
            for db in engine.keyspace.dbs().filter(|&db| engine.keyspace.census(db).keys > 0) {
                cx.db.select(db);
                count += cx.db.entries().filter(|entry| entry.deadline().is_none_or(|it| it >= now)).count() as u64;
            }
            count
        })
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        let durability = &self.0.durability;
        watch("Writing", (Unit::Keys, Some(self.keys())), || durability.keys_saved(), || durability.save_offline(path))
    }
}

struct UpTo<'a> {
    loader: &'a mut dyn Replay,
    cut: Option<u64>,
    place: Place,
    /// Whether the snapshot has been loaded whole, and no command was refused.
    is_sound: bool,
    /// These two are about a base of commands.
    is_base_due: bool,
    is_in_base: bool,
    counts: Counts,
}

impl UpTo<'_> {
    fn is_past_cut(&self) -> bool {
        self.cut.is_some_and(|cut| self.place.number >= cut)
    }
}

impl Replay for UpTo<'_> {
    fn begin_commands(&mut self) -> Result<(), String> {
        let outcome = self.loader.begin_commands();
        self.is_in_base = std::mem::take(&mut self.is_base_due);
        self.is_sound = outcome.is_ok() && !self.is_in_base;
        outcome
    }

    fn record(&mut self, record: Record) -> Result<(), String> {
        if self.is_past_cut() { Ok(()) } else { self.loader.record(record) }
    }

    fn command(&mut self, args: &[&[u8]]) -> Result<(), String> {
        if self.is_in_base {
            return self.loader.command(args);
        }
        let is_write = self.place.advance(args);
        if !self.is_past_cut() {
            self.counts.replayed += u64::from(is_write);
            return self.loader.command(args).inspect_err(|_| self.is_sound = false);
        }
        self.counts.left_out += u64::from(is_write);
        // The tokens and ids that were given out after the cut must not come again.
        let is_note = !is_write && args.get(1).is_some_and(|message| message.starts_with(CLOCKS_NOTE));
        if is_note { self.loader.command(args) } else { Ok(()) }
    }

    fn begin_item(&mut self, _: u64) {
        self.place.begin_item();
    }
}
