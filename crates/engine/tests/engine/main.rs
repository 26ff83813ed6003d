//! The engine with a small table of its own, and a barrier that the tests work by hand.

mod barrier;
mod listener;
mod order;
mod panics;
mod rules;
mod runs;
mod table;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Waker;

use parking_lot::Mutex;
use ruddle_config::Settings;
use ruddle_engine::barrier::{Barrier, Release};
use ruddle_engine::client::Peer;
use ruddle_engine::{Engine, Host, Mode, Next, Plugins, Session, Stop};
use ruddle_keyspace::EntryNumber;
use ruddle_resp::Reply;

struct Stops(Arc<Mutex<Vec<Stop>>>);

impl Host for Stops {
    fn stop(&self, reason: Stop) {
        self.0.lock().push(reason);
    }
}

/// It releases nothing by itself.
#[derive(Default)]
struct Disk {
    has_failed: AtomicBool,
}

impl Barrier for Disk {
    fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    fn poll(&self, _: EntryNumber, _: &Waker) -> Release {
        if self.has_failed() { Release::Lost } else { Release::Pending }
    }
}

struct Rig {
    engine: Engine,
    disk: Arc<Disk>,
    stops: Arc<Mutex<Vec<Stop>>>,
}

impl Rig {
    fn new() -> Self {
        Self::with(Settings::default(), Plugins::default())
    }

    fn with(settings: Settings, mut plugins: Plugins) -> Self {
        let (disk, stops) = (Arc::<Disk>::default(), Arc::default());
        let host = Box::new(Stops(Arc::clone(&stops)));
        let engine = Engine::new(Mode::Standalone, &table::COMMANDS, settings, host, |work| work()).unwrap();
        plugins.barrier = Some(Arc::downgrade(&disk) as _);
        engine.plug_in(plugins);
        engine.keyspace.log().set_enabled(true);
        Self { engine, disk, stops }
    }

    fn connect<const N: usize>(&self) -> [Connection<'_>; N] {
        [(); N].map(|()| {
            let session = self.engine.connect(Peer::default()).unwrap();
            Connection { engine: &self.engine, session, output: Reply::default() }
        })
    }

    /// Makes the log last, and returns the words that were new in it.
    fn sync(&self) -> String {
        let (log, mut bytes) = (self.engine.keyspace.log(), Vec::new());
        self.disk.has_failed.store(false, Relaxed);
        log.release(log.take(&mut bytes));
        words(&bytes)
    }

    fn fail(&self) {
        self.disk.has_failed.store(true, Relaxed);
    }
}

/// The lines of RESP without those that only give a length.
fn words(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    text.lines().filter(|line| !line.starts_with(['*', '$', '>', '%']) || *line == "$-1").collect::<Vec<_>>().join(" ")
}

struct Connection<'e> {
    engine: &'e Engine,
    session: Session,
    output: Reply,
}

impl Connection<'_> {
    /// Runs the commands that ` ; ` separates, as a pipeline.
    fn send(&mut self, commands: &str) -> &mut Self {
        let mut requests = Reply::default();
        for command in commands.split(" ; ") {
            requests.bulks(command.split(' ').collect::<Vec<_>>());
        }
        self.send_bytes(requests.as_bytes().to_vec())
    }

    fn send_bytes(&mut self, mut input: Vec<u8>) -> &mut Self {
        loop {
            let progress = self.engine.run(&mut self.session, &input, &mut self.output, None);
            input.drain(..progress.consumed);
            // On a slow machine, the session's turn can end between any two commands.
            if progress.next != Next::Yield {
                return self;
            }
        }
    }

    /// What the server would send now.
    fn receive(&mut self) -> String {
        self.session.poll_pushes(self.engine, &mut self.output, Waker::noop());
        self.session.resume(self.engine, &mut self.output);
        match self.session.poll_output(self.engine, self.session.needs(), Waker::noop()) {
            _ if self.session.client.is_killed() => "(closed)".into(),
            Release::Released => words(&std::mem::take(self.output.buffer())),
            Release::Pending => "(held)".into(),
            Release::Lost => "(closed)".into(),
        }
    }
}
