//! A connection's life between its own task and the [rounds](crate::runtime::rounds) that serve its short requests.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::task::{Context, Poll, Wake, Waker};

use parking_lot::Mutex;
use ruddle_engine::{Engine, Next, Session};
use ruddle_keyspace::{DbIndex, Keyspace};
use ruddle_types::table::KeyHash;

use super::{Connection, End, Lull};
use crate::group::Socket;
use crate::runtime::rounds;

struct Seat<S> {
    /// It is locked for one step at a time.
    occupant: Mutex<Option<Occupant<S>>>,
    engine: Arc<Engine>,
    task: Waker,
    wants_task: AtomicBool,
}

struct Occupant<S> {
    connection: Box<Connection<S>>,
    /// The waker that queues the seat.
    bell: Waker,
}

/// The task's side. It ends the connection, wherever that is and however the task ends.
struct Owner<S> {
    connection: Option<Box<Connection<S>>>,
    seat: Option<Arc<Seat<S>>>,
}

/// Serves a client to the end, or until it turns out to be another member of a group.
///
/// The connection is boxed first, since a future keeps room for its arguments as long as it lives.
pub fn serve(engine: Arc<Engine>, socket: impl Socket, session: Session) -> impl Future<Output = ()> {
    let connection = Box::new(Connection::new(Arc::clone(&engine), socket, session));
    attend(engine, Owner { connection: Some(connection), seat: None })
}

async fn attend(engine: Arc<Engine>, mut owner: Owner<impl Socket>) {
    while let Some(connection) = &mut owner.connection {
        let ending = match connection.converse(&engine).await {
            Ok(Lull::Idle) => {
                owner.wait_in_seat().await;
                continue;
            }
            Ok(Lull::Closing) => Ok(()),
            Err(end) => Err(end),
        };
        if Box::pin(connection.conclude(ending)).await
            && let Some(socket) = owner.disconnect()
        {
            socket.give_to_group(&engine);
        }
        return;
    }
}

impl<S: Socket> Owner<S> {
    /// Leaves the connection to the rounds until the task is woken.
    async fn wait_in_seat(&mut self) {
        poll_fn(|context| {
            let Some(connection) = self.connection.take() else {
                self.connection = self.seat.as_ref().and_then(|seat| seat.vacate());
                return if self.connection.is_some() { Poll::Ready(()) } else { Poll::Pending };
            };
            let seat = self.seat.get_or_insert_with(|| Seat::new(&connection.engine, context.waker()));
            let mut occupant = seat.occupant.lock();
            occupant.insert(Occupant { connection, bell: Arc::clone(seat).into() }).await_input();
            self.connection = occupant.take_if(|it| !it.connection.suits_rounds).map(|it| it.connection);
            if self.connection.is_some() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

impl<S> Owner<S> {
    fn disconnect(&mut self) -> Option<S> {
        let connection =
            self.connection.take().or_else(|| Some(self.seat.take()?.occupant.lock().take()?.connection))?;
        let Connection { engine, socket, mut session, output, .. } = *connection;
        // Loans go back first, so that what they free is booked.
        drop(output);
        engine.disconnect(&mut session);
        Some(socket)
    }
}

impl<S> Drop for Owner<S> {
    fn drop(&mut self) {
        self.disconnect();
    }
}

impl<S: Socket> Seat<S> {
    fn new(engine: &Arc<Engine>, task: &Waker) -> Arc<Self> {
        let (occupant, engine) = (Mutex::new(None), Arc::clone(engine));
        Arc::new(Self { occupant, engine, task: task.clone(), wants_task: false.into() })
    }

    /// If a round is using the connection, it wakes the task at its end. Waiting for it could block a second worker.
    fn vacate(&self) -> Option<Box<Connection<S>>> {
        self.wants_task.store(true, SeqCst);
        fence(SeqCst);
        let connection = self.occupant.try_lock()?.take().map(|occupant| occupant.connection);
        self.wants_task.store(false, Relaxed);
        connection
    }

    #[inline(always)]
    fn step(&self, step: impl FnOnce(&mut Occupant<S>)) {
        let Some(mut occupant) = self.occupant.try_lock() else { return self.wants_task.store(true, Relaxed) };
        let Some(occupant) = &mut *occupant else { return };
        // A panic ends this connection, as it would in its own task, and not the runner.
        if occupant.connection.suits_rounds && catch_unwind(AssertUnwindSafe(|| step(occupant))).is_err() {
            occupant.connection.leave_rounds(Err(End::Killed));
        }
        if !occupant.connection.suits_rounds {
            self.wants_task.store(true, Relaxed);
        }
    }
}

impl<S: Socket> Occupant<S> {
    /// Has the seat queued when there is more to read, unless there is already.
    #[inline]
    fn await_input(&mut self) {
        let context = &mut Context::from_waker(&self.bell);
        let may_read = self.connection.socket.poll_readable(context).is_ready();
        // The task takes care of a request that arrives in pieces.
        if !self.connection.input.unread().is_empty() {
            self.connection.leave_rounds(Ok(()));
        } else if may_read && let Poll::Ready(read) = self.connection.poll_receive(context) {
            self.connection.leave_rounds(read);
        }
    }
}

impl<S: Socket> Wake for Seat<S> {
    fn wake(self: Arc<Self>) {
        rounds::queue(self);
    }
}

impl<S: Socket> rounds::Seat for Seat<S> {
    fn keyspace(&self) -> &Keyspace {
        &self.engine.keyspace
    }

    fn receive(&self, wants_key: bool) -> Option<(DbIndex, KeyHash)> {
        let mut key = None;
        self.step(|Occupant { connection, .. }| {
            // It may be in two rounds, and the end of its input must not be seen before what has arrived is run.
            if !connection.input.unread().is_empty() {
                return;
            }
            // No waker is lost here, since `send` follows or the task is woken.
            match connection.poll_receive(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(Ok(())) if wants_key => {
                    key = self.engine.lone_key(&connection.session, connection.input.unread());
                }
                Poll::Ready(Ok(())) | Poll::Pending => {}
                Poll::Ready(failure) => connection.leave_rounds(failure),
            }
        });
        key
    }

    fn run(&self) {
        self.step(|Occupant { connection, .. }| {
            if matches!(connection.next, Next::Read(needed) if connection.input.unread().len() >= needed) {
                connection.run(None);
            }
        });
    }

    fn send(&self) {
        self.step(|occupant| {
            let connection = &mut occupant.connection;
            // The others have run, so one write of the log serves them all.
            connection.gate.close(&self.engine, &connection.session, connection.output.len());
            match connection.poll_send(&mut Context::from_waker(&self.task)) {
                Poll::Ready(Ok(())) => occupant.await_input(),
                Poll::Ready(failure) => connection.leave_rounds(failure),
                Poll::Pending => connection.leave_rounds(Ok(())),
            }
        });
    }

    fn wants_task(&self) -> bool {
        self.wants_task.load(Relaxed)
    }

    fn wake_task(&self) {
        self.task.wake_by_ref();
    }
}

impl<S> Connection<S> {
    #[cold]
    fn leave_rounds(&mut self, outcome: Result<(), End>) {
        (self.suits_rounds, self.ending) = (false, outcome.err());
    }
}

#[cfg(test)]
mod tests {
    use ruddle_config::Settings;
    use ruddle_engine::client::Peer;
    use ruddle_engine::{Host, Mode, Plugins, Stop};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::UnixStream;

    use super::rounds::Seat as _;
    use super::*;

    struct Steady;

    impl Host for Steady {
        fn stop(&self, _: Stop) {
            panic!("nothing stops this server");
        }
    }

    #[tokio::test]
    async fn a_last_request_is_run_although_two_rounds_have_read_before_either_runs() {
        let engine =
            Engine::new(Mode::Standalone, &crate::node::COMMANDS, Settings::default(), Box::new(Steady), |work| work());
        let (engine, (socket, mut client)) = (Arc::new(engine.unwrap()), UnixStream::pair().unwrap());
        engine.plug_in(Plugins::default());
        client.write_all(b"SET k v\r\n").await.unwrap();
        client.shutdown().await.unwrap();
        socket.readable().await.unwrap();
        let connection = Connection::new(Arc::clone(&engine), socket, engine.connect(Peer::default()).unwrap());
        let (connection, seat) =
            (Box::new(Connection { suits_rounds: true, ..connection }), Seat::new(&engine, Waker::noop()));
        *seat.occupant.lock() = Some(Occupant { connection, bell: Waker::noop().clone() });
        for _ in 0..2 {
            seat.receive(false);
        }
        seat.run();
        let mut connection = seat.vacate().unwrap();
        let ending = connection.converse(&engine).await.map(drop);
        connection.conclude(ending).await;
        drop(connection);
        let mut reply = String::new();
        client.read_to_string(&mut reply).await.unwrap();
        assert_eq!(reply, "+OK\r\n");
    }
}
