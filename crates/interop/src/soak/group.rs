//! A group of three, with clients on every member.
//!
//! The first member leads, but for short handovers. Only the third is ever restarted, so the other two show any growth.

use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Error, Result, ensure};
use fastrand::Rng;

use super::clients;
use super::compare::{self, Data};
use super::disturbances::{Disturbances, RECONNECTED};
use super::node::Node;
use super::proof::Line;
use super::run::Run;
use super::{Deployment, Job, operator};
use crate::differential::pick;

/// A request outwaits any election, so that no client gets `MASTERDOWN`.
const SETTINGS: &str = "--group-election-timeout 4000 --group-leader-wait 60000 --maxmemory 6mb";

const HANDOVER: &str = "handovers";
const LEADER_KILL: &str = "kills of the leader";
const LEADER_SHUTDOWN: &str = "shutdowns of the leader";
const LONG_ABSENCE: &str = "kills of a follower";
const CAUGHT_UP: &str = "times caught up from a snapshot";

/// Besides those of every deployment.
const CHORES: &[(usize, &str)] = &[(2, HANDOVER), (1, LEADER_KILL), (1, LEADER_SHUTDOWN), (1, LONG_ABSENCE)];

pub struct Group {
    members: [Node; 3],
    disturbances: Disturbances,
}

impl Group {
    pub fn start(program: &Path, folder: &Path) -> Result<Self> {
        let start = |name| Node::start(name, program, &folder.join(name), SETTINGS);
        let members = [start("first-member")?, start("second-member")?, start("third-member")?];
        for (member, command) in members.iter().zip(["CREATE", "ADD", "ADD"]) {
            members[0].ask(&format!("GROUP {command} 127.0.0.1:{}", member.port))?;
        }
        Ok(Self { members, disturbances: Disturbances::default() })
    }

    fn operate(&self, run: &Run, rng: Rng) -> Result<()> {
        let [first, _, third] = &self.members;
        operator::deal(run, CHORES, rng, |chore, rng| {
            match chore {
                HANDOVER => self.disturb(run, || self.lend_lead(run, pick(rng, &self.members[1..]))),
                LEADER_KILL | LEADER_SHUTDOWN => self.disturb(run, || {
                    self.lend_lead(run, third)?;
                    if chore == LEADER_SHUTDOWN {
                        third.shut_down("SHUTDOWN")?;
                    }
                    third.restart()
                }),
                LONG_ABSENCE => self.disturb(run, || self.leave_behind(run)),
                _ => {
                    // What concerns the data is passed to the leader, and the rest stays on the member.
                    let member = *pick(rng, &[first, first, &self.members[1], third]);
                    return operator::perform(run, member, chore, rng);
                }
            }?;
            run.count(chore, 1);
            Ok(())
        })
    }

    /// Returns once the first member leads again, and all are well.
    fn disturb(&self, run: &Run, disturbance: impl FnOnce() -> Result<()>) -> Result<()> {
        self.disturbances.make(run, || {
            disturbance()?;
            run.eventually(|| self.check_health())?;
            hand_over(run, &self.members[0])
        })
    }

    fn lend_lead(&self, run: &Run, member: &Node) -> Result<()> {
        hand_over(run, member)?;
        thread::sleep(Duration::from_secs(2));
        Ok(())
    }

    /// Has the others cut their logs while the third member is down.
    fn leave_behind(&self, run: &Run) -> Result<()> {
        let [others @ .., third] = &self.members;
        third.kill();
        let missed = others[0].info()?.number("group_commit_index")?;
        // A log is cut in segments of 16 MB.
        others[0].ask("CONFIG SET maxmemory-policy allkeys-lru")?;
        let ballast = format!("SET ballast {}", "x".repeat(1 << 18));
        for _ in 0..70 {
            others[0].connect()?.try_call(&clients::words(&ballast))?;
        }
        for member in others {
            compare::await_jobs(run, member)?;
            operator::perform(run, member, "BGREWRITEAOF", &mut Rng::new())?;
            compare::await_jobs(run, member)?;
        }
        third.restart()?;
        run.eventually(|| self.check_health())?;
        let [sent, held] = [&others[0], third].map(|member| member.info()?.number("group_snapshot_index"));
        let (sent, held) = (sent?, held?);
        run.count(CAUGHT_UP, usize::from(held > missed && held <= sent));
        Ok(())
    }

    /// Fails unless each member has a leader, and has applied what was committed a moment ago.
    fn check_health(&self) -> Result<()> {
        let mut committed = 0;
        for member in &self.members {
            committed = member.info()?.number("group_commit_index")?.max(committed);
        }
        thread::sleep(Duration::from_millis(200));
        for member in &self.members {
            let (name, info) = (member.name, member.info()?);
            let state = info.text("group_state")?;
            ensure!(matches!(state, "leader" | "follower"), "the {name} is {state}");
            info.check_zero(&["loading"])?;
            ensure!(state == "leader" || info.number("group_applied_index")? >= committed, "the {name} lags");
        }
        Ok(())
    }
}

impl Deployment for Group {
    fn name(&self) -> &'static str {
        "group"
    }

    fn nodes(&self) -> [&Node; 3] {
        self.members.each_ref()
    }

    fn jobs<'a>(&'a self, run: &'a Run) -> Vec<Job<'a>> {
        let mut jobs: Vec<Job> = vec![("the operator", Box::new(move |rng| self.operate(run, rng)))];
        let crowd = clients::CROWD.iter().flat_map(|&(name, count, work)| vec![(name, work); count.div_ceil(2)]);
        for ((name, work), member) in crowd.zip(self.members.iter().cycle()) {
            jobs.push((name, Box::new(move |rng| self.disturbances.keep_working(run, member, work, rng))));
        }
        jobs
    }

    fn is_as_usual(&self) -> bool {
        !self.disturbances.is_one_on()
    }

    /// A member keeps up to four idle links to each of the others, and they to it. It began with at least one to or from each.
    fn spare_descriptors(&self) -> u64 {
        14
    }

    fn check_in_step(&self) -> Result<()> {
        let leader = self.members[0].info()?;
        ensure!(leader.text("group_state")? == "leader", "the first member does not lead");
        leader.check_zero(&["group_uncommitted_bytes"])?;
        self.check_health()
    }

    fn check_restarts(&self, run: &Run, expected: &Data, _: bool) -> Vec<(&'static str, Result<()>)> {
        let third = &self.members[2];
        let restarted = self.disturb(run, || third.restart()).and_then(|()| compare::await_jobs(run, third));
        vec![("restart of the third", restarted.and_then(|()| expected.check(third)))]
    }

    fn events(&self, run: &Run) -> Result<Vec<Line>> {
        let info = self.members[0].info()?;
        let log = vec![
            ("committed batches", info.number("group_committed_batches")?),
            ("snapshots", info.number("aof_rewrites")?),
            ("saves", info.number("rdb_saves")?),
        ];
        let disturbances = [HANDOVER, LEADER_KILL, LEADER_SHUTDOWN, LONG_ABSENCE, CAUGHT_UP, RECONNECTED];
        Ok(vec![("log", log), ("members", disturbances.map(|what| (what, run.total(what))).into())])
    }
}

fn hand_over(run: &Run, member: &Node) -> Result<()> {
    let leads = || Ok::<_, Error>(member.info()?.text("group_state")? == "leader");
    run.eventually(|| {
        if !leads()? {
            member.ask(&format!("GROUP TRANSFER 127.0.0.1:{}", member.port))?;
        }
        ensure!(leads()?, "the {} does not take the lead", member.name);
        Ok(())
    })
}
