//! The task that decides which node of which group the server is, and runs that node.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use ruddle_raft::{Folder, GroupId, Identity, Members, Node, NodeId, OpenError, Position, Store, Timing, Writing};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout_at};

use crate::applier::{Applier, Commits, Feed};
use crate::formation::{Verdict, judge};
use crate::member::{End, Member};
use crate::questions::Invitation;
use crate::survey::is_well;
use crate::{Group, Outcome, Route, Running};

const TICK: Duration = Duration::from_millis(20);

/// How long a node whose disk has failed waits before it tries again.
const REST: Duration = Duration::from_secs(1);

pub type Reply<T = ()> = oneshot::Sender<Outcome<T>>;

pub enum Order {
    /// The server has loaded its files, and is to go on with these.
    Begin(Begin),
    Invite(Invitation, Reply<NodeId>),
    /// With this server's address.
    Create(String, Reply),
    /// The reply says what may be lost.
    Recover(Reply<String>),
    /// The reply has the address of the member that was asked to take over.
    HandOver(Option<NodeId>, Reply<String>),
    Stop,
}

pub struct Begin {
    pub folder: Folder,
    pub identity: Identity,
    pub opened: Option<(Store, Writing)>,
}

impl Order {
    fn refuse(self, reason: &str) {
        // Whoever has asked may have gone.
        match self {
            Self::Invite(_, reply) => _ = reply.send(Err(reason.into())),
            Self::Create(_, reply) => _ = reply.send(Err(reason.into())),
            Self::Recover(reply) | Self::HandOver(_, reply) => _ = reply.send(Err(reason.into())),
            Self::Begin(_) | Self::Stop => {}
        }
    }
}

/// The server is stopping.
struct Stopped;

pub struct Lifecycle {
    group: Arc<Group>,
    orders: mpsc::UnboundedReceiver<Order>,
    folder: Option<Arc<Folder>>,
    opened: Option<(Store, Writing)>,
    /// Whether the data is that of the first snapshot of a group that this server has just formed.
    has_founded: bool,
}

impl Lifecycle {
    pub async fn run(group: Arc<Group>, orders: mpsc::UnboundedReceiver<Order>) {
        let mut life = Self { group, orders, folder: None, opened: None, has_founded: false };
        loop {
            let outcome = match life.group.identity().and_then(|identity| Some((identity, identity.group?))) {
                Some((identity, id)) => life.serve(identity, id).await,
                None => life.wait_for_group().await,
            };
            if outcome.is_err() {
                return;
            }
        }
    }

    async fn next_order(&mut self, deadline: Instant) -> Result<Option<Order>, Stopped> {
        match timeout_at(deadline, self.orders.recv()).await {
            Ok(Some(Order::Stop) | None) => Err(Stopped),
            Ok(order) => Ok(order),
            Err(_) => Ok(None),
        }
    }

    /// Does work that waits for the disk or the keyspace. It gets the folder, which is claimed at its first use.
    async fn blocking<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Group, &Folder) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let (group, folder) = (Arc::clone(&self.group), self.folder.clone());
        let task = tokio::task::spawn_blocking(move || {
            let folder = folder.map_or_else(|| group.claim_folder().map(Arc::new), Ok)?;
            Ok::<_, String>((work(&group, &folder), folder))
        });
        let (outcome, folder) = task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
        self.folder = Some(folder);
        outcome
    }

    /// Takes one step while the server is in no group.
    async fn wait_for_group(&mut self) -> Result<(), Stopped> {
        let group = Arc::clone(&self.group);
        let pause = if group.identity().is_some() { TICK } else { Duration::from_secs(3600) };
        match self.next_order(Instant::now() + pause).await? {
            Some(Order::Begin(Begin { folder, identity, opened })) => {
                (self.folder, self.opened) = (Some(Arc::new(folder)), opened);
                group.update(|standing| (standing.identity, standing.has_loaded) = (Some(identity), true));
            }
            Some(order) if !group.standing.lock().has_loaded => order.refuse("it is still loading"),
            Some(Order::Invite(invitation, reply)) => {
                _ = reply.send(self.blocking(move |group, folder| group.join(folder, &invitation)).await);
            }
            Some(Order::Create(address, reply)) if group.identity().is_none() => {
                let identity = Identity::fresh();
                _ = reply.send(self.found(identity, Members::of_voters([(identity.node, address)].into())).await);
            }
            Some(order) => order.refuse("this server waits for the others of its group-members"),
            None => self.try_to_form().await,
        }
        Ok(())
    }

    async fn try_to_form(&mut self) {
        let (group, settings) = (Arc::clone(&self.group), self.group.engine.settings.load_full());
        let Some(identity) = group.identity() else { return };
        let listed: Vec<_> = settings.group_members.iter().map(|member| member.as_str()).collect();
        group.survey(&listed, settings.group_address.as_ref().map(|own| own.as_str()), true);
        match judge(&group.status(), identity.node, &group.sightings()) {
            Verdict::Wait => {}
            Verdict::Blocked(reason) => group.set_problem(Some(reason)),
            Verdict::Found(members) => {
                let outcome = self.found(identity, members).await;
                let has_failed = outcome.is_err();
                group.set_problem(outcome.err());
                if has_failed {
                    sleep(REST).await;
                }
            }
        }
    }

    /// Forms a group with the data that the server has.
    async fn found(&mut self, identity: Identity, members: Members) -> Outcome {
        let others: Vec<_> = members.addresses.clone().into_iter().filter(|(node, _)| *node != identity.node).collect();
        self.blocking(move |group, folder| group.found(folder, identity, &members)).await?;
        self.has_founded = true;
        // Those who do not hear of it now are invited again.
        join_all(others.iter().map(|(node, address)| self.group.invite(address, Some(*node)))).await;
        Ok(())
    }

    /// Runs the node until it fails, or until the server is to be another.
    async fn serve(&mut self, identity: Identity, id: GroupId) -> Result<(), Stopped> {
        let opened = match self.opened.take() {
            Some(opened) => Ok(Ok(opened)),
            None => {
                let was_failing = self.group.standing.lock().failure.is_some();
                self.blocking(move |_, folder| {
                    let probed = if was_failing { folder.probe() } else { Ok(()) };
                    Ok(probed.map_err(OpenError::Io).and_then(|()| Store::open(folder, identity.node)))
                })
                .await
            }
        };
        let end = match opened {
            Ok(Ok(opened)) => match self.run_node(identity, id, opened).await? {
                Some(end) => end,
                None => return Ok(()),
            },
            Ok(Err(OpenError::Damaged(reason))) => End::Damaged(reason),
            Ok(Err(OpenError::Io(error))) => End::Failed(error.to_string()),
            Err(reason) => End::Failed(reason),
        };
        let (failure, rest) = match end {
            End::Failed(reason) => (reason, REST),
            End::Damaged(reason) => {
                match self.blocking(move |group, folder| group.start_over(folder, Some(identity), &reason)).await {
                    Ok(identity) => {
                        self.group.update(|standing| (standing.identity, standing.failure) = (Some(identity), None));
                        return Ok(());
                    }
                    Err(reason) => (reason, REST),
                }
            }
            End::Replaced(address) => (
                format!("GROUP RECOVER on {address} has replaced its group. GROUP ADD there takes it in"),
                Duration::from_secs(86_400),
            ),
        };
        self.group.set_failure(Some(failure.clone()));
        let deadline = Instant::now() + rest;
        while let Some(order) = self.next_order(deadline).await? {
            match order {
                Order::Invite(invitation, reply) if is_from_successor(&invitation, id) => {
                    _ = reply.send(self.blocking(move |group, folder| group.join(folder, &invitation)).await);
                    break;
                }
                order => order.refuse(&failure),
            }
        }
        Ok(())
    }

    /// Returns why the node cannot go on, or nothing if the server has become another.
    async fn run_node(
        &mut self,
        identity: Identity,
        id: GroupId,
        opened: (Store, Writing),
    ) -> Result<Option<End>, Stopped> {
        let (group, store, feed) = (Arc::clone(&self.group), opened.0.clone(), Arc::new(Feed::default()));
        let timing = Timing { election: Duration::from_millis(group.engine.settings.load().group_election_timeout) };
        let position = store.snapshot().map(|file| file.position()).filter(|_| std::mem::take(&mut self.has_founded));
        feed.committed_index.store(store.committed_index(), Relaxed);
        let commits = Arc::new(Commits(Arc::clone(&group), Arc::clone(&feed)));
        let node = match Node::start((id, identity.node), opened, timing, Arc::clone(group.links()), commits).await {
            Ok(node) => node,
            Err(error) => return Ok(Some(End::Failed(error.to_string()))),
        };
        let applier = start_applier(&group, &store, &feed, position);
        let running = Running { node: node.clone(), feed };
        *group.running.lock() = Some(running.clone());
        if position.is_some() || store.members().is_sole_voter(identity.node) {
            node.stand().await;
        }
        let mut member = Member::new(Arc::clone(&group), id, running, timing);
        let tasks = [
            tokio::spawn(Arc::clone(&group).tend_members(node.clone(), id)),
            tokio::spawn(Arc::clone(&group).answer_waits(node.clone())),
        ];
        let outcome = match &applier {
            Ok(_) => self.watch(&mut member, id).await,
            Err(error) => Ok(Err(End::Failed(error.to_string()))),
        };

        tasks.iter().for_each(|task| task.abort());
        member.close();
        *group.running.lock() = None;
        node.stop().await;
        // A thread that panicked has stopped the server.
        _ = tokio::task::spawn_blocking(|| applier.map(std::thread::JoinHandle::join)).await;
        match outcome? {
            Ok(Order::Recover(reply)) => {
                let silence = member.last_leader.map(|(_, heard)| heard.elapsed());
                let recovered =
                    self.blocking(move |group, folder| group.recover(folder, identity, &store, silence)).await;
                self.has_founded = recovered.is_ok();
                _ = reply.send(recovered);
                Ok(None)
            }
            Ok(Order::Invite(invitation, reply)) => {
                _ = reply.send(self.blocking(move |group, folder| group.join(folder, &invitation)).await);
                Ok(None)
            }
            Ok(_) => Ok(None),
            Err(end) => Ok(Some(end)),
        }
    }

    /// Keeps watch until the node cannot go on, or until an order comes for which it must stop.
    async fn watch(&mut self, member: &mut Member, id: GroupId) -> Result<Result<Order, End>, Stopped> {
        let (node, mut changes) = (member.running.node.clone(), member.running.node.changes());
        loop {
            if let Err(end) = member.look().await {
                return Ok(Err(end));
            }
            let order = tokio::select! {
                order = self.next_order(Instant::now() + TICK) => order?,
                Ok(()) = changes.changed() => None,
            };
            match order {
                None => {}
                Some(Order::HandOver(target, reply)) => _ = reply.send(member.hand_over(target).await),
                Some(Order::Invite(invitation, reply)) if invitation.group == id => _ = reply.send(Ok(node.id())),
                Some(Order::Invite(invitation, reply))
                    if is_from_successor(&invitation, id) || self.group.is_lone_rival_of(&invitation, &node) =>
                {
                    return Ok(Ok(Order::Invite(invitation, reply)));
                }
                Some(order @ Order::Invite(..)) => order.refuse("its folder is from another group"),
                Some(order @ Order::Recover(_)) => match self.group.obstacle_to_recovery(&node) {
                    Some(obstacle) => order.refuse(&obstacle),
                    None => return Ok(Ok(order)),
                },
                Some(order) => order.refuse("this server is in a group already"),
            }
        }
    }
}

/// Whether an operator adds this server to the group that has replaced its own.
fn is_from_successor(invitation: &Invitation, own: GroupId) -> bool {
    invitation.recovered_from == Some(own) && invitation.node.is_none()
}

fn start_applier(
    group: &Arc<Group>,
    store: &Store,
    feed: &Arc<Feed>,
    position: Option<Position>,
) -> std::io::Result<std::thread::JoinHandle<()>> {
    let (group, store, own_feed) = (Arc::clone(group), store.clone(), Arc::clone(feed));
    let run = move || group.engine.run_vital("group-apply", || Applier::new(&group, &store, &own_feed, position).run());
    let thread = std::thread::Builder::new().name("group-apply".into()).spawn(run)?;
    feed.thread.get_or_init(|| thread.thread().clone());
    feed.wake();
    Ok(thread)
}

impl Group {
    /// Whether an operator has recovered or restored a group on two of its members, and now adds this one to the other.
    fn is_lone_rival_of(&self, invitation: &Invitation, node: &Node) -> bool {
        let replaced = self.identity().and_then(|identity| identity.recovered_from);
        replaced.is_some_and(|old| is_from_successor(invitation, old)) && node.view().members.addresses.len() == 1
    }

    fn obstacle_to_recovery(&self, node: &Node) -> Option<String> {
        let (view, sightings) = (node.view(), self.sightings());
        let is_there = |member| member == node.id() || is_well(&sightings, &view.members, member);
        let newer = view.members.addresses.iter().find(|&(&member, address)| {
            let status = sightings.get(address).and_then(|sighting| sighting.of(member));
            member != node.id() && status.is_some_and(|it| it.last_entry > (view.last_term, view.last_index))
        });
        if self.route() != Route::Nowhere || self.standing.lock().is_removed {
            Some("the group has a leader, and needs no recovery".into())
        } else if !view.members.addresses.contains_key(&node.id()) {
            Some("this server has never had the group's data".into())
        } else if view.members.has_majority(is_there) {
            Some("a majority of the group answers, and can elect a leader".into())
        } else {
            newer.map(|(_, address)| format!("{address} has more of the log. Send GROUP RECOVER there"))
        }
    }
}
