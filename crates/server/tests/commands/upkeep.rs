//! What must hold whether or not the background work has had its turn.

use std::sync::atomic::Ordering::Relaxed;

use ruddle_config::Settings;

use crate::{run, sessions};

#[test]
fn a_chain_of_moves_is_served_at_once_by_a_writer_that_holds_its_first_links() {
    let node = crate::node(Settings::default());
    let engine = &node.engine;
    let [mut first, mut second, mut writer] = sessions(engine);
    run(engine, &mut first, "BLMOVE a b LEFT LEFT 0");
    run(engine, &mut second, "BLMOVE b c LEFT LEFT 0");
    run(engine, &mut writer, "MULTI\nLLEN b\nRPUSH a x\nEXEC");
    assert_eq!(run(engine, &mut writer, "LPOP b\nLPOP c"), "$-1\r\n$1\r\nx\r\n");
}

#[test]
fn a_watched_key_that_is_flushed_after_its_deadline_has_changed() {
    let node = crate::node(Settings::default());
    let engine = &node.engine;
    let [mut session] = sessions(engine);
    while !run(engine, &mut session, "UNWATCH\nSET k v PX 2\nWATCH k\nEXISTS k").ends_with(":1\r\n") {}
    std::thread::sleep(std::time::Duration::from_millis(5));
    assert!(run(engine, &mut session, "FLUSHDB\nMULTI\nEXEC").ends_with("*-1\r\n"));
}

#[test]
fn a_client_is_not_idle_when_it_has_just_been_served_or_its_bytes_are_moving() {
    let node = crate::node(Settings { timeout: 1000, ..Settings::default() });
    let engine = &node.engine;
    let mut all = sessions(engine);
    run(engine, &mut all[0], "BLPOP jobs 0");
    all.iter().for_each(|session| session.client.activity.last_active_ms.store(0, Relaxed));
    run(engine, &mut engine.internal_session(), "RPUSH jobs x");
    let [_served, uploading, downloading, _idle] = &all;
    uploading.client.activity.input_total.store(1, Relaxed);
    downloading.client.activity.output_total.store(1, Relaxed);
    engine.clients.check_all(&engine.settings.load(), |_| false);
    assert_eq!(all.each_ref().map(|session| session.client.is_killed()), [false, false, false, true]);
}
