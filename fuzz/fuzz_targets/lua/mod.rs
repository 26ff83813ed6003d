//! Runs a script on the fuzzer's input, with little time and memory.

use std::cell::RefCell;

use ruddle_resp::Reply;
use ruddle_script::{Call, Host, Permission, Propagation, Retention, ScriptCache, Tick, Verdict};

pub struct Bounded {
    pub ticks_left: u32,
    pub memory_limit: usize,
}

impl Host for Bounded {
    fn call(&mut self, _: &[&[u8]], reply: &mut Reply) {
        reply.ok();
    }

    fn permission(&mut self, _: &[&[u8]]) -> Permission {
        Permission::Allowed
    }

    fn set_propagation(&mut self, _: Propagation) -> Result<(), &'static str> {
        Ok(())
    }

    fn tick(&mut self) -> Tick {
        self.ticks_left = self.ticks_left.saturating_sub(1);
        if self.ticks_left == 0 { Tick::Kill } else { Tick::Continue }
    }

    fn memory_limit(&self) -> usize {
        self.memory_limit
    }
}

/// `None` if the script does not compile.
pub fn run(cache: &mut ScriptCache, host: &mut Bounded, script: &str, arguments: &[&[u8]]) -> Option<(Verdict, Reply)> {
    let (sha, _) = cache.load(script.as_bytes(), Retention::Permanent, host.memory_limit).ok()?;
    let mut reply = Reply::default();
    let verdict = cache.get(&sha).unwrap().run(Call { keys: &[], arguments, host, reply: &mut reply });
    Some((verdict, reply))
}

/// The script must end without an error, unless it runs out of time.
#[allow(dead_code, reason = "not every target has a script of its own")]
pub fn check(script: &str, arguments: &[&[u8]]) {
    thread_local!(static CACHE: RefCell<ScriptCache> = RefCell::default());
    let mut host = Bounded { ticks_left: 1000, memory_limit: 64 << 20 };
    let (verdict, reply) = CACHE.with_borrow_mut(|cache| run(cache, &mut host, script, arguments)).unwrap();
    assert!(verdict == Verdict::Success || host.ticks_left == 0, "{}", reply.as_bytes().escape_ascii());
}
