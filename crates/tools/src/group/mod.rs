//! `ruddle cli --group`: checking and changing a group, and waiting for the outcome.

mod state;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::value_parser;

use crate::client::{Address, Client, Profile};
use crate::dialogue::confirm;
use state::State;

const COMMANDS: &str = "\
Group commands, in which `member` is any member's host:port:
  info member                  Shows each member. The status is 0 only if all is well.
  create host:port [new ...]   Makes a running server a group, with its data, and adds empty ones.
  add new member               Adds an empty server, and waits until it votes.
  remove old member            Takes a member out, even one that is down.
  transfer successor           Has that member lead.
  transfer any member          Has the follower lead that is furthest ahead.
  recover survivor             Goes on without a majority that is gone for good. Writes may be lost.

--group-yes answers the question of recover.";

const PAUSE: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
#[group(id = "group_options")]
#[command(next_help_heading = "Group")]
pub struct Options {
    /// info, create, add, remove, transfer, recover or help
    #[arg(id = "group", long, num_args = 1.., value_name = "COMMAND")]
    pub words: Vec<String>,
    /// recover: do not ask
    #[arg(id = "group_yes", long = "group-yes")]
    yes: bool,
    /// Milliseconds that a member may be silent, or a new one unwell
    #[arg(id = "group_timeout", long = "group-timeout", value_name = "MS", default_value_t = 30_000, value_parser = value_parser!(u32).range(1..))]
    timeout_ms: u32,
}

/// `more` are the words that stand apart from `--group`. Returns false if the group was found to be unwell.
pub fn run(options: &Options, more: &[Vec<u8>], profile: Profile) -> Result<bool> {
    let more: Vec<_> = more.iter().map(|word| String::from_utf8_lossy(word)).collect();
    let words: Vec<&str> = options.words.iter().map(String::as_str).chain(more.iter().map(AsRef::as_ref)).collect();
    let timeout = Duration::from_millis(options.timeout_ms.into());
    let manager =
        Manager { profile: Profile { connect_timeout: profile.connect_timeout.or(Some(timeout)), ..profile }, timeout };
    match words[..] {
        ["help"] => say!("{COMMANDS}"),
        ["info", member] => return Ok(manager.survey(member)?.print()),
        ["create", first, ref others @ ..] => manager.create(first, others)?,
        ["add", new, member] => manager.add(new, member)?,
        ["remove", old, member] => manager.remove(old, member)?,
        ["transfer", "any", member] => manager.transfer(None, member)?,
        ["transfer", successor] => manager.transfer(Some(&manager.state(successor)?.address), successor)?,
        ["recover", survivor] => manager.recover(survivor, options.yes)?,
        _ => bail!("unknown group command, or the wrong number of arguments\n\n{COMMANDS}"),
    }
    Ok(true)
}

struct Manager {
    profile: Profile,
    timeout: Duration,
}

impl Manager {
    fn connect(&self, place: &str) -> Result<Client> {
        let mut client = Client::connect(&self.profile.at(Address::parse(place)?))?;
        client.timeout = Some(self.timeout);
        Ok(client)
    }

    fn call(&self, place: &str, command: &[&str]) -> Result<String> {
        self.connect(place)?.call_for_text(command).with_context(|| place.to_owned())
    }

    /// For a command that writes a snapshot, and so takes as long as the data is large.
    fn call_patiently(&self, place: &str, command: &[&str]) -> Result<String> {
        let mut client = self.connect(place)?;
        client.timeout = None;
        client.call_for_text(command).with_context(|| place.to_owned())
    }

    /// The group as that member sees it.
    fn state(&self, member: &str) -> Result<State> {
        State::parse(&self.call(member, &["GROUP", "INFO"])?)
            .with_context(|| format!("{member}: GROUP INFO is malformed"))
    }

    /// The group as its leader sees it, who alone knows the lags of this moment and the latency. The members' addresses
    /// may not be reachable from here, and then it is as that member sees it.
    fn survey(&self, member: &str) -> Result<State> {
        let own = self.state(member)?;
        let leader = own.leader.as_deref().filter(|_| !own.leads && own.problem.is_none());
        Ok(leader.and_then(|leader| self.state(leader).ok()).filter(|it| it.id == own.id).unwrap_or(own))
    }

    fn create(&self, first: &str, others: &[&str]) -> Result<()> {
        // A mistyped address must not leave a group of one behind.
        for other in others {
            self.call(other, &["PING"]).context("nothing was changed")?;
        }
        self.call_patiently(first, &["GROUP", "CREATE", first])?;
        say!("[OK] {first} is a group of one.");
        others.iter().try_for_each(|other| self.add(other, first))
    }

    /// There is no limit on the time that it takes to send a new member the data.
    fn add(&self, new: &str, member: &str) -> Result<()> {
        say!(">>> Adding {new}, and waiting until it has caught up...");
        self.call(member, &["GROUP", "ADD", new])?;
        let mut last_well = Instant::now();
        loop {
            let state = self.survey(member)?;
            let at_address: Vec<_> = state.members.iter().filter(|it| it.address == new).collect();
            let fault = match at_address[..] {
                _ if state.leader.is_none() => Some("the group has no leader".into()),
                [] => Some("it is no member".into()),
                [only] if only.is_well() => break,
                _ if at_address.iter().any(|it| ["ok", "loading"].contains(&&*it.health)) => None,
                [first, ..] => Some(format!("it is {}", first.health)),
            };
            match fault {
                Some(fault) => ensure!(last_well.elapsed() < self.timeout, "{new} does not vote yet, since {fault}"),
                None => last_well = Instant::now(),
            }
            std::thread::sleep(PAUSE);
        }
        say!("[OK] {new} votes.");
        Ok(())
    }

    fn remove(&self, old: &str, member: &str) -> Result<()> {
        self.call(member, &["GROUP", "REMOVE", old])?;
        say!("[OK] {old} has been removed, and can be stopped.");
        Ok(())
    }

    fn transfer(&self, successor: Option<&str>, member: &str) -> Result<()> {
        let old = self.survey(member)?.leader;
        self.call(member, &["GROUP", "TRANSFER"].into_iter().chain(successor).collect::<Vec<_>>())?;
        let start = Instant::now();
        loop {
            let is_new = |leader: &String| successor.map_or(Some(leader) != old.as_ref(), |wanted| wanted == leader);
            if let Some(leader) = self.survey(member)?.leader.filter(is_new) {
                say!("[OK] {leader} leads.");
                return Ok(());
            }
            ensure!(start.elapsed() < self.timeout, "{member} has not heard from a new leader");
            std::thread::sleep(PAUSE);
        }
    }

    fn recover(&self, survivor: &str, is_agreed: bool) -> Result<()> {
        let state = self.state(survivor)?;
        if let Some(leader) = &state.leader {
            bail!("{leader} leads the group, which needs no recovery. Nothing was changed");
        }
        state.print();
        say!(
            "\n{survivor} is to become a group of one, with its log up to entry {}.\n\
             Acknowledged writes that only the other members had will be lost.\n\
             If the others are only cut off, they go on as a second group, and what they acknowledge is lost too.",
            state.last_index
        );
        if !is_agreed {
            confirm("Are the other members gone for good?", "--group-yes")?;
        }
        let outcome = self.call_patiently(survivor, &["GROUP", "RECOVER"])?;
        say!("[OK] {}.", outcome.trim_start_matches("OK ").replace(char::is_control, " "));
        Ok(())
    }
}
