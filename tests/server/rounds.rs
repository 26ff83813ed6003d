//! Connections that are ready at the same moment are served in one round, and none is the worse for it.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ruddle_testkit::transcript::render;
use ruddle_testkit::{Client, Server, poll};

use crate::start;

/// Clients that have had a short request answered, and so wait for a round.
fn seated(server: &Server, count: usize) -> Vec<Client> {
    let mut clients: Vec<_> = (0..count).map(|_| server.client()).collect();
    clients.iter_mut().for_each(|client| client.check("PING", "+PONG"));
    clients
}

/// The server finds all that `send` sends at once, in that order.
fn at_once(server: &Server, send: impl FnOnce()) {
    let pid = Pid::from_raw(server.pid() as i32);
    kill(pid, Signal::SIGSTOP).unwrap();
    send();
    kill(pid, Signal::SIGCONT).unwrap();
}

#[test]
fn every_kind_of_request_may_come_in_a_round() {
    for settings in [["--threads", "1"], ["--threads", "3"], ["--appendonly", "yes"]] {
        let server = start(&settings);
        let (mut others, mut readers, long) = (seated(&server, 8), seated(&server, 80), "x".repeat(8 << 20));
        let [waiter, quitter, babbler, dawdler, glutton, subscriber, writer, leaver] = &mut others[..] else {
            panic!()
        };
        writer.call(&["SET", "long", &long]);
        for number in 0..readers.len() {
            writer.check(&format!("SET key{number} {number}"), "+OK");
        }
        at_once(&server, || {
            waiter.send(&["BLPOP", "jobs", "0"]).unwrap();
            quitter.send(&["QUIT"]).unwrap();
            babbler.send_raw(b"*x\r\n").unwrap();
            dawdler.send_raw(b"*2\r\n$4\r\nECHO\r\n$5\r\nhe").unwrap();
            glutton.send(&["GET", "long"]).unwrap();
            subscriber.send(&["SUBSCRIBE", "news"]).unwrap();
            writer.send(&["RPUSH", "jobs", "job"]).unwrap();
            leaver.send(&["SET", "farewell", "1"]).unwrap();
            leaver.stream().shutdown(std::net::Shutdown::Write).unwrap();
            for (number, reader) in readers.iter_mut().enumerate() {
                reader.send(&["GET", &format!("key{number}")]).unwrap();
            }
        });
        for (number, reader) in readers.iter_mut().enumerate() {
            assert_eq!(reader.receive().unwrap().as_str(), Some(&*number.to_string()));
        }
        for (closed, last_words) in [(quitter, "OK"), (babbler, "invalid multibulk length"), (leaver, "OK")] {
            assert!(render(&closed.receive().unwrap()).contains(last_words));
            assert!(closed.receive().is_err());
        }
        assert!(render(&waiter.receive().unwrap()).contains("job"));
        dawdler.send_raw(b"llo\r\n").unwrap();
        assert_eq!(dawdler.receive().unwrap().as_str(), Some("hello"));
        assert!(glutton.receive().unwrap().as_str() == Some(&long));
        subscriber.receive().unwrap();
        writer.receive().unwrap();
        writer.check("PUBLISH news today", "1");
        assert!(render(&subscriber.receive().unwrap()).contains("today"));
        // A connection that waits in its seat can still be closed.
        writer.check("CLIENT KILL TYPE normal", "83");
        assert!(readers.iter_mut().all(|reader| reader.receive().is_err()));
        assert!(poll(|| writer.info("connected_clients").filter(|count| count == "2")).is_some());
    }
}

#[test]
fn a_slow_command_in_a_round_holds_up_neither_those_before_it_nor_those_after() {
    let server = start(&["--threads", "2", "--proto-max-bulk-len", "1000000gb"]);
    server.client().check("SETRANGE long 3000000 x", "3000001");
    let mut clients = seated(&server, 20);
    at_once(&server, || {
        for (number, client) in clients.iter_mut().enumerate() {
            // It takes minutes, and the server is killed long before that.
            client.send(if number == 5 { &["LCS", "long", "long", "LEN"] } else { &["PING"][..] }).unwrap();
        }
    });
    let mut slow = clients.remove(5);
    for client in &mut clients {
        assert_eq!(client.receive().unwrap().as_str(), Some("PONG"));
        client.check("PING", "+PONG");
    }
    assert!(slow.receive_within(Duration::from_millis(1)).is_err());
}

#[test]
fn a_reply_does_not_wait_for_a_slower_command_later_in_its_round() {
    // With this seed each key has a shard of its own.
    let server = start(&["--threads", "2", "--proto-max-bulk-len", "1000000gb", "--hash-seed", "rounds"]);
    // The other worker is busy with `b` when `a` ends.
    let lengths = [("a", 5_000), ("b", 15_000), ("endless", 3_000_000)];
    let mut clients = seated(&server, 8);
    for (key, len) in lengths {
        clients[0].run(&format!("SETRANGE {key} {len} x"));
    }
    at_once(&server, || {
        for (number, client) in clients.iter_mut().enumerate() {
            match lengths.get(number) {
                Some((key, _)) => client.send(&["LCS", key, key, "LEN"]).unwrap(),
                None => client.send(&["PING"]).unwrap(),
            }
        }
    });
    assert_eq!(render(&clients[0].receive().unwrap()), "5001");
}

#[test]
fn a_script_in_the_round_of_a_lone_worker_can_be_killed() {
    let server = start(&["--threads", "1", "--busy-reply-threshold", "1"]);
    let mut clients = seated(&server, 3);
    at_once(&server, || {
        clients[0].send(&["PING"]).unwrap();
        clients[1].send(&["EVAL", "while true do end", "0"]).unwrap();
        clients[2].send(&["PING"]).unwrap();
    });
    for bystander in [0, 2] {
        clients[bystander].receive().unwrap();
    }
    clients[2].check_eventually("SCRIPT KILL", "+OK");
    assert!(render(&clients[1].receive().unwrap()).contains("killed"));
}
