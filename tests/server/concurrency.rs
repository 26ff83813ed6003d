//! Transactions, blocking commands and pub/sub with several threads and many connections.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use ruddle_testkit::{Client, PATIENCE, Server, Value, poll};

use crate::in_parallel;

fn start() -> Server {
    crate::start(&["--threads", "4"])
}

fn pipeline(client: &mut Client, commands: &[String]) -> Vec<Value> {
    client.send_raw((commands.join("\r\n") + "\r\n").as_bytes()).unwrap();
    commands.iter().map(|_| client.receive().unwrap()).collect()
}

fn number(value: &Value) -> i64 {
    value.as_str().map_or(0, |text| text.parse().unwrap())
}

#[test]
fn transfers_by_multi_never_show_a_torn_mget() {
    const ACCOUNTS: usize = 12;
    let server = start();
    let read_all = (0..ACCOUNTS).fold("MGET".to_owned(), |command, account| format!("{command} account:{account}"));
    in_parallel(&server, 24, |connection, mut client| {
        let mut rng = fastrand::Rng::with_seed(connection as u64);
        for _ in 0..60 {
            let mut commands = Vec::new();
            for _ in 0..5 {
                let (from, to, amount) = (rng.usize(..ACCOUNTS), rng.usize(..ACCOUNTS), rng.u8(1..));
                let transfer = [format!("DECRBY account:{from} {amount}"), format!("INCRBY account:{to} {amount}")];
                commands.extend([&["MULTI".into()], &transfer[..], &["EXEC".into(), read_all.clone()]].concat());
            }
            for replies in pipeline(&mut client, &commands).chunks(5) {
                assert_eq!(replies[3].as_items().map(<[_]>::len), Some(2));
                assert_eq!(replies[4].as_items().unwrap().iter().map(number).sum::<i64>(), 0);
            }
        }
    });
}

#[test]
fn watch_loses_no_update() {
    let server = start();
    in_parallel(&server, 12, |_, mut client| {
        let mut done = 0;
        while done < 40 {
            let seen = number(&pipeline(&mut client, &["WATCH total".into(), "GET total".into()])[1]);
            let replies = pipeline(&mut client, &["MULTI".into(), format!("SET total {}", seen + 1), "EXEC".into()]);
            done += usize::from(!replies[2].is_null());
        }
    });
    server.client().check("GET total", "\"480\"");
}

/// Elements pass from two queues through `BLMOVE` to a third, while waiters keep timing out.
#[test]
fn each_element_is_delivered_once() {
    const PRODUCERS: usize = 4;
    const EACH: usize = 300;
    let (server, delivered, started) = (start(), AtomicUsize::new(0), std::time::Instant::now());
    let received = in_parallel(&server, 20, |connection, mut client| {
        let mut received = Vec::new();
        for element in (connection * EACH..).take(if connection < PRODUCERS { EACH } else { 0 }) {
            client.run(&format!("RPUSH queue:{} {element}", element % 2));
        }
        while delivered.load(SeqCst) < PRODUCERS * EACH && started.elapsed() < PATIENCE * 3 {
            let command = match connection % 4 {
                0 => "BLMOVE queue:0 queue:2 LEFT RIGHT 0.002",
                1 => "BLMOVE queue:1 queue:0 LEFT RIGHT 0.003",
                2 => "BLPOP queue:2 0.001",
                _ => "BRPOP queue:2 queue:1 queue:0 0.005",
            };
            if let Some([_, element]) = client.run(command).as_items() {
                received.push(number(element) as usize);
                delivered.fetch_add(1, SeqCst);
            }
        }
        received
    });
    let mut received = received.concat();
    received.sort_unstable();
    assert!(received.into_iter().eq(0..PRODUCERS * EACH));
    server.client().check("DBSIZE", "0");
}

#[test]
fn waiters_are_served_in_order_and_one_that_left_gets_nothing() {
    let server = start();
    let mut control = server.client();
    let mut wait_for =
        |count: usize| poll(|| (control.info("blocked_clients")? == count.to_string()).then_some(())).unwrap();
    let mut waiters = Vec::new();
    for number in 0..10 {
        waiters.push(server.client());
        waiters[number].send(&["BLPOP", &format!("own:{number}"), "jobs", "0"]).unwrap();
        wait_for(number + 1);
    }
    waiters.remove(0);
    wait_for(9);
    let replies = pipeline(&mut server.client(), &["RPUSH jobs 0 1 2 3 4 5 6 7 8 9".into(), "LPOP jobs".into()]);
    assert_eq!(number(&replies[1]), 9);
    for (position, waiter) in (0..).zip(&mut waiters) {
        assert_eq!(number(&waiter.receive().unwrap().as_items().unwrap()[1]), position);
    }
}

#[test]
fn all_subscribers_see_a_channel_in_one_order() {
    const PUBLISHERS: usize = 6;
    const EACH: usize = 200;
    let server = start();
    let mut subscribers: Vec<Client> = (0..6).map(|_| server.client()).collect();
    for (number, subscriber) in subscribers.iter_mut().enumerate() {
        subscriber.run(if number % 2 == 0 { "SUBSCRIBE news" } else { "PSUBSCRIBE n*" });
    }
    in_parallel(&server, PUBLISHERS, |publisher, mut client| {
        let commands: Vec<_> =
            (publisher * EACH..).take(EACH).map(|message| format!("PUBLISH news {message}")).collect();
        assert!(
            commands.chunks(5).flat_map(|some| pipeline(&mut client, some)).all(|reply| reply == Value::Integer(6))
        );
    });
    let message = |subscriber: &mut Client| number(subscriber.receive().unwrap().as_items().unwrap().last().unwrap());
    let orders: BTreeSet<Vec<i64>> = subscribers
        .iter_mut()
        .map(|subscriber| (0..PUBLISHERS * EACH).map(|_| message(subscriber)).collect())
        .collect();
    assert_eq!(orders.len(), 1);
    for publisher in 0..PUBLISHERS as i64 {
        let own = orders.iter().flatten().filter(|&message| message / EACH as i64 == publisher);
        assert!(own.copied().eq((publisher * EACH as i64..).take(EACH)));
    }
}

#[test]
fn no_message_follows_its_unsubscribe() {
    let (server, finished) = (start(), AtomicBool::new(false));
    in_parallel(&server, 3, |connection, mut client| {
        if connection > 0 {
            let flood = vec!["PUBLISH news x".to_owned(); 20];
            return (0..5000).take_while(|_| !finished.load(SeqCst)).for_each(|_| drop(pipeline(&mut client, &flood)));
        }
        for _ in 0..200 {
            client.check("SUBSCRIBE news", r#"["subscribe", "news", 1]"#);
            client.send(&["UNSUBSCRIBE"]).unwrap();
            while client.receive().unwrap().as_items().unwrap()[0] != Value::bulk("unsubscribe") {}
            client.check("PING", "+PONG");
        }
        finished.store(true, SeqCst);
    });
}

#[test]
fn a_subscriber_that_does_not_read_is_dropped_and_holds_up_nobody() {
    let server = crate::start(&["--threads", "4", "--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let (mut stalled, mut publisher, message) = (server.client(), server.client(), "m".repeat(64 << 10));
    stalled.run("SUBSCRIBE news");
    assert!((0..5000).any(|_| publisher.call(&["PUBLISH", "news", &message]) == Value::Integer(0)));
    assert_eq!(publisher.info("client_output_buffer_limit_disconnections").as_deref(), Some("1"));
}

/// A writer that serves `BLMOVE` needs the destination, which a transaction holds while it looks at the same waiter.
#[test]
fn serving_a_waiter_does_not_deadlock_with_a_transaction_that_inspects_it() {
    let server = start();
    let (mut waiter, mut holder, mut writer) = (server.client(), server.client(), server.client());
    holder.run("SETRANGE slow 8000 x");
    for round in 0..5 {
        let target = format!("target:{round}");
        waiter.send(&["BLMOVE", "source", &target, "LEFT", "LEFT", "0"]).unwrap();
        poll(|| (writer.info("blocked_clients")? == "1").then_some(())).unwrap();
        pipeline(&mut holder, &["MULTI", &format!("LLEN {target}"), "LCS slow slow", "INFO clients"].map(String::from));
        holder.send(&["EXEC"]).unwrap();
        writer.run("PING");
        writer.check("RPUSH source x", "1");
        assert_eq!(waiter.receive().unwrap(), Value::bulk("x"));
        assert_eq!(holder.receive().unwrap().as_items().map(<[_]>::len), Some(3));
    }
}

#[test]
fn the_messages_of_a_transaction_stay_together() {
    const PARTS: usize = 500;
    const EACH: usize = 10;
    let server = start();
    let mut subscriber = server.client();
    subscriber.run("PSUBSCRIBE part:*");
    in_parallel(&server, 4, |publisher, mut client| {
        let parts = (0..PARTS).map(|part| format!("PUBLISH part:{} {publisher}", part % 3));
        let commands: Vec<_> = ["MULTI".into()].into_iter().chain(parts).chain(["EXEC".into()]).collect();
        (0..EACH).for_each(|_| drop(pipeline(&mut client, &commands)));
    });
    for _ in 0..4 * EACH {
        let publishers: BTreeSet<_> =
            (0..PARTS).map(|_| number(&subscriber.receive().unwrap().as_items().unwrap()[3])).collect();
        assert_eq!(publishers.len(), 1);
    }
}
