//! The members of a large set, or the fields of a large hash.
//!
//! A short element is a *record* in a [page](page), where it takes 4 bytes besides its own and lies beside others. One that
//! is long or has a deadline is *loose*: a block of its own in a [`Table`]. So are the first few, which would not pay for pages.
//!
//! An element that changes may leave the pages, but does not enter them, so where it lies depends on its history. Pages and
//! table have one salt, and a scan goes through both at once. A cursor thus means the same wherever the elements lie.

mod page;
mod pages;
#[cfg(test)]
mod tests;

use ruddle_heap::{Heap, HeapBox, Moves, Relocate, Thin};

use crate::lookahead::LOOKAHEAD;
use crate::table::{CURSOR_BITS, Item, KeyHash, Occupied, Slot, Table, Vacant, is_same_key};
use page::LONGEST_RECORD;
use pages::{Location, Pages};

/// A collection gets pages once it has this many elements.
const FEWEST_FOR_PAGES: usize = 64;

/// A loose element. Its bytes are the same as those of its record.
pub(crate) trait Element: Item<Pointer = Thin> + Relocate {
    /// The element as callers see it.
    type View<'a>: Copy;

    fn new(view: Self::View<'_>) -> Self;
    fn key_of<'a>(view: Self::View<'a>) -> &'a [u8];

    /// The length of the element's record, or `None` if it has a deadline.
    fn record_len(view: Self::View<'_>) -> Option<usize>;
    fn write(view: Self::View<'_>, record: &mut [u8]);
    fn read(bytes: &[u8]) -> Self::View<'_>;
    fn key_in(bytes: &[u8]) -> &[u8];

    #[inline]
    fn bytes(&self) -> &[u8] {
        self.pointer()
    }
}

/// The length of an element's record, if it may be in a page.
#[inline]
fn paged_len<E: Element>(view: E::View<'_>) -> Option<usize> {
    E::record_len(view).filter(|&len| len <= LONGEST_RECORD)
}

#[derive(Clone)]
pub(crate) struct Elements<E> {
    pages: Option<HeapBox<Pages<E>>>,
    pub loose: Table<E>,
}

/// What a lookup has found.
pub(crate) enum Found<'a, E: Element> {
    Paged(Paged<'a, E>),
    Loose(Occupied<'a, E>),
    Nothing(Vacancy<'a, E>),
}

impl<E: Element> Elements<E> {
    /// Of elements with the same key, one stays.
    pub fn build<'a>(views: impl ExactSizeIterator<Item = E::View<'a>> + Clone) -> Self {
        let (count, elements) = (views.len(), Self::with_room_for(views));
        if elements.len() >= count / 2 {
            return elements;
        }
        Self::with_room_for(Vec::from_iter(elements.iter()).into_iter())
    }

    fn with_room_for<'a>(views: impl Iterator<Item = E::View<'a>> + Clone) -> Self {
        let short = views.clone().filter_map(|view| Some((view, paged_len::<E>(view)?)));
        let has_pages = short.clone().nth(FEWEST_FOR_PAGES - 1).is_some();
        let others = views.filter(|&view| !has_pages || paged_len::<E>(view).is_none());
        let others = Vec::from_iter(others.map(|view| (E::key_of(view), view)));
        let loose = Table::build(
            &others,
            |(key, _)| key,
            |slot, &(_, view)| {
                if let Slot::Vacant(vacant) = slot {
                    vacant.insert(E::new(view));
                }
            },
        );
        if !has_pages {
            return Self { pages: None, loose };
        }
        let mut refused = Vec::new();
        let mut pages = Pages::build(loose.salt(), short, |view| refused.push(view));
        for (key, _) in others {
            if let Some((at, _)) = pages.find(KeyHash::of(key), key) {
                pages.remove(at);
            }
        }
        let mut elements = Self { pages: Some(HeapBox::new_in(pages, Heap)), loose };
        for view in refused {
            if let Found::Nothing(vacancy) = elements.find(E::key_of(view)) {
                vacancy.insert(view);
            }
        }
        elements
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.loose.len() + self.pages.as_ref().map_or(0, |pages| pages.len())
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<E::View<'_>> {
        let hash = KeyHash::of(key);
        let paged = self.pages.as_ref().and_then(|pages| pages.find(hash, key)).map(|(_, record)| record);
        paged.or_else(|| self.loose.get_hashed(hash, key).map(E::bytes)).map(E::read)
    }

    /// Whether each of the first [`LOOKAHEAD`] keys is here. The lookups wait for memory together.
    #[inline]
    pub fn contains_each<'a>(&self, keys: impl Iterator<Item = &'a [u8]> + Clone) -> [bool; LOOKAHEAD] {
        let (mut hashes, mut count) = ([KeyHash(0); LOOKAHEAD], 0);
        for (hash, key) in hashes.iter_mut().zip(keys.clone()) {
            (*hash, count) = (KeyHash::of(key), count + 1);
            self.pages.iter().for_each(|pages| pages.prefetch_slots(*hash));
            self.loose.prefetch_bucket(*hash);
        }
        let mut likely = [None; LOOKAHEAD];
        for (likely, &hash) in likely.iter_mut().zip(&hashes[..count]) {
            *likely = self.pages.as_ref().and_then(|pages| pages.prefetch_likely_record(hash));
            self.loose.prefetch_item(hash);
        }
        let mut found = [false; LOOKAHEAD];
        for (index, key) in keys.take(count).enumerate() {
            found[index] = match likely[index] {
                Some(record) => is_same_key(E::key_in(record), key) || self.get(key).is_some(),
                None => self.loose.get_hashed(hashes[index], key).is_some(),
            };
        }
        found
    }

    #[inline]
    pub fn find(&mut self, key: &[u8]) -> Found<'_, E> {
        let hash = KeyHash::of(key);
        if let Some((at, _)) = self.pages.as_ref().and_then(|pages| pages.find(hash, key)) {
            return Found::Paged(Paged { elements: self, hash, at });
        }
        let (salt, is_small) = (self.loose.salt(), self.loose.len() < FEWEST_FOR_PAGES);
        match self.loose.slot_hashed(hash, key) {
            Slot::Occupied(occupied) => Found::Loose(occupied),
            Slot::Vacant(loose) => Found::Nothing(Vacancy { pages: &mut self.pages, loose, hash, salt, is_small }),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = E::View<'_>> {
        self.pages.iter().flat_map(|pages| pages.iter()).chain(self.loose.iter().map(E::bytes)).map(E::read)
    }

    /// An element chosen uniformly.
    pub fn random(&self) -> Option<E::View<'_>> {
        let is_loose = fastrand::choice(0..self.len())? < self.loose.len();
        if is_loose { self.loose.random().map(E::bytes) } else { self.pages.as_ref()?.random() }.map(E::read)
    }

    /// Visits the few elements at `cursor`, and returns the cursor after them, which is 0 at the end.
    pub fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut(E::View<'a>)) -> u64 {
        let pages = match &self.pages {
            None => return self.loose.scan(cursor, |element| visit(E::read(element.bytes()))),
            Some(pages) if self.loose.is_empty() => return pages.scan(cursor, |record| visit(E::read(record))),
            Some(pages) => pages,
        };
        // Either may be sparse here, and so the step ends where the shorter of theirs does.
        let ends = [pages.scan(cursor, |_| {}), self.loose.scan(cursor, |_| {})];
        let next = ends.into_iter().filter(|&end| end != 0).min();
        let passed = cursor % (1 << CURSOR_BITS)..next.unwrap_or(u64::MAX);
        let mut offer = |bytes| {
            if passed.contains(&pages.cursor_of(E::key_in(bytes))) {
                visit(E::read(bytes));
            }
        };
        pages.scan(cursor, &mut offer);
        self.loose.scan(cursor, |element| offer(element.bytes()));
        next.unwrap_or(0)
    }

    pub fn unshare(&mut self) {
        self.loose.unshare();
        if let Some(pages) = &mut self.pages {
            pages.unshare();
        }
    }

    /// How many steps [`Self::relocate`] takes.
    pub fn parts(&self) -> usize {
        self.loose.parts().max(self.pages.as_ref().map_or(0, |pages| pages.parts()))
    }

    pub fn relocate(&mut self, part: usize, moves: &mut Moves) {
        self.loose.relocate(part, moves, Relocate::relocate);
        if let Some(boxed) = self.pages.take_if(|boxed| part == 0 && moves.wants_box(boxed)) {
            self.pages = Some(HeapBox::new_in(HeapBox::into_inner(boxed), Heap));
        }
        if let Some(pages) = &mut self.pages {
            Pages::relocate(pages, part, moves);
        }
    }

    pub fn heap_size(&self, samples: usize) -> usize {
        let loose = self.loose.heap_size(samples, |element| element.pointer().heap_size());
        loose + self.pages.as_ref().map_or(0, |pages| pages.heap_size(samples))
    }
}

/// The place for an element whose key was looked up in vain.
pub(crate) struct Vacancy<'a, E> {
    pages: &'a mut Option<HeapBox<Pages<E>>>,
    loose: Vacant<'a, E>,
    hash: KeyHash,
    salt: u64,
    is_small: bool,
}

impl<E: Element> Vacancy<'_, E> {
    #[inline]
    pub fn insert(self, view: E::View<'_>) {
        if let Some(len) = paged_len::<E>(view).filter(|_| self.pages.is_some() || !self.is_small) {
            let pages = self.pages.get_or_insert_with(|| HeapBox::new_in(Pages::new(self.salt), Heap));
            if let Some(record) = pages.insert(self.hash, len) {
                return E::write(view, record);
            }
        }
        self.loose.insert(E::new(view));
    }
}

/// An element in a page.
pub(crate) struct Paged<'a, E> {
    elements: &'a mut Elements<E>,
    hash: KeyHash,
    at: Location,
}

impl<'a, E: Element> Paged<'a, E> {
    #[inline]
    fn pages(&mut self) -> &mut Pages<E> {
        self.elements.pages.as_mut().expect("the element is in a page")
    }

    /// Puts another element with the same key in its place.
    #[inline]
    pub fn replace(mut self, view: E::View<'_>) {
        let (at, hash, len) = (self.at, self.hash, paged_len::<E>(view));
        let pages = self.pages();
        if len == Some(pages.record(at).len()) {
            return E::write(view, pages.record_mut(at));
        }
        pages.remove(at);
        match len.and_then(|len| pages.insert(hash, len)) {
            Some(record) => E::write(view, record),
            None => drop(self.left().loose.insert(E::new(view))),
        }
    }

    /// Makes it loose, as the element with the same key that `change` makes of it.
    pub fn loosen(mut self, change: impl FnOnce(E::View<'_>) -> E) {
        let at = self.at;
        let element = change(E::read(self.pages().record(at)));
        self.pages().remove(at);
        self.left().loose.insert(element);
    }

    #[inline]
    pub fn remove(mut self) {
        let at = self.at;
        self.pages().remove(at);
        self.left();
    }

    /// Frees the pages if the element that has left them was the last.
    #[inline]
    fn left(self) -> &'a mut Elements<E> {
        self.elements.pages.take_if(|pages| pages.len() == 0);
        self.elements
    }
}
