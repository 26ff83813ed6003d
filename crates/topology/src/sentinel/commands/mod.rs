//! The `SENTINEL` command, and `PUBLISH` as a sentinel takes it.

mod configure;
mod report;

use ruddle_resp::Reply;
use ruddle_text::{Glob, parse_i64};

use super::address::host;
use super::context::{Context, Crashes};
use super::group::{Group, GroupId, PRIMARY};
use super::options::port;
use super::{Action, HELLO_CHANNEL, Level, Origin, Sentinel};

type Args<'a> = &'a [&'a [u8]];

/// When the reply to a command may be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Now,
    /// Only if nothing is left unsaved. Otherwise the client gets an error in its place.
    OnceSaved,
}

/// An error reply, beginning with its code.
#[derive(Debug, PartialEq, Eq)]
pub struct Refusal(pub String);

impl Refusal {
    fn new(problem: &str) -> Self {
        Refusal(format!("ERR {problem}"))
    }
}

type Outcome = Result<Answer, Refusal>;

impl Sentinel {
    /// Runs a subcommand. `args` begin with its name. Which ones a stranger may send is for the caller to say.
    pub fn command(&mut self, args: Args, origin: Origin, reply: &mut Reply, clock_ms: u64) -> Outcome {
        self.cx.read_clock(clock_ms);
        let Some((name, args)) = args.split_first() else { return Err(Refusal::new("syntax error")) };
        let name = name.to_ascii_lowercase();
        match (&name[..], args) {
            (b"is-master-down-by-addr", &[host, port, epoch, candidate]) => {
                return self.answer_peer([host, port, epoch, candidate], origin, reply);
            }
            (b"config", [verb, patterns @ ..]) if verb.eq_ignore_ascii_case(b"get") => self.config_get(patterns, reply),
            (b"config" | b"flushconfig" | b"monitor" | b"remove" | b"set", _) => {
                self.change(&name, args)?;
                self.cx.is_dirty = true;
                self.cx.tick_by(self.cx.now);
                reply.ok();
                return Ok(Answer::OnceSaved);
            }
            (b"myid", []) => reply.bulk(&self.cx.id),
            (b"masters", []) => {
                reply.array(self.groups.len());
                self.groups.values().for_each(|group| group.report_server(&self.cx, PRIMARY, reply));
            }
            (b"master", [name]) => self.group(name)?.report_server(&self.cx, PRIMARY, reply),
            (b"replicas" | b"slaves", [name]) => self.group(name)?.report_replicas(&self.cx, reply),
            (b"sentinels", [name]) => self.group(name)?.report_voters(&self.cx, &self.peers, reply),
            (b"get-master-addr-by-name", [name]) => match self.group(name).map(Group::current_address) {
                Ok(address) => reply.bulks([address.shown(&self.cx), address.port.to_string()]),
                Err(_) => reply.null_array(),
            },
            (b"info-cache", names) => self.report_info_cache(names, reply),
            (b"pending-scripts", []) => self.report_scripts(reply),
            (b"ckquorum", [name]) => reply.simple(check_quorum(self.group(name)?)?),
            (b"failover", [name]) => self.force_failover(name).map(|()| reply.ok())?,
            (b"reset", [pattern]) => reply.count(self.reset(&Glob::new(pattern))),
            (b"simulate-failure", modes) => self.simulate_failure(modes, reply)?,
            (b"debug", pairs) => self.debug(pairs, reply)?,
            _ => return Err(Refusal::new("syntax error")),
        }
        Ok(Answer::Now)
    }

    pub fn publish(
        &mut self,
        channel: &[u8],
        message: &[u8],
        origin: Origin,
        reply: &mut Reply,
        clock_ms: u64,
    ) -> Outcome {
        if channel != HELLO_CHANNEL.as_bytes() {
            return Err(Refusal::new("Only HELLO messages are accepted by Sentinel instances."));
        }
        self.cx.read_clock(clock_ms);
        match origin {
            Origin::Trusted => self.hear(message),
            Origin::Stranger => self.hear_stranger(message),
        }
        reply.integer(1);
        Ok(Answer::Now)
    }

    fn existing(&self, name: &[u8]) -> Result<GroupId, Refusal> {
        self.group_id(name).ok_or_else(|| Refusal::new("No such master with that name"))
    }

    fn group(&self, name: &[u8]) -> Result<&Group, Refusal> {
        Ok(&self.groups[&self.existing(name)?])
    }

    fn group_mut(&mut self, name: &[u8]) -> Result<(&mut Group, &mut Context), Refusal> {
        let id = self.existing(name)?;
        Ok((self.groups.get_mut(&id).expect("the group was just found"), &mut self.cx))
    }

    /// Says whether a primary is down, and unless the candidate is `*`, whom this sentinel votes for.
    fn answer_peer(
        &mut self,
        [name, number, epoch, candidate]: [&[u8]; 4],
        origin: Origin,
        reply: &mut Reply,
    ) -> Outcome {
        let epoch = parse_i64(number).and(parse_i64(epoch)).and_then(|epoch| u64::try_from(epoch).ok());
        let epoch = epoch.ok_or_else(|| Refusal::new("value is not an integer or out of range"))?;
        let is_plain = (1..=40).contains(&candidate.len()) && candidate.iter().all(u8::is_ascii_graphic);
        let candidate =
            str::from_utf8(candidate).ok().filter(|_| is_plain).ok_or_else(|| Refusal::new("Invalid run id"))?;
        let cx = &mut self.cx;
        let address = host(name).filter(|host| origin == Origin::Trusted || cx.can_spare_lookup(host));
        let address = address.zip(port(number)).and_then(|(host, port)| cx.locate(host, port));
        let mut group =
            address.and_then(|address| self.groups.values_mut().find(|it| it.primary().address.is(&address)));
        if let Some(group) = group.as_mut().filter(|_| origin == Origin::Stranger)
            && group.check_candidate(cx, &mut self.peers, candidate, epoch)
        {
            return Err(Refusal("TRYAGAIN The candidate is being asked whether it stands".into()));
        }
        reply.array(3);
        reply.flag(!cx.is_tilted() && group.as_ref().is_some_and(|group| group.primary().is_down));
        let Some(group) = group.filter(|_| candidate != "*") else {
            reply.bulk("*");
            reply.integer(0);
            return Ok(Answer::Now);
        };
        if origin == Origin::Trusted {
            group.consider(cx, candidate, epoch);
        }
        reply.bulk(group.vote.leader.as_deref().unwrap_or("*"));
        reply.integer(group.vote.epoch as i64);
        Ok(if group.vote_is_saved { Answer::Now } else { Answer::OnceSaved })
    }

    fn force_failover(&mut self, name: &[u8]) -> Result<(), Refusal> {
        let (group, cx) = self.group_mut(name)?;
        if group.failover.is_some() {
            return Err(Refusal("INPROG Failover already in progress".into()));
        }
        if group.best_replica(cx).is_none() {
            return Err(Refusal("NOGOODSLAVE No suitable replica to promote".into()));
        }
        cx.act(Action::Log(Level::Notice, format!("Executing user requested FAILOVER of '{}'", group.name)));
        group.begin_failover(cx, true);
        cx.tick_by(cx.now);
        Ok(())
    }

    fn reset(&mut self, pattern: &Glob) -> usize {
        let matching = self.groups.values_mut().filter(|group| pattern.matches(group.name.as_bytes()));
        matching.map(|group| group.reset(&mut self.cx)).count()
    }

    fn simulate_failure(&mut self, modes: Args, reply: &mut Reply) -> Result<(), Refusal> {
        let crashes = &mut self.cx.crashes;
        *crashes = Crashes::default();
        for mode in modes {
            match &mode.to_ascii_lowercase()[..] {
                b"crash-after-election" => crashes.after_election = true,
                b"crash-after-promotion" => crashes.after_promotion = true,
                b"help" => {
                    reply.bulks(["crash-after-election", "crash-after-promotion"]);
                    return Ok(());
                }
                _ => return Err(Refusal::new("Unknown failure simulation specified")),
            }
        }
        self.cx.act(Action::Log(
            Level::Warning,
            "Failure simulation: this Sentinel will crash in its next failover".into(),
        ));
        reply.ok();
        Ok(())
    }
}

fn check_quorum(group: &Group) -> Result<String, Refusal> {
    let usable = 1 + group.voters.values().filter(|voter| voter.down_since.is_none()).count();
    let goals = [
        (group.options.quorum, "specified quorum for this master"),
        (group.majority(), "majority and authorize a failover"),
    ];
    let missed = goals.into_iter().filter(|&(needed, _)| usable < needed);
    let missed: Vec<_> =
        missed.map(|(_, goal)| format!("Not enough available Sentinels to reach the {goal}")).collect();
    match missed.is_empty() {
        true => Ok(format!("OK {usable} usable Sentinels. Quorum and failover authorization can be reached")),
        false => Err(Refusal(format!("NOQUORUM {usable} usable Sentinels. {}", missed.join(". ")))),
    }
}
