//! A listener hears of every change, whatever its origin. So it can keep a copy of the keys.

use std::sync::Arc;

use parking_lot::Mutex;
use ruddle_config::Settings;
use ruddle_engine::{ChangeListener, Origin, Plugins, ServerContext};
use ruddle_keyspace::{Change, ShardId};
use ruddle_resp::Reply;
use ruddle_types::Str;

use crate::Rig;

#[derive(Default)]
struct Heard(Mutex<Vec<String>>);

impl ChangeListener for Heard {
    fn changed(&self, cx: &mut ServerContext, changes: &[Change]) {
        self.0.lock().extend(changes.iter().map(|change| match change {
            Change::Key(change) => format!("{:?} {:?} {}", cx.origin, change.kind, change.key.escape_ascii()),
            whole => format!("{whole:?}"),
        }));
    }
}

fn listening() -> (Rig, Arc<Heard>) {
    let (mut plugins, heard) = (Plugins::default(), Arc::<Heard>::default());
    plugins.listeners.push(Arc::clone(&heard) as _);
    let rig = Rig::with(Settings::default(), plugins);
    rig.engine.with_global_lock(|cx| ShardId::all().for_each(|shard| cx.db.record_all_changes(shard, true)));
    (rig, heard)
}

fn replay(cx: &mut ServerContext, origin: Origin, command: &str) -> ruddle_engine::Result {
    let args: Vec<_> = command.split(' ').map(str::as_bytes).collect();
    cx.nested(origin, &mut Reply::default(), |cx| cx.execute(cx.engine.table.find(&args).unwrap(), &args, None))
}

#[test]
fn every_origin_is_heard_and_so_are_loading_flushing_and_swapping() {
    let (rig, heard) = listening();
    let [mut client, mut waiter] = rig.connect();
    waiter.send("TAKE c");
    client.send("SET a 1 ; MULTI ; SET b 1 ; EXEC ; SCRIPT SET c 1 ; SWAPDB ; FLUSHALL");
    rig.engine.with_global_lock(|cx| {
        cx.db.lock_all();
        replay(cx, Origin::Aof, "set d 1").unwrap();
        replay(cx, Origin::Replication, "set e 1").unwrap();
        assert!(cx.db.load(Str::with_value(b"f", b"1").into()).is_ok());
    });
    assert_eq!(
        *heard.0.lock(),
        [
            "Client Modified a",
            "Exec Modified b",
            "Script Modified c",
            "Waiter Modified c",
            "Swapped(DbIndex(0), DbIndex(1))",
            "Flushed(None)",
            "Aof Modified d",
            "Replication Modified e",
            "Client Loaded f",
        ]
    );
}

#[test]
fn a_rollback_restores_the_keys_logs_nothing_and_is_heard() {
    let (rig, heard) = listening();
    let [mut client, mut subscriber] = rig.connect();
    client.send("SET changed old ; SET removed old");
    subscriber.send("SUBSCRIBE c").receive();
    rig.sync();
    client.receive();
    rig.engine.with_global_lock(|cx| {
        cx.db.begin_undo(0);
        for command in ["set changed new", "set changed newer", "take removed", "set added new", "publish c m"] {
            replay(cx, Origin::Replication, command).unwrap();
        }
        heard.0.lock().clear();
        assert!(cx.roll_back());
    });
    assert_eq!([rig.sync(), subscriber.receive()], ["", ""]);
    assert_eq!(client.send("GET changed ; GET removed ; GET added ; DBSIZE").receive(), "old old $-1 :2");
    assert!(["changed", "removed", "added"].iter().all(|key| heard.0.lock().iter().any(|it| it.ends_with(key))));
}

#[test]
fn a_flush_cannot_be_rolled_back() {
    let rig = Rig::new();
    rig.engine.with_global_lock(|cx| {
        cx.db.begin_undo(usize::MAX);
        replay(cx, Origin::Replication, "flushall").unwrap();
        assert!(!cx.roll_back());
    });
    assert_eq!(rig.sync(), "");
}
