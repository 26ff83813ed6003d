//! The side of a connection that only its own task touches.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use ruddle_keyspace::{DbIndex, EntryNumber};
use ruddle_resp::{Reply, RequestParser};

use super::Engine;
use super::authorize::Proof;
use super::member::Membership;
use super::pause::Pause;
use super::transaction::{Queue, Watched};
use crate::acl::Account;
use crate::barrier::{Clearance, Round};
use crate::client::{Blocked, Client, LinkTo, Peer};
use crate::pubsub::Subscriptions;

/// What [`Session::asking_until`] is from `MULTI` to the end of the transaction.
const END_OF_TRANSACTION: u64 = u64::MAX;

/// `CLIENT REPLY`. Handlers always write their replies, and the unwanted ones are cut off afterwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Replies {
    #[default]
    On,
    Off,
    /// `CLIENT REPLY SKIP` is running, and is not answered either.
    SkipTwo,
    SkipOne,
}

impl Replies {
    /// Ends a command whose reply begins at `start`.
    #[inline]
    pub fn conclude(&mut self, reply: &mut Reply, start: usize) {
        *self = match *self {
            Self::On => return,
            Self::Off => Self::Off,
            Self::SkipTwo => Self::SkipOne,
            Self::SkipOne => Self::On,
        };
        reply.truncate(start);
    }
}

pub struct Session {
    pub client: Arc<Client>,
    /// The same as the client's, without its lock.
    pub account: Arc<Account>,
    /// Set to close the connection once the replies so far are sent.
    pub closing: bool,
    /// What a service keeps with the connection, such as a replica's handshake.
    pub attachment: Option<Box<dyn Any + Send + Sync>>,
    /// The selected database between batches. During one, the transaction has it.
    pub(super) db: DbIndex,
    pub(super) authenticated: bool,
    /// What it has logged in with, which another member of a group may have to check too.
    pub(super) proof: Option<Box<Proof>>,
    pub(super) membership: Membership,
    /// Whether reads count as a use of their keys.
    pub(crate) touching: bool,
    pub(crate) replies: Replies,
    pub(crate) queue: Option<Queue>,
    pub(crate) watched: Watched,
    pub(crate) subscriptions: Subscriptions,
    /// Whether `CLIENT CACHING` has reversed the rule of `OPTIN` or `OPTOUT` for the next command.
    pub(crate) caching_exception: bool,
    /// The number of the last request for which `ASKING` holds, so that no other command has to switch it off.
    asking_until: u64,
    /// A pause that begins when the running transaction ends.
    pub(super) requested_pause: Option<Box<Pause>>,
    /// The number of the last request that was postponed, and when that began.
    pub(super) postponed: Option<Box<(u64, Instant)>>,
    pub(super) blocked: Option<Arc<Blocked>>,
    /// Set when the running command has asked to block, for whoever called it to take.
    pub(super) wants_to_block: bool,
    /// The last log entry that its output so far may show.
    pub(super) seen: EntryNumber,
    /// The last round that it must wait for.
    pub(super) round: Round,
    /// No write of the session lies behind this entry. If that is lost, none of its output may leave.
    pub(super) written: EntryNumber,
    /// No write of the session lies behind this offset of the replication stream.
    pub(super) streamed_to: u64,
    pub(super) parser: RequestParser,
    /// How often in a row the next command has found a shard in use.
    pub(super) conflicts: u8,
}

impl Session {
    pub(super) fn new(client: Arc<Client>, authenticated: bool) -> Self {
        Self {
            account: client.account(),
            client,
            db: DbIndex(0),
            authenticated,
            proof: None,
            membership: Membership::default(),
            touching: true,
            replies: Replies::On,
            closing: false,
            queue: None,
            watched: Watched::default(),
            subscriptions: Subscriptions::default(),
            caching_exception: false,
            asking_until: 0,
            requested_pause: None,
            postponed: None,
            blocked: None,
            wants_to_block: false,
            seen: EntryNumber::NONE,
            round: Round::default(),
            written: EntryNumber::NONE,
            streamed_to: 0,
            attachment: None,
            parser: RequestParser::default(),
            conflicts: 0,
        }
    }

    /// Whether its requests need no checking. Both facts are read, so that callers have one branch.
    #[inline(always)]
    pub(super) fn is_trusted(&self) -> bool {
        self.authenticated & self.account.is_unrestricted()
    }

    pub fn is_authenticated(&self) -> bool {
        self.authenticated
    }

    /// The last log entry that its output so far may show.
    #[inline]
    pub fn seen(&self) -> EntryNumber {
        self.seen
    }

    /// What its output so far waits for.
    #[inline]
    pub fn needs(&self) -> Clearance {
        Clearance { entry: self.seen, round: self.round }
    }

    #[inline]
    pub(super) fn note_writes(&mut self, entry: EntryNumber, engine: &Engine) {
        (self.written, self.streamed_to) = (self.written.max(entry), engine.keyspace.log().stream_end());
    }

    pub(super) fn act_as(&mut self, account: Arc<Account>) {
        *self.client.account.lock() = Arc::clone(&account);
        self.account = account;
    }

    #[inline(always)]
    pub(super) fn count_request(&self) {
        self.client.activity.commands.store(self.request_number(), Relaxed);
    }

    #[inline(always)]
    fn request_number(&self) -> u64 {
        self.client.activity.commands.load(Relaxed) + 1
    }

    /// Lets the running request and so many after it use a slot that is being imported.
    pub fn begin_asking(&mut self, later_requests: u64) {
        self.asking_until = self.request_number() + later_requests;
    }

    pub fn is_asking(&self) -> bool {
        self.request_number() <= self.asking_until
    }

    pub(crate) fn keep_asking_in_transaction(&mut self) {
        if self.is_asking() {
            self.asking_until = END_OF_TRANSACTION;
        }
    }

    /// The running request, which may be `EXEC`, is the last that `ASKING` holds for.
    pub(super) fn end_asking(&mut self) {
        self.asking_until = self.asking_until.min(self.request_number());
    }

    /// `CLIENT CACHING` holds for one command, or for one whole transaction.
    pub(super) fn end_caching_exception(&mut self) {
        self.caching_exception &= self.queue.is_some();
    }
}

impl Engine {
    /// A session for the server's own work, which no list of clients shows.
    pub fn internal_session(&self) -> Session {
        let peer = Peer { is_local: true, ..Peer::default() };
        Session::new(Arc::new(Client::new(0, peer, self.accounts.internal_account())), true)
    }

    /// A session as a new connection has it, which no list of clients shows.
    pub fn unlisted_session(&self, peer: Peer) -> Session {
        Session::new(Arc::new(Client::new(0, peer, self.accounts.default_account())), self.accounts.is_open())
    }

    /// Registers a client, unless there are `maxclients` already. Give the session back to [`Self::disconnect`].
    pub fn connect(&self, peer: Peer) -> Option<Session> {
        let settings = self.settings.load();
        // Descriptors are set aside for `maxclients`, and clients must not use up those of the cluster bus.
        let bus_links = self.plugins().router.as_ref().map_or(0, |router| router.link_count(self));
        let limit = (settings.maxclients as usize).saturating_sub(bus_links).max(1);
        let Some(client) = self.clients.add(peer, self.accounts.default_account(), limit) else {
            self.stats.local().rejected_connections.add(1);
            return None;
        };
        self.stats.local().connections.add(1);
        Some(Session::new(client, self.accounts.is_open()))
    }

    /// Registers the link to a primary, which `maxclients` does not hold back and no rule restricts.
    pub fn connect_primary(&self, peer: Peer) -> Session {
        let client = self.clients.add(peer, self.accounts.internal_account(), usize::MAX).expect("there is no limit");
        client.link_to.get_or_init(|| LinkTo::Primary);
        Session::new(client, true)
    }

    pub fn disconnect(&self, session: &mut Session) {
        self.end_session(session);
        self.clients.remove(&session.client);
    }

    /// Stops waiting, watching and listening for a client that will send no more.
    pub fn end_session(&self, session: &mut Session) {
        session.client.activity.has_ended.store(true, Relaxed);
        self.abandon_blocked(session);
        session.subscriptions.remove_all(&session.client, &self.pubsub);
        self.with_context(session, |cx| {
            cx.unwatch_all();
            cx.stop_tracking();
            cx.stop_monitoring();
        });
    }
}
