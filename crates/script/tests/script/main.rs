//! Scripts against a host that knows a handful of commands. What can be compared with Redis is in the transcripts.

mod cache;
mod libraries;
mod limits;
mod patterns;
mod sandbox;

use ruddle_resp::Reply;
use ruddle_script::{Call, Host, Permission, Propagation, Retention, ScriptCache, Tick};

const MEMORY_LIMIT: usize = 4 << 20;

struct TestHost {
    commands: Vec<String>,
    ticks_until_kill: usize,
}

impl TestHost {
    fn killing_after(ticks: usize) -> Self {
        Self { commands: Vec::new(), ticks_until_kill: ticks }
    }
}

impl Host for TestHost {
    fn call(&mut self, command: &[&[u8]], reply: &mut Reply) {
        self.commands.push(String::from_utf8_lossy(&command.join(&b' ')).into_owned());
        match command {
            [b"raw", encoded] => reply.raw(encoded),
            [b"panic"] => panic!("a handler has a bug"),
            _ => reply.ok(),
        }
    }

    fn permission(&mut self, _: &[&[u8]]) -> Permission {
        Permission::Allowed
    }

    fn set_propagation(&mut self, propagation: Propagation) -> Result<(), &'static str> {
        self.commands.push(format!("{propagation:?}"));
        Ok(())
    }

    fn tick(&mut self) -> Tick {
        self.ticks_until_kill = self.ticks_until_kill.saturating_sub(1);
        if self.ticks_until_kill == 0 { Tick::Kill } else { Tick::Continue }
    }

    fn memory_limit(&self) -> usize {
        MEMORY_LIMIT
    }
}

/// The reply on one line, with spaces for its line breaks.
fn flatten(reply: &Reply) -> String {
    String::from_utf8_lossy(reply.as_bytes()).replace("\r\n", " ").trim_end().to_owned()
}

fn run(cache: &mut ScriptCache, host: &mut TestHost, source: &str) -> String {
    let sha = match cache.load(source.as_bytes(), Retention::Evictable, MEMORY_LIMIT) {
        Ok((sha, _)) => sha,
        Err(error) => return format!("-ERR {error}"),
    };
    let mut reply = Reply::default();
    cache.get(&sha).unwrap().run(Call { keys: &[], arguments: &[], host, reply: &mut reply });
    flatten(&reply)
}

fn eval(source: &str) -> String {
    run(&mut ScriptCache::default(), &mut TestHost::killing_after(usize::MAX), source)
}

#[track_caller]
fn assert_fails(source: &str, message: &str) {
    let reply = eval(source);
    assert!(reply.starts_with('-') && reply.contains(message), "{source}\ngave {reply}");
}
