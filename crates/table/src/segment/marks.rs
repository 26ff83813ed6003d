//! Finding the items of a segment that are due at some time, without reading the others.

use std::ops::RangeInclusive;

use ruddle_heap::{Heap, HeapBox, Tagged};

use super::{Segment, offer, with_tags};
use crate::Item;
use crate::UnixMs;

const LAST_MARK: UnixMs = UnixMs(i64::MAX - 1);

const MARKS: usize = 64;
const TAGS_PER_MARK: usize = (1 << 16) / MARKS;

/// Lower bounds for the times at which items are due: over all, and for each range of tags.
#[derive(Clone)]
pub(super) struct Marks {
    earliest: UnixMs,
    ranges: [UnixMs; MARKS],
}

fn tags_of_range(range: usize) -> RangeInclusive<u16> {
    (range * TAGS_PER_MARK) as u16..=((range + 1) * TAGS_PER_MARK - 1) as u16
}

impl<T: Item> Segment<T> {
    /// Takes over the marks of a segment whose items come here with other tags.
    pub(super) fn copy_marks(&mut self, other: &Self, retag: impl Fn(u16) -> u16) {
        let ranges = other.marks.iter().flat_map(|marks| marks.ranges.iter().enumerate());
        for (range, &due) in ranges.filter(|(_, due)| **due != UnixMs::MAX) {
            self.mark(retag(*tags_of_range(range).start()), due);
        }
    }

    /// Clears the marks that turn out to have no item left, so that the next search skips them.
    pub fn sample_timed(&mut self, count: &mut usize, accept: &mut impl FnMut(&T) -> bool) {
        let Some(marks) = &mut self.marks else { return };
        let first = fastrand::usize(..MARKS);
        for range in (first..MARKS).chain(0..first) {
            if *count == 0 {
                return;
            }
            if marks.ranges[range] != UnixMs::MAX {
                let timed = || {
                    with_tags(&self.buckets, self.has_strays, tags_of_range(range)).filter(|item| item.pointer().flag())
                };
                if timed().next().is_none() {
                    marks.ranges[range] = UnixMs::MAX;
                }
                *count = count.saturating_sub(offer(timed, accept));
            }
        }
    }

    /// Notes that an item with this tag is due at `due`.
    pub fn mark(&mut self, tag: u16, due: UnixMs) {
        let marks = self.marks.get_or_insert_with(|| {
            HeapBox::new_in(Marks { earliest: UnixMs::MAX, ranges: [UnixMs::MAX; MARKS] }, Heap)
        });
        let range = &mut marks.ranges[usize::from(tag) / TAGS_PER_MARK];
        // `UnixMs::MAX` marks a range as empty, so a real time must stay below it.
        let due = due.min(LAST_MARK);
        *range = due.min(*range);
        marks.earliest = due.min(marks.earliest);
    }

    pub fn earliest(&self) -> UnixMs {
        self.marks.as_ref().map_or(UnixMs::MAX, |marks| marks.earliest)
    }

    /// Reports the items that are past due and makes the marks it followed exact. Returns false if `limit` ran out.
    pub fn sweep(&mut self, now: UnixMs, limit: &mut usize, report: &mut impl FnMut(&T)) -> bool {
        let Some(marks) = self.marks.as_mut().filter(|marks| marks.earliest.is_past(now)) else { return true };
        for (range, mark) in marks.ranges.iter_mut().enumerate().filter(|(_, mark)| mark.is_past(now)) {
            if *limit == 0 {
                return false;
            }
            let tags = tags_of_range(range);
            let timed = || with_tags(&self.buckets, self.has_strays, tags.clone()).filter(|item| item.pointer().flag());
            timed().for_each(|item| item.pointer().prefetch());
            *mark = UnixMs::MAX;
            for item in timed() {
                let due = item.due().map_or(UnixMs::MAX, |due| due.min(LAST_MARK));
                *mark = due.min(*mark);
                *limit = limit.saturating_sub(1);
                if due.is_past(now) {
                    report(item);
                }
            }
            // A mark that has outlived its items takes a look too.
            *limit = limit.saturating_sub(usize::from(*mark == UnixMs::MAX));
        }
        marks.earliest = marks.ranges.into_iter().min().unwrap_or(UnixMs::MAX);
        if marks.earliest == UnixMs::MAX {
            self.marks = None;
        }
        true
    }
}
