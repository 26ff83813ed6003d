//! Groups, mostly of real processes. The histories of clients under random faults are checked by `ruddle-interop groups`.

mod disks;
mod failover;
mod files;
mod formation;
mod manager;
mod members;
mod monitoring;
mod relay;
mod replicas;
mod restore;
mod search;
mod sentinel_port;
mod transcripts;
mod types;

use std::ops::{Index, IndexMut};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ruddle_testkit::dataset::Contents;
use ruddle_testkit::{Client, Server, free_port, poll};
use tempfile::TempDir;

use crate::RUDDLE;

/// No request gives up on a slow machine. Without [`HASTY`], no leader is replaced there either.
const DEFAULTS: &str = "--enable-debug-command yes --threads 2 --group-leader-wait 15000 --group-election-timeout 6000";

/// For tests that wait for an election.
const HASTY: &str = "--group-election-timeout 1500";

fn address(port: u16) -> String {
    format!("127.0.0.1:{port}")
}

fn try_start(dir: &TempDir, port: u16, arguments: &str) -> std::io::Result<Server> {
    let arguments = format!("{DEFAULTS} {arguments}");
    Server::start_on(RUDDLE, dir.path(), Some(port), &arguments.split_whitespace().collect::<Vec<_>>())
}

struct Member {
    server: Server,
    dir: TempDir,
    password: Option<String>,
}

impl Member {
    #[track_caller]
    fn start_in(dir: TempDir, port: u16, arguments: &str) -> Self {
        let server = try_start(&dir, port, arguments).unwrap_or_else(|error| panic!("{error}"));
        let password = arguments.split_whitespace().skip_while(|&word| word != "--requirepass").nth(1);
        Self { server, dir, password: password.map(String::from) }
    }

    /// One without `group-members`.
    #[track_caller]
    fn lone(arguments: &str) -> Self {
        Self::start_in(TempDir::new().unwrap(), ports(1)[0], arguments)
    }

    fn address(&self) -> String {
        address(self.server.port())
    }

    #[track_caller]
    fn client(&self) -> Client {
        let mut client = self.server.client();
        if let Some(password) = &self.password {
            client.check(&format!("AUTH {password}"), "+OK");
        }
        client
    }

    /// A client whose reads are of this member's own data.
    #[track_caller]
    fn reader(&self) -> Client {
        let mut client = self.client();
        client.check("READONLY", "+OK");
        client
    }

    /// None if the member does not run, or has no such field.
    fn field(&self, name: &str) -> Option<String> {
        let mut client = Client::connect(self.server.port()).ok()?;
        if let Some(password) = &self.password {
            client.try_call(&["AUTH", password]).ok()?;
        }
        let reply = client.try_call(&["INFO", "everything"]).ok()?;
        reply.as_str()?.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.to_owned()))
    }

    #[track_caller]
    fn number(&self, name: &str) -> u64 {
        self.field(name).and_then(|value| value.parse().ok()).unwrap_or_else(|| panic!("INFO has no number {name}"))
    }

    #[track_caller]
    fn await_field(&self, name: &str, part: &str) {
        if poll(|| self.field(name).filter(|value| value.contains(part))).is_none() {
            panic!("{name} is {:?}, and lacks {part:?}\n{}", self.field(name), self.server.log());
        }
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.server.pid() as i32), signal).unwrap();
    }

    /// Writes a snapshot of all that is committed, which cuts the log.
    #[track_caller]
    fn take_snapshot(&self) {
        let committed = self.number("group_commit_index");
        self.client().check("BGREWRITEAOF", "like +*");
        poll(|| (self.number("group_snapshot_index") >= committed).then_some(())).expect("a snapshot is written");
    }
}

struct Group(Vec<Member>);

impl Index<usize> for Group {
    type Output = Member;

    fn index(&self, number: usize) -> &Member {
        &self.0[number]
    }
}

impl IndexMut<usize> for Group {
    fn index_mut(&mut self, number: usize) -> &mut Member {
        &mut self.0[number]
    }
}

/// No outgoing connection takes one of these while its member is down.
fn ports(count: usize) -> Vec<u16> {
    (0..count).map(|_| ruddle_testkit::cluster::cluster_port()).collect()
}

fn list(ports: &[u16]) -> String {
    ports.iter().fold("--group-members".into(), |list, &port| format!("{list} {}", address(port)))
}

impl Group {
    #[track_caller]
    fn start(arguments: &str) -> Self {
        Self::start_each(&[arguments; 3])
    }

    #[track_caller]
    fn start_each(arguments: &[&str]) -> Self {
        let ports = ports(arguments.len());
        let start = |(&port, own)| Member::start_in(TempDir::new().unwrap(), port, &format!("{} {own}", list(&ports)));
        let group = Self(ports.iter().zip(arguments).map(start).collect());
        group.await_whole();
        group
    }

    fn logs(&self) -> String {
        self.0.iter().map(|member| format!("--- {}\n{}", member.address(), member.server.log())).collect()
    }

    /// Asks only `among`, since a stopped process would never answer.
    #[track_caller]
    fn leader_among(&self, among: &[usize]) -> usize {
        let leads = |&number: &usize| self[number].field("group_state").is_some_and(|state| state == "leader");
        poll(|| among.iter().copied().find(leads)).unwrap_or_else(|| panic!("nobody leads\n{}", self.logs()))
    }

    #[track_caller]
    fn leader(&self) -> usize {
        self.leader_among(&Vec::from_iter(0..self.0.len()))
    }

    /// The leader and then the followers, of three.
    #[track_caller]
    fn roles(&self) -> [usize; 3] {
        let leader = self.leader();
        [leader, (leader + 1) % 3, (leader + 2) % 3]
    }

    /// Waits until all of its servers vote, and have applied all that the leader has.
    #[track_caller]
    fn await_whole(&self) {
        let is_whole = || {
            let leader = &self[self.leader()];
            let is_well = |number| {
                let line = leader.field(&format!("group_member{number}")).unwrap_or_default();
                line.contains("health=ok,lag=0") && !line.contains("learner")
            };
            let is_level = |member: &Member| {
                member.field("group_leader") == Some(leader.address())
                    && (member.address() == leader.address()
                        || member.field("group_applied_index") == leader.field("group_last_index"))
            };
            leader.number("group_members") == self.0.len() as u64
                && (0..self.0.len()).all(is_well)
                && self.0.iter().all(is_level)
        };
        poll(|| is_whole().then_some(())).unwrap_or_else(|| panic!("the group is not whole\n{}", self.logs()));
    }

    /// Checks that each member's own data is `contents`.
    #[track_caller]
    fn check_everywhere(&self, contents: &Contents) {
        self.await_whole();
        for member in &self.0 {
            member.await_field("group_serves_reads", "1");
            contents.check(member.reader());
        }
    }

    #[track_caller]
    fn transfer_to(&self, number: usize) {
        self[number].client().check(&format!("GROUP TRANSFER {}", self[number].address()), "+OK");
        self[number].await_field("group_state", "leader");
    }
}

#[track_caller]
fn assert_closed(client: &mut Client) {
    let error = client.receive().expect_err("the connection is closed");
    assert!(!matches!(error.kind(), std::io::ErrorKind::WouldBlock | std::io::ErrorKind::TimedOut), "{error}");
}

/// Checks the next thing that arrives, which is written as in a transcript.
#[track_caller]
fn expect(client: &mut Client, expected: &str) {
    let reply = client.receive().unwrap();
    let pattern = ruddle_testkit::transcript::Pattern::parse(expected).unwrap();
    assert!(pattern.matches(&reply), "expected {expected}\n  actual {}", ruddle_testkit::transcript::render(&reply));
}
