//! What voids a cache token, on an engine without a server. The server's tests have the cases that a client can cause.

use std::sync::{Arc, LazyLock};

use ruddle_config::{EvictionPolicy, Settings};
use ruddle_engine::client::Peer;
use ruddle_engine::prelude::*;
use ruddle_engine::stats::{Report, Section};
use ruddle_engine::table::Group;
use ruddle_engine::{Commands, Engine, Host, Mode, Next, Plugins, Session, Stop, Sweeper};
use ruddle_keyspace::{Eviction, Free, ShardId, steady_now};
use ruddle_persist::storage::Disk;
use ruddle_recipes::Recipes;
use ruddle_resp::Reply;
use ruddle_types::{Registry, Str, UnixMs};

static COMMANDS: LazyLock<Commands> = LazyLock::new(|| {
    // The real ones belong to a service that also works on files.
    let flushes = ["flushdb", "flushall"].map(|name| Row::new(name, 1, WRITE | GLOBAL_LOCK, flush));
    let own = vec![(Group::SERVER, flushes.into())];
    let families = [ruddle_commands::family(), ruddle_recipes::family(), ruddle_engine::commands::family(), own];
    Commands::new(families, Registry::EMPTY)
});

fn flush(cx: &mut Context, args: Args) -> Result {
    cx.db.flush(args[0].is("FLUSHDB").then_some(cx.db.db()), Free::BeforeReturning);
    cx.reply.ok();
    Ok(())
}

struct NeverStops;

impl Host for NeverStops {
    fn stop(&self, reason: Stop) {
        panic!("the engine stopped: {reason:?}");
    }
}

/// The clocks are never started, so no file is written.
fn start(settings: Settings) -> Engine {
    let engine = Engine::new(Mode::Standalone, &COMMANDS, settings, Box::new(NeverStops), |work| work()).unwrap();
    let mut plugins = Plugins::default();
    Recipes::new(Arc::new(Disk)).plug_into(&mut plugins);
    engine.plug_in(plugins);
    engine
}

fn token_count(engine: &Engine) -> usize {
    let mut report = Report::default();
    for service in engine.services() {
        service.report(Section::Stats, &mut report);
    }
    report.number("cache_tokens").unwrap() as usize
}

fn listened_shards(engine: &Engine) -> usize {
    let is_listened_to = |&shard: &ShardId| {
        engine.with_context(&mut engine.internal_session(), |cx| {
            cx.db.lock(shard).unwrap();
            cx.db.is_listened_to()
        })
    };
    ShardId::all().filter(is_listened_to).count()
}

struct Connection<'e> {
    engine: &'e Engine,
    session: Session,
}

impl<'e> Connection<'e> {
    fn new(engine: &'e Engine) -> Self {
        Self { engine, session: engine.connect(Peer::default()).unwrap() }
    }

    /// The last line of the reply, which is empty for a command that blocks.
    fn run(&mut self, command: &str) -> String {
        let (mut input, mut reply) = (format!("{command}\n").into_bytes(), Reply::default());
        loop {
            let progress = self.engine.run(&mut self.session, &input, &mut reply, None);
            input.drain(..progress.consumed);
            if progress.next != Next::Yield {
                let line = last_line(reply);
                assert!(!line.starts_with('-'), "{command}: {line}");
                return line;
            }
        }
    }

    fn lease(&mut self, key: &str) -> String {
        let token = self.run(&format!("CACHE.GET {key} LEASE 600000 REFRESH 100000000"));
        assert_eq!(token.len(), 32, "{token}");
        token
    }

    fn fill(&mut self, key: &str, token: &str) -> bool {
        self.run(&format!("CACHE.FILL {key} {token} new PX 600000")) == ":1"
    }

    /// The last line of the answer to the blocked command, if it has one.
    fn answer(&mut self) -> Option<String> {
        let mut reply = Reply::default();
        self.session.resume(self.engine, &mut reply).then(|| last_line(reply))
    }
}

fn last_line(mut reply: Reply) -> String {
    String::from_utf8_lossy(reply.buffer()).lines().last().unwrap_or_default().into()
}

#[test]
fn a_shard_records_its_changes_exactly_while_it_has_tokens() {
    let engine = start(Settings::default());
    let mut client = Connection::new(&engine);
    for ending in ["CACHE.ABORT k TOKEN", "CACHE.FILL k TOKEN v PX 1000", "SET k v", "DEL k", "FLUSHDB", "SWAPDB 0 1"] {
        client.run("FLUSHALL");
        let token = client.lease("k");
        assert_eq!((token_count(&engine), listened_shards(&engine)), (1, 1));
        client.run(&ending.replace("TOKEN", &token));
        assert_eq!((token_count(&engine), listened_shards(&engine)), (0, 0), "after {ending}");
    }
}

#[test]
fn a_shard_goes_on_recording_for_its_other_tokens() {
    let engine = start(Settings::default());
    let [mut client, mut other] = [(); 2].map(|()| Connection::new(&engine));
    other.run("SELECT 1");
    let (_, token) = (client.lease("k"), other.lease("k"));
    client.run("FLUSHDB");
    assert_eq!((token_count(&engine), listened_shards(&engine)), (1, 1));
    other.run("DEL k");
    assert!(!other.fill("k", &token));
}

/// Checks that `void` ends the token of the key `k`, and that its waiter has a new one at once.
fn check_handover(void: impl FnOnce(&Engine)) {
    let engine = start(Settings::default());
    let [mut loader, mut waiter] = [(); 2].map(|()| Connection::new(&engine));
    let old = loader.lease("k");
    waiter.run("CACHE.GET k LEASE 600000 WAIT 0");
    assert_eq!(waiter.answer(), None);
    void(&engine);
    let new = waiter.answer().expect("the waiter was served");
    assert!(!loader.fill("k", &old));
    assert!(waiter.fill("k", &new));
}

#[test]
fn a_waiter_gets_the_next_token_in_the_transaction_that_voids_one() {
    for command in ["DEL k", "SET k v XX", "FLUSHDB", "FLUSHALL", "SWAPDB 1 0"] {
        check_handover(|engine| _ = Connection::new(engine).run(command));
    }
    check_handover(|engine| engine.with_global_lock(|cx| cx.disown_keys(|_, key| key == b"k")));
}

#[test]
fn disowning_and_loading_void_only_the_tokens_of_their_keys() {
    let engine = start(Settings::default());
    let mut client = Connection::new(&engine);
    let keys = ["disowned", "loaded", "untouched"];
    let tokens = keys.map(|key| client.lease(key));
    engine.with_global_lock(|cx| {
        cx.disown_keys(|_, key| key == b"disowned");
        assert!(cx.db.load(Str::with_value(b"loaded", b"v").into()).is_ok());
    });
    assert_eq!([0, 1, 2].map(|index| client.fill(keys[index], &tokens[index])), [false, false, true]);
}

#[test]
fn a_token_outlives_the_expiry_and_the_eviction_of_its_key() {
    let engine = start(Settings::default());
    let mut client = Connection::new(&engine);
    client.run("SET evicted old EX 1000");
    let token = client.lease("evicted");
    engine.with_context(&mut engine.internal_session(), |cx| {
        assert!(cx.db.evict(EvictionPolicy::AllKeysRandom, 5) == Eviction::Done);
    });
    assert_eq!(client.run("EXISTS evicted"), ":0");
    assert!(client.fill("evicted", &token));

    // In one transaction the time stands still, so the key is there when the token is given.
    for command in ["MULTI", "SET expired old PX 1", "CACHE.GET expired LEASE 600000 REFRESH 1000"] {
        client.run(command);
    }
    let token = client.run("EXEC");
    while client.run("EXISTS expired") == ":1" {}
    assert!(client.fill("expired", &token));
}

#[test]
fn tokens_are_limited_and_old_ones_are_freed() {
    let mut settings = Settings::default();
    (settings.cache_max_leases, settings.cache_token_grace) = (3, 0);
    let engine = start(settings);
    let mut client = Connection::new(&engine);
    client.run("CACHE.GET short LEASE 1");
    client.run(&format!("CACHE.GET {} LEASE 1", "long".repeat(256)));
    assert_eq!((token_count(&engine), client.run("CACHE.GET refused LEASE 1")), (3, "$-1".into()));

    let ended = UnixMs(steady_now().0 + 1);
    while !ended.is_past(steady_now()) {}
    Sweeper::new(&engine).tick(&engine);
    assert_eq!((token_count(&engine), listened_shards(&engine)), (0, 0));
}
