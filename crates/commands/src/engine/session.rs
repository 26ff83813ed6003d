//! The side of a connection that only its own task touches.

use std::sync::Arc;

use ruddle_keyspace::DbIndex;
use ruddle_resp::RequestParser;
use smallvec::SmallVec;

use super::{Blocked, Client, Engine, Loan, Peer};
use crate::acl::Account;
use crate::admin::client::Replies;
use crate::pubsub::Subscriptions;
use crate::replication::Suitor;
use crate::table::Spec;
use crate::transaction::{Queue, Watched};

/// A request that outlives the buffer it arrived in.
pub struct Request {
    pub spec: &'static Spec,
    bytes: Box<[u8]>,
    ends: SmallVec<[usize; 4]>,
}

impl Request {
    pub fn new(spec: &'static Spec, args: &[impl AsRef<[u8]>]) -> Self {
        let mut bytes = Vec::with_capacity(args.iter().map(|arg| arg.as_ref().len()).sum());
        let ends = args.iter().map(|arg| {
            bytes.extend_from_slice(arg.as_ref());
            bytes.len()
        });
        Self { spec, ends: ends.collect(), bytes: bytes.into() }
    }

    pub fn args(&self) -> SmallVec<[&[u8]; 8]> {
        let mut start = 0;
        self.ends.iter().map(|&end| &self.bytes[std::mem::replace(&mut start, end)..end]).collect()
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + size_of_val(&*self.ends)
    }
}

pub struct Session {
    pub client: Arc<Client>,
    /// The selected database between batches. During one, the transaction has it.
    pub(super) db: DbIndex,
    /// The same as the client's, without its lock.
    pub(crate) account: Arc<Account>,
    pub(crate) authenticated: bool,
    /// Whether reads count as a use of their keys.
    pub(crate) touching: bool,
    pub(crate) replies: Replies,
    /// Set to close the connection once the replies so far are sent.
    pub(crate) closing: bool,
    pub(crate) queue: Option<Queue>,
    pub(crate) watched: Watched,
    pub(crate) subscriptions: Subscriptions,
    /// Whether `CLIENT CACHING` has reversed the rule of `OPTIN` or `OPTOUT` for the next command.
    pub(crate) caching_exception: bool,
    /// The number of the last request for which `ASKING` holds.
    pub(crate) asking_until: u64,
    /// A pause that begins when the running transaction ends.
    pub(super) requested_pause: Option<Box<super::pause::Pause>>,
    pub(super) blocked: Option<Arc<Blocked>>,
    /// A position in the log that no write of the session lies behind, as of the end of the last batch.
    pub(crate) written_to: u64,
    /// The same in the replication stream.
    pub(crate) streamed_to: u64,
    /// Set once it has said `REPLCONF` or `PSYNC`.
    pub(crate) suitor: Option<Box<Suitor>>,
    pub(super) parser: RequestParser,
    /// How often in a row the next command has found a shard in use.
    pub(super) conflicts: u8,
    pub(super) accepts_loans: bool,
    pub(super) loan: Option<Loan>,
}

impl Session {
    fn new(client: Arc<Client>, authenticated: bool) -> Self {
        Self {
            account: client.account(),
            client,
            db: DbIndex(0),
            authenticated,
            touching: true,
            replies: Replies::On,
            closing: false,
            queue: None,
            watched: Watched::default(),
            subscriptions: Subscriptions::default(),
            caching_exception: false,
            asking_until: 0,
            requested_pause: None,
            blocked: None,
            written_to: 0,
            streamed_to: 0,
            suitor: None,
            parser: RequestParser::default(),
            conflicts: 0,
            accepts_loans: false,
            loan: None,
        }
    }

    /// Whether its requests need no checking. Both facts are read, so that callers have one branch.
    #[inline(always)]
    pub(crate) fn is_trusted(&self) -> bool {
        self.authenticated & self.account.is_unrestricted()
    }

    /// Notes that its writes so far are in the log.
    #[inline]
    pub(crate) fn note_writes(&mut self, engine: &Engine) {
        let log = engine.keyspace.log();
        (self.written_to, self.streamed_to) = (log.end(), log.stream_end());
    }

    pub(crate) fn act_as(&mut self, account: Arc<Account>) {
        *self.client.account.lock() = Arc::clone(&account);
        self.account = account;
    }

    /// A session for the server's own work, which no list of clients shows.
    pub fn internal() -> Self {
        Self::new(Arc::new(Client::new(0, Peer { is_local: true, ..Peer::default() }, Account::internal())), true)
    }

    /// A session as a new connection has it, which no list of clients shows.
    pub(crate) fn unlisted(engine: &Engine, peer: Peer) -> Self {
        Self::new(Arc::new(Client::new(0, peer, engine.accounts.default_account())), engine.accounts.is_open())
    }
}

impl Engine {
    /// Registers a client, unless there are `maxclients` already. Give the session back to [`Self::disconnect`].
    pub fn connect(&self, peer: Peer) -> Option<Session> {
        let settings = self.settings.load();
        // Descriptors are set aside for `maxclients`, and clients must not use up those of the cluster bus.
        let bus_links = self.cluster().map_or(0, |cluster| 2 * (cluster.nodes().len() - 1));
        let limit = (settings.maxclients as usize).saturating_sub(bus_links).max(1);
        let Some(client) = self.clients.add(peer, self.accounts.default_account(), limit) else {
            self.stats.local().rejected_connections.add(1);
            return None;
        };
        self.stats.local().connections.add(1);
        Some(Session::new(client, self.accounts.is_open()))
    }

    /// Registers the link to a primary, which `maxclients` does not hold back and no rule restricts.
    pub(crate) fn connect_primary(&self, peer: Peer) -> Session {
        let client = self.clients.add(peer, Account::internal(), usize::MAX).expect("there is no limit");
        client.tie.get_or_init(|| super::Tie::Primary);
        Session::new(client, true)
    }

    pub fn disconnect(&self, session: &mut Session) {
        self.end_session(session);
        self.clients.remove(session.client.id);
    }

    /// Stops waiting, watching and listening for a client that will send no more.
    pub fn end_session(&self, session: &mut Session) {
        session.client.activity.has_ended.store(true, std::sync::atomic::Ordering::Relaxed);
        self.abandon_blocked(session);
        self.with_context(session, |cx| {
            cx.unsubscribe_all();
            cx.unwatch_all();
            cx.stop_tracking();
            cx.stop_monitoring();
        });
    }
}
