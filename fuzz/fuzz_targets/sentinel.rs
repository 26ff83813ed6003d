//! No file, command, hello or `INFO` panics a sentinel, and it can always read the file that it writes.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_resp::Reply;
use ruddle_resp::value::Value;
use ruddle_text::parse_i64;
use ruddle_topology::sentinel::{Action, HELLO_CHANNEL, Line, Local, Origin, Sentinel};

fn load(lines: &[Line]) -> Option<Sentinel> {
    let is_executable = Box::new(|_: &[u8]| true);
    let local = Local { port: 1, password: Vec::new(), log_level: "notice".into(), is_executable, seed: 0 };
    Sentinel::load(lines, local, 0).ok()
}

fn words(line: &[u8]) -> Vec<&[u8]> {
    line.split(|&byte| byte == b' ').collect()
}

/// Ids are too long for the fuzzer to find, so `#` and a letter stand for one.
fn with_ids(text: &[u8]) -> Vec<u8> {
    let mut pieces = text.split(|&byte| byte == b'#');
    let mut whole = pieces.next().unwrap_or_default().to_vec();
    for (letter, rest) in pieces.filter_map(<[u8]>::split_first) {
        whole.extend([*letter; 40].iter().chain(rest));
    }
    whole
}

/// A reply of the shape that `request` expects, made of the lines of `message`. A line that names a port is only for
/// the server on that port.
fn answer(request: &[Vec<u8>], port: u16, message: &[u8]) -> Value {
    let lines = message.split(|&byte| byte == b'\n').filter_map(|line| match line {
        [digit @ b'0'..=b'9', b'>', rest @ ..] => (u16::from(digit - b'0') == port).then_some(rest),
        _ => Some(line),
    });
    let lines: Vec<_> = lines.collect();
    let last = lines.last().copied().unwrap_or_default();
    let element = |word| parse_i64(word).map_or_else(|| Value::bulk(word), Value::Integer);
    match &request[0].to_ascii_uppercase()[..] {
        _ if last == b"-" => Value::Error(message.into()),
        b"PING" => Value::Simple(b"PONG".into()),
        b"SENTINEL" => Value::Array(words(last).into_iter().map(element).collect()),
        b"SUBSCRIBE" => Value::Array([b"message", HELLO_CHANNEL.as_bytes(), last].map(Value::bulk).into()),
        _ => Value::bulk(lines.join(&b'\n')),
    }
}

// The input is the file and then the messages, with a zero byte before each.
fuzz_target!(|input: &[u8]| {
    let input = with_ids(input);
    let mut parts = input.split(|&byte| byte == 0);
    let file = [&b"resolve-hostnames yes\nmonitor m 10.0.0.1 1 1"[..], parts.next().unwrap_or_default()].concat();
    let lines = file.split(|&byte| byte == b'\n').map(|line| words(line).into_iter().map(Vec::from).collect());
    let Some(mut sentinel) = load(&lines.collect::<Vec<_>>()) else { return };
    let mut dialled = Vec::new();
    for (message, clock_ms) in parts.zip((0..).step_by(700)) {
        for origin in [Origin::Stranger, Origin::Trusted] {
            _ = sentinel.command(&words(message), origin, &mut Reply::default(), clock_ms);
            _ = sentinel.publish(HELLO_CHANNEL.as_bytes(), message, origin, &mut Reply::default(), clock_ms);
        }
        sentinel.tick(clock_ms);
        // What the sentinel sends in turn waits for the next message.
        for action in std::iter::from_fn(|| sentinel.next_action()).collect::<Vec<_>>() {
            match action {
                Action::Dial(connection, address) => {
                    dialled.push((connection, address.port()));
                    sentinel.connected(connection, address.ip(), clock_ms);
                }
                Action::Send(connection, request) => {
                    let &(_, port) = dialled.iter().rfind(|(known, _)| *known == connection).unwrap();
                    match message {
                        b"close" => sentinel.closed(connection, clock_ms),
                        _ => sentinel.received(connection, answer(&request, port, message), clock_ms),
                    }
                }
                Action::Resolve(host) => sentinel.resolved(&host, Some([10, 0, 0, 2].into()), clock_ms),
                Action::RunScript(script, _) => sentinel.script_started(script, 1),
                _ => {}
            }
        }
        if let Some(lines) = sentinel.unsaved() {
            assert!(load(&lines).is_some(), "{lines:?}");
            sentinel.saved();
        }
    }
});
