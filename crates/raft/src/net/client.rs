//! The dialling end of Raft's messages.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{BoxFuture, try_join};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt};
use openraft::errors::{NetworkError, RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{AppendEntriesRequest, AppendError, AppendResult, ConflictHint, SnapshotResponse};
use openraft::raft::{TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse};
use openraft::{BasicNode, RaftNetworkFactory, RaftNetworkV2};
use tokio::sync::mpsc;
use tokio::time::timeout;
use xxhash_rust::xxh3::Xxh3;

use super::links::{Link, Links, silence};
use super::wire::{self, Call, Request, Response, Target};
use crate::files::about;
use crate::{GroupId, NodeId, Snapshot, SnapshotFile, Timing, Types, Vote};

const REQUESTS_IN_FLIGHT: usize = 8;

/// A request that only tells of a commit waits this long for one with entries, which tells of it too.
const COMMIT_DELAY: Duration = Duration::from_millis(2);

const SNAPSHOT_PART: u64 = 1 << 20;

/// For each part of a snapshot, which the other end may have to sync.
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(30);

pub struct Network {
    pub links: Arc<Links>,
    pub group: GroupId,
    pub timing: Timing,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Client;

    async fn new_client(&mut self, node: NodeId, at: &BasicNode) -> Client {
        let (links, target) = (Arc::clone(&self.links), Target { group: self.group, node });
        Client { links, target, address: at.addr.clone(), patience: 2 * self.timing.election }
    }

    /// No heartbeat is sent while one is under way, so a late one is given up before the other end could miss the next.
    async fn new_heartbeat_client(&mut self, node: NodeId, at: &BasicNode) -> Client {
        Client { patience: self.timing.lease(), ..self.new_client(node, at).await }
    }
}

pub struct Client {
    links: Arc<Links>,
    target: Target,
    address: String,
    /// How long a response to entries may take.
    patience: Duration,
}

fn unreachable(error: io::Error) -> RPCError<Types> {
    Unreachable::new(&error).into()
}

fn append_result(response: Response) -> io::Result<AppendResult<Types>> {
    match response {
        Response::Appended(last) => Ok(Ok(last.map(Into::into))),
        Response::HigherVote(vote) => Ok(Err(AppendError::HigherVote(vote.into()))),
        Response::Conflict { at, hint } => {
            let hint = hint.map(|ids| ConflictHint::new(ids.into_iter().map(Into::into).collect()));
            Ok(Err(AppendError::Conflict { log_id: at.into(), hint }))
        }
        other => Err(other.into_error()),
    }
}

impl Client {
    fn append_request(&self, request: AppendEntriesRequest<Types>) -> Request {
        let call = Call::Append {
            vote: request.vote.into(),
            previous: request.prev_log_id.map(Into::into),
            entries: request.entries.into_iter().map(Into::into).collect(),
            committed: request.leader_commit.map(Into::into),
        };
        Request::Raft(self.target, call)
    }

    /// Sends the requests as they come, without waiting for responses, and gives `emit` the results.
    async fn pipeline(
        &self,
        link: &mut Link,
        requests: impl Stream<Item = AppendEntriesRequest<Types>> + Unpin,
        emit: impl Fn(AppendResult<Types>),
    ) -> io::Result<()> {
        let (mut reader, mut writer) = tokio::io::split(&mut link.stream);
        let (sent, mut unanswered) = mpsc::channel(REQUESTS_IN_FLIGHT);
        let sending = async move {
            let (mut requests, mut is_first) = (requests.fuse(), true);
            while let Some(mut request) = requests.next().await {
                while request.entries.is_empty()
                    && !is_first
                    && let Ok(Some(later)) = timeout(COMMIT_DELAY, requests.next()).await
                {
                    request = later;
                }
                is_first = false;
                sent.send(()).await.map_err(io::Error::other)?;
                wire::send(&mut writer, &self.append_request(request)).await?;
            }
            Ok(())
        };
        let receiving = async {
            while unanswered.recv().await.is_some() {
                let response = timeout(self.patience, wire::receive(&mut reader, &mut link.input)).await;
                emit(append_result(response.map_err(|_| silence())??)?);
            }
            Ok(())
        };
        try_join(sending, receiving).await.map(drop)
    }

    async fn ask_for_vote(
        &self,
        request: VoteRequest<Types>,
        is_trial: bool,
        limit: Duration,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let (vote, last) = (request.vote.into(), request.last_log_id.map(Into::into));
        let call =
            Call::Vote { is_trial, vote, last, handed_over_by: request.leadership_transfer_from.map(Into::into) };
        match self.links.call(&self.address, &Request::Raft(self.target, call), limit).await {
            Ok(Response::Voted { vote, is_granted, last }) => {
                Ok(VoteResponse::new(Vote::from(vote), last.map(Into::into), is_granted))
            }
            Ok(other) => Err(NetworkError::new(&other.into_error()).into()),
            Err(error) => Err(NetworkError::new(&error).into()),
        }
    }

    async fn send_snapshot(&self, vote: Vote, file: Arc<SnapshotFile>) -> io::Result<Vote> {
        let rotten = || {
            file.is_rotten.store(true, Relaxed);
            io::Error::other(format!("{:?} does not match its checksum", file.path))
        };
        if file.is_rotten() {
            return Err(rotten());
        }
        let (mut link, mut checksum) = (self.links.take(&self.address).await?, Xxh3::new());
        let (mut offset, len) = (0, file.description.len);
        // An empty part finds out whether the other end is there, before the disk is read.
        let mut part = Vec::new();
        loop {
            checksum.update(&part);
            offset += part.len() as u64;
            match link.call(&Request::SnapshotPart(self.target, part.into()), SNAPSHOT_PATIENCE).await? {
                Response::Done if offset == len => break,
                Response::Done => {}
                other => return Err(other.into_error()),
            }
            let file = Arc::clone(&file);
            let read = tokio::task::spawn_blocking(move || {
                let mut part = vec![0; SNAPSHOT_PART.min(len - offset) as usize];
                let read = file.storage.read_from(&file.path, offset).and_then(|mut it| it.read_exact(&mut part));
                read.map(|()| part).map_err(about(&file.path))
            });
            part = read.await?.map_err(|_| rotten())?;
        }
        if checksum.digest() != file.description.checksum {
            return Err(rotten());
        }
        let end = Request::SnapshotEnd(self.target, vote.into(), file.description.clone());
        match link.call(&end, SNAPSHOT_PATIENCE).await? {
            Response::Installed(vote) => Ok(vote.into()),
            other => Err(other.into_error()),
        }
    }
}

impl RaftNetworkV2<Types> for Client {
    type SnapshotData = Arc<SnapshotFile>;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let response = self.links.call(&self.address, &self.append_request(request), self.patience).await;
        response.and_then(append_result).map_err(unreachable)
    }

    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Result<BoxStream<'s, Result<AppendResult<Types>, RPCError<Types>>>, RPCError<Types>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        Box::pin(async move {
            let mut link = self.links.take(&self.address).await.map_err(unreachable)?;
            let (results, mut received) = mpsc::unbounded_channel();
            let driver = async move {
                let outcome = self.pipeline(&mut link, requests, |result| _ = results.send(Ok(result))).await;
                self.links.give_back(&self.address, link, outcome.is_ok());
                if let Err(error) = outcome {
                    _ = results.send(Err(unreachable(error)));
                }
            };
            let mut driver = Box::pin(driver.fuse());
            let results = stream::poll_fn(move |context| {
                _ = driver.poll_unpin(context);
                received.poll_recv(context)
            });
            Ok(results.boxed())
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        option: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(request, false, option.hard_ttl()).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        option: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(request, true, option.hard_ttl()).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = self.send_snapshot(vote, snapshot.snapshot) => match sent {
                Ok(vote) => Ok(SnapshotResponse { vote }),
                Err(error) => Err(Unreachable::new(&error).into()),
            }
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let (from, last) = ((*request.from_leader()).into(), request.last_log_id().copied().map(Into::into));
        let call = Call::Transfer { from, to: *request.to_node_id(), last };
        match self.links.call(&self.address, &Request::Raft(self.target, call), self.patience).await {
            Ok(Response::Done) => Ok(Ok(())),
            Ok(other) => Err(unreachable(other.into_error())),
            Err(error) => Err(unreachable(error)),
        }
    }
}
