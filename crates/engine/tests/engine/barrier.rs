//! Nothing leaves before the entries that it shows are released, and nothing waits for any other.

use std::time::Duration;

use ruddle_config::{EventClasses, Settings};
use ruddle_engine::{Plugins, ScriptRules, ServerContext};
use ruddle_keyspace::NewDeadline;

use crate::{Rig, words};

#[test]
fn a_reply_waits_only_for_what_it_saw() {
    let rig = Rig::new();
    let [mut writer, mut same, mut all, mut idle] = rig.connect();
    assert_eq!(writer.send("SET k v").receive(), "(held)");
    assert_eq!(same.send("GET k").receive(), "(held)");
    assert_eq!(all.send("DBSIZE").receive(), "(held)");
    assert_eq!(idle.send("PING").receive(), "+PONG");
    // Any one key in 32,768 shares its slot with `k`.
    let others: [_; 20] = rig.connect();
    let replies = others.into_iter().zip(0..).map(|(mut other, n)| other.send(&format!("GET other{n}")).receive());
    assert!(replies.filter(|reply| reply == "$-1").count() >= 18);

    rig.sync();
    assert_eq!([writer.receive(), same.receive(), all.receive()], ["+OK", "v", ":1"]);
}

#[test]
fn a_key_that_is_gone_waits_for_the_entry_that_removed_it() {
    for removal in ["TAKE k", "FLUSHALL", "SWAPDB"] {
        let rig = Rig::new();
        let [mut writer, mut reader] = rig.connect();
        writer.send("SET k v");
        rig.sync();
        writer.send(removal);
        assert_eq!(reader.send("GET k").receive(), "(held)", "{removal}");
        rig.sync();
        assert_eq!(reader.receive(), "$-1");
    }
}

#[test]
fn pushes_wait_for_their_transaction() {
    let events = EventClasses::KEYEVENT | EventClasses::STRING;
    let rig = Rig::with(Settings { notify_keyspace_events: events, ..Settings::default() }, Plugins::default());
    let [mut writer, mut subscriber, mut monitor, mut cacher, mut waiter] = rig.connect();
    subscriber.send("SUBSCRIBE c __keyevent@0__:set").receive();
    cacher.send("HELLO 3 ; CLIENT TRACKING ON ; GET k").receive();
    waiter.send("TAKE k");
    monitor.send("MONITOR").receive();

    writer.send("MULTI ; SET k v ; PUBLISH c m ; EXEC");
    assert_eq!([subscriber.receive(), cacher.receive(), waiter.receive()], ["", "", "(held)"]);
    assert!(!monitor.receive().contains("SET"));

    rig.sync();
    assert_eq!(subscriber.receive(), "message __keyevent@0__:set k message c m");
    assert_eq!([cacher.receive(), waiter.receive()], ["invalidate k", "v"]);
    assert!(monitor.receive().contains(r#""SET" "k" "v""#));
}

#[test]
fn a_lone_message_follows_the_writes_of_its_own_client_and_no_others() {
    let rig = Rig::new();
    let [mut writer, mut bystander, mut first, mut second] = rig.connect();
    first.send("SUBSCRIBE a").receive();
    second.send("SUBSCRIBE b").receive();
    writer.send("SET k v ; PUBLISH a written");
    assert_eq!(bystander.send("PUBLISH b hello").receive(), ":1");
    assert_eq!([first.receive(), second.receive()], ["", "message b hello"]);
    rig.sync();
    assert_eq!(first.receive(), "message a written");
}

#[test]
fn a_lost_write_reaches_no_subscriber_and_holds_none_up() {
    let rig = Rig::new();
    let [mut writer, mut subscriber, mut leaver, mut other, mut cacher, mut waiter] = rig.connect();
    subscriber.send("SUBSCRIBE c").receive();
    leaver.send("SUBSCRIBE c").receive();
    cacher.send("HELLO 3 ; CLIENT TRACKING ON ; GET k").receive();
    waiter.send("TAKE job");
    writer.send("SCRIPT SET k v , SET job j , PUBLISH c lost");

    rig.fail();
    assert_eq!([writer.receive(), waiter.receive()], ["(closed)", "(closed)"]);
    assert_eq!(other.send("GET k ; PUBLISH c later").receive(), "v :2");
    assert_eq!(cacher.receive(), "invalidate k");
    assert_eq!(subscriber.send("PING").receive(), "message c later pong ");
    assert_eq!(leaver.send("UNSUBSCRIBE").receive(), "message c later unsubscribe c :0");

    rig.sync();
    assert_eq!([subscriber.receive(), leaver.receive()], ["message c lost", ""]);
}

#[test]
fn the_replicas_stream_is_held_from_its_first_unreleased_entry_on() {
    let rig = Rig::new();
    let (log, [mut writer]) = (rig.engine.keyspace.log(), rig.connect());
    log.set_stream(Some(100));
    writer.send("SET a 1");
    assert_eq!(log.first_held_offset(), Some(100));
    let (first, end_of_first) = (log.take(&mut Vec::new()), log.stream_end());
    writer.send("SET b 2 ; SET c 3");
    log.release(first);
    assert_eq!(log.first_held_offset(), Some(end_of_first));
    rig.sync();
    assert_eq!(log.first_held_offset(), None);
}

#[test]
fn a_script_sees_a_key_that_it_locks_late_at_the_time_of_that_key() {
    let rig = Rig::new();
    let ([mut writer], mut session, mut reply) = (rig.connect(), rig.engine.internal_session(), Default::default());
    let mut cx = ServerContext::new(&rig.engine, &mut session, &mut reply);
    cx.db.wait_for_global_lock();
    let (early, late) = (&b"early"[..], (0..).map(|n| format!("late{n}")));
    let late = late.into_iter().find(|key| cx.db.shard_of(key.as_bytes()) != cx.db.shard_of(early)).unwrap();
    let deadline = ruddle_types::UnixMs(cx.db.now().0 + 5);
    cx.db.put_string(early, b"v", NewDeadline::At(deadline), ruddle_keyspace::Event::UNNAMED);

    std::thread::sleep(Duration::from_millis(30));
    writer.send(&format!("SET {late} v 100000"));
    cx.run_script(ScriptRules::default(), |cx| {
        for key in [late.as_bytes(), early] {
            cx.execute(cx.engine.table.command(b"pttl").unwrap(), &[b"pttl", key], None).unwrap();
        }
    });
    drop(cx);
    assert_eq!(words(reply.as_bytes()), ":100000 :5");
}

#[test]
fn a_disowned_write_is_not_confirmed_although_the_disk_takes_it() {
    let rig = Rig::new();
    let [mut earlier, mut writer, mut pipeliner, mut waiter, mut reader, mut later] = rig.connect();
    earlier.send("SET a 1");
    rig.sync();
    waiter.send("TAKE job");
    writer.send("SET k v");
    pipeliner.send("SET job j");
    reader.send("GET k");

    rig.engine.disown_held_writes(None);
    pipeliner.send("SET more 1");
    assert_eq!(later.receive(), "");
    later.send("SET b 2");
    rig.sync();
    assert_eq!([writer.receive(), pipeliner.receive(), waiter.receive()], ["(closed)"; 3]);
    assert_eq!([earlier.receive(), reader.receive(), later.receive()], ["+OK", "v", "+OK"]);
}
