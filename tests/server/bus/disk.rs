//! A primary whose AOF hangs or keeps failing, while its bus and its `nodes.conf` work.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex};

use ruddle_config::Settings;
use ruddle_persist::storage::{Claim, Disk, File, Stat, Storage, UnnamedFile};
use ruddle_server::Server;
use ruddle_testkit::Client;
use ruddle_testkit::cluster::cluster_port;
use tempfile::TempDir;

use super::{KEY, node};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Health {
    #[default]
    Working,
    Hanging,
    Failing,
}

/// The real disk, except for writes to the AOF.
#[derive(Clone, Default)]
struct AilingDisk(Arc<(Mutex<Health>, Condvar)>);

impl AilingDisk {
    fn set(&self, health: Health) {
        *self.0.0.lock().unwrap() = health;
        self.0.1.notify_all();
    }

    fn wrap(&self, path: &Path, file: Arc<dyn File>) -> Arc<dyn File> {
        if path.to_string_lossy().contains(".aof") { Arc::new(AilingFile(self.clone(), file)) } else { file }
    }
}

/// A server cannot stop while its disk hangs, also after a failed assertion.
struct Mending(AilingDisk);

impl Drop for Mending {
    fn drop(&mut self) {
        self.0.set(Health::Working);
    }
}

struct AilingFile(AilingDisk, Arc<dyn File>);

impl File for AilingFile {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (health, changed) = &*self.0.0;
        let health = *changed.wait_while(health.lock().unwrap(), |health| *health == Health::Hanging).unwrap();
        if health == Health::Failing { Err(io::ErrorKind::StorageFull.into()) } else { self.1.write_at(offset, bytes) }
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.1.truncate(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.1.sync()
    }
}

impl Storage for AilingDisk {
    fn create_like(&self, path: &Path, models: &[&Path]) -> io::Result<Arc<dyn File>> {
        Disk.create_like(path, models).map(|file| self.wrap(path, file))
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Disk.open(path).map(|file| self.wrap(path, file))
    }

    fn read_from(&self, path: &Path, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        Disk.read_from(path, offset)
    }

    fn stat(&self, path: &Path) -> io::Result<Option<Stat>> {
        Disk.stat(path)
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        Disk.link(from, to)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        Disk.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        Disk.remove(path)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        Disk.create_folder(path)
    }

    fn create_folder_like(&self, path: &Path, model: &Path) -> io::Result<()> {
        Disk.create_folder_like(path, model)
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        Disk.remove_folder(path)
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        Disk.sync_folder(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        Disk.list(path)
    }

    fn create_unnamed(&self, folder: &Path) -> io::Result<Box<dyn UnnamedFile>> {
        Disk.create_unnamed(folder)
    }

    fn free_space(&self, folder: &Path) -> io::Result<u64> {
        Disk.free_space(folder)
    }

    fn claim(&self, path: &Path) -> io::Result<Claim> {
        Disk.claim(path)
    }
}

/// The primary is the only voter, so nothing but its own resignation can replace it.
fn is_replaced_when(health: Health) {
    let (disk, dir, port) = (AilingDisk::default(), TempDir::new().unwrap(), cluster_port());
    let mut settings = Settings { port, dir: dir.path().into(), appendonly: true, threads: 2, ..Settings::default() };
    (settings.cluster_enabled, settings.repl_diskless_sync_delay) = (true, 0);
    settings.bind.truncate(1);
    settings.save.clear();
    let _server = Server::start_on(settings, Arc::new(disk.clone())).unwrap();
    let _mending = Mending(disk.clone());
    let replica = node(&[]);
    let (mut primary, mut successor) = (Client::connect(port).unwrap(), replica.client());
    let id = primary.run("CLUSTER MYID").as_str().unwrap().to_owned();
    primary.check("CLUSTER ADDSLOTSRANGE 0 16383", "+OK");
    successor.check(&format!("CLUSTER MEET 127.0.0.1 {port}"), "+OK");
    successor.check_eventually(&format!("CLUSTER REPLICATE {id}"), "+OK");
    primary.check_eventually(&format!("SET {KEY} confirmed"), "+OK");
    primary.check("WAIT 1 0", "1");

    primary.check("CONFIG SET cluster-node-timeout 1000", "+OK");
    disk.set(health);
    primary.send(&["SET", "unanswered", "v"]).unwrap();
    successor.check_eventually(&format!("SET {KEY} new GET"), "\"confirmed\"");

    disk.set(Health::Working);
    assert!(primary.receive().is_err(), "the write that the successor lacks was answered");
    let mut former = Client::connect(port).unwrap();
    former.check("READONLY", "+OK");
    former.check_eventually(&format!("GET {KEY}"), "\"new\"");
}

#[test]
fn a_primary_whose_aof_hangs_is_replaced() {
    is_replaced_when(Health::Hanging);
}

#[test]
fn a_primary_whose_aof_keeps_failing_is_replaced() {
    is_replaced_when(Health::Failing);
}
