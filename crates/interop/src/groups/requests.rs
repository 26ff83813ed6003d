//! Draws requests, spells them as commands, and reads their replies.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use ruddle_resp::value::encode_request;
use ruddle_testkit::{Client, Value};

use super::history::{FinalState, Id, KEYS, LEASE, NULL, Number, Outcome, Request, Step, Via};

/// Pushes `ARGV[1]` to each key whose own argument is `push`, and reads the others.
const SCRIPT: &str = "local replies = {} \
    for at, key in ipairs(KEYS) do \
      if ARGV[at + 1] == 'push' then replies[at] = redis.call('RPUSH', key, ARGV[1]) \
      else replies[at] = redis.call('LINDEX', key, -1) end \
    end \
    return replies";

pub fn draw(rng: &mut Rng) -> Request {
    let key = rng.usize(..KEYS);
    match rng.u8(..40) {
        0..10 => draw_read(rng),
        10..14 => Request::Increment(key),
        14..18 => Request::SetRegister(key),
        18..24 => draw_transaction(rng, |rng, key| if rng.u8(..3) == 0 { Step::Last(key) } else { Step::Push(key) }),
        24..26 => Request::Transaction(Via::Watch, vec![Step::Last(key), Step::Push(rng.usize(..KEYS))]),
        26..29 => Request::Enqueue,
        29..33 => Request::Dequeue,
        33..35 => Request::Acquire(key),
        35..37 => Request::NextId,
        37 => Request::ForgetId,
        _ => Request::AddToStream,
    }
}

pub fn draw_read(rng: &mut Rng) -> Request {
    match rng.u8(..3) {
        0 => Request::ReadCounter(rng.usize(..KEYS)),
        1 => Request::ReadRegister(rng.usize(..KEYS)),
        _ => draw_transaction(rng, |_, key| Step::Last(key)),
    }
}

fn draw_transaction(rng: &mut Rng, step: fn(&mut Rng, usize) -> Step) -> Request {
    let first = rng.usize(..KEYS);
    let steps = (first..first + rng.usize(2..=KEYS)).map(|key| step(rng, key % KEYS)).collect();
    Request::Transaction(if rng.bool() { Via::Multi } else { Via::Script }, steps)
}

/// Commands that are sent together. The reply to the last one is the reply to all.
#[derive(Default)]
pub struct Commands {
    pub bytes: Vec<u8>,
    count: usize,
}

impl Commands {
    fn of(lines: impl IntoIterator<Item = String>) -> Self {
        let mut commands = Self::default();
        for line in lines {
            commands.push(&line.split(' ').collect::<Vec<_>>());
        }
        commands
    }

    fn in_multi(lines: impl IntoIterator<Item = String>) -> Self {
        Self::of(["MULTI".into()].into_iter().chain(lines).chain(["EXEC".into()]))
    }

    fn push(&mut self, words: &[impl AsRef<[u8]>]) {
        encode_request(words, &mut self.bytes);
        self.count += 1;
    }

    pub fn receive(&self, client: &mut Client, patience: Duration) -> io::Result<Value> {
        for _ in 1..self.count {
            client.receive_within(patience)?;
        }
        client.receive_within(patience)
    }
}

fn spell_step(step: Step, id: Id) -> String {
    match step {
        Step::Push(key) => format!("RPUSH list:{key} {id}"),
        Step::Last(key) => format!("LINDEX list:{key} -1"),
    }
}

/// For a transaction under `WATCH`, this is what follows [`watch`].
pub fn spell(request: &Request, id: Id) -> Commands {
    let line = match request {
        Request::Increment(key) => format!("INCR counter:{key}"),
        Request::ReadCounter(key) => format!("GET counter:{key}"),
        Request::SetRegister(key) => format!("SET register:{key} {id}"),
        Request::ReadRegister(key) => format!("GET register:{key}"),
        Request::Transaction(Via::Multi, steps) => {
            return Commands::in_multi(steps.iter().map(|&it| spell_step(it, id)));
        }
        Request::Transaction(Via::Watch, steps) => {
            return Commands::in_multi(steps[1..].iter().map(|&step| spell_step(step, id)));
        }
        Request::Transaction(Via::Script, steps) => {
            let mut words = vec!["EVAL".into(), SCRIPT.into(), steps.len().to_string()];
            words.extend(steps.iter().map(|(Step::Push(key) | Step::Last(key))| format!("list:{key}")));
            words.push(id.to_string());
            words.extend(steps.iter().map(|step| if matches!(step, Step::Push(_)) { "push" } else { "last" }.into()));
            let mut commands = Commands::default();
            commands.push(&words);
            return commands;
        }
        Request::Enqueue => return Commands::in_multi([format!("RPUSH journal {id}"), format!("RPUSH queue {id}")]),
        Request::Dequeue => "BLPOP queue 0.2".into(),
        Request::Acquire(key) => format!("LOCK.ACQUIRE lock:{key} {id} {} WAIT 200", LEASE.as_millis()),
        Request::Release(key, owner) => format!("LOCK.RELEASE lock:{key} {owner}"),
        Request::NextId => "ID.NEXT ids".into(),
        Request::ForgetId => "DEL ids".into(),
        Request::AddToStream => format!("XADD stream * by {id}"),
    };
    Commands::of([line])
}

/// Watches a list and reads its last element. Gives `None` if either is refused.
pub fn watch(client: &mut Client, step: Step, patience: Duration) -> io::Result<Option<Value>> {
    let (Step::Push(key) | Step::Last(key)) = step;
    client.send_raw(&Commands::of([format!("WATCH list:{key}"), spell_step(step, 0)]).bytes)?;
    let (watched, last) = (client.receive_within(patience)?, client.receive_within(patience)?);
    Ok((watched.as_error().is_none() && last.as_error().is_none()).then_some(last))
}

/// `watched` is what [`watch`] gave, for a transaction that began with it.
pub fn interpret(request: &Request, watched: Option<&Value>, reply: &Value) -> Outcome {
    let numbers = match (request, reply) {
        (_, Value::Error(text)) => return Outcome::Refused(String::from_utf8_lossy(text).into_owned()),
        (Request::Transaction(Via::Watch, _), Value::NullArray) => return Outcome::Refused("overtaken".into()),
        (Request::Transaction(_, steps), Value::Array(items)) => watched
            .into_iter()
            .chain(items)
            .map(number)
            .collect::<Option<Vec<_>>>()
            .filter(|it| it.len() == steps.len()),
        (Request::Enqueue, Value::Array(items)) if items.len() == 2 => items.iter().map(number).collect(),
        (Request::Transaction(..) | Request::Enqueue, _) => None,
        (Request::SetRegister(_), _) => (reply.as_str() == Some("OK")).then(Vec::new),
        (Request::Dequeue, Value::Array(items)) => items.get(1).and_then(number).map(|value| vec![value]),
        (Request::AddToStream, _) => stream_id(reply).map(|id| vec![id]),
        _ => number(reply).map(|number| vec![number]),
    };
    numbers.map_or_else(|| Outcome::Malformed(format!("{reply:?}")), Outcome::Done)
}

fn number(value: &Value) -> Option<Number> {
    match value {
        Value::Integer(number) => Some((*number).into()),
        _ if value.is_null() => Some(NULL),
        _ => value.as_str()?.parse().ok(),
    }
}

fn stream_id(value: &Value) -> Option<Number> {
    let (ms, sequence) = value.as_str()?.split_once('-')?;
    Some(Number::from(ms.parse::<i64>().ok()?) << 64 | Number::from(sequence.parse::<u64>().ok()?))
}

pub fn read_final_state(address: SocketAddr) -> Result<FinalState> {
    let of_keys = (0..KEYS).flat_map(|key| {
        [format!("GET counter:{key}"), format!("GET register:{key}"), format!("LRANGE list:{key} 0 -1")]
    });
    let others = ["LRANGE journal 0 -1", "LRANGE queue 0 -1", "XRANGE stream - +"].map(String::from);
    let commands = Commands::in_multi(of_keys.chain(others));
    let mut client = Client::connect_to(address)?;
    client.send_raw(&commands.bytes)?;
    let reply = commands.receive(&mut client, ruddle_testkit::PATIENCE)?;
    parse_final_state(&reply).with_context(|| format!("the final state reads as {:.200}", format!("{reply:?}")))
}

fn parse_final_state(reply: &Value) -> Option<FinalState> {
    let numbers = |list: &Value| list.as_items()?.iter().map(number).collect::<Option<Vec<_>>>();
    let mut replies = reply.as_items()?.iter();
    let mut state = FinalState::default();
    for key in 0..KEYS {
        state.counters[key] = number(replies.next()?)?;
        state.registers[key] = number(replies.next()?)?;
        state.lists[key] = numbers(replies.next()?)?;
    }
    state.journal = numbers(replies.next()?)?;
    state.queue = numbers(replies.next()?)?;
    for entry in replies.next()?.as_items()? {
        let [id, fields] = entry.as_items()? else { return None };
        state.stream.push((stream_id(id)?, number(fields.as_items()?.get(1)?)?));
    }
    Some(state)
}
