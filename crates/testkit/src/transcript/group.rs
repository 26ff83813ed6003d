//! The leader behind the follower that a case talks to.

use std::io;
use std::path::Path;

use super::script::{Case, matches_any};
use crate::{Client, Server};

/// The changes that an operator makes on each member of a group.
const ON_EVERY_MEMBER: &[&str] =
    &["config set *", "ft.config set *", "acl setuser *", "acl deluser *", "debug set-active-expire *"];

/// What leaves something behind that [`Leader::empty`] does not remove.
const LASTING: &[&str] =
    &["--*", "config *", "acl *", "debug *", "client pause *", "ft.config *", "ft.dict*", "shutdown*", "* notify *"];

pub struct Leader {
    pub server: Server,
    client: Client,
}

impl Leader {
    /// Returns its follower too. They keep those roles.
    pub fn start(program: &Path, arguments: &[&str]) -> io::Result<(Server, Self)> {
        let patient = ["--group-election-timeout", "30000", "--group-leader-wait", "15000"];
        let password = arguments.iter().skip_while(|&&word| word != "--requirepass").nth(1);
        let login = password.iter().flat_map(|password| ["--masterauth", password]);
        let arguments: Vec<&str> = arguments.iter().copied().chain(patient).chain(login).collect();
        let (server, follower) = (Server::start(program, &arguments)?, Server::start(program, &arguments)?);
        let [own, other] = [&server, &follower].map(|member| format!("127.0.0.1:{}", member.port()));
        let mut leader = Self { client: Client::connect(server.port())?, server };
        if let Some(password) = password {
            leader.demand(&["AUTH", password])?;
        }
        leader.demand(&["GROUP", "CREATE", &own])?;
        leader.demand(&["GROUP", "ADD", &other])?;
        Ok((follower, leader))
    }

    fn demand(&mut self, request: &[&str]) -> io::Result<()> {
        let reply = self.client.try_call(request)?;
        reply.as_error().map_or(Ok(()), |error| Err(io::Error::other(format!("{request:?}: {}", error.escape_ascii()))))
    }

    /// Makes a change here too that is about to be made on the follower. It may be one that is refused.
    pub fn share(&mut self, command: &str, words: &[Vec<u8>]) -> io::Result<()> {
        if matches_any(command, ON_EVERY_MEMBER) {
            self.client.try_call(words)?;
        }
        Ok(())
    }

    /// Forming a group takes longer than most cases, so they share one where they cannot tell.
    pub fn can_share(case: &Case) -> bool {
        !case.has_any(LASTING)
    }

    pub fn empty(&mut self) -> io::Result<()> {
        let requests =
            ["CLIENT KILL TYPE normal", "CLIENT KILL TYPE pubsub", "FLUSHALL", "FUNCTION FLUSH", "SCRIPT FLUSH"];
        requests.into_iter().try_for_each(|request| self.demand(&Vec::from_iter(request.split(' '))))
    }
}
