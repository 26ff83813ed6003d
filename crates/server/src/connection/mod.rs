//! One task for each connection: read, let the engine run what has arrived, write.

mod relay;
mod seat;
mod upstream;

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ruddle_engine::{Condition, Engine, Next, Note, Progress, Session};
use ruddle_group::PeerLink;
use ruddle_keyspace::{GlobalLock, Wait};
use ruddle_replication::{ReplicaSender, take_sender};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::time::sleep_until;

use crate::buffers::{Input, Output};
use crate::gate::OutputGate;
use crate::runtime::{let_others_run, yield_now};
pub use seat::serve;

/// How often a command that waits for a lock checks whether it should answer `BUSY` instead.
const BUSY_CHECK: Duration = Duration::from_millis(10);

/// A client that sends this much at once lets the thread's other connections go first before it runs more.
const FAIR_SHARE: usize = 16 << 10;

/// With more output than this that its socket will not take, a connection may have to wait before it runs more.
const BACKLOG: usize = 16 << 10;

/// Strings that are lent take no buffer, so a round may send more of them.
const MOST_LENT_IN_ROUND: usize = 256 << 10;

/// Why a connection ends.
enum End {
    /// The client has no more to say, and may still be reading.
    InputClosed,
    Killed,
    Failed(io::Error),
}

/// Why a connection's task has nothing to do for it.
enum Lull {
    /// All is sent, and it waits for a request that a round can serve.
    Idle,
    Closing,
}

struct Connection<S> {
    engine: Arc<Engine>,
    socket: S,
    session: Session,
    input: Input,
    output: Output,
    gate: OutputGate,
    next: Next,
    /// How much input the last batch has used up, if the task has yet to look at what it has left.
    unsettled: Option<usize>,
    /// Whether its last batch was short and complete, and nothing has come up since.
    suits_rounds: bool,
    /// Why it must end, once its task gets to that.
    ending: Option<End>,
    /// Whether pushes are waiting for more to join them.
    gathering: bool,
    /// Whether it has had its [`FAIR_SHARE`], and has not waited for input since.
    owes_a_turn: bool,
    /// How much of the unsent output has replaced requests of the same size, and so has cost no memory.
    paid_for: usize,
    /// Whether nothing more is read. The requests that have arrived are still run.
    is_input_over: bool,
    /// Whether the client takes no more output, which is then dropped.
    is_deaf: bool,
    /// In a group, while the client is passed on to the leader or waits for one.
    relay: Option<Box<relay::Relay>>,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    fn new(engine: Arc<Engine>, socket: S, session: Session) -> Self {
        Self {
            engine,
            socket,
            session,
            input: Input::default(),
            output: Output::default(),
            gate: OutputGate::default(),
            next: Next::Read(1),
            unsettled: None,
            suits_rounds: false,
            ending: None,
            gathering: false,
            owes_a_turn: false,
            paid_for: 0,
            is_input_over: false,
            is_deaf: false,
            relay: None,
        }
    }

    /// Returns whether another member of a group has opened the connection, and the group is to go on with its socket.
    async fn conclude(&mut self, mut ending: Result<(), End>) -> bool {
        if ending.is_ok() && self.session.attachment.as_ref().is_some_and(|attached| attached.is::<PeerLink>()) {
            return poll_fn(|context| self.poll_send(context)).await.is_ok();
        }
        if self.session.is_relayed() {
            ending = self.end_relayed(ending).await;
        } else if let Ok(()) | Err(End::InputClosed) = ending {
            self.engine.end_session(&mut self.session);
            ending = poll_fn(|context| self.poll_close(context)).await;
        }
        if let Err(End::Failed(error)) = ending {
            tracing::debug!("The connection from {} failed: {error}", self.session.client.peer.address);
        }
        false
    }

    /// The engine is the connection's own. The global lock borrows it.
    async fn converse(&mut self, engine: &Engine) -> Result<Lull, End> {
        loop {
            if let Some(end) = self.ending.take() {
                return Err(end);
            }
            if let Some(consumed) = self.unsettled.take() {
                if self.output.len() > BACKLOG && !matches!(self.next, Next::Blocked | Next::Close | Next::Relay) {
                    Box::pin(self.wait_for_reader(consumed)).await?;
                    if self.next == Next::Yield && self.input.unread().is_empty() {
                        self.next = Next::Read(1);
                    }
                }
                self.owes_a_turn = consumed >= FAIR_SHARE;
            }
            let mut global_lock = None;
            match self.next {
                Next::Read(needed) if self.relay.is_none() => {
                    if !poll_fn(|context| self.poll_input(context, needed)).await? {
                        return Ok(Lull::Idle);
                    }
                    if self.owes_a_turn {
                        Box::pin(yield_now()).await;
                    }
                }
                Next::Read(_) | Next::Relay => {
                    if !Box::pin(self.follow_leader(self.next)).await? {
                        return Ok(Lull::Closing);
                    }
                }
                // The rare waits are boxed to keep every connection's task small.
                Next::Wait(wait) => global_lock = Box::pin(self.wait_for_keyspace(engine, wait)).await?,
                Next::Blocked => {
                    Box::pin(self.wait_for_answer()).await?;
                    if self.output.len() > BACKLOG {
                        Box::pin(self.wait_for_reader(0)).await?;
                    }
                }
                Next::Yield => Box::pin(self.pause()).await?,
                Next::Close => {
                    if let Some(sender) = take_sender(&mut self.session) {
                        Box::pin(self.serve_replica(sender)).await?;
                    }
                    return Ok(Lull::Closing);
                }
            }
            self.run(global_lock);
        }
    }

    #[inline]
    fn run(&mut self, global_lock: Option<GlobalLock>) {
        let Progress { consumed, next } =
            self.engine.run(&mut self.session, self.input.unread(), self.output.reply(), global_lock);
        self.input.consume(consumed);
        (self.next, self.ending) = (next, self.check_input_limit().err());
        // Subscribers are woken for their messages anyway.
        self.suits_rounds = matches!(next, Next::Read(_))
            && consumed < FAIR_SHARE
            && self.output.len() - self.output.lent_len() <= BACKLOG
            && self.output.lent_len() <= MOST_LENT_IN_ROUND
            && self.relay.is_none()
            && !self.session.client.is_subscriber()
            && self.ending.is_none();
        self.unsettled = Some(consumed);
        self.owes_a_turn = false;
    }

    /// After `PSYNC`, the connection carries the stream one way and acknowledgements the other.
    async fn serve_replica(&mut self, mut sender: ReplicaSender) -> Result<(), End> {
        if self.session.is_relayed() {
            Note::Raw.write(self.output.reply());
            self.session.end_notes();
        }
        poll_fn(|context| {
            // The writers that are ready go first, so that one write carries all that they log.
            self.gathering = !self.gathering;
            if self.gathering {
                return let_others_run(context);
            }
            loop {
                let heard = sender.hear(self.input.unread());
                self.input.consume(heard);
                if self.poll_receive(context)?.is_pending() {
                    break;
                }
            }
            ready!(self.poll_send(context))?;
            if sender.is_done() || self.is_deaf {
                return Poll::Ready(Ok(()));
            }
            sender.fill(self.output.reply().buffer(), context.waker());
            self.send_some(context)?;
            Poll::Pending
        })
        .await
    }

    async fn pause(&mut self) -> Result<(), End> {
        poll_fn(|context| Poll::Ready(self.send_some(context))).await?;
        self.input.shrink();
        yield_now().await;
        Ok(())
    }

    async fn wait_for_keyspace<'e>(&mut self, engine: &'e Engine, wait: Wait) -> Result<Option<GlobalLock<'e>>, End> {
        let mut turn = pin!(engine.keyspace.wait(wait));
        loop {
            // Most waits are over in microseconds, and not worth splitting the batch's replies for.
            if let Ok(global_lock) = tokio::time::timeout(BUSY_CHECK, &mut turn).await {
                return Ok(global_lock);
            }
            poll_fn(|context| Poll::Ready(self.send_some(context))).await?;
            if engine.conditions.holds(Condition::Busy) || engine.conditions.holds(Condition::Stopping) {
                return Ok(None);
            }
        }
    }

    /// Runs no requests while the client is far behind with its replies. It goes on reading them, since many clients
    /// write a whole pipeline before they read. The last batch has used up `consumed` bytes of them.
    async fn wait_for_reader(&mut self, consumed: usize) -> Result<(), End> {
        poll_fn(|context| Poll::Ready(self.send_some(context))).await?;
        self.paid_for = (self.paid_for + consumed).min(self.output.len());
        if !self.is_far_behind() {
            return Ok(());
        }
        let engine = Arc::clone(&self.engine);
        let hold = engine.clients.hold(&self.session.client);
        poll_fn(|context| {
            self.send_some(context)?;
            if hold.has_timed_out() {
                (self.is_input_over, self.is_deaf) = (true, true);
                self.send_some(context)?;
            }
            while self.is_far_behind() {
                let read = match self.is_input_over || self.gate.is_waiting() {
                    true => Poll::Pending,
                    false => self.poll_receive(context),
                };
                match read {
                    Poll::Ready(Ok(())) => {}
                    Poll::Ready(Err(End::Killed)) => return Poll::Ready(Err(End::Killed)),
                    Poll::Ready(Err(End::InputClosed | End::Failed(_))) => self.is_input_over = true,
                    Poll::Pending => {
                        self.input.shrink();
                        self.output.shrink();
                        return Poll::Pending;
                    }
                }
            }
            Poll::Ready(Ok(()))
        })
        .await
    }

    /// The output may grow with the input that waits, or a long pipeline of writes could be stuck behind a few replies.
    fn is_far_behind(&self) -> bool {
        let allowed = BACKLOG.max(self.engine.output_limit(&self.session));
        self.output.len().saturating_sub(self.paid_for + self.input.unread().len() / 4) > allowed
    }

    /// Keeps reading while the client is blocked, so that one that has gone is noticed and gets no element.
    async fn wait_for_answer(&mut self) -> Result<(), End> {
        let Some(blocked) = self.session.blocked().cloned() else { return Ok(()) };
        let mut timer = pin!(blocked.deadline.map(|deadline| sleep_until(deadline.into())));
        poll_fn(|context| {
            if timer.as_mut().as_pin_mut().is_some_and(|timer| timer.poll(context).is_ready()) {
                blocked.time_out(&self.engine.stats);
            }
            self.send_some(context)?;
            if self.session.resume(&self.engine, self.output.reply()) {
                return Poll::Ready(Ok(()));
            }
            // Gives back the buffer that no answer came for.
            self.output.advance(0);
            loop {
                ready!(self.poll_receive(context))?;
            }
        })
        .await
    }

    /// Gives false, in place of waiting, if the connection can be left to the rounds.
    #[inline]
    fn poll_input(&mut self, context: &mut Context, needed: usize) -> Poll<Result<bool, End>> {
        // The publishers that are ready go first, so that one write carries all their messages.
        self.gathering = !self.gathering && self.session.client.has_new_pushes() && self.output.len() == 0;
        if self.gathering {
            return let_others_run(context);
        }
        let is_sent = self.poll_send(context)?.is_ready();
        // Reading on would let a client fill memory with a log that the disk cannot keep up with.
        if self.gate.is_waiting() {
            self.output.rest();
            return Poll::Pending;
        }
        while self.input.unread().len() < needed {
            if self.poll_receive(context)?.is_pending() {
                let is_idle = is_sent && self.suits_rounds && self.input.unread().is_empty();
                return if is_idle { Poll::Ready(Ok(false)) } else { Poll::Pending };
            }
        }
        Poll::Ready(Ok(true))
    }

    #[inline]
    fn poll_receive(&mut self, context: &mut Context) -> Poll<Result<(), End>> {
        if self.is_input_over {
            return Poll::Ready(Err(End::InputClosed));
        }
        let needed = if let Next::Read(needed) = self.next { needed } else { 0 };
        let read = pin!(self.socket.read_buf(self.input.room(needed))).poll(context);
        self.input.consume(0);
        if read.is_pending() {
            self.input.rest();
            self.owes_a_turn = false;
        }
        let len = match ready!(read) {
            Ok(0) => return Poll::Ready(Err(End::InputClosed)),
            Ok(len) => len,
            Err(error) => return Poll::Ready(Err(End::Failed(error))),
        };
        let (stats, total) = (self.engine.stats.local(), &self.session.client.activity.input_total);
        stats.reads.add(1);
        stats.input_bytes.add(len as i64);
        total.store(total.load(Relaxed) + len as u64, Relaxed);
        Poll::Ready(self.check_input_limit())
    }

    #[inline]
    fn check_input_limit(&self) -> Result<(), End> {
        if self.engine.note_input(&self.session, self.input.unread().len()) { Ok(()) } else { Err(End::Killed) }
    }

    /// Sends what the socket takes now. The task is woken when it takes more, or when there are pushes.
    #[inline]
    fn send_some(&mut self, context: &mut Context) -> Result<(), End> {
        match self.poll_send(context) {
            Poll::Ready(result) => result,
            Poll::Pending => Ok(()),
        }
    }

    fn poll_close(&mut self, context: &mut Context) -> Poll<Result<(), End>> {
        ready!(self.poll_send(context))?;
        if self.is_deaf {
            return Poll::Ready(Ok(()));
        }
        Pin::new(&mut self.socket).poll_shutdown(context).map_err(End::Failed)
    }

    /// Every byte that a client gets leaves through here.
    #[inline]
    fn poll_send(&mut self, context: &mut Context) -> Poll<Result<(), End>> {
        if self.session.client.poll_signals(context.waker()) {
            self.session.poll_pushes(&self.engine, self.output.reply(), context.waker());
        }
        loop {
            let (unsent, lent) = (self.output.len(), self.output.lent_len());
            self.engine.note_output(&self.session, unsent, lent);
            if self.session.client.is_killed() {
                return Poll::Ready(Err(End::Killed));
            }
            if unsent == 0 {
                self.output.advance(0);
                // TLS may have taken bytes that the socket had no room for.
                if !self.is_deaf
                    && let Err(error) = ready!(Pin::new(&mut self.socket).poll_flush(context))
                {
                    self.stop_sending(error);
                }
                return Poll::Ready(Ok(()));
            }
            let free = ready!(self.gate.poll(&self.engine, &self.session, unsent, context)).map_err(End::Failed)?;
            let len = if self.is_deaf { free } else { ready!(self.poll_write(free, context)) };
            self.gate.pass(len);
            self.output.advance(len);
            self.paid_for = self.paid_for.saturating_sub(len);
            if lent > 0 {
                self.engine.keyspace.book_memory();
            }
        }
    }

    /// Offers the socket the first `len` bytes of the output, and returns how many it took.
    #[inline]
    fn poll_write(&mut self, len: usize, context: &mut Context) -> Poll<usize> {
        let socket = Pin::new(&mut self.socket);
        let written = match self.output.lent_len() {
            0 => socket.poll_write(context, &self.output.unsent()[..len]),
            _ => socket.poll_write_vectored(context, &self.output.parts(len)),
        };
        match ready!(written) {
            Ok(len) => {
                self.count_write(len);
                Poll::Ready(len)
            }
            Err(error) => {
                self.stop_sending(error);
                Poll::Ready(0)
            }
        }
    }

    /// A client may send its writes and close without reading, so the connection ends only with its input.
    #[cold]
    fn stop_sending(&mut self, error: io::Error) {
        tracing::debug!("The connection from {} failed: {error}", self.session.client.peer.address);
        self.is_deaf = true;
    }

    #[inline]
    fn count_write(&self, len: usize) {
        let (stats, total) = (self.engine.stats.local(), &self.session.client.activity.output_total);
        stats.writes.add(1);
        stats.output_bytes.add(len as i64);
        total.store(total.load(Relaxed) + len as u64, Relaxed);
    }
}
