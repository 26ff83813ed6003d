//! Passing a client on to the leader of a group.
//!
//! A client gets a link of its own with the first request that needs the leader. Whenever it is idle there, the engine
//! here looks at its next request, so what is about this server runs here whatever the leader does. Its input is kept
//! until the leader says that it has run it. So when a leader hands over, the client goes on at the next one without
//! noticing, unless it has something there that cannot move or a request whose outcome is unknown. Then it is closed.

use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ruddle_engine::{Error, Next, Note, ServerContext, Ties};
use ruddle_group::{Group, Leader, RELAY_REFUSED, Route, relay_request};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::upstream::Upstream;
use super::{Connection, End};
use crate::group::open_link;

/// Neither side is read while this much waits for the other.
const WINDOW: usize = 64 << 10;

/// After a leader has refused a link or has left.
const RETRY: Duration = Duration::from_millis(20);

/// How long a leader that has been replaced may take to answer what it has, or to say that it has not run it.
const GRACE: Duration = Duration::from_millis(100);

/// How long a leader waits for a member to close its end, so that no reset overtakes the last replies.
const LINGER: Duration = Duration::from_secs(1);

pub struct Relay {
    group: Arc<Group>,
    routes: watch::Receiver<Route>,
    upstream: Option<Upstream>,
    /// Until when the next request waits for a leader.
    deadline: Option<Instant>,
    /// The leader that has last left this client. It is not tried again at once.
    left: Option<Leader>,
}

enum Event {
    /// The engine here is to look at the next request.
    Idle,
    Run {
        request: Vec<Vec<u8>>,
        is_answered: bool,
    },
    /// The link has ended, and the client can go on without it.
    Detached,
    Closed,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    /// Does what [`Next::Relay`] asks, or [`Next::Read`] once there has been one. Returns false if the connection is to
    /// close, and otherwise the engine looks at the input again.
    pub(super) async fn follow_leader(&mut self, next: Next) -> Result<bool, End> {
        let mut relay = self.relay.take().unwrap_or_else(|| {
            let group = self.engine.service::<Group>();
            Box::new(Relay { routes: group.routes(), group, upstream: None, deadline: None, left: None })
        });
        let needed = if let Next::Read(needed) = next { Some(needed) } else { None };
        if relay.upstream.is_none() {
            if needed.is_some() {
                return Ok(true);
            } else if !self.find_leader(&mut relay).await? {
                return Ok(false);
            }
        }
        if relay.upstream.is_none() {
            return Ok(true);
        }
        let goes_on = self.exchange(&mut relay, needed).await?;
        self.relay = Some(relay);
        Ok(goes_on)
    }

    /// Waits for something else, while replies go on leaving.
    async fn while_sending<T>(&mut self, work: impl Future<Output = T>) -> Result<T, End> {
        let mut work = pin!(work);
        poll_fn(|context| {
            self.send_some(context)?;
            work.as_mut().poll(context).map(Ok)
        })
        .await
    }

    /// Ends with a link to the leader, or once the next request can be answered here. Returns false if the client cannot
    /// go on.
    async fn find_leader(&mut self, relay: &mut Relay) -> Result<bool, End> {
        let (wait, mut failure) = (Duration::from_millis(self.engine.settings.load().group_leader_wait), None);
        loop {
            let deadline = *relay.deadline.get_or_insert_with(|| Instant::now() + wait);
            let route = relay.routes.borrow_and_update().clone();
            let (is_free, mut attempt) = (self.session.ties() == Ties::Free, None);
            match &route {
                Route::Here => return Ok(true),
                Route::Congested => relay.deadline = None,
                Route::Soon => {}
                _ if self.session.is_relayed() && is_free => {
                    Note::Leave.write(self.output.reply());
                    return Ok(false);
                }
                _ if !is_free => return Ok(false),
                Route::To(leader) => {
                    let session = self.engine.with_context(&mut self.session, |cx| cx.portable_session());
                    let request = relay_request(&relay.group, &self.session.client, &session);
                    attempt = Some((leader, request, relay.left.take().as_ref() == Some(leader)));
                }
                Route::Nowhere => {}
            }
            let engine = Arc::clone(&self.engine);
            let attach = async {
                let Some((leader, request, must_pause)) = attempt else { return pending().await };
                if must_pause {
                    sleep(RETRY).await;
                }
                (leader.clone(), open_link(&engine.settings.load_full(), &leader.address, &request).await)
            };
            let (routes, may_time_out) = (&mut relay.routes, relay.deadline.is_some());
            let waiting = async {
                tokio::select! {
                    biased;
                    _ = routes.changed() => Ok(None),
                    () = sleep_until(deadline), if may_time_out => Err(()),
                    attached = attach => Ok(Some(attached)),
                }
            };
            match self.while_sending(waiting).await? {
                Ok(None) => {}
                Ok(Some((leader, Ok((link, answer))))) => {
                    match answer.strip_prefix(RELAY_REFUSED) {
                        Some(error) => {
                            // Its password may have been changed since it logged in, and a pool replaces what is closed.
                            self.session.closing = true;
                            self.session.give_up_on_leader(Error::text(error));
                        }
                        None => {
                            relay.upstream = Some(Upstream::new(link, leader));
                            self.session.set_attached(true);
                        }
                    }
                    return Ok(true);
                }
                Ok(Some((leader, Err(error)))) => {
                    failure = Some(format!("it cannot reach {}: {error}", leader.address));
                    relay.left = Some(leader);
                }
                Err(()) => {
                    let failure = failure.as_deref().filter(|_| matches!(route, Route::To(_)));
                    self.session.give_up_on_leader(relay.group.no_leader(failure));
                    return Ok(true);
                }
            }
        }
    }

    /// Passes requests and replies until the client is idle and has `needed` bytes of a new request. Without that, the
    /// request that is there goes first.
    async fn exchange(&mut self, relay: &mut Relay, mut needed: Option<usize>) -> Result<bool, End> {
        let mut doubted_since = None;
        loop {
            let Relay { routes, upstream: Some(upstream), deadline, .. } = relay else { return Ok(true) };
            let patience = match &*routes.borrow_and_update() {
                Route::To(leader) if *leader == upstream.leader => None,
                Route::Nowhere => Some(Duration::from_millis(self.engine.settings.load().group_leader_wait)),
                _ => Some(GRACE),
            };
            doubted_since = patience.map(|_| doubted_since.unwrap_or_else(Instant::now));
            let end = doubted_since.zip(patience).map(|(since, patience)| since + patience);
            let event = tokio::select! {
                biased;
                event = poll_fn(|context| self.poll_exchange(context, upstream, &mut needed, deadline, end.is_none())) => event?,
                _ = routes.changed() => continue,
                () = async { sleep_until(end.expect("the branch is on")).await }, if end.is_some() => Event::Closed,
            };
            match event {
                Event::Idle => return Ok(true),
                Event::Closed => return Ok(false),
                Event::Detached => {
                    relay.left = relay.upstream.take().map(|upstream| upstream.leader);
                    self.session.set_attached(false);
                }
                Event::Run { request, is_answered } => {
                    if !self.run_passed_back(&request, is_answered).await? {
                        return Ok(false);
                    }
                }
            }
        }
    }

    fn poll_exchange(
        &mut self,
        context: &mut Context,
        upstream: &mut Upstream,
        needed: &mut Option<usize>,
        deadline: &mut Option<Instant>,
        is_leader: bool,
    ) -> Poll<Result<Event, End>> {
        loop {
            if upstream.is_idle() && !is_leader {
                return Poll::Ready(Ok(Event::Detached));
            }
            let heard = if self.output.len() < WINDOW {
                upstream.poll_receive(context, self.output.reply())
            } else {
                Poll::Pending
            };
            match heard {
                Poll::Pending => {}
                Poll::Ready(Ok(None | Some(Note::Raw))) => continue,
                Poll::Ready(Ok(Some(Note::Ran(len, ties)))) if len <= upstream.sent => {
                    self.input.consume(len);
                    (upstream.sent, upstream.ties) = (upstream.sent - len, ties);
                    (*needed, *deadline) = (Some(1), None);
                    self.session.client.set_role(ruddle_engine::client::Role::BlockedOnLeader, ties == Ties::Blocked);
                    continue;
                }
                Poll::Ready(Ok(Some(Note::Session(session)))) => {
                    let mut cx = ServerContext::new(&self.engine, &mut self.session, self.output.reply());
                    // If its user has another password here, it is logged out here, and can run nothing more.
                    _ = cx.adopt_session(session);
                    cx.db.forget_seen();
                    continue;
                }
                Poll::Ready(Ok(Some(Note::Run { request, is_answered }))) => {
                    return Poll::Ready(Ok(Event::Run { request, is_answered }));
                }
                Poll::Ready(Ok(Some(Note::Leave))) => return Poll::Ready(Ok(Event::Detached)),
                Poll::Ready(Err(_)) if upstream.is_idle() => return Poll::Ready(Ok(Event::Detached)),
                Poll::Ready(Ok(Some(Note::Close | Note::Ran(..))) | Err(_)) => return Poll::Ready(Ok(Event::Closed)),
            }
            let was_full = self.output.len() >= WINDOW;
            self.send_some(context)?;
            if was_full && self.output.len() < WINDOW {
                continue;
            }
            if let Some(needed) = needed.filter(|_| upstream.is_idle()) {
                if self.input.unread().len() >= needed {
                    return Poll::Ready(Ok(Event::Idle));
                }
                ready!(self.poll_receive(context))?;
                continue;
            }
            upstream.send(context, self.input.unread(), self.is_input_over);
            if upstream.is_raw() {
                self.input.consume(std::mem::take(&mut upstream.sent));
            }
            if self.is_input_over || self.input.unread().len() - upstream.sent >= WINDOW {
                return Poll::Pending;
            }
            match ready!(self.poll_receive(context)) {
                Err(End::InputClosed) => self.is_input_over = true,
                received => received?,
            }
        }
    }

    /// Runs a request about this server that has reached the leader. Returns false if the connection is to close.
    async fn run_passed_back(&mut self, request: &[Vec<u8>], is_answered: bool) -> Result<bool, End> {
        let engine = Arc::clone(&self.engine);
        let (args, mut global_lock): (Vec<_>, _) = (request.iter().map(Vec::as_slice).collect(), None);
        loop {
            let mut unwanted = Default::default();
            let reply = if is_answered { self.output.reply() } else { &mut unwanted };
            match self.engine.run_passed_back(&mut self.session, &args, reply, global_lock.take()) {
                Ok(()) => return Ok(!self.session.closing),
                Err(Next::Wait(wait)) => global_lock = self.wait_for_keyspace(&engine, wait).await?,
                Err(Next::Blocked) => self.wait_for_answer().await?,
                Err(_) => return Ok(false),
            }
        }
    }

    /// On the leader, ends the connection of a client that another member passes on. Without a word from here, that member
    /// would take it for the leader's end, and keep an idle client.
    pub(super) async fn end_relayed(&mut self, ending: Result<(), End>) -> Result<(), End> {
        let is_between_replies = self.output.len() == 0;
        // A client that is idle here may be busy at its own member, which is to judge.
        let farewell = if is_between_replies && self.session.has_idled_out() { Note::Leave } else { Note::Close };
        self.engine.end_session(&mut self.session);
        farewell.write(self.output.reply());
        match ending {
            Ok(()) | Err(End::InputClosed) => poll_fn(|context| self.poll_close(context)).await?,
            Err(End::Killed) if is_between_replies => {
                let (socket, note) = (&mut self.socket, self.output.unsent());
                let say = async {
                    poll_fn(|context| Pin::new(&mut *socket).poll_write(context, note)).await?;
                    poll_fn(|context| Pin::new(&mut *socket).poll_shutdown(context)).await
                };
                _ = timeout(LINGER, say).await;
                return Err(End::Killed);
            }
            failure => return failure,
        }
        _ = timeout(LINGER, tokio::io::copy(&mut self.socket, &mut tokio::io::sink())).await;
        Ok(())
    }
}
