//! Long strings that go from the keyspace to the socket, without a copy in the reply.

use ruddle_keyspace::WrongType;
use ruddle_resp::Reply;
use ruddle_types::Str;

use super::{Context, Engine, Origin, Replies, Session};

/// A loan ends its batch and takes a write of its own, which costs more than copying a shorter string.
const SHORTEST_LOAN: usize = 32 << 10;

/// A string that is missing from the reply. It shares its bytes as a snapshot does, so writers cannot change them.
pub struct Loan {
    /// Where in the reply it belongs.
    pub place: usize,
    string: Str,
}

impl Loan {
    pub fn bytes(&self) -> &[u8] {
        self.string.bytes()
    }

    /// Gives the string back, and books the memory that this frees.
    pub fn end(self, engine: &Engine) {
        drop(self);
        engine.keyspace.book_memory();
    }
}

impl Session {
    /// From now on, whoever runs its requests must call [`Self::take_loan`] after each batch.
    pub fn accept_loans(&mut self) {
        self.accepts_loans = true;
    }

    #[inline]
    pub fn take_loan(&mut self) -> Option<Loan> {
        self.loan.take()
    }

    #[inline(never)]
    fn lend(&mut self, string: &Str, origin: Origin, reply: &mut Reply) {
        let len = string.bytes().len();
        if self.accepts_loans && origin == Origin::Client && self.replies == Replies::On && reply.has_allowance(len) {
            self.loan = Some(Loan { place: reply.hollow_bulk(len), string: string.clone() });
        } else {
            reply.bulk(string.bytes());
        }
    }
}

impl Context<'_, '_> {
    /// Reads a string as the whole reply, and lends it to the connection if it is long. The command must end with this.
    #[inline(always)]
    pub fn reply_with_string(&mut self, key: &[u8]) -> Result<(), WrongType> {
        match self.db.read::<Str>(key)?.map(|string| (string, string.bytes())) {
            Some((string, bytes)) if bytes.len() >= SHORTEST_LOAN => self.session.lend(string, self.origin, self.reply),
            Some((_, bytes)) => self.reply.bulk(bytes),
            None => self.reply.null(),
        }
        Ok(())
    }
}
