//! The only way to a mutable value.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use ruddle_types::table::Occupied;
use ruddle_types::{Entry, Hash, Value};

use super::WrongType;
use super::recorder::Recorder;
use crate::{Census, ChangeKind, Event, Tracking};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Untouched,
    /// Borrowed mutably, and the handler has yet to say what came of it.
    Borrowed,
    Recorded,
}

/// A value that is open for change.
///
/// Whoever borrows it mutably says afterwards what changed, with [`record`](Self::record). On drop, a collection
/// that was left empty is deleted.
pub struct Edit<'t, 'k, T> {
    /// Taken only on drop.
    slot: Option<Occupied<'t, Entry>>,
    recorder: Recorder<'t, 'k>,
    /// What the entry counted for before, which is nothing for a new one.
    counted: Census,
    /// Whether the entry is new and no change to it was recorded. It is then removed on drop.
    is_provisional: bool,
    state: State,
    value: PhantomData<&'t mut T>,
}

impl<'t, 'k, T: Value> Edit<'t, 'k, T> {
    #[inline(always)]
    pub(super) fn existing(slot: Occupied<'t, Entry>, recorder: Recorder<'t, 'k>) -> Result<Self, WrongType> {
        let slot = recorder.touch(slot);
        T::of(&slot).ok_or(WrongType)?;
        let counted = Census::of(&slot);
        Ok(Self {
            slot: Some(slot),
            recorder,
            counted,
            is_provisional: false,
            state: State::Untouched,
            value: PhantomData,
        })
    }

    #[inline]
    pub(super) fn created(slot: Occupied<'t, Entry>, recorder: Recorder<'t, 'k>) -> Self {
        let counted = Census::default();
        Self { slot: Some(slot), recorder, counted, is_provisional: true, state: State::Untouched, value: PhantomData }
    }

    /// The one way to change a stored value's [labels](ruddle_types::extension::Related), or to give it a link.
    pub fn change_relations(&mut self, change: impl FnOnce(&mut T)) {
        self.recorder.unindex(self.slot.as_ref().expect("present until dropped"));
        change(self);
        self.recorder.index(self.slot.as_ref().expect("present until dropped"));
    }
}

impl<T> Edit<'_, '_, T> {
    /// Whether the key did not exist before.
    #[inline]
    pub fn is_new(&self) -> bool {
        self.counted.keys == 0
    }

    #[inline(always)]
    pub fn entry(&self) -> &Entry {
        self.slot.as_ref().expect("present until dropped")
    }

    /// The entry itself, for changing its deadline.
    #[inline(always)]
    pub fn entry_mut(&mut self) -> &mut Entry {
        let entry = &mut **self.slot.as_mut().expect("present until dropped");
        if self.state == State::Untouched {
            self.state = State::Borrowed;
            self.recorder.preserve(entry);
        }
        entry
    }

    /// Says that so many elements changed. Zero says that nothing did, and then there is no event.
    #[inline]
    pub fn record(&mut self, event: Event, elements: usize) {
        self.count(elements);
        if elements > 0 && self.recorder.record.is_observed() {
            self.recorder.record.modified(self.slot.as_ref().expect("present until dropped").key(), event);
        }
    }

    /// As [`Self::record`], for the second half of a change that was already counted, such as a move.
    pub fn record_uncounted(&mut self, event: Event) {
        self.count(0);
        self.recorder.record.modified(self.slot.as_ref().expect("present until dropped").key(), event);
    }

    /// As [`Self::record`], naming the hash fields concerned.
    #[inline]
    pub fn record_fields(&mut self, event: Event, elements: usize, fields: impl IntoIterator<Item: AsRef<[u8]>>) {
        self.record(event, elements);
        if elements > 0 {
            self.recorder.record.add_fields(fields);
        }
    }

    /// Counts a change that is logged and saved, but that watchers, waiters and subscribers do not notice.
    #[inline]
    pub fn record_quietly(&mut self, elements: usize) {
        self.count(elements);
        if elements > 0 {
            let key = self.slot.as_ref().expect("present until dropped").key();
            self.recorder.record.note_unnamed(key, ChangeKind::Internal);
        }
    }

    #[inline]
    fn count(&mut self, elements: usize) {
        if self.state == State::Borrowed {
            self.state = State::Recorded;
        }
        self.recorder.record.count_writes(elements);
        if elements > 0 && self.is_provisional {
            self.is_provisional = false;
            self.announce(Event::NEW);
        }
    }

    /// Publishes one more event, without counting a change.
    #[inline]
    pub fn announce(&mut self, event: Event) {
        self.recorder.record.announce(self.slot.as_ref().expect("present until dropped").key(), event);
    }

    /// As [`Self::announce`], naming the hash fields concerned.
    pub fn announce_fields(&mut self, event: Event, fields: impl IntoIterator<Item: AsRef<[u8]>>) {
        if self.recorder.record.published.intersects(event.class) {
            self.announce(event);
            self.recorder.record.add_fields(fields);
        }
    }
}

impl Edit<'_, '_, Hash> {
    /// Removes those of the named fields that are due, which a lookup leaves in a large hash.
    ///
    /// It must come before they are read or changed. Replicas then lose them before they apply the command.
    #[inline]
    pub fn expire_fields<'a>(&mut self, names: impl IntoIterator<Item = &'a [u8]>) {
        let now = self.recorder.record.field_time();
        if !self.earliest_deadline().is_some_and(|deadline| deadline.is_past(now)) {
            return;
        }
        let mut expired = Vec::new();
        for name in names {
            if self.get(name).is_some_and(|field| field.is_due(now)) {
                self.remove(name);
                expired.push(name);
            }
        }
        self.count(0);
        self.recorder.record.counters.totals.expired_fields.add(expired.len() as i64);
        self.recorder.report_expired_fields(self.slot.as_ref().expect("present until dropped").key(), &expired);
    }
}

impl<T: Value> Deref for Edit<'_, '_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        T::of(self.entry()).expect("the type was checked")
    }
}

impl<T: Value> DerefMut for Edit<'_, '_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        T::of_mut(self.entry_mut()).expect("the type was checked")
    }
}

impl<T> Drop for Edit<'_, '_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.state == State::Borrowed {
            debug_assert!(std::thread::panicking(), "a value was borrowed mutably and no change was recorded");
            self.record(Event::UNNAMED, 1);
        }
        if self.state == State::Untouched && !self.is_provisional {
            return;
        }
        let Some(entry) = self.slot.as_mut().map(Occupied::annotate) else { return };
        if self.is_provisional || entry.is_exhausted() {
            return self.remove_key();
        }
        // The handler may have put another entry in the old one's place.
        if entry.mark() != self.recorder.mark || self.recorder.record.tracking == Tracking::LastChange {
            self.recorder.prepare_new(entry);
        }
        if !(entry.is_ordinary() && self.counted == Census::ORDINARY_KEY) {
            let census = Census::of(entry);
            if census != self.counted {
                self.recorder.count(census - self.counted);
            }
        }
    }
}

impl<T> Edit<'_, '_, T> {
    #[inline(never)]
    fn remove_key(&mut self) {
        let Some(slot) = self.slot.take() else { return };
        if self.is_provisional {
            slot.remove();
            return;
        }
        self.recorder.record.modified(slot.key(), Event::DEL);
        self.recorder.count(-self.counted);
        self.recorder.unindex(&slot);
        self.recorder.record.discard(slot.remove());
    }
}
