//! Long strings that go from the keyspace to the socket, without a copy in the reply.

use ruddle_keyspace::WrongType;
use ruddle_resp::Reply;
use ruddle_types::Str;

use super::Context;

/// Up to this length a string lies in its key's allocation, and cannot be shared.
const LONGEST_UNSHARED: usize = 4 << 10;

/// Copying a shorter string costs less than lending it, so that is done while the batch has room.
const SHORTEST_ALWAYS_LENT: usize = 32 << 10;

/// It shares its bytes as a snapshot does, so writers cannot change them.
struct Lent(Str);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

/// Writes a stored string as a bulk string, and lends it to the connection if it is long.
#[inline(always)]
pub fn write_string(reply: &mut Reply, string: Option<&Str>) {
    match string.map(|string| (string, string.bytes())) {
        Some((string, bytes)) if bytes.len() > LONGEST_UNSHARED => write_long_string(reply, string),
        Some((_, bytes)) => reply.bulk(bytes),
        None => reply.null(),
    }
}

#[inline(never)]
fn write_long_string(reply: &mut Reply, string: &Str) {
    let bytes = string.bytes();
    if (bytes.len() >= SHORTEST_ALWAYS_LENT || reply.overflows_batch(bytes.len())) && reply.may_borrow(bytes.len()) {
        reply.borrow_bulk(bytes, || Lent(string.clone()));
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
