//! Long strings that go from the keyspace to the socket, without a copy in the reply.

use std::borrow::Cow;
use std::ops::Range;

use ruddle_keyspace::WrongType;
use ruddle_resp::Reply;
use ruddle_types::Str;

use super::Context;

/// Up to this length a string lies in its key's allocation, and cannot be shared.
const LONGEST_UNSHARED: usize = 4 << 10;

/// Copying a shorter string costs less than lending it, so that is done while the batch has room.
const SHORTEST_ALWAYS_LENT: usize = 32 << 10;

/// It shares its bytes as a snapshot does, so writers cannot change them.
struct Lent(Str, Range<usize>);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes()[self.1.clone()]
    }
}

/// Writes a stored string as a bulk string, and lends it to the connection if it is long.
#[inline(always)]
pub fn write_string(reply: &mut Reply, string: Option<&Str>) {
    match string.map(|string| (string, string.bytes())) {
        Some((string, bytes)) if bytes.len() > LONGEST_UNSHARED => write_long_string(reply, string, 0, bytes),
        Some((_, bytes)) => reply.bulk(bytes),
        None => reply.null(),
    }
}

/// As [`write_string`], for a range of one.
pub fn write_substring(reply: &mut Reply, string: &Str, range: Range<usize>) {
    match string.part(range.clone()) {
        // A loan keeps the whole string alive, while the limits count only what is sent.
        Cow::Borrowed(bytes) if bytes.len() > LONGEST_UNSHARED.max(string.len() / 2) => {
            write_long_string(reply, string, range.start, bytes);
        }
        part => reply.bulk(part),
    }
}

/// The bytes lie in the string, from `start` on.
#[inline(never)]
fn write_long_string(reply: &mut Reply, string: &Str, start: usize, bytes: &[u8]) {
    if (bytes.len() >= SHORTEST_ALWAYS_LENT || reply.overflows_batch(bytes.len())) && reply.may_borrow(bytes.len()) {
        reply.borrow_bulk(bytes, || Lent(string.clone(), start..start + bytes.len()));
    } else {
        reply.bulk(bytes);
    }
}

impl Context<'_, '_> {
    /// Reads a string and replies with it.
    #[inline(always)]
    pub fn reply_with_string(&mut self, key: &[u8]) -> Result<(), WrongType> {
        write_string(self.reply, self.db.read::<Str>(key)?);
        Ok(())
    }
}
