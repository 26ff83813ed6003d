//! The messages between nodes. Each is its length, as a little-endian `u32`, and then its value in postcard.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::snapshots::Description;
use crate::stored::{Entry, LogId, Vote};
use crate::{GroupId, NodeId};

/// Entries and parts of snapshots are sent a megabyte or two at a time.
const LONGEST_MESSAGE: usize = 8 << 20;

const READ_STEP: usize = 16 << 10;

/// A buffer that has grown beyond this is given up when it is empty.
const KEPT_BUFFER: usize = 128 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// Whom a message of Raft is for. Another server may have come to that address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub group: GroupId,
    pub node: NodeId,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Something that is no concern of Raft's.
    Ask(Bytes),
    Raft(Target, Call),
    SnapshotPart(Target, Bytes),
    SnapshotEnd(Target, Vote, Description),
}

#[derive(Serialize, Deserialize)]
pub enum Call {
    Append { vote: Vote, previous: Option<LogId>, entries: Vec<Entry>, committed: Option<LogId> },
    Vote { is_trial: bool, vote: Vote, last: Option<LogId>, handed_over_by: Option<Vote> },
    Transfer { from: Vote, to: NodeId, last: Option<LogId> },
}

#[derive(Serialize, Deserialize)]
pub enum Response {
    Refused(String),
    Done,
    Answer(Bytes),
    Appended(Option<LogId>),
    Conflict { at: LogId, hint: Option<Vec<LogId>> },
    HigherVote(Vote),
    Voted { vote: Vote, is_granted: bool, last: Option<LogId> },
    Installed(Vote),
}

impl Response {
    /// For one that is not the answer to its request.
    pub fn into_error(self) -> io::Error {
        io::Error::other(if let Self::Refused(reason) = self { reason } else { "it broke the protocol".into() })
    }
}

pub async fn send(stream: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let len = postcard::experimental::serialized_size(message).map_err(io::Error::other)?;
    let mut bytes = Vec::with_capacity(4 + len);
    bytes.extend((len as u32).to_le_bytes());
    postcard::to_io(message, &mut bytes).map_err(io::Error::other)?;
    stream.write_all(&bytes).await?;
    stream.flush().await
}

/// What has been read stays in `buffer`, so this may be cancelled.
pub async fn receive<T: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
    buffer: &mut BytesMut,
) -> io::Result<T> {
    loop {
        let end = buffer.first_chunk().map(|len| 4 + u32::from_le_bytes(*len) as usize);
        match end {
            Some(end) if end > LONGEST_MESSAGE => return Err(io::Error::other("it sent a message that is too long")),
            Some(end) if end <= buffer.len() => {
                let message = postcard::from_bytes(&buffer[4..end]).map_err(io::Error::other);
                buffer.advance(end);
                if buffer.is_empty() && end > KEPT_BUFFER {
                    *buffer = BytesMut::new();
                }
                return message;
            }
            _ => buffer.reserve(end.map_or(0, |end| end - buffer.len()).max(READ_STEP)),
        }
        if stream.read_buf(buffer).await? == 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection"));
        }
    }
}
