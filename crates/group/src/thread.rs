//! The thread on which Raft and all links between members run, so that no command can cause an election.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;

use ruddle_engine::Condition;
use ruddle_raft::Stream;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{mpsc, oneshot};

use crate::lifecycle::{Lifecycle, Order, Reply};
use crate::{Group, Outcome};

const STOPPING: &str = "the server is stopping";

pub struct GroupThread {
    runtime: Handle,
    orders: mpsc::UnboundedSender<Order>,
    thread: Option<JoinHandle<()>>,
}

/// While this lasts, the member does not stand for election.
pub struct Farewell(Arc<Group>);

impl Drop for Farewell {
    fn drop(&mut self) {
        self.0.is_leaving.store(self.0.engine.conditions.holds(Condition::Stopping), Relaxed);
    }
}

impl Group {
    /// Starts the thread at its first use.
    fn with_thread<T>(&self, work: impl FnOnce(&GroupThread) -> T) -> Outcome<T> {
        let mut thread = self.thread.lock();
        let thread = match &mut *thread {
            Some(thread) => thread,
            None => thread.insert(self.start_thread().map_err(|error| format!("cannot start a thread: {error}"))?),
        };
        Ok(work(thread))
    }

    fn start_thread(&self) -> io::Result<GroupThread> {
        let runtime = Builder::new_current_thread().thread_name("group-work").enable_all().build()?;
        let (group, handle, (orders, received)) = (self.arc(), runtime.handle().clone(), mpsc::unbounded_channel());
        let run =
            move || group.engine.run_vital("group", || runtime.block_on(Lifecycle::run(Arc::clone(&group), received)));
        let thread = Some(std::thread::Builder::new().name("group".into()).spawn(run)?);
        Ok(GroupThread { runtime: handle, orders, thread })
    }

    /// Stops the node, and waits until its files are left alone.
    pub fn stop(&self) {
        let thread = self.thread.lock().as_mut().and_then(|it| it.orders.send(Order::Stop).ok().and(it.thread.take()));
        // A thread that panicked has said so.
        _ = thread.map(JoinHandle::join);
    }

    pub(crate) fn send(&self, order: Order) -> Outcome {
        self.with_thread(|thread| thread.orders.send(order).map_err(|_| STOPPING.into()))?
    }

    pub(crate) async fn order<T>(&self, order: impl FnOnce(Reply<T>) -> Order) -> Outcome<T> {
        let (reply, outcome) = oneshot::channel();
        self.send(order(reply))?;
        outcome.await.map_err(|_| STOPPING)?
    }

    /// Waits for work on the group's thread, from a command that holds no lock.
    pub(crate) fn block_on<T: Send + 'static>(
        &self,
        work: impl Future<Output = Outcome<T>> + Send + 'static,
    ) -> Outcome<T> {
        let task = self.with_thread(|thread| thread.runtime.spawn(work))?;
        self.engine.keyspace.block_on(task).map_err(|_| STOPPING)?
    }

    /// Serves a link on which another member has sent `GROUP PEER`. `adopt` is called on the group's thread.
    pub fn serve_link(&self, adopt: impl FnOnce() -> io::Result<Box<dyn Stream>> + Send + 'static) {
        let group = self.arc();
        let serve = async move {
            let error = match adopt() {
                Ok(stream) => ruddle_raft::serve(stream, group).await,
                Err(error) => error,
            };
            tracing::debug!("The link from a member has ended: {error}");
        };
        if let Err(error) = self.with_thread(|thread| drop(thread.runtime.spawn(serve))) {
            tracing::warn!("Cannot serve a member: {error}");
        }
    }

    /// Has another member lead, if this one does and another can. The caller holds no lock.
    pub fn hand_over_to_stop(self: Arc<Self>) -> Farewell {
        self.is_leaving.store(true, Relaxed);
        // A script that never ends would keep its writes from being committed.
        if self.standing.lock().is_leading() && !self.engine.conditions.holds(Condition::Busy) {
            let group = Arc::clone(&self);
            if let Err(reason) = self.block_on(async move { group.transfer(None).await }) {
                tracing::info!("Stopping without handing over: {reason}");
            }
        }
        Farewell(self)
    }
}
