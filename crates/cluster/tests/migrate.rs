//! `MIGRATE` and the barrier. The tests work the barrier by hand, and the target is a buffer that answers `OK`.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock, Weak};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use ruddle_cluster::Migrations;
use ruddle_config::Settings;
use ruddle_engine::barrier::{Barrier, Release};
use ruddle_engine::client::Peer;
use ruddle_engine::{BlockingLink, Commands, Engine, Host, Mode, Next, Plugins, Stop};
use ruddle_keyspace::{DbIndex, EntryNumber, Event, Keyspace, NewDeadline, Txn, Wait};
use ruddle_resp::Reply;
use ruddle_types::Registry;

const MIGRATE: &str = "MIGRATE target 1 k 0 100\n";

/// The disk and the target, which note what happens to them.
#[derive(Default)]
struct World {
    keyspace: OnceLock<Arc<Keyspace>>,
    has_failed: AtomicBool,
    events: Mutex<Vec<&'static str>>,
}

impl World {
    fn keyspace(&self) -> &Keyspace {
        self.keyspace.get().unwrap()
    }

    fn is_global_lock_held(&self) -> bool {
        Txn::new(self.keyspace(), DbIndex(0)).take_global_lock().is_err()
    }
}

impl Barrier for World {
    fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    /// It syncs for the first caller who really waits.
    fn poll(&self, entry: EntryNumber, waker: &Waker) -> Release {
        if self.has_failed() {
            return Release::Lost;
        } else if waker.data().is_null() {
            return Release::Pending;
        }
        assert!(self.is_global_lock_held(), "only the holder of the global lock may wait with a shard");
        self.events.lock().push("synced");
        self.keyspace().log().release(entry);
        Release::Released
    }
}

struct Target(Arc<World>);

impl Host for Target {
    fn stop(&self, reason: Stop) {
        panic!("the engine stopped: {reason:?}");
    }

    fn dial(&self, _: &Settings, _: &str, _: u16, _: bool, _: Duration) -> io::Result<Box<dyn BlockingLink>> {
        Ok(Box::new(Self(Arc::clone(&self.0))))
    }
}

impl io::Read for Target {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        b"+OK\r\n".as_slice().read(buffer)
    }
}

impl BlockingLink for Target {
    fn set_timeout(&mut self, _: Duration) -> io::Result<()> {
        Ok(())
    }

    fn send(&mut self, _: &[u8]) -> io::Result<()> {
        self.0.events.lock().push(if self.0.is_global_lock_held() { "sent under the global lock" } else { "sent" });
        Ok(())
    }
}

struct Source {
    engine: Engine,
    world: Arc<World>,
    _migrations: Arc<Migrations>,
}

impl Source {
    /// It has the key `k`, whose log entry is not released.
    fn new() -> Self {
        static COMMANDS: LazyLock<Commands> = LazyLock::new(|| {
            Commands::new([ruddle_engine::commands::family(), ruddle_cluster::family()], Registry::EMPTY)
        });
        let (world, migrations, mut plugins) =
            (Arc::<World>::default(), Arc::<Migrations>::default(), Plugins::default());
        let host = Box::new(Target(Arc::clone(&world)));
        let engine = Engine::new(Mode::Standalone, &COMMANDS, Settings::default(), host, |work| work()).unwrap();
        world.keyspace.get_or_init(|| Arc::clone(&engine.keyspace));
        plugins.barrier = Some(Arc::downgrade(&world) as Weak<dyn Barrier>);
        migrations.plug_into(&mut plugins);
        engine.plug_in(plugins);
        engine.keyspace.log().set_enabled(true);
        engine.with_global_lock(|cx| {
            cx.db.put_string(b"k", b"v", NewDeadline::Clear, Event::UNNAMED);
            cx.db.log_as(&["SET", "k", "v"]);
        });
        Self { engine, world, _migrations: migrations }
    }

    /// Returns the replies, or what the first command that cannot run waits for.
    fn run(&self, mut input: &str) -> Result<String, Wait> {
        let (mut session, mut reply) = (self.engine.connect(Peer::default()).unwrap(), Reply::default());
        while !input.is_empty() {
            let progress = self.engine.run(&mut session, input.as_bytes(), &mut reply, None);
            if let Next::Wait(wait) = progress.next {
                return Err(wait);
            }
            input = &input[progress.consumed..];
        }
        Ok(String::from_utf8_lossy(reply.as_bytes()).into())
    }

    fn events(&self) -> Vec<&'static str> {
        self.world.events.lock().clone()
    }
}

#[test]
fn a_value_is_sent_after_its_entry_is_released() {
    let source = Source::new();
    let mut script = Txn::new(&source.engine.keyspace, DbIndex(0));
    script.take_global_lock().unwrap();
    assert_eq!(source.run(MIGRATE), Err(Wait::GlobalLock));
    assert!(source.events().is_empty());

    drop(script);
    assert_eq!(source.run(MIGRATE).unwrap(), "+OK\r\n");
    assert_eq!(source.events(), ["synced", "sent"]);
    assert_eq!(source.run(MIGRATE).unwrap(), "+NOKEY\r\n");
}

#[test]
fn a_transaction_waits_too() {
    let source = Source::new();
    assert_eq!(source.run(&format!("MULTI\n{MIGRATE}EXEC\n")).unwrap(), "+OK\r\n+QUEUED\r\n*1\r\n+OK\r\n");
    assert_eq!(source.events(), ["synced", "sent under the global lock"]);
}

#[test]
fn a_lost_value_is_not_sent() {
    let source = Source::new();
    source.world.has_failed.store(true, Relaxed);
    assert!(source.run(MIGRATE).unwrap().starts_with("-MISCONF "));
    assert!(source.events().is_empty());

    source.world.has_failed.store(false, Relaxed);
    assert_eq!(source.run(MIGRATE).unwrap(), "+OK\r\n");
}
