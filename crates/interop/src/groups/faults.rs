//! What is done to a deployment while its clients work. Each fault is undone before the next.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use clap::ValueEnum;
use fastrand::Rng;

use super::deployment::Deployment;
use super::history::Operation;
use super::load::Load;
use super::network::Cut;

const CLOCK_STEPS: [i64; 7] = [-86_400, -3600, -10, 0, 10, 3600, 86_400];

/// How many acknowledged writes show that a deployment works.
const SIGN_OF_LIFE: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    /// The leader is cut off until another has taken writes
    Partition,
    /// The leader is cut off for a little less than the election timeout
    BriefPartition,
    /// A leader whose timers run slow is cut off, and has only readers
    SlowLeader,
    /// A node cannot send, receive, call or be called
    OneWay,
    /// Some of the links between members are cut, and others not
    PartialPartition,
    /// All connections between members break
    BrokenLinks,
    /// kill -9 of the leader
    Kill,
    /// kill -9 of all members
    KillAll,
    /// SIGTERM to the leader
    Terminate,
    /// SIGSTOP to the leader, until another has taken writes
    Freeze,
    /// A member starts again with an empty folder
    LostDisk,
    /// Each member's clock is set to another time
    ClockStep,
    /// GROUP TRANSFER
    Transfer,
    /// The others cut their logs while a member is down
    Snapshot,
    /// One or two nodes are added, and as many removed
    Membership,
    /// Cuts, kills, freezes, transfers and snapshots that overlap
    Turmoil,
}

impl Fault {
    pub fn needs_group(self) -> bool {
        matches!(self, Self::SlowLeader | Self::LostDisk | Self::Transfer | Self::Membership)
    }
}

pub struct Injector<'a> {
    pub deployment: &'a mut Deployment,
    pub load: &'a Load,
    pub rng: Rng,
}

impl Injector<'_> {
    /// Tells whether the fault was seen to take effect. An election that nobody asked for can get in its way.
    pub fn inject(&mut self, fault: Fault) -> Result<bool> {
        let leader = self.deployment.settle()?;
        self.await_writes(|_| true)?;
        self.note(&format!("{fault:?}, while node {leader} leads"));
        let delays = self.deployment.network.delays();
        self.aim();
        match fault {
            Fault::Partition => {
                self.deployment.network.isolate(leader);
                self.await_successor(leader)?;
                self.linger(0..100);
            }
            Fault::BriefPartition => {
                self.deployment.network.isolate(leader);
                self.linger(70..95);
            }
            Fault::OneWay => self.cut_one_way(leader)?,
            Fault::PartialPartition => {
                self.cut_some_links(leader);
                self.linger(100..250);
            }
            Fault::SlowLeader => return self.cut_off_slow_leader(leader),
            Fault::BrokenLinks => return Ok(self.deployment.network.break_links() > 0),
            Fault::Kill => return self.replace(leader, |it| it.deployment.machines[leader].kill()),
            Fault::Terminate => return self.replace(leader, |it| it.deployment.machines[leader].terminate()),
            Fault::Freeze => return self.replace(leader, |it| it.deployment.machines[leader].freeze()),
            Fault::KillAll => return self.kill_all(),
            Fault::LostDisk => return self.lose_disk(leader),
            Fault::ClockStep => return self.step_clocks(),
            Fault::Transfer => {
                let heir = self.member_but(leader);
                return self.transfer(heir);
            }
            Fault::Snapshot => return self.snapshot_without_one(leader),
            Fault::Membership => return self.change_members(),
            Fault::Turmoil => self.turmoil()?,
        }
        self.heal();
        Ok(self.deployment.network.delays() > delays)
    }

    pub fn note(&self, what: &str) {
        let line = format!("{:.4} s: {what}", self.load.now().as_secs_f64());
        self.deployment.machines.iter().for_each(|machine| machine.note(&line));
    }

    /// Waits until the clients have just sent their requests.
    fn aim(&mut self) {
        self.load.await_beat();
        sleep(Duration::from_micros(self.rng.u64(..8000)));
    }

    /// Waits for some percent of the election timeout.
    fn linger(&mut self, percent: std::ops::Range<u32>) {
        sleep(self.deployment.setup.election_timeout * self.rng.u32(percent) / 100);
    }

    fn heal(&self) {
        self.note("the network heals");
        self.deployment.network.heal();
    }

    fn member(&mut self) -> usize {
        self.deployment.members[self.rng.usize(..self.deployment.members.len())]
    }

    fn others(&self, node: usize) -> Vec<usize> {
        self.deployment.members.iter().copied().filter(|&other| other != node).collect()
    }

    fn member_but(&mut self, node: usize) -> usize {
        let others = self.others(node);
        others[self.rng.usize(..others.len())]
    }

    pub fn await_writes(&mut self, on: impl Fn(usize) -> bool) -> Result<()> {
        let (load, since) = (self.load, self.load.now());
        let counts = |it: &Operation| it.is_acknowledged_write() && on(it.node);
        let is_alive = |_: &Deployment| (load.count_since(since, counts) >= SIGN_OF_LIFE).then_some(());
        self.deployment.await_that("writes are acknowledged", is_alive)
    }

    fn await_successor(&mut self, old: usize) -> Result<()> {
        let successor = self.deployment.await_leader(Some(old))?;
        self.note(&format!("node {successor} leads"));
        self.await_writes(|node| node != old)
    }

    /// Brings back every member that is down or frozen.
    fn revive(&mut self) -> Result<()> {
        self.note("all members run again");
        let mut members = self.deployment.members.clone();
        self.rng.shuffle(&mut members);
        for node in members {
            if self.deployment.machines[node].is_running() {
                self.deployment.machines[node].thaw()?;
            } else {
                self.deployment.boot(node)?;
            }
        }
        Ok(())
    }

    fn replace(&mut self, leader: usize, strike: impl FnOnce(&mut Self) -> Result<()>) -> Result<bool> {
        strike(self)?;
        self.await_successor(leader)?;
        self.revive()?;
        Ok(true)
    }

    fn kill_all(&mut self) -> Result<bool> {
        // Killing takes a while, in which the rest must not go on.
        self.deployment.machines.iter_mut().try_for_each(|machine| machine.freeze())?;
        self.deployment.machines.iter_mut().try_for_each(|machine| machine.kill())?;
        self.revive()?;
        Ok(true)
    }

    fn cut_one_way(&mut self, leader: usize) -> Result<()> {
        let node = if self.rng.u8(..3) == 0 { self.member_but(leader) } else { leader };
        let ways: [fn(usize, usize) -> Cut; 4] =
            [Cut::Bytes, Cut::Calls, |node, other| Cut::Bytes(other, node), |node, other| Cut::Calls(other, node)];
        let way = ways[self.rng.usize(..ways.len())];
        self.cut(self.others(node).into_iter().map(|other| way(node, other)).collect());
        self.linger(150..250);
        // The others are a majority that can talk.
        if self.deployment.setup.is_sentinel { Ok(()) } else { self.await_writes(|_| true) }
    }

    fn cut_some_links(&mut self, node: usize) {
        let other = self.member_but(node);
        let mut cuts = vec![Cut::Bytes(node, other), Cut::Bytes(other, node)];
        for _ in 0..self.rng.usize(..self.deployment.members.len()) {
            let from = self.member();
            cuts.push(Cut::Bytes(from, self.member_but(from)));
        }
        self.cut(cuts);
    }

    fn cut(&self, cuts: Vec<Cut>) {
        self.note(&format!("{cuts:?}"));
        self.deployment.network.cut(cuts);
    }

    /// A longer election timeout on one node is what a slow clock comes to. That node goes on leading after the others
    /// have replaced it. It gets no writes, since reads would only wait behind them.
    fn cut_off_slow_leader(&mut self, leader: usize) -> Result<bool> {
        let (slow, load) = (self.member_but(leader), self.load);
        self.deployment.machines[slow].kill()?;
        self.deployment.boot_with(slow, self.deployment.setup.election_timeout * 5)?;
        self.deployment.settle()?;
        let mut has_rival = self.transfer(slow)?;
        if has_rival {
            self.await_writes(|_| true)?;
            let pause = load.pause();
            load.only_read_on(Some(slow));
            self.note(&format!("node {slow} is cut off"));
            self.deployment.network.isolate(slow);
            drop(pause);
            self.deployment.await_leader(Some(slow))?;
            has_rival = self.deployment.status(slow).text("group_state") == "leader";
            self.await_successor(slow)?;
            self.linger(50..60);
            load.only_read_on(None);
        }
        self.deployment.machines[slow].kill()?;
        self.heal();
        self.revive()?;
        Ok(has_rival)
    }

    fn lose_disk(&mut self, leader: usize) -> Result<bool> {
        let node = if self.rng.bool() { leader } else { self.member_but(leader) };
        self.note(&format!("node {node} loses its disk"));
        let before = self.deployment.status(node);
        self.deployment.machines[node].kill()?;
        self.deployment.machines[node].wipe()?;
        self.deployment.list_members_on(node);
        self.deployment.boot(node)?;
        self.deployment.settle()?;
        Ok(self.deployment.status(node).text("group_node_id") != before.text("group_node_id"))
    }

    /// The clocks stay as they are set, so later faults hand the lead to nodes with other times.
    fn step_clocks(&mut self) -> Result<bool> {
        let mut steps = CLOCK_STEPS;
        self.rng.shuffle(&mut steps);
        let mut is_seen = true;
        for (node, step) in self.deployment.members.clone().into_iter().zip(steps) {
            self.note(&format!("the clock of node {node} is {step} s ahead"));
            self.deployment.machines[node].step_clock(step)?;
            let told = self.deployment.info(node, "server").number("server_time_usec").unwrap_or(0) / 1_000_000;
            is_seen &= told.abs_diff(SystemTime::UNIX_EPOCH.elapsed()?.as_secs().saturating_add_signed(step)) < 5;
        }
        Ok(is_seen)
    }

    /// Asks any member for a change of the group, and tells whether it agreed.
    fn order(&mut self, command: &str) -> bool {
        let node = self.member();
        let reply = self.deployment.machines[node].can_answer().then(|| self.deployment.ask(node, command));
        self.note(&format!(
            "{command} on node {node}: {:?}",
            reply.as_ref().map(|it| it.as_ref().map_err(|e| format!("{e:#}")))
        ));
        matches!(reply, Some(Ok(_)))
    }

    fn transfer(&mut self, heir: usize) -> Result<bool> {
        // The leader's word on a member that has just restarted may be from before.
        let has_loaded = |it: &Deployment| (it.status(heir).text("group_serves_reads") == "1").then_some(());
        self.deployment.await_that("the next leader has loaded its data", has_loaded)?;
        let is_accepted = self.order(&format!("GROUP TRANSFER {}", self.deployment.listed(heir)));
        Ok(is_accepted && self.deployment.settle()? == heir)
    }

    fn snapshot_without_one(&mut self, leader: usize) -> Result<bool> {
        let absent = self.member_but(leader);
        self.deployment.machines[absent].kill()?;
        self.await_writes(|_| true)?;
        let mut is_taken = true;
        for node in self.others(absent) {
            let rewrites = |it: &Deployment| {
                let info = it.info(node, "persistence");
                info.number("aof_rewrites").filter(|_| info.text("aof_rewrite_in_progress") == "0")
            };
            let before = self.deployment.await_that("no snapshot is under way", rewrites)?;
            is_taken &= self.deployment.ask(node, "BGREWRITEAOF").is_ok();
            if is_taken {
                self.deployment.await_that("a snapshot is taken", |it| rewrites(it).filter(|&now| now > before))?;
            }
        }
        self.revive()?;
        Ok(is_taken)
    }

    fn change_members(&mut self) -> Result<bool> {
        let is_spare = |node: &usize| !self.deployment.members.contains(node);
        let mut newcomers: Vec<_> = (0..self.deployment.machines.len()).filter(is_spare).collect();
        self.rng.shuffle(&mut newcomers);
        newcomers.truncate(self.rng.usize(1..=newcomers.len()));
        for &node in &newcomers {
            self.deployment.machines[node].listed_members.clear();
            if self.rng.bool() {
                let own = self.deployment.listed(node);
                self.deployment.list_members_on(node);
                self.deployment.machines[node].listed_members.push(own);
            }
            self.deployment.boot(node)?;
            self.insist("ADD", node, true)?;
            self.deployment.members.push(node);
            self.deployment.settle()?;
            self.load.use_nodes(&self.deployment.members);
        }
        for _ in newcomers {
            let node = if self.rng.bool() { self.deployment.settle()? } else { self.member() };
            self.aim();
            self.insist("REMOVE", node, false)?;
            self.deployment.members = self.others(node);
            self.deployment.settle()?;
            // Until here, clients have gone on calling the node that was removed.
            self.load.use_nodes(&self.deployment.members);
            self.deployment.machines[node].kill()?;
            self.deployment.machines[node].wipe()?;
        }
        Ok(true)
    }

    /// Repeats a change of membership until it is made. An election can leave its outcome unknown.
    fn insist(&mut self, verb: &str, node: usize, is_listed: bool) -> Result<()> {
        let address = self.deployment.listed(node).to_string();
        super::eventually(&format!("GROUP {verb} succeeds"), || {
            if self.order(&format!("GROUP {verb} {address}")) {
                return Ok(Some(()));
            }
            self.linger(50..51);
            let leader = self.deployment.await_leader(None)?;
            let status = self.deployment.status(leader);
            let members = status.members();
            let role = members.iter().find(|it| it.get("address") == Some(&address.as_str())).map(|it| it.get("role"));
            let is_made = if is_listed { role.is_some_and(|role| role != Some(&"learner")) } else { role.is_none() };
            Ok((is_made && !members.is_empty()).then_some(()))
        })
    }

    fn turmoil(&mut self) -> Result<()> {
        let first = self.member();
        self.cut_some_links(first);
        for _ in 0..8 {
            self.linger(10..70);
            self.aim();
            let (node, action) = (self.member(), self.rng.u8(..7));
            let machine = &mut self.deployment.machines[node];
            let what = match action {
                _ if !machine.is_running() => self.deployment.boot(node).map(|()| "starts"),
                _ if !machine.can_answer() => machine.thaw().map(|()| "thaws"),
                0 => machine.kill().map(|()| "is killed"),
                1 => machine.freeze().map(|()| "freezes"),
                2 => Ok(self.try_on(node, "BGREWRITEAOF")),
                3 => Ok(self.try_on(node, "GROUP TRANSFER")),
                4 => {
                    self.deployment.network.isolate(node);
                    Ok("is cut off")
                }
                5 => {
                    self.deployment.network.break_links();
                    self.deployment.network.heal();
                    Ok("has new links, like all")
                }
                _ => {
                    self.cut_some_links(node);
                    Ok("loses links")
                }
            }?;
            self.note(&format!("node {node}: {what}"));
        }
        self.revive()
    }

    /// Sends a command without waiting for what comes of it.
    fn try_on(&self, node: usize, command: &'static str) -> &'static str {
        let address = self.deployment.address(node, super::network::Port::Server);
        std::thread::spawn(move || super::machine::ask(address, command));
        command
    }
}
