//! Plays one case against a server of its own.

use std::collections::hash_map::{Entry, HashMap};
use std::io::{self, ErrorKind};
use std::time::Duration;

use ruddle_resp::value::Value;

use super::expand::{Variables, expand};
use super::group::Leader;
use super::script::{Action, Case, Encoding, Line, Step};
use super::{Pattern, Problem, Target, render};
use crate::{Client, Server, poll};

const CLOSED: &str = "closed";

/// What to do with a step that has no expected reply.
#[derive(Clone, Copy, PartialEq)]
pub enum Missing {
    Fail,
    Record,
}

#[derive(Default)]
pub struct Outcome {
    pub problems: Vec<Problem>,
    pub recorded: Vec<Recorded>,
}

pub struct Recorded {
    pub after_line: usize,
    pub text: String,
}

enum Failure {
    /// A reply came but was another. The case can go on.
    Mismatch(Problem),
    Fatal(Problem),
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Fatal(problem)
    }
}

/// The server that clients talk to, and its leader if it has one.
type Servers = (Server, Option<Leader>);

fn start(case: &Case, target: Target) -> io::Result<Servers> {
    let common = if let Target::Reference { arguments, .. } = target { arguments } else { &[] };
    let own = case.server_arguments.iter().map(String::as_str);
    let arguments: Vec<&str> = ["--enable-debug-command", "yes"].iter().chain(common).copied().chain(own).collect();
    match target {
        Target::Ruddle(program) | Target::Redis(program) | Target::Reference { program, .. } => {
            Ok((Server::start(program, &arguments)?, None))
        }
        Target::Follower { program, .. } => {
            Leader::start(program, &arguments).map(|(follower, leader)| (follower, Some(leader)))
        }
    }
}

/// `spare` is an emptied group that one case leaves to the next.
pub fn run_case(case: &Case, target: Target, missing: Missing, spare: &mut Option<Servers>) -> Outcome {
    const MAX_PROBLEMS: usize = 5;
    let (server, leader) = match spare.take_if(|_| Leader::can_share(case)).map_or_else(|| start(case, target), Ok) {
        Ok(servers) => servers,
        Err(error) => return Outcome { problems: vec![Problem::new(case.line, error)], recorded: Vec::new() },
    };
    let (clients, variables, recorded) = Default::default();
    let mut player = Player { server, leader, missing, clients, variables, recorded };
    let mut problems = Vec::new();
    for step in &case.steps {
        let Err(failure) = player.play(step) else { continue };
        let (Failure::Mismatch(problem) | Failure::Fatal(problem)) = &failure;
        let message = format!("{}\n> {}\n{}", case.name, shorten(&step.command.text), problem.message);
        problems.push(Problem::new(problem.line, message));
        if matches!(failure, Failure::Fatal(_)) || problems.len() == MAX_PROBLEMS {
            break;
        }
    }
    let log = player.server.log() + &player.leader.as_ref().map_or(String::new(), |leader| leader.server.log());
    if let Some(start) = log.find("panicked") {
        problems.push(Problem::new(case.line, format!("the server {}", shorten(&log[start..]))));
    }
    drop(player.clients);
    if let Some(mut leader) = player.leader.filter(|_| problems.is_empty() && Leader::can_share(case)) {
        match leader.empty() {
            Ok(()) => *spare = Some((player.server, Some(leader))),
            Err(error) => problems.push(Problem::new(case.line, error)),
        }
    }
    Outcome { problems, recorded: player.recorded }
}

struct Player {
    server: Server,
    leader: Option<Leader>,
    missing: Missing,
    clients: HashMap<String, Client>,
    variables: Variables,
    recorded: Vec<Recorded>,
}

impl Player {
    fn play(&mut self, step: &Step) -> Result<(), Failure> {
        if step.replies.is_empty() && !matches!(step.action, Action::Send | Action::Close) {
            if self.missing == Missing::Fail || step.action == Action::Until || step.repeat.is_some() {
                let message = "the step has no expected reply (`record` fills in all but those of `until` and `for`)";
                return Err(Problem::new(step.command.number, message).into());
            }
            return self.record(step).map_err(|error| Problem::new(step.command.number, error).into());
        }
        match &step.repeat {
            Some(counter) => counter.values().try_for_each(|index| self.play_once(step, Some(&index))),
            None => self.play_once(step, None),
        }
    }

    fn play_once(&mut self, step: &Step, index: Option<&str>) -> Result<(), Failure> {
        match step.action {
            Action::Close => {
                self.clients.remove(&step.connection);
                Ok(())
            }
            Action::Until => {
                let settled = |result: &Result<(), Failure>| !matches!(result, Err(Failure::Mismatch(_)));
                poll(|| Some(self.exchange(step, index)).filter(settled)).unwrap_or_else(|| {
                    self.exchange(step, index).map_err(|(Failure::Mismatch(last) | Failure::Fatal(last))| last.into())
                })
            }
            Action::Call | Action::Send | Action::Read => self.exchange(step, index),
        }
    }

    fn exchange(&mut self, step: &Step, index: Option<&str>) -> Result<(), Failure> {
        self.send(step, index).map_err(|error| Problem::new(step.command.number, error))?;
        let mut result = Ok(());
        for reply in &step.replies {
            match self.check(&step.connection, reply, index) {
                fatal @ Err(Failure::Fatal(_)) => return result.and(fatal),
                checked => result = result.and(checked),
            }
        }
        result
    }

    fn send(&mut self, step: &Step, index: Option<&str>) -> io::Result<()> {
        let command = expand(&step.command.text, index, &self.variables).map_err(io::Error::other)?;
        let words = ruddle_text::split_words(command.as_bytes()).map_err(|_| io::Error::other("unbalanced quotes"))?;
        if let Some(leader) = &mut self.leader {
            leader.share(&command, &words)?;
        }
        let client = self.client(&step.connection)?;
        match step.encoding {
            _ if step.action == Action::Read => Ok(()),
            Encoding::Request => client.send(&words),
            Encoding::Raw => client.send_raw(&words.concat()),
        }
    }

    fn check(&mut self, connection: &str, expected: &Line, index: Option<&str>) -> Result<(), Failure> {
        let problem = |message: String| Problem::new(expected.number, message);
        let text = expand(&expected.text, index, &self.variables).map_err(problem)?;
        let pattern = (text != CLOSED).then(|| Pattern::parse(&text)).transpose().map_err(problem)?;
        let differs = |actual: &str| problem(format!("expected {}\n  actual {}", shorten(&text), shorten(actual)));
        match (self.client(connection).and_then(Client::receive), pattern) {
            (Ok(value), Some(pattern)) if pattern.matches_capturing(&value, &mut self.variables) => Ok(()),
            (Ok(value), _) => Err(Failure::Mismatch(differs(&render(&value)))),
            (Err(error), None) if error.kind() == ErrorKind::UnexpectedEof => Ok(()),
            (Err(error), _) if error.kind() == ErrorKind::UnexpectedEof => Err(differs(CLOSED).into()),
            (Err(error), _) => Err(differs(&format!("no reply: {error}")).into()),
        }
    }

    /// Takes one reply, and after a command also those that follow it at once.
    fn record(&mut self, step: &Step) -> io::Result<()> {
        const SILENCE: Duration = Duration::from_millis(1);
        self.send(step, None)?;
        let client = self.client(&step.connection)?;
        let mut replies: Vec<Value> = vec![client.receive()?];
        if step.action == Action::Call {
            replies.extend(std::iter::from_fn(|| client.receive_within(SILENCE).ok()));
        }
        let after_line = step.command.last_number;
        self.recorded.extend(replies.iter().map(|reply| Recorded { after_line, text: render(reply) }));
        Ok(())
    }

    fn client(&mut self, name: &str) -> io::Result<&mut Client> {
        Ok(match self.clients.entry(name.to_owned()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => slot.insert(Client::connect(self.server.port())?),
        })
    }
}

fn shorten(text: &str) -> String {
    let (kept, cut) = text.split_at(text.floor_char_boundary(1500));
    if cut.is_empty() { kept.to_owned() } else { format!("{kept} ... and {} more bytes", cut.len()) }
}
