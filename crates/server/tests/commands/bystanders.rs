//! A command's work does not grow with things that it does not concern.
//!
//! Running a waiter's command, reading a holder with a long name and listing clients or libraries all allocate. So the
//! bytes that a command allocates stand for its work.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ruddle_config::Settings;
use ruddle_engine::{Engine, Session, Sweeper};
use ruddle_keyspace::{Awaited, DbIndex, Place, ShardSet, Txn, Waiter, Watch};
use ruddle_resp::Reply;
use ruddle_server::node::Node;

use crate::{run, sessions};

const SIZES: [usize; 2] = [40, 400];

/// Room for a tree's node or a table to be added. A word for each bystander is more.
const SLACK: u64 = 2000;

#[track_caller]
fn assert_alike(what: &str, [few, many]: [u64; 2]) {
    assert!(many < few + SLACK, "{what}: {few} bytes beside few, and {many} beside many");
}

struct Stage {
    crowd: Vec<Session>,
    own: Session,
    node: Node,
}

impl Stage {
    /// After `setup`, each of `size` clients sends `each`, in which `{n}` is its number.
    fn new(setup: &str, size: usize, each: &str) -> Self {
        // These two allocate according to the time that a command takes.
        let node =
            crate::node(Settings { latency_tracking: false, slowlog_log_slower_than: -1, ..Settings::default() });
        let [own] = sessions(&node.engine);
        let mut stage = Self { crowd: Vec::new(), own, node };
        stage.run(setup);
        for number in 0..size {
            stage.join(&each.replace("{n}", &number.to_string()));
        }
        stage
    }

    fn join(&mut self, commands: &str) {
        let [mut session] = sessions(&self.node.engine);
        run_well(&self.node.engine, &mut session, commands);
        self.crowd.push(session);
    }

    fn run(&mut self, commands: &str) -> String {
        run_well(&self.node.engine, &mut self.own, commands)
    }

    /// The numbers of those whose blocked commands were answered since the last call.
    fn answered(&mut self) -> Vec<usize> {
        let mut numbers = Vec::new();
        for (number, session) in self.crowd.iter_mut().enumerate() {
            if session.blocked().is_some() && session.resume(&self.node.engine, &mut Reply::default()) {
                numbers.push(number);
            }
        }
        numbers
    }

    fn work(&mut self, commands: &str) -> u64 {
        allocation_counter::measure(|| _ = self.run(commands)).bytes_total
    }
}

fn run_well(engine: &Engine, session: &mut Session, commands: &str) -> String {
    let replies = run(engine, session, commands);
    assert!(!replies.contains("-ERR"), "{commands}: {replies}");
    replies
}

/// Each step is some commands, and those of the crowd whom they answer.
#[track_caller]
fn assert_flat(setup: &str, each: &str, steps: &[(&str, &[usize])]) {
    let mut stages = SIZES.map(|size| Stage::new(setup, size, each));
    for (commands, answered) in steps {
        assert_alike(commands, stages.each_mut().map(|stage| stage.work(commands)));
        for stage in &mut stages {
            assert_eq!(stage.answered(), *answered, "{commands}");
        }
    }
}

#[test]
fn a_job_is_offered_to_the_first_consumers_of_a_group_only() {
    assert_flat(
        "XADD s 1 f v\nXADD s 2 f v\nXGROUP CREATE s g $",
        "XREADGROUP GROUP g c{n} COUNT 1 BLOCK 0 STREAMS s >",
        &[
            ("XDEL s 1", &[]),
            ("XADD s 3 f v", &[0]),
            ("MULTI\nXADD s 4 f v\nXADD s 5 f v\nEXEC", &[1, 2]),
            ("XNACK s g FAIL IDS 1 4", &[]),
            ("XACK s g 3", &[]),
            ("XGROUP SETID s g 4", &[3]),
            ("XTRIM s MAXLEN 0", &[]),
        ],
    );
}

#[test]
fn what_brings_no_entry_or_concerns_one_group_leaves_the_other_groups_alone() {
    assert_flat(
        "XADD s 1 f v\nXADD s 2 f v\nXADD s 3 f v",
        "XGROUP CREATE s g{n} $\nXREADGROUP GROUP g{n} c BLOCK 0 STREAMS s >",
        &[
            ("XDEL s 1", &[]),
            ("XTRIM s MAXLEN 1", &[]),
            ("XSETID s 9\nEXPIRE s 1000\nPERSIST s", &[]),
            ("XGROUP SETID s g3 0", &[3]),
            ("XGROUP DESTROY s g20", &[20]),
        ],
    );
}

#[test]
fn an_entry_is_offered_only_to_readers_who_are_behind_it() {
    assert_flat("", "XREAD BLOCK 0 STREAMS s 5-{n}", &[("XADD s 1 f v", &[]), ("XADD s 5-2 f v", &[0, 1])]);
}

#[test]
fn a_cache_lease_is_offered_to_the_first_waiters_only() {
    assert_flat("CACHE.GET k LEASE 600000", "CACHE.GET k LEASE 600000 WAIT 0", &[("DEL k", &[0]), ("DEL k", &[1])]);
}

#[test]
fn a_lock_is_offered_to_the_first_in_line_only() {
    assert_flat(
        "LOCK.ACQUIRE l first 600000",
        "LOCK.ACQUIRE l w{n} 600000 WAIT 0",
        &[("LOCK.RENEW l first 600000", &[]), ("LOCK.RELEASE l first", &[0]), ("LOCK.RELEASE l w0", &[1])],
    );
}

#[test]
fn waiters_for_different_things_are_served_in_their_order_of_arrival() {
    let mut stage = Stage::new("XGROUP CREATE s g $ MKSTREAM", 0, "");
    for claim in ["CLAIM 900000", "", "CLAIM 800000", "", "CLAIM 900000"] {
        stage.join(&format!("XREADGROUP GROUP g c COUNT 1 BLOCK 0 {claim} STREAMS s >"));
    }
    for number in 0..5 {
        stage.run("XADD s * f v");
        assert_eq!(stage.answered(), [number]);
    }
}

#[test]
fn a_reader_costs_the_same_however_many_share_the_lock() {
    let long = "x".repeat(200);
    let reader = format!("LOCK.ACQUIRE l {long}{{n}} 600000 SHARED KEEPALIVE WAIT 0");
    let work = SIZES.map(|size| {
        let mut stage = Stage::new("LOCK.ACQUIRE l writer 600000", size, &reader);
        let work = stage.work("LOCK.RELEASE l writer");
        assert_eq!(stage.answered().len(), size);
        work / size as u64
    });
    assert_alike("each reader", work);

    let own = ["LOCK.ACQUIRE l me 1000 SHARED", "LOCK.RENEW l me 2000", "LOCK.RELEASE l me", "LOCK.ACQUIRE l me 1000"];
    assert_flat("", &reader, &own.map(|command| (command, &[][..])));
}

#[test]
fn a_lock_with_many_readers_ends_with_its_last_lease() {
    let mut stage = Stage::new("", 0, "");
    let mut ends = Vec::new();
    for reader in 1..=40 {
        stage.run(&format!("LOCK.ACQUIRE l r{reader} {} SHARED", reader * 600_000));
        ends.push(stage.run("PEXPIRETIME l"));
    }
    stage.join("LOCK.ACQUIRE l writer 600000 WAIT 0");
    stage.run("LOCK.RENEW l r40 600000");
    assert_eq!(stage.run("PEXPIRETIME l"), ends[38]);
    for reader in (2..40).rev() {
        assert_eq!(stage.run(&format!("LOCK.RELEASE l r{reader}")), ":0\r\n");
        assert!(reader == 2 || stage.run("PEXPIRETIME l") == ends[reader - 2]);
    }
    stage.run("LOCK.RELEASE l r1");
    assert!(stage.answered().is_empty());
    stage.run("LOCK.RELEASE l r40");
    assert_eq!(stage.answered(), [0]);
}

#[test]
fn readers_beyond_the_limit_keep_their_place_in_line() {
    let mut stage = Stage::new("LOCK.ACQUIRE l writer 600000", 1003, "LOCK.ACQUIRE l r{n} 600000 SHARED WAIT 0");
    stage.run("LOCK.RELEASE l writer");
    assert_eq!(stage.answered(), Vec::from_iter(0..1000));
    stage.run("LOCK.RELEASE l r7");
    assert_eq!(stage.answered(), [1000]);
}

#[test]
fn an_owner_who_gets_a_lock_is_also_answered_further_back_in_line() {
    let mut stage = Stage::new("LOCK.ACQUIRE l first 600000", 40, "LOCK.ACQUIRE l r{n} 600000 SHARED WAIT 0");
    for waiter in ["writer 600000", "other 600000", "r39 600000 SHARED"] {
        stage.join(&format!("LOCK.ACQUIRE l {waiter} WAIT 0"));
    }
    stage.run("LOCK.RELEASE l first");
    assert_eq!(stage.answered(), Vec::from_iter((0..40).chain([42])));
    stage.run("LOCK.ACQUIRE m other 600000\nRENAME m l");
    assert_eq!(stage.answered(), [41]);
}

#[test]
fn a_library_costs_the_same_however_many_there_are() {
    let load = r##"FUNCTION LOAD REPLACE "#!lua name=l{n}\nredis.register_function('f{n}', function() end)""##;
    let work = SIZES.map(|size| {
        let mut stage = Stage::new("", size, load);
        // The least of several, since a table grows now and then.
        let cycle = format!("{load}\n{load}\nFUNCTION DELETE l{{n}}").replace("{n}", "new");
        (0..3).map(|_| stage.work(&cycle)).min().unwrap()
    });
    assert_alike("a library", work);
}

#[test]
fn commands_about_one_user_or_client_look_at_no_other() {
    let steps = ["ACL DELUSER u", "ACL SETUSER v resetchannels", "CLIENT KILL ID 5"];
    assert_flat("ACL SETUSER u\nACL SETUSER v &news", "SUBSCRIBE c{n}", &steps.map(|command| (command, &[][..])));
}

#[test]
fn upkeep_does_not_go_through_many_clients_at_every_tick() {
    let stage = Stage::new("", 1000, "PING");
    let (engine, mut sweeper) = (&stage.node.engine, Sweeper::new(&stage.node.engine));
    let list = (size_of::<usize>() * stage.crowd.len()) as u64;
    let least = (0..20).map(|_| allocation_counter::measure(|| sweeper.tick(engine)).bytes_total).min().unwrap();
    assert!(least < list, "{least} bytes for a tick");
}

struct CountingWaiter {
    shards: ShardSet,
    looks: Arc<AtomicUsize>,
}

impl Waiter for CountingWaiter {
    fn shards(&self) -> &ShardSet {
        self.looks.fetch_add(1, Relaxed);
        &self.shards
    }

    fn feeds_another_key(&self) -> bool {
        false
    }
}

#[test]
fn a_writer_knows_the_shards_of_a_line_without_going_through_it() {
    let node = crate::node(Settings::default());
    let (db, looks) = (DbIndex(0), Arc::<AtomicUsize>::default());
    let mut txn = Txn::new(&node.engine.keyspace, db);
    txn.lock_shard_of(b"jobs").unwrap();
    let place = |ticket| Place { awaited: Awaited::List, ticket };
    for ticket in 0..1000 {
        let shards = match ticket {
            500 => ruddle_keyspace::ShardId::all().collect(),
            _ => ShardSet::from_iter([txn.shard_of(b"jobs")]),
        };
        txn.add_waiter(db, b"jobs", place(ticket), Arc::new(CountingWaiter { shards, looks: Arc::clone(&looks) }));
    }
    looks.store(0, Relaxed);
    assert!(txn.has_waiters_out_of_reach(b"jobs"));
    assert_eq!(looks.load(Relaxed), 0);
    assert!(txn.remove_waiter(db, b"jobs", &place(500)));
    assert!(!txn.has_waiters_out_of_reach(b"jobs"));
    txn.commit();
}

#[test]
fn a_key_lets_go_of_the_watches_that_it_has_broken() {
    let mut stage = Stage::new("", 0, "");
    let watch = Arc::<Watch>::default();
    stage.node.engine.with_global_lock(|cx| {
        cx.db.lock_shard_of(b"k").unwrap();
        cx.db.watch(DbIndex(0), b"k", &watch);
    });
    stage.run("SET k 1");
    assert!(watch.is_broken() && Arc::strong_count(&watch) == 1);
}
