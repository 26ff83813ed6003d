//! Asking a server for a snapshot, as a replica would.

use std::io::{self, ErrorKind, Read};

use anyhow::{Result, bail, ensure};

use crate::client::Client;

const LONGEST_HEADER: usize = 4096;

/// The bytes of an RDB file. If they do not all come, reading fails.
pub struct Download<'a> {
    client: &'a mut Client,
    pending: Vec<u8>,
    end: End,
}

enum End {
    After(u64),
    Mark(Vec<u8>),
}

impl<'a> Download<'a> {
    /// Returns when the server has begun to send. The snapshot follows either `$length`, or `$EOF:mark`.
    pub fn begin(client: &'a mut Client) -> Result<Self> {
        // Old servers know neither option, and send the same snapshot without.
        client.pipeline(&[vec!["REPLCONF", "capa", "eof"], vec!["REPLCONF", "rdb-only", "1"]])?;
        client.send(&["SYNC"])?;
        let mut pending = Vec::new();
        let header = loop {
            // The server sends empty lines while it prepares.
            pending.drain(..pending.iter().take_while(|&&byte| byte == b'\n').count());
            if let Some(end) = memchr::memchr(b'\n', &pending) {
                break pending.drain(..=end).collect::<Vec<_>>().trim_ascii_end().to_vec();
            }
            ensure!(pending.len() < LONGEST_HEADER, "the answer to SYNC is not a snapshot");
            pending.extend(client.receive_bytes()?);
        };
        let length = header.strip_prefix(b"$").and_then(ruddle_text::parse_u64);
        let end = match (length, header.strip_prefix(b"$EOF:")) {
            (Some(length), _) => End::After(length),
            (_, Some(mark)) if !mark.is_empty() => End::Mark(mark.to_vec()),
            _ => bail!("SYNC failed: {}", header.strip_prefix(b"-").unwrap_or(&header).escape_ascii()),
        };
        Ok(Self { client, pending, end })
    }

    /// Only a server that has written the snapshot to a file says how long it is.
    pub fn bytes_left(&self) -> Option<u64> {
        if let End::After(left) = self.end { Some(left) } else { None }
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let End::Mark(mark) = &self.end
                && let Some(left) = memchr::memmem::find(&self.pending, mark)
            {
                self.end = End::After(left as u64);
            }
            let ready = match &self.end {
                End::After(0) => return Ok(0),
                End::After(left) => (*left).min(self.pending.len() as u64) as usize,
                End::Mark(mark) => self.pending.len().saturating_sub(mark.len()),
            };
            if ready > 0 {
                let len = ready.min(buffer.len());
                buffer[..len].copy_from_slice(self.pending.drain(..len).as_slice());
                if let End::After(left) = &mut self.end {
                    *left -= len as u64;
                }
                return Ok(len);
            }
            // A reader would try again after `Interrupted`.
            let incomplete =
                |error| io::Error::new(ErrorKind::UnexpectedEof, format!("the snapshot is incomplete: {error}"));
            self.client.check_interrupt().map_err(incomplete)?;
            self.pending.extend(self.client.receive_bytes().map_err(incomplete)?);
        }
    }
}
