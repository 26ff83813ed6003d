//! Looking at the server as one of its users, for the HTTP port.
//!
//! A viewer may see what the commands that its user may run would show. It is no client and runs no command, so it
//! leaves no trace in the figures that it shows: no call, no hit or miss, no use of a key.

mod keys;
mod value;

use std::task::{Poll, Waker};

use ruddle_resp::value::{Decoder, Value};
use ruddle_resp::{Protocol, Reply};

use crate::engine::{Context, Engine, Peer, Session};
pub use crate::observe::{CommandTimes, command_times};
use crate::prelude::*;
use crate::table::table;
pub use keys::{KeyFacts, Search};
pub use ruddle_types::excerpt::{Clipped, Excerpt};

pub struct Viewer<'e> {
    engine: &'e Engine,
    session: Session,
    is_internal: bool,
}

impl<'e> Viewer<'e> {
    /// One who may see everything.
    pub fn internal(engine: &'e Engine) -> Self {
        Self { engine, session: Session::internal(), is_internal: true }
    }

    /// As the user of that name and password, or else as the default user if that needs none.
    pub fn sign_in(engine: &'e Engine, peer: Peer, credentials: Option<(&[u8], &[u8])>) -> Result<Self> {
        let mut session = Session::unlisted(engine, peer);
        match credentials {
            Some((name, password)) => {
                let name = if name.is_empty() { b"default" } else { name };
                engine.with_context(&mut session, |cx| cx.authenticate(b"HTTP", name, password))?;
            }
            None if session.authenticated => {}
            None => return Err(Error::new("NOAUTH Authentication required.")),
        }
        Ok(Self { engine, session, is_internal: false })
    }

    pub fn user(&self) -> &[u8] {
        &self.session.account.name
    }

    /// The row of a request that the user may send. A command that `rename-command` hides is closed to all.
    fn permit(&self, request: Args) -> Result<&'static Spec> {
        let spec = table().resolve(request)?;
        let is_hidden = !self.is_internal && self.engine.renames.hides(request[0]);
        if is_hidden || self.session.account.check(spec, request).is_err() {
            return Err(Error::text(format!("NOPERM This user may not run '{}' here", spec.name)));
        }
        Ok(spec)
    }

    /// The RESP3 reply to a request that has no key and changes nothing. Its words are separated by spaces.
    pub fn ask(&mut self, request: &'static str) -> Result<Value> {
        let request: Vec<&[u8]> = request.split(' ').map(str::as_bytes).collect();
        let (spec, mut reply) = (self.permit(&request)?, Reply::new(Protocol::Resp3));
        let mut cx = Context::new(self.engine, &mut self.session, &mut reply);
        (spec.handler)(&mut cx, &request)?;
        drop(cx);
        let mut decoder = Decoder::default();
        decoder.feed(reply.as_bytes());
        Ok(decoder.decode().ok().flatten().expect("a handler writes one reply"))
    }

    /// As a connection does before it sends: is ready once the AOF holds the log up to `position`.
    pub fn poll_release(&self, position: u64, waker: &Waker) -> Poll<()> {
        // Only a writer is ever turned away.
        self.engine.poll_release(&self.session, position, waker).map(drop)
    }
}

impl Engine {
    /// Whether a `PING` would be answered now.
    pub fn health(&self) -> Result {
        self.conditions.admit(table().command(b"ping").expect("the table has PING"))
    }
}
