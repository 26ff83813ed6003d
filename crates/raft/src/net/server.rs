//! The answering end of a link.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use openraft::raft::{AppendEntriesRequest, AppendError, TransferLeaderRequest, VoteRequest};
use ruddle_persist::storage::{File, Storage};
use xxhash_rust::xxh3::Xxh3;

use super::wire::{self, Call, Request, Response, Stream, Target};
use crate::files::about;
use crate::snapshots::Description;
use crate::{BoxFuture, Node, Raft, SnapshotFile, stored};

const MOST_REQUESTS_AT_ONCE: usize = 16;

/// A snapshot is synced in such steps, since all of it at once would hold up the log's syncs for long.
const SYNC_STEP: u64 = 32 << 20;

pub trait Responder: Send + Sync {
    /// The node, while it runs.
    fn node(&self) -> Option<Node>;

    /// Answers [`Links::ask`](super::Links::ask).
    fn answer(&self, question: Bytes) -> BoxFuture<Bytes>;
}

/// Answers the requests on a link until that fails.
pub fn serve(mut stream: Box<dyn Stream>, responder: Arc<dyn Responder>) -> BoxFuture<io::Error> {
    Box::pin(async move {
        let (mut input, mut incoming) = (BytesMut::new(), None);
        let mut responses = FuturesOrdered::<BoxFuture<Response>>::new();
        loop {
            let outcome = tokio::select! {
                biased;
                request = wire::receive(&mut stream, &mut input), if responses.len() < MOST_REQUESTS_AT_ONCE => {
                    match request {
                        Ok(request) => responses.push_back(begin(request, &*responder, &mut incoming).await),
                        Err(error) => return error,
                    }
                    Ok(())
                }
                Some(response) = responses.next() => wire::send(&mut stream, &response).await,
            };
            if let Err(error) = outcome {
                return error;
            }
        }
    })
}

/// Snapshots are taken in at once. The others are only started, so that one sync can serve several.
async fn begin(request: Request, responder: &dyn Responder, incoming: &mut Option<Incoming>) -> BoxFuture<Response> {
    let node = |target: Target| match responder.node() {
        Some(node) if node.target == target => Ok(node),
        Some(node) if node.target.group != target.group => Err(io::Error::other("it is in another group")),
        _ => Err(io::Error::other("it is not that node, or is not running")),
    };
    let refusal = |error: io::Error| Response::Refused(error.to_string());
    let response = match request {
        Request::Ask(question) => return responder.answer(question).map(Response::Answer).boxed(),
        Request::Raft(target, call) => match node(target) {
            Ok(node) => return async move { answer(&node.raft, call).await.unwrap_or_else(refusal) }.boxed(),
            Err(error) => Err(error),
        },
        Request::SnapshotPart(target, part) => async { take_part(&node(target)?, incoming, part).await }.await,
        Request::SnapshotEnd(target, vote, description) => {
            async { install(&node(target)?, incoming.take(), vote, description).await }.await
        }
    };
    std::future::ready(response.unwrap_or_else(refusal)).boxed()
}

async fn answer(raft: &Raft, call: Call) -> io::Result<Response> {
    match call {
        Call::Append { vote, previous, entries, committed } => {
            let request = AppendEntriesRequest {
                vote: vote.into(),
                prev_log_id: previous.map(Into::into),
                entries: entries.into_iter().map(Into::into).collect(),
                leader_commit: committed.map(Into::into),
            };
            Ok(match raft.append_entries(request).await.map_err(io::Error::other)? {
                Ok(last) => Response::Appended(last.map(Into::into)),
                Err(AppendError::HigherVote(vote)) => Response::HigherVote(vote.into()),
                Err(AppendError::Conflict { log_id, hint }) => {
                    let hint = hint.map(|hint| hint.log_ids.into_iter().map(Into::into).collect());
                    Response::Conflict { at: log_id.into(), hint }
                }
            })
        }
        Call::Vote { is_trial, vote, last, handed_over_by } => {
            let (vote, last_log_id) = (vote.into(), last.map(Into::into));
            let request = VoteRequest { vote, last_log_id, leadership_transfer_from: handed_over_by.map(Into::into) };
            let response = if is_trial { raft.pre_vote(request).await } else { raft.vote(request).await };
            let response = response.map_err(io::Error::other)?;
            let (vote, last) = (response.vote.into(), response.last_log_id.map(Into::into));
            Ok(Response::Voted { vote, is_granted: response.vote_granted, last })
        }
        Call::Transfer { from, to, last } => {
            let request = TransferLeaderRequest::new(from.into(), to, last.map(Into::into));
            raft.handle_transfer_leader(request).await.map_err(io::Error::other)?.map_err(io::Error::other)?;
            Ok(Response::Done)
        }
    }
}

/// A snapshot on its way in. Its file is removed if it is dropped.
struct Incoming {
    storage: Arc<dyn Storage>,
    path: Option<PathBuf>,
    file: Option<Arc<dyn File>>,
    len: u64,
    checksum: Xxh3,
}

impl Incoming {
    fn write(&mut self, part: &[u8]) -> io::Result<()> {
        let path = self.path.as_ref().expect("it has not been handed on");
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(self.storage.create(path).map_err(about(path))?),
        };
        file.write_at(self.len, part).map_err(about(path))?;
        self.checksum.update(part);
        let before = self.len;
        self.len += part.len() as u64;
        if before / SYNC_STEP == self.len / SYNC_STEP { Ok(()) } else { file.sync().map_err(about(path)) }
    }

    fn finish(mut self, description: Description) -> io::Result<Arc<SnapshotFile>> {
        if (self.len, self.checksum.digest()) != (description.len, description.checksum) {
            return Err(io::Error::other("the snapshot does not match its checksum"));
        }
        self.file.as_ref().map_or(Ok(()), |file| file.sync())?;
        let path = self.path.take().expect("it has not been handed on");
        Ok(Arc::new(SnapshotFile::new(Arc::clone(&self.storage), path, description)))
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        if let Some(path) = self.path.take() {
            crate::snapshots::remove_in_background(Arc::clone(&self.storage), path);
        }
    }
}

async fn take_part(node: &Node, incoming: &mut Option<Incoming>, part: Bytes) -> io::Result<Response> {
    let snapshots = &node.store.snapshots;
    let mut snapshot = incoming.take().unwrap_or_else(|| Incoming {
        storage: Arc::clone(&snapshots.storage),
        path: Some(snapshots.new_path()),
        file: None,
        len: 0,
        checksum: Xxh3::new(),
    });
    *incoming = Some(tokio::task::spawn_blocking(move || snapshot.write(&part).map(|()| snapshot)).await??);
    Ok(Response::Done)
}

async fn install(
    node: &Node,
    incoming: Option<Incoming>,
    vote: stored::Vote,
    description: Description,
) -> io::Result<Response> {
    let incoming = incoming.ok_or_else(|| io::Error::other("no snapshot has begun"))?;
    let file = tokio::task::spawn_blocking(move || incoming.finish(description)).await??;
    let response = node.raft.install_full_snapshot(vote.into(), file.snapshot()).await;
    Ok(Response::Installed(response.map_err(io::Error::other)?.vote.into()))
}
