//! Long strings that go from the keyspace to the socket, without a copy in the reply.

use ruddle_keyspace::{DbIndex, Txn};
use ruddle_resp::Reply;
use ruddle_types::Str;

use super::{Caller, Engine, Session};
use crate::admin::client::Replies;

/// A loan ends its batch and takes a write of its own, which costs more than copying a shorter string.
pub(crate) const SHORTEST_LOAN: usize = 32 << 10;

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
        Txn::new(&engine.keyspace, DbIndex(0)).book_memory();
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

    /// Replies with a long string. It must be all that the command replies, and the command must not fail afterwards.
    #[inline(never)]
    pub(crate) fn lend(&mut self, string: &Str, caller: Caller, reply: &mut Reply) {
        let len = string.bytes().len();
        if self.accepts_loans && caller == Caller::Client && self.replies == Replies::On && reply.has_allowance(len) {
            self.loan = Some(Loan { place: reply.hollow_bulk(len), string: string.clone() });
        } else {
            reply.bulk(string.bytes());
        }
    }
}
