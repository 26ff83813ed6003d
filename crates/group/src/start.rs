//! The steps by which a server becomes a node: at start-up, by forming a group, by joining one, and after a loss. They
//! may block. Each takes effect with the one write that replaces the identity.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use ruddle_config::{MemberAddress, Settings};
use ruddle_durability::GroupLog;
use ruddle_engine::barrier::Barrier;
use ruddle_engine::{Condition, PauseOwner, ServerContext};
use ruddle_raft::{Folder, Identity, Members, NodeId, OpenError, Store, Writing};
use ruddle_replication::{GroupMember, INDEFINITE, hold_everything};

use crate::applier::{Applier, Feed};
use crate::lifecycle::{Begin, Order};
use crate::questions::Invitation;
use crate::{Group, Outcome};

fn text(error: impl ToString) -> String {
    error.to_string()
}

fn folder_path(settings: &Settings) -> PathBuf {
    settings.dir.join("group")
}

/// Refuses a folder that has been copied or moved to another member's place.
fn check_own_address(settings: &Settings, members: &Members, node: NodeId) -> Outcome {
    let Some(stored) = members.addresses.get(&node) else { return Ok(()) };
    let (listed, port) = (&settings.group_members, MemberAddress::split(stored).map(|(_, port)| port));
    let is_own = match &settings.group_address {
        Some(own) => own.as_str() == stored,
        None => port == Some(settings.replication_port()),
    };
    if is_own && (listed.is_empty() || listed.iter().any(|member| member.as_str() == stored)) {
        return Ok(());
    }
    let all: Vec<_> = members.addresses.values().map(String::as_str).collect();
    Err(format!(
        "{:?} belongs to the member {stored} of the group {}, which is not this server by its port, group-address or \
         group-members. Nothing was changed",
        folder_path(settings),
        all.join(" ")
    ))
}

impl Group {
    pub(crate) fn claim_folder(&self) -> Outcome<Folder> {
        Folder::claim(Arc::clone(self.durability.storage()), folder_path(&self.engine.settings.load())).map_err(text)
    }

    /// Loads the server's data: the group's if it is in one, and otherwise its own files. After an error the server must
    /// not go on.
    pub fn load(&self) -> Outcome {
        let Some(begin) = self.open_folder()? else {
            self.durability.load_files()?;
            self.standing.lock().has_loaded = true;
            return Ok(());
        };
        self.engine.with_global_lock(|cx| self.enter(cx));
        if begin.identity.group.is_some() || begin.identity.is_rebuilding {
            self.engine.with_global_lock(|cx| self.take_over_files(cx, false));
            self.durability.end_loading()?;
        } else {
            self.durability.load_files()?;
        }
        self.send(Order::Begin(begin))
    }

    /// Returns nothing for a server that is no member, and is not to become one.
    fn open_folder(&self) -> Outcome<Option<Begin>> {
        let settings = self.engine.settings.load();
        let (path, is_listed) = (folder_path(&settings), !settings.group_members.is_empty());
        if !is_listed && !Folder::is_used(&**self.durability.storage(), &path).map_err(text)? {
            return Ok(None);
        }
        let folder = self.claim_folder()?;
        let mut identity = match folder.read_identity() {
            Ok(Some(identity)) if identity.group.is_some() || identity.is_rebuilding || is_listed => identity,
            Ok(_) if !is_listed => return Ok(None),
            Ok(_) => {
                let identity = Identity::fresh();
                folder.write_identity(identity).map_err(text)?;
                identity
            }
            Err(OpenError::Damaged(reason)) => self.start_over(&folder, None, &reason)?,
            Err(OpenError::Io(error)) => return Err(text(error)),
        };
        if let Some((name, reason)) = settings.conflict_with_group() {
            return Err(format!(
                "{path:?} makes this server the member of a group, and {name} is not allowed: {reason}"
            ));
        }
        let opened = match identity.group.map(|_| Store::open(&folder, identity.node)) {
            Some(Ok(opened)) => Some(checked(&settings, identity.node, opened)?),
            Some(Err(OpenError::Damaged(reason))) => {
                identity = self.start_over(&folder, Some(identity), &reason)?;
                None
            }
            Some(Err(OpenError::Io(error))) => return Err(text(error)),
            None => None,
        };
        Ok(Some(Begin { folder, identity, opened }))
    }

    /// From here on the server takes no write of its own accord. `cx` holds the global lock.
    fn enter(&self, cx: &mut ServerContext) {
        self.engine.become_member(cx, Identity::random_id());
        self.replication.set_group(self.own.clone() as Weak<dyn GroupMember>);
    }

    /// From here on the group's log has the data. `cx` holds the global lock.
    fn take_over_files(&self, cx: &mut ServerContext, keeps_data: bool) {
        hold_everything(cx);
        self.enter(cx);
        self.engine.conditions.set_delaying(Condition::Uncommitted, !keeps_data);
        self.durability.give_log_to(cx, self.own.clone() as Weak<dyn GroupLog>);
        self.engine.gate.set_barrier(self.own.clone() as Weak<dyn Barrier>);
    }

    fn become_node(&self, folder: &Folder, identity: Identity) -> Outcome {
        folder.write_identity(identity).map_err(text)?;
        self.update(|standing| {
            (standing.identity, standing.is_removed) = (Some(identity), false);
            (standing.failure, standing.problem) = (None, None);
        });
        Ok(())
    }

    /// A node whose files are damaged may have forgotten a vote or an entry, so it must never vote again.
    pub(crate) fn start_over(&self, folder: &Folder, old: Option<Identity>, reason: &str) -> Outcome<Identity> {
        let was_alone = old.is_none_or(|old| Store::was_alone(folder, old.node));
        if was_alone && self.engine.settings.load().group_members.len() < 2 {
            return Err(format!(
                "{reason}. Nothing was changed, since no other member is known that has the data. If there are some, \
                 start with group-members, and this server rebuilds from them"
            ));
        }
        let identity = Identity { is_rebuilding: true, ..Identity::fresh() };
        folder.write_identity(identity).map_err(text)?;
        let kept = old.map_or(folder.path().to_owned(), |old| folder.of_node(old.node));
        tracing::error!("{reason}. This server rebuilds from the others as a new node. The old files stay in {kept:?}");
        Ok(identity)
    }

    /// Writes wait until the data is in the group's first snapshot, and reads go on.
    pub(crate) fn found(&self, folder: &Folder, identity: Identity, members: &Members) -> Outcome {
        let engine = &self.engine;
        let outcome = engine.with_global_lock(|cx| {
            if let Some((_, reason)) = cx.settings.conflict_with_group() {
                return Err(reason.into());
            }
            hold_everything(cx);
            engine.pause_writes(PauseOwner::Group, Instant::now() + INDEFINITE);
            cx.commit();
            self.durability.sync_aof();
            let write = |path: &_| self.durability.write_first_checkpoint(cx, path);
            Store::found(folder, identity.node, members, engine.keyspace.clock.now().0, write).map_err(text)?;
            let is_alone = members.addresses.len() == 1;
            self.become_node(folder, Identity { group: Some(Identity::random_id()), ..identity })?;
            self.update(|standing| standing.is_founding = is_alone);
            self.take_over_files(cx, true);
            Ok(())
        });
        engine.end_pause(PauseOwner::Group);
        outcome.inspect(|()| tracing::info!("This server has formed a group, with its data"))
    }

    pub(crate) fn join(&self, folder: &Folder, invitation: &Invitation) -> Outcome<NodeId> {
        let old = self.identity();
        let waiting = old.filter(|identity| identity.group.is_none());
        self.engine.with_global_lock(|cx| {
            cx.db.lock_all();
            let is_data_own = old.is_none_or(|identity| identity.group.is_none() && !identity.is_rebuilding);
            if invitation.node.is_some() && invitation.node != waiting.map(|identity| identity.node) {
                return Err("it is another node by now".into());
            } else if let Some((_, reason)) = cx.settings.conflict_with_group() {
                return Err(reason.into());
            } else if cx.settings.databases != invitation.databases {
                return Err(format!(
                    "it has {} databases, and the group {}",
                    cx.settings.databases, invitation.databases
                ));
            } else if is_data_own && self.durability.holds_data() {
                match invitation.node {
                    None => return Err("it has data of its own, which joining would replace".into()),
                    Some(_) => tracing::warn!("The data that was loaded gives way to the group's. Its files stay"),
                }
            }
            let node = waiting.map_or_else(Identity::random_id, |identity| identity.node);
            let (group, recovered_from) = (Some(invitation.group), invitation.recovered_from);
            Store::create(folder, node).map_err(text)?;
            self.become_node(folder, Identity { node, group, is_rebuilding: false, recovered_from })?;
            self.take_over_files(cx, false);
            self.replication.end_leading();
            self.engine.disown_sessions();
            tracing::info!("This server has joined the group {:016x}, as the node {node:016x}", invitation.group);
            Ok(node)
        })
    }

    /// Makes a group of one from all of the log, since an entry that is not known to be committed may have been
    /// acknowledged. `silence` is how long ago a leader was last heard.
    pub(crate) fn recover(
        &self,
        folder: &Folder,
        old: Identity,
        store: &Store,
        silence: Option<Duration>,
    ) -> Outcome<String> {
        let (feed, last_index) = (Feed::default(), store.last_index());
        let mut applier = Applier::new(self, store, &feed, None);
        while applier.advance(last_index).map_err(|trouble| trouble.text().to_owned())? {}
        self.steer_clock(None);
        let address = store.members().addresses.remove(&old.node).ok_or("this server is no member")?;
        let identity = Identity { recovered_from: old.group, ..Identity::fresh() };
        self.found(folder, identity, &Members::of_voters([(identity.node, address)].into()))?;
        let heard = match silence {
            Some(silence) => format!("last heard from another leader {} seconds ago", silence.as_secs()),
            None => "has heard from no other leader since it started".into(),
        };
        let outcome = format!(
            "This server is a group of one, with the log up to entry {last_index}. Acknowledged writes that only the \
             other members had are lost: it {heard}. GROUP ADD adds members"
        );
        tracing::warn!("{outcome}. The old files stay in {:?}", folder.of_node(old.node));
        Ok(outcome)
    }
}

fn checked(settings: &Settings, node: NodeId, (store, writing): (Store, Writing)) -> Outcome<(Store, Writing)> {
    match check_own_address(settings, &store.members(), node) {
        Ok(()) => Ok((store, writing)),
        Err(reason) => {
            writing.close();
            Err(reason)
        }
    }
}
