//! A panic leaves nothing in the log, and nothing half done for anybody to see.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use ruddle_config::{EvictionPolicy, Settings};
use ruddle_engine::{ChangeListener, Plugins, ServerContext, Stop, Sweeper};
use ruddle_keyspace::{Change, Event, ShardId};

use crate::Rig;

const STOPPED: &str = "-ERR the server is shutting down";

#[test]
fn a_read_that_panics_is_an_error_and_no_more() {
    let rig = Rig::new();
    let [mut client] = rig.connect();
    assert_eq!(client.send("CRASH-READING k ; PING").receive(), "-ERR internal error, see the server's log +PONG");
    assert_eq!(*rig.stops.lock(), []);
}

#[test]
fn a_write_that_panics_stops_the_server_and_leaves_no_trace() {
    for request in [
        "CRASH-WRITING k v",
        "MULTI ; SET a 1 ; PUBLISH c m ; CRASH-WRITING k v ; SET b 2 ; EXEC",
        "SCRIPT SET a 1 , PUBLISH c m , CRASH-READING k , SET b 2",
    ] {
        let rig = Rig::new();
        let [mut writer, mut subscriber, mut waiter, mut reader] = rig.connect();
        subscriber.send("SUBSCRIBE c").receive();
        waiter.send("TAKE a");
        assert_eq!(writer.send(request).receive(), "(closed)");
        assert_eq!(rig.sync(), "", "{request}");
        assert_eq!([subscriber.receive(), waiter.receive()], ["", ""]);
        assert_eq!(reader.send("GET k").receive(), STOPPED);
        assert_eq!(*rig.stops.lock(), [Stop::Failed]);
    }
}

struct CrashesOn(Event);

impl ChangeListener for CrashesOn {
    fn changed(&self, _: &mut ServerContext, changes: &[Change]) {
        assert!(changes.iter().filter_map(Change::of_key).all(|change| change.event != self.0), "as asked");
    }
}

fn crashing_on(event: Event, settings: Settings) -> Rig {
    let mut plugins = Plugins::default();
    plugins.listeners.push(Arc::new(CrashesOn(event)));
    let rig = Rig::with(settings, plugins);
    rig.engine.with_global_lock(|cx| ShardId::all().for_each(|shard| cx.db.record_all_changes(shard, true)));
    rig
}

#[track_caller]
fn assert_stops_without_a_trace(rig: &Rig, work: impl FnOnce()) {
    assert!(catch_unwind(AssertUnwindSafe(work)).is_err());
    assert_eq!(*rig.stops.lock(), [Stop::Failed]);
    let [mut reader] = rig.connect();
    assert_eq!(reader.send("GET k").receive(), STOPPED);
}

#[test]
fn a_panic_between_a_write_and_its_commit_stops_the_server() {
    let rig = crashing_on(Event::string("set"), Settings::default());
    assert_stops_without_a_trace(&rig, || _ = rig.connect::<1>()[0].send("SET k v"));
    assert_eq!(rig.sync(), "");
}

#[test]
fn a_panic_in_eviction_stops_the_server() {
    let rig = crashing_on(Event::EVICTED, Settings::default());
    rig.connect::<1>()[0].send("SET k v");
    rig.sync();
    let full = Settings {
        maxmemory: ruddle_config::ByteShare::Bytes(1),
        maxmemory_policy: EvictionPolicy::AllKeysRandom,
        ..Settings::default()
    };
    rig.engine.settings.store(Arc::new(full));
    assert_stops_without_a_trace(&rig, || while !rig.engine.evict_in_background() {});
    assert_eq!(rig.sync(), "");
}

#[test]
fn a_panic_in_the_sweep_stops_the_server() {
    let rig = crashing_on(Event::EXPIRED, Settings::default());
    rig.connect::<1>()[0].send("SET k v -1000");
    let mut sweeper = Sweeper::new(&rig.engine);
    assert_stops_without_a_trace(&rig, || while !sweeper.sweep(&rig.engine, std::time::Duration::MAX) {});
}
