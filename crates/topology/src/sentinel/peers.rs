//! The other sentinels. Each has one link, however many primaries it shares with this one.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ruddle_resp::value::Value;

use super::address::Address;
use super::context::Context;
use super::group::{Group, GroupId};
use super::link::{ConnectionId, Expect, Link};
use super::options::Credentials;

pub struct Peer {
    pub address: Address,
    pub link: Link,
    /// The number of groups that it votes in.
    pub users: usize,
}

/// By id. Every voter of a group is here.
#[derive(Default)]
pub struct Peers(BTreeMap<String, Peer>);

impl Peers {
    pub fn get(&self, id: &str) -> Option<&Peer> {
        self.0.get(id)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Peer> {
        self.0.get_mut(id)
    }

    pub fn at(&self, address: &Address) -> Option<&str> {
        self.0.iter().find(|(_, peer)| peer.address.is(address)).map(|(id, _)| id.as_str())
    }

    pub fn addresses(&mut self) -> impl Iterator<Item = &mut Address> {
        self.0.values_mut().map(|peer| &mut peer.address)
    }

    /// Adds a sentinel, or moves it to a new address.
    pub fn place(&mut self, cx: &mut Context, id: &str, address: &Address) {
        if !self.get(id).is_some_and(|peer| peer.address.is(address)) {
            self.remove(cx, id);
            self.0.insert(id.into(), Peer { address: address.clone(), link: Link::new(cx.now), users: 1 });
        }
    }

    pub fn remove(&mut self, cx: &mut Context, id: &str) {
        if let Some(mut peer) = self.0.remove(id) {
            peer.link.close(cx);
        }
    }

    pub fn close_links(&mut self, cx: &mut Context) {
        self.0.values_mut().for_each(|peer| peer.link.close(cx));
    }

    /// Dials and pings as the most impatient group wants it, and drops the sentinels that no group has.
    pub fn keep_linked(&mut self, cx: &mut Context, groups: &BTreeMap<GroupId, Group>) {
        self.0.retain(|id, peer| {
            let users = groups.values().filter(|group| group.voters.contains_key(id));
            let Some(down_after) = users.clone().map(|group| group.options.down_after).min() else {
                peer.link.close(cx);
                return false;
            };
            peer.users = users.count();
            peer.link.keep(cx, None, &peer.address, down_after);
            if peer.link.connection.has_room(peer.users)
                && let Some(ping) = peer.link.ping(cx, down_after)
            {
                peer.link.connection.send(cx, ping);
            }
            true
        });
    }

    fn owner(&mut self, connection: ConnectionId) -> Option<(&String, &mut Peer)> {
        self.0.iter_mut().find(|(_, peer)| peer.link.connection.is(connection))
    }

    pub fn connected(&mut self, cx: &mut Context, connection: ConnectionId, local_ip: IpAddr) {
        let Some((_, Peer { link, .. })) = self.owner(connection) else { return };
        let login = match cx.options.credentials.password.is_empty() {
            true => Credentials { user: Vec::new(), password: cx.local.password.clone() },
            false => cx.options.credentials.clone(),
        };
        let mut requests = link.connection.open(cx, local_ip, &login, "cmd");
        requests.push(link.ping_now(cx));
        requests.into_iter().for_each(|request| link.connection.send(cx, request));
        cx.tick_by(cx.now);
    }

    /// If the reply answers a group's question, returns who sent it and what it answers.
    pub fn received(&mut self, cx: &mut Context, connection: ConnectionId, reply: &Value) -> Option<(String, Expect)> {
        let (id, peer) = self.owner(connection)?;
        match peer.link.connection.receive(cx, &peer.address, reply) {
            expect @ (Expect::Answer(_) | Expect::Check(..)) => return Some((id.clone(), expect)),
            Expect::Ping { sent_at } => _ = peer.link.pong(cx.now, sent_at, reply),
            _ => {}
        }
        None
    }

    pub fn closed(&mut self, cx: &mut Context, connection: ConnectionId) {
        if let Some((_, peer)) = self.owner(connection) {
            peer.link.lose(cx.now);
        }
    }
}
