//! What members ask of each other besides Raft's messages. Questions and answers are JSON, so that they can grow.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use ruddle_config::{EventClasses, Settings};
use ruddle_raft::{BoxFuture, GroupId, Node, NodeId, Responder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::changes::Change;
use crate::lifecycle::Order;
use crate::survey::PATIENCE;
use crate::{Group, Outcome};

#[derive(Serialize, Deserialize)]
pub enum Question {
    Status,
    Invite(Invitation),
    /// For the leader. The answer is false if it is not.
    Change(GroupId, Change),
    /// Sets `notify-keyspace-events`.
    Events(GroupId, u32),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Invitation {
    pub group: GroupId,
    pub recovered_from: Option<GroupId>,
    pub databases: u32,
    /// The node that has said that it waits for a group. Without one, an operator has asked for this with `GROUP ADD`.
    pub node: Option<NodeId>,
}

fn encode(answer: Outcome<impl Serialize>) -> Bytes {
    serde_json::to_vec(&answer).expect("an answer can be encoded").into()
}

impl Responder for Group {
    fn node(&self) -> Option<Node> {
        self.running.lock().as_ref().map(|running| running.node.clone())
    }

    fn answer(&self, question: Bytes) -> BoxFuture<Bytes> {
        let group = self.arc();
        Box::pin(async move {
            let is_own = |id| group.identity().is_some_and(|identity| identity.group == Some(id));
            match serde_json::from_slice(&question) {
                Ok(Question::Status) => encode(Ok(group.status())),
                Ok(Question::Invite(invitation)) => encode(group.order(|reply| Order::Invite(invitation, reply)).await),
                Ok(Question::Change(id, change)) if is_own(id) => encode(group.change_as_leader(&change).await),
                Ok(Question::Events(id, bits)) if is_own(id) => {
                    let adopt = move || group.adopt_events(EventClasses::from_bits_truncate(bits));
                    encode(tokio::task::spawn_blocking(adopt).await.map_err(|error| error.to_string()))
                }
                Ok(_) => encode(Outcome::<()>::Err("it is in another group".into())),
                Err(_) => encode(Outcome::<()>::Err("it runs a release that does not know this request".into())),
            }
        })
    }
}

impl Group {
    /// An error does not name the address.
    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        address: &str,
        question: &Question,
        limit: Duration,
    ) -> Outcome<T> {
        let question = serde_json::to_vec(question).expect("a question can be encoded");
        let answer = self.links().ask(address, question.into(), limit).await.map_err(|error| error.to_string())?;
        serde_json::from_slice(&answer).map_err(|_| "its answer cannot be understood")?
    }

    /// Has the server at `address` join, and returns its id.
    pub(crate) async fn invite(&self, address: &str, node: Option<NodeId>) -> Outcome<NodeId> {
        let identity = self.identity().ok_or("this server is in no group")?;
        let (group, databases) =
            (identity.group.ok_or("this server is in no group")?, self.engine.settings.load().databases);
        let invitation = Invitation { group, recovered_from: identity.recovered_from, databases, node };
        self.ask(address, &Question::Invite(invitation), 5 * PATIENCE).await
    }

    /// Subscribers live on the leader, whichever member they have dialled, and many set the events that they need first.
    /// So that setting goes to the members that can be reached.
    pub(crate) fn share_events(&self, events: EventClasses) {
        if std::mem::replace(&mut *self.shared_events.lock(), events) == events {
            return;
        }
        let (Some(running), Some(id)) = (self.running(), self.identity().and_then(|it| it.group)) else { return };
        let group = self.arc();
        _ = self.block_on(async move {
            let (members, question) = (running.node.view().members, Question::Events(id, events.bits()));
            let others = members.addresses.iter().filter(|(node, _)| **node != running.node.id());
            let (group, question) = (&group, &question);
            join_all(others.map(async |(_, address)| {
                if let Err(error) = group.ask::<()>(address, question, PATIENCE).await {
                    tracing::warn!("{address} was not told of the new notify-keyspace-events: {error}");
                }
            }))
            .await;
            Ok(())
        });
    }

    fn adopt_events(&self, notify_keyspace_events: EventClasses) {
        let _configuring = self.engine.configuring.lock();
        *self.shared_events.lock() = notify_keyspace_events;
        let settings = Settings { notify_keyspace_events, ..Settings::clone(&self.engine.settings.load()) };
        self.engine.settings.store(Arc::new(settings));
    }
}
