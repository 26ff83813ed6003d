//! Strings that a reply refers to instead of holding a copy.
//!
//! A short request can name a long string very many times, and many clients can ask for it and not read. So each thread
//! remembers the loans that it has made, by the address of their source, and all replies share one while it lasts.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};

use super::Reply;

/// A loan of a shorter string would save little beside its own size.
pub(super) const SHORTEST_LOAN: usize = 512;

/// A thread that remembers this many loans starts afresh.
const MOST_REMEMBERED: usize = 1 << 16;

/// Whatever keeps the bytes alive and unchanged.
struct Owner(Box<dyn AsRef<[u8]> + Send + Sync>);

impl Owner {
    fn bytes(&self) -> &[u8] {
        (*self.0).as_ref()
    }
}

pub(super) struct Loan {
    /// Where in the reply's buffer the string belongs. A line's end always follows.
    place: usize,
    owner: Arc<Owner>,
}

impl fmt::Debug for Loan {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} bytes at {}", self.owner.bytes().len(), self.place)
    }
}

thread_local! {
    /// By the address and the length of the bytes that they were made for.
    static OWNERS: RefCell<HashMap<(usize, usize), Weak<Owner>>> = RefCell::default();
}

fn find_or_make(bytes: &[u8], make: impl FnOnce() -> Owner) -> Arc<Owner> {
    OWNERS.with_borrow_mut(|owners| {
        let source = (bytes.as_ptr().addr(), bytes.len());
        // The source of a copy may have changed since.
        if let Some(owner) = owners.get(&source).and_then(Weak::upgrade)
            && (std::ptr::eq(owner.bytes(), bytes) || owner.bytes() == bytes)
        {
            return owner;
        }
        if owners.len() == owners.capacity() {
            let is_crowded = owners.len() >= MOST_REMEMBERED;
            owners.retain(|_, owner| !is_crowded && owner.strong_count() > 0);
            owners.shrink_to(2 * owners.len() + 64);
            owners.reserve(owners.len() + 64);
        }
        let owner = Arc::new(make());
        owners.insert(source, Arc::downgrade(&owner));
        owner
    })
}

impl Reply {
    /// Lets the reply refer to strings. Whoever sends it must then put the [loans](Self::loans) in.
    pub fn accepting_loans() -> Self {
        Self { accepts_loans: true, ..Self::default() }
    }

    /// Begins a batch of about `len` bytes. Long strings beyond that are lent.
    #[inline]
    pub fn begin_batch(&mut self, len: usize) {
        self.batch_end = self.total_len() + len;
    }

    /// Whether `len` more bytes would lie beyond the end of the batch.
    #[inline]
    pub fn overflows_batch(&self, len: usize) -> bool {
        self.total_len() + len > self.batch_end
    }

    /// Whether the batch is full or a string was left out, so that no more requests should run.
    #[inline]
    pub fn must_be_sent(&self) -> bool {
        self.overflows_batch(0) || self.is_cut()
    }

    /// The length with the strings that are lent.
    #[inline]
    pub fn total_len(&self) -> usize {
        self.bytes.len() + self.lent_len
    }

    #[inline]
    pub fn lent_len(&self) -> usize {
        self.lent_len
    }

    #[inline]
    pub fn may_borrow(&self, len: usize) -> bool {
        self.accepts_loans && self.has_allowance(len)
    }

    /// A bulk string that stays where it is. `share` gives something that keeps those very bytes unchanged.
    pub fn borrow_bulk<T: AsRef<[u8]> + Send + Sync + 'static>(&mut self, bytes: &[u8], share: impl FnOnce() -> T) {
        let owner = find_or_make(bytes, || Owner(Box::new(share())));
        self.header(b'$', bytes.len());
        self.loans.push_back(Loan { place: self.len(), owner });
        self.lent_len += bytes.len();
        self.raw(b"\r\n");
    }

    /// The strings that are missing from the buffer, in order, each with its place there.
    pub fn loans(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.loans.iter().map(|loan| (loan.place, loan.owner.bytes()))
    }

    /// Gives back the first of the loans, which has been sent.
    pub fn end_first_loan(&mut self) {
        self.lent_len -= self.loans.pop_front().map_or(0, |loan| loan.owner.bytes().len());
        if self.loans.len() <= self.loans.capacity() / 4 {
            self.loans.shrink_to(2 * self.loans.len());
        }
    }

    /// Notes that the sender has removed `len` bytes from the front of the buffer.
    pub fn note_removal(&mut self, len: usize) {
        for loan in &mut self.loans {
            loan.place -= len;
        }
    }

    #[cold]
    pub(super) fn end_loans_from(&mut self, place: usize) {
        while let Some(loan) = self.loans.pop_back_if(|loan| loan.place >= place) {
            self.lent_len -= loan.owner.bytes().len();
        }
    }

    /// Notes that `len` bytes have been put in at `place`.
    pub(super) fn note_insertion(&mut self, place: usize, len: usize) {
        for loan in self.loans.iter_mut().rev().take_while(|loan| loan.place >= place) {
            loan.place += len;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn whole(reply: &Reply) -> Vec<u8> {
        let mut bytes = reply.as_bytes().to_vec();
        for (place, lent) in reply.loans().collect::<Vec<_>>().into_iter().rev() {
            bytes.splice(place..place, lent.iter().copied());
        }
        bytes
    }

    #[test]
    fn a_reply_with_loans_says_the_same_as_one_without() {
        let write = |mut reply: Reply| {
            let mut text = vec![b'a'; 1000];
            reply.bulk(&text);
            let array = reply.defer();
            text[999] = b'b';
            reply.bulk(&text);
            let kept = reply.len();
            reply.bulk(&text);
            reply.truncate(kept);
            reply.bulk(&text);
            reply.finish_array(array, 2);
            reply
        };
        let (lending, plain) = (write(Reply::accepting_loans()), write(Reply::default()));
        assert_eq!((whole(&lending), lending.total_len()), (plain.bytes.clone(), plain.len()));
        let addresses: Vec<_> = lending.loans().map(|(_, lent)| lent.as_ptr()).collect();
        assert!(addresses.len() == 3 && addresses[1] == addresses[2]);
    }
}
