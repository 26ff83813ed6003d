//! One task for each connection: read, let the engine run what has arrived, write.

mod relay;
mod upstream;

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ruddle_engine::{Condition, Engine, Next, Note, Session};
use ruddle_group::PeerLink;
use ruddle_keyspace::{GlobalLock, Wait};
use ruddle_replication::{ReplicaSender, take_sender};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::time::sleep_until;

use crate::buffers::{Input, Output};
use crate::burst;
use crate::gate::OutputGate;
use crate::runtime::{let_others_run, yield_now};

/// How often a command that waits for a lock checks whether it should answer `BUSY` instead.
const BUSY_CHECK: Duration = Duration::from_millis(10);

/// A client that sends this much at once lets the thread's other connections go first before it runs more.
const FAIR_SHARE: usize = 16 << 10;

/// With more output than this that its socket will not take, a connection may have to wait before it runs more.
const BACKLOG: usize = 16 << 10;

/// Why a connection ends.
enum End {
    /// The client has no more to say, and may still be reading.
    InputClosed,
    Killed,
    Failed(io::Error),
}

pub struct Connection<'e, S> {
    engine: &'e Engine,
    socket: S,
    session: Session,
    input: Input,
    output: Output,
    gate: OutputGate,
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

impl<'e, S: AsyncRead + AsyncWrite + Unpin> Connection<'e, S> {
    pub fn new(engine: &'e Engine, socket: S, session: Session) -> Self {
        Self {
            engine,
            socket,
            session,
            input: Input::default(),
            output: Output::default(),
            gate: OutputGate::default(),
            gathering: false,
            owes_a_turn: false,
            paid_for: 0,
            is_input_over: false,
            is_deaf: false,
            relay: None,
        }
    }

    /// Returns whether another member of a group has opened the connection, and the group is to go on with its socket.
    pub async fn serve(&mut self) -> bool {
        let mut ending = self.converse().await;
        if ending.is_ok() && self.session.attachment.as_ref().is_some_and(|attached| attached.is::<PeerLink>()) {
            return poll_fn(|context| self.poll_send(context)).await.is_ok();
        }
        if self.session.is_relayed() {
            ending = Box::pin(self.end_relayed(ending)).await;
        } else if let Ok(()) | Err(End::InputClosed) = ending {
            self.engine.end_session(&mut self.session);
            ending = poll_fn(|context| self.poll_close(context)).await;
        }
        if let Err(End::Failed(error)) = ending {
            tracing::debug!("The connection from {} failed: {error}", self.session.client.peer.address);
        }
        false
    }

    async fn converse(&mut self) -> Result<(), End> {
        let mut next = Next::Read(1);
        loop {
            let mut global_lock = None;
            match next {
                Next::Read(needed) if self.relay.is_none() => {
                    poll_fn(|context| self.poll_input(context, needed)).await?;
                    if self.owes_a_turn {
                        Box::pin(yield_now()).await;
                    }
                }
                Next::Read(_) | Next::Relay => {
                    if !Box::pin(self.follow_leader(next)).await? {
                        return Ok(());
                    }
                }
                // The rare waits are boxed to keep every connection's task small.
                Next::Wait(wait) => global_lock = Box::pin(self.wait_for_keyspace(wait)).await?,
                Next::Blocked => {
                    Box::pin(self.wait_for_answer()).await?;
                    if self.output.len() > BACKLOG {
                        Box::pin(self.wait_for_reader(0)).await?;
                    }
                }
                Next::Yield => Box::pin(self.pause()).await?,
                Next::Close => match take_sender(&mut self.session) {
                    Some(sender) => return Box::pin(self.serve_replica(sender)).await,
                    None => return Ok(()),
                },
            }
            let progress = self.engine.run(&mut self.session, self.input.unread(), self.output.reply(), global_lock);
            self.input.consume(progress.consumed);
            next = progress.next;
            if burst::join() && self.gate.is_open(self.engine, &self.session) && self.output.rest() {
                burst::others_to_run().await;
            }
            self.check_input_limit()?;
            if self.output.len() > BACKLOG && !matches!(next, Next::Blocked | Next::Close | Next::Relay) {
                Box::pin(self.wait_for_reader(progress.consumed)).await?;
                if next == Next::Yield && self.input.unread().is_empty() {
                    next = Next::Read(1);
                }
            }
            self.owes_a_turn = progress.consumed >= FAIR_SHARE;
        }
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

    async fn wait_for_keyspace(&mut self, wait: Wait) -> Result<Option<GlobalLock<'e>>, End> {
        let engine = self.engine;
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
        let hold = self.engine.clients.hold(&self.session.client);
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
            if self.session.resume(self.engine, self.output.reply()) {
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

    #[inline]
    fn poll_input(&mut self, context: &mut Context, needed: usize) -> Poll<Result<(), End>> {
        // The publishers that are ready go first, so that one write carries all their messages.
        self.gathering = !self.gathering && self.session.client.has_new_pushes() && self.output.len() == 0;
        if self.gathering {
            return let_others_run(context);
        }
        self.send_some(context)?;
        // Reading on would let a client fill memory with a log that the disk cannot keep up with.
        if self.gate.is_waiting() {
            self.output.rest();
            return Poll::Pending;
        }
        while self.input.unread().len() < needed {
            ready!(self.poll_receive(context))?;
        }
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn poll_receive(&mut self, context: &mut Context) -> Poll<Result<(), End>> {
        if self.is_input_over {
            return Poll::Ready(Err(End::InputClosed));
        }
        let read = pin!(self.socket.read_buf(self.input.room())).poll(context);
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
            self.session.poll_pushes(self.engine, self.output.reply(), context.waker());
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
            let free = ready!(self.gate.poll(self.engine, &self.session, unsent, context)).map_err(End::Failed)?;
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

impl<S> Drop for Connection<'_, S> {
    fn drop(&mut self) {
        // Loans go back first, so that what they free is booked.
        self.output = Output::default();
        self.engine.disconnect(&mut self.session);
    }
}
