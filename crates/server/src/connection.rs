//! One task for each connection: read, let the engine run what has arrived, write.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ruddle_engine::{Condition, Engine, Loan, Next, Session};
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
}

impl<'e, S: AsyncRead + AsyncWrite + Unpin> Connection<'e, S> {
    pub fn new(engine: &'e Engine, socket: S, mut session: Session) -> Self {
        session.accept_loans();
        Self {
            engine,
            socket,
            session,
            input: Input::default(),
            output: Output::default(),
            gate: OutputGate::default(),
            gathering: false,
            owes_a_turn: false,
        }
    }

    pub async fn serve(&mut self) {
        let mut ending = self.converse().await;
        if let Ok(()) | Err(End::InputClosed) = ending {
            self.engine.end_session(&mut self.session);
            ending = poll_fn(|context| self.poll_close(context)).await;
        }
        if let Err(End::Failed(error)) = ending {
            tracing::debug!("The connection from {} failed: {error}", self.session.client.peer.address);
        }
    }

    async fn converse(&mut self) -> Result<(), End> {
        let mut next = Next::Read(1);
        loop {
            let mut global_lock = None;
            match next {
                Next::Read(needed) => {
                    poll_fn(|context| self.poll_input(context, needed)).await?;
                    if self.owes_a_turn {
                        Box::pin(yield_now()).await;
                    }
                }
                // The rare waits are boxed to keep every connection's task small.
                Next::Wait(wait) => global_lock = Box::pin(self.wait_for_keyspace(wait)).await?,
                Next::Blocked => Box::pin(self.wait_for_answer()).await?,
                Next::Yield => Box::pin(self.pause()).await?,
                Next::Close => match take_sender(&mut self.session) {
                    Some(sender) => return Box::pin(self.serve_replica(sender)).await,
                    None => return Ok(()),
                },
            }
            let progress = self.engine.run(&mut self.session, self.input.unread(), self.output.reply(), global_lock);
            self.input.consume(progress.consumed);
            next = progress.next;
            let loan = self.session.take_loan();
            if burst::join() && self.gate.is_open(self.engine, &self.session) && self.output.rest() {
                burst::others_to_run().await;
            }
            if let Some(loan) = loan {
                let sent = poll_fn(|context| Poll::Ready(self.send_with(&loan, context))).await;
                loan.end(self.engine);
                sent?;
                if next == Next::Yield && self.input.unread().is_empty() {
                    next = Next::Read(1);
                }
            }
            self.check_input_limit()?;
            self.owes_a_turn = progress.consumed >= FAIR_SHARE;
        }
    }

    /// After `PSYNC`, the connection carries the stream one way and acknowledgements the other.
    async fn serve_replica(&mut self, mut sender: ReplicaSender) -> Result<(), End> {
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
            if sender.is_done() {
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
        self.gathering = !self.gathering && self.session.client.has_new_pushes() && self.output.unsent().is_empty();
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
        let read = pin!(self.socket.read_buf(self.input.room())).poll(context);
        self.input.consume(0);
        if read.is_pending() {
            self.input.rest();
            self.owes_a_turn = false;
        }
        let len = match ready!(read) {
            Ok(0) => return Poll::Ready(Err(End::InputClosed)),
            Ok(len) => len,
            // Many clients close without TLS's farewell. A request that was cut short is never run, so that is safe.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Poll::Ready(Err(End::InputClosed)),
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
        Pin::new(&mut self.socket).poll_shutdown(context).map_err(End::Failed)
    }

    /// Offers the socket the output and a loan in one write. What it does not take of the loan joins the output.
    #[inline(never)]
    fn send_with(&mut self, loan: &Loan, context: &mut Context) -> Result<(), End> {
        if self.session.client.is_killed() {
            return Err(End::Killed);
        }
        let parts = self.output.unsent_around(loan.place, loan.bytes()).map(IoSlice::new);
        let mut len = 0;
        if self.gate.is_open(self.engine, &self.session)
            && let Poll::Ready(written) = Pin::new(&mut self.socket).poll_write_vectored(context, &parts)
        {
            len = written.map_err(End::Failed)?;
            self.count_write(len);
        }
        self.output.advance_around(len, loan.place, loan.bytes());
        Ok(())
    }

    /// Every byte that a client gets leaves through here, or through [`Self::send_with`].
    #[inline]
    fn poll_send(&mut self, context: &mut Context) -> Poll<Result<(), End>> {
        if self.session.client.poll_signals(context.waker()) {
            self.session.poll_pushes(self.engine, self.output.reply(), context.waker());
        }
        let client = &self.session.client;
        loop {
            self.engine.note_output(&self.session, self.output.unsent().len());
            if client.is_killed() {
                return Poll::Ready(Err(End::Killed));
            }
            if self.output.unsent().is_empty() {
                self.output.advance(0);
                // TLS may have taken bytes that the socket had no room for.
                return Pin::new(&mut self.socket).poll_flush(context).map_err(End::Failed);
            }
            let unsent = self.output.unsent();
            let free =
                ready!(self.gate.poll(self.engine, &self.session, unsent.len(), context)).map_err(End::Failed)?;
            let len = ready!(Pin::new(&mut self.socket).poll_write(context, &unsent[..free])).map_err(End::Failed)?;
            self.gate.pass(len);
            self.output.advance(len);
            self.count_write(len);
        }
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
        self.engine.disconnect(&mut self.session);
    }
}
