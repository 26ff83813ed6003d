//! The dictionary: all terms in order, each with its postings.

use std::cmp::Ordering;

use ruddle_heap::{Heap, HeapBox, HeapVec};

use super::{DocId, Posting};
use crate::Paged;
use crate::sorted::{Cursor, Sorted};

pub type TermId = u32;

/// A kind of terms. Equal texts in two spaces are two terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Space(u16);

impl Space {
    pub const WORDS: Self = Self(0);
    pub const STEMS: Self = Self(1);
    /// The ids of groups of synonyms.
    pub const SYNONYMS: Self = Self(2);
    /// The names of fields that documents lack.
    pub const MISSING: Self = Self(3);

    pub fn tags(field: usize) -> Self {
        Self(4 + field as u16)
    }

    pub(super) fn is_text(self) -> bool {
        self < Self::MISSING
    }
}

struct Term {
    space: Space,
    text: HeapBox<[u8]>,
    postings: Sorted<Posting>,
}

/// A term's place in the order. The start of its text mostly decides, without a visit to the term.
#[derive(Clone, Copy)]
struct Rank {
    start: u64,
    id: TermId,
    space: Space,
}

fn start_of(text: &[u8]) -> u64 {
    let (mut bytes, len) = ([0; 8], text.len().min(8));
    bytes[..len].copy_from_slice(&text[..len]);
    u64::from_be_bytes(bytes)
}

fn is_before<'a>(terms: &'a Paged<Term>, space: Space, text: &'a [u8]) -> impl Fn(&Rank) -> bool + 'a {
    let start = start_of(text);
    move |rank| match (rank.space, rank.start).cmp(&(space, start)) {
        Ordering::Equal => *terms[rank.id as usize].text < *text,
        order => order.is_lt(),
    }
}

fn boxed(text: &[u8]) -> HeapBox<[u8]> {
    let mut copy = HeapVec::with_capacity_in(text.len(), Heap);
    copy.extend_from_slice(text);
    copy.into_boxed_slice()
}

pub struct Terms {
    by_id: Paged<Term>,
    unused_ids: HeapVec<TermId>,
    order: Sorted<Rank>,
    pub text_terms: usize,
    pub text_bytes: usize,
    pub postings: usize,
}

impl Default for Terms {
    fn default() -> Self {
        let (by_id, unused_ids) = (Paged::default(), HeapVec::new_in(Heap));
        Self { by_id, unused_ids, order: Sorted::default(), text_terms: 0, text_bytes: 0, postings: 0 }
    }
}

impl Terms {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn find(&self, space: Space, text: &[u8]) -> Option<TermId> {
        self.walk(space, text).next().filter(|(_, found)| *found == text).map(|(id, _)| id)
    }

    pub fn postings(&self, id: TermId) -> &Sorted<Posting> {
        &self.by_id[id as usize].postings
    }

    pub fn text(&self, id: TermId) -> &[u8] {
        &self.by_id[id as usize].text
    }

    /// The terms of a space, from `first` on.
    pub fn walk(&self, space: Space, first: &[u8]) -> Walk<'_> {
        Walk { terms: &self.by_id, space, cursor: self.order.iter_from(is_before(&self.by_id, space, first)) }
    }

    pub fn add(&mut self, space: Space, text: &[u8], posting: Posting) -> TermId {
        let id = self.find(space, text).unwrap_or_else(|| self.create(space, text));
        self.by_id[id as usize].postings.insert(posting, |other| other.doc < posting.doc);
        self.postings += 1;
        id
    }

    fn create(&mut self, space: Space, text: &[u8]) -> TermId {
        let term = |text| Term { space, text: boxed(text), postings: Sorted::default() };
        let id = self.unused_ids.pop().unwrap_or(self.by_id.len() as TermId);
        *self.by_id.reach(id as usize, || term(b"")) = term(text);
        self.order.insert(Rank { start: start_of(text), id, space }, is_before(&self.by_id, space, text));
        self.text_terms += usize::from(space.is_text());
        self.text_bytes += text.len();
        id
    }

    /// A term goes with its last document.
    pub fn remove(&mut self, id: TermId, doc: DocId) {
        let postings = &mut self.by_id[id as usize].postings;
        postings.remove(|other| other.doc < doc);
        self.postings -= 1;
        if postings.is_empty() {
            let Term { space, text, .. } = &self.by_id[id as usize];
            self.order.remove(is_before(&self.by_id, *space, text));
            self.text_terms -= usize::from(space.is_text());
            self.text_bytes -= text.len();
            self.by_id[id as usize].text = boxed(b"");
            self.unused_ids.push(id);
        }
    }

    /// The bytes of the dictionary, without the postings.
    pub fn size(&self) -> usize {
        self.by_id.capacity() * size_of::<Term>() + self.order.len() * size_of::<Rank>() + self.text_bytes
    }
}

pub struct Walk<'a> {
    terms: &'a Paged<Term>,
    space: Space,
    cursor: Cursor<'a, Rank>,
}

impl Walk<'_> {
    /// Passes over the next terms as long as they start with `prefix`.
    pub fn skip_prefix(&mut self, prefix: &[u8]) {
        self.cursor.seek(|rank| rank.space == self.space && self.terms[rank.id as usize].text.starts_with(prefix));
    }
}

impl<'a> Iterator for Walk<'a> {
    type Item = (TermId, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let rank = self.cursor.next().filter(|rank| rank.space == self.space)?;
        Some((rank.id, &self.terms[rank.id as usize].text))
    }
}
