//! An engine for one input. Its disk is simulated, it can dial nobody, and its limits are small.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use ruddle_config::{Settings, load};
use ruddle_engine::{Engine, Host, Next, Session, Stop};
use ruddle_heap::Compaction;
use ruddle_keyspace::{Compacted, DbIndex, ShardId, ShardWalk, Step, Txn, Wait};
use ruddle_persist::storage::Simulated;
use ruddle_resp::Reply;
use ruddle_resp::value::{Decoder, Value, encode_request};
use ruddle_server::node::{Node, Surroundings};

/// A script that runs longer may never end, so the engine is stopped.
const PATIENCE: Duration = Duration::from_millis(300);

const SETTINGS: &str = "
    dir /
    databases 4
    enable-debug-command yes
    proto-max-bulk-len 1mb
    lua-memory-limit 16mb
    client-output-buffer-limit normal 2mb 0 0";

/// With these, a few elements make a large value.
const TINY: &str = "
    hash-max-listpack-entries 2
    list-max-listpack-size 2
    set-max-intset-entries 3
    set-max-listpack-entries 2
    zset-max-listpack-entries 2
    stream-node-max-entries 2
    hll-sparse-max-bytes 30
    notify-keyspace-events KEAmnoc";

thread_local!(static RUNNING: RefCell<Weak<Engine>> = RefCell::default());

struct NoHost;

impl Host for NoHost {
    fn stop(&self, reason: Stop) {
        assert_eq!(reason, Stop::Requested);
    }
}

pub fn settings(is_tiny: bool) -> Settings {
    static BOTH: LazyLock<[Settings; 2]> = LazyLock::new(|| {
        ["", TINY].map(|more| load(&["-".into()], [SETTINGS, more].concat().as_bytes()).unwrap().settings)
    });
    BOTH[usize::from(is_tiny)].clone()
}

pub fn start(settings: Settings, disk: Arc<Simulated>) -> Node {
    let run_blocking = |work: &mut dyn FnMut()| {
        if let Some(engine) = RUNNING.with_borrow(Weak::upgrade).filter(|engine| engine.started.elapsed() > PATIENCE) {
            engine.stop(Stop::Requested);
        }
        work();
    };
    Node::new(settings, Surroundings { host: Box::new(NoHost), run_blocking, storage: disk, config_file: None })
        .unwrap()
}

/// Runs one request as a connection would, until it is answered, blocks or ends the connection.
pub fn run(engine: &Arc<Engine>, session: &mut Session, words: &[impl AsRef<[u8]>], reply: &mut Reply) -> Next {
    let (mut wire, mut global_lock) = (Vec::new(), None);
    encode_request(words, &mut wire);
    RUNNING.set(Arc::downgrade(engine));
    let next = loop {
        let progress = engine.run(session, &wire, reply, global_lock.take());
        wire.drain(..progress.consumed);
        match progress.next {
            Next::Wait(wait) => global_lock = wait_for(engine, wait),
            Next::Yield => {}
            next => break next,
        }
    };
    RUNNING.take();
    next
}

/// No other thread holds anything, so there is nothing to wait for.
fn wait_for(engine: &Engine, wait: Wait) -> Option<ruddle_keyspace::GlobalLock<'_>> {
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    match std::pin::pin!(engine.keyspace.wait(wait)).poll(&mut context) {
        std::task::Poll::Ready(global_lock) => global_lock,
        std::task::Poll::Pending => panic!("a lock was left held"),
    }
}

/// The replies, which must be whole.
pub fn decode(reply: &Reply) -> Vec<Value> {
    let mut decoder = Decoder::default();
    decoder.feed(reply.as_bytes());
    decoder.feed(b"+end\r\n");
    let mut values: Vec<_> = std::iter::from_fn(|| decoder.decode().unwrap()).collect();
    assert!(values.pop().is_some_and(|last| last.as_str() == Some("end")), "a reply is cut short");
    values
}

pub fn ask(engine: &Arc<Engine>, words: &[impl AsRef<[u8]>]) -> Value {
    let mut reply = Reply::default();
    run(engine, &mut engine.internal_session(), words, &mut reply);
    let [value] = decode(&reply).try_into().unwrap();
    value
}

/// Moves every block of every value, as far as it is not shared.
pub fn relocate(engine: &Engine) {
    let _compaction = Compaction::begin();
    let mut txn = Txn::new(&engine.keyspace, DbIndex(0));
    for mut walk in ShardId::all().map(ShardWalk::new) {
        while txn.compact(&mut walk, 16, &mut Compacted::default()) == Step::More {}
    }
}
