//! Streams: entries in packed blocks, consumer groups, and the IIDs of idempotent producers.

#[cfg(test)]
mod tests;

use std::ops::Bound;

use ruddle_heap::{Heap, HeapBox};

use crate::entry::{Payload, Tag};
use crate::large::Large;
use crate::large::stream::block::Verdict;
pub use crate::large::stream::block::{Block, BlockLimits, LARGEST_ENTRY, Record};
pub use crate::large::stream::entries::{Entries, History, Threshold};
pub use crate::large::stream::group::{Consumer, Group, MOST_DELIVERIES, Pending};
pub use crate::large::stream::id::{IdText, StreamId};
use crate::large::stream::name::Name;
pub use crate::large::stream::producers::{Producers, Retention};
use crate::large::stream::{Groups, State};
use crate::table::size::estimate;
use crate::value::{Inspect, value_type};
use crate::{Collection, Entry};

value_type! {
    /// A log of entries with growing ids.
    Stream, Stream
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Exact,
    /// Stops before a block that is only partly surplus, or that could bring the number removed above the limit.
    Approximate {
        limit: usize,
    },
}

/// What deleting an entry does about the groups that have it pending.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// `KEEPREF`: it stays pending.
    #[default]
    Keep,
    /// `DELREF`: it is no longer pending.
    Delete,
    /// `ACKED`: it is deleted only once every group has read and acknowledged it.
    Respect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Removed,
    Missing,
    StillNeeded,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Trimmed {
    pub count: usize,
    /// Every entry up to this id is gone, unless a group still needs it.
    pub last: StreamId,
}

impl Stream {
    #[inline]
    fn state(&self) -> &State {
        let Payload::Large(Large::Stream(state)) = self.0.payload() else { unreachable!("a stream holds a stream") };
        state
    }

    #[inline]
    fn state_mut(&mut self) -> &mut State {
        let Some(Large::Stream(state)) = self.0.large_mut() else { unreachable!("a stream holds a stream") };
        state
    }

    #[inline]
    pub fn entries(&self) -> &Entries {
        &self.state().entries
    }

    /// Adds an entry, given as names and values in turn, whose id lies after the last.
    #[inline]
    pub fn append(&mut self, id: StreamId, words: &[impl AsRef<[u8]>], limits: BlockLimits) {
        self.state_mut().entries.append(id, words, limits);
    }

    /// Adds the entries of a block whose base lies after the last id.
    pub fn append_block(&mut self, block: Block) {
        self.state_mut().entries.append_block(block);
    }

    /// The last id must not lie before the last entry.
    pub fn set_history(&mut self, history: History) {
        self.state_mut().entries.history = history;
    }

    /// Deals with the references even if the entry is already gone.
    pub fn remove(&mut self, id: StreamId, references: References) -> Removal {
        let State { entries, groups, .. } = self.state_mut();
        match references {
            References::Respect if id > read_by_all(groups) || is_pending(groups, id) => return Removal::StillNeeded,
            References::Delete => acknowledge_everywhere(groups, id),
            _ => {}
        }
        if entries.remove(id) { Removal::Removed } else { Removal::Missing }
    }

    /// Whether any group has the entry pending.
    pub fn is_pending(&self, id: StreamId) -> bool {
        is_pending(&self.state().groups, id)
    }

    /// Whether any entry lies beyond the threshold.
    #[inline]
    pub fn exceeds(&self, threshold: Threshold) -> bool {
        self.entries().first_is_surplus(threshold)
    }

    /// Removes the oldest entries. As in Redis, approximate trimming does go into a partly surplus block when it has to
    /// look at each entry's references anyway, and no trimming goes beyond that block to make up for entries it spared.
    pub fn trim(&mut self, threshold: Threshold, precision: Precision, references: References) -> Trimmed {
        let State { entries, groups, .. } = self.state_mut();
        let horizon = if references == References::Respect { read_by_all(groups) } else { StreamId::MAX };
        let (mut removed, mut previous, mut last) = (0, None, StreamId::MIN);
        while entries.first_is_surplus(threshold)
            && let Some(block) = entries.next_block(previous)
            && !matches!(precision, Precision::Approximate { limit } if removed + block.len() > limit)
        {
            let (base, all_surplus) = (block.base(), entries.is_all_surplus(block, threshold));
            previous = Some(base);
            if references == References::Keep && all_surplus {
                last = block.top();
                removed += entries.remove_block(base);
                continue;
            }
            if references == References::Keep && precision != Precision::Exact {
                break;
            }
            let (mut len, mut done) = (entries.len(), false);
            removed += entries.sweep(base, |id| {
                done = id > horizon || !threshold.is_surplus(id, len);
                match references {
                    _ if done => return Verdict::Stop,
                    References::Respect if is_pending(groups, id) => return Verdict::Keep,
                    References::Delete => acknowledge_everywhere(groups, id),
                    _ => {}
                }
                (len, last) = (len - 1, id);
                Verdict::Remove
            });
            if done || !all_surplus {
                break;
            }
        }
        Trimmed { count: removed, last }
    }

    pub fn group_count(&self) -> usize {
        self.state().groups.len()
    }

    /// In the order of their names.
    pub fn groups(&self) -> impl Iterator<Item = (&[u8], &Group)> {
        self.state().groups.iter().map(|(name, group)| (&name[..], group))
    }

    pub fn group(&self, name: &[u8]) -> Option<&Group> {
        self.state().groups.get(name)
    }

    /// A group, beside the entries that it reads.
    pub fn group_mut(&mut self, name: &[u8]) -> Option<(&mut Group, &Entries)> {
        let State { entries, groups, .. } = self.state_mut();
        Some((groups.get_mut(name)?, entries))
    }

    /// Returns whether the name is new. If not, the group that had it is replaced.
    pub fn insert_group(&mut self, name: &[u8], group: Group) -> bool {
        self.state_mut().groups.insert(Name::new(name), group).is_none()
    }

    pub fn remove_group(&mut self, name: &[u8]) -> bool {
        self.state_mut().groups.remove(name).is_some()
    }

    #[inline]
    pub fn producers(&self) -> Option<&Producers> {
        self.state().producers.as_deref()
    }

    /// The first call fixes the stream's retention at `initial`.
    pub fn producers_mut(&mut self, initial: Retention) -> &mut Producers {
        self.state_mut().producers.get_or_insert_with(|| HeapBox::new_in(Producers::new(initial), Heap))
    }
}

/// The id up to which every group has read.
fn read_by_all(groups: &Groups) -> StreamId {
    groups.iter().map(|(_, group)| group.last_delivered).min().unwrap_or(StreamId::MAX)
}

fn is_pending(groups: &Groups, id: StreamId) -> bool {
    groups.iter().any(|(_, group)| group.pending(id).is_some())
}

fn acknowledge_everywhere(groups: &mut Groups, id: StreamId) {
    let mut previous = Bound::Unbounded;
    loop {
        let holder = groups.ascending(previous.as_ref()).find(|(_, group)| group.pending(id).is_some());
        let Some(name) = holder.map(|(name, _)| name.clone()) else { return };
        groups.get_mut(&name).expect("it was just found").acknowledge(id);
        previous = Bound::Excluded(name);
    }
}

impl Collection for Stream {
    fn new(key: &[u8]) -> Self {
        let mut entry = Entry::new(key, Tag::Stream, 0, &[]);
        entry.set_large(Large::Stream(HeapBox::new_in(State::default(), Heap)));
        Self(entry)
    }
}

impl Inspect for Stream {
    fn encoding(&self) -> &'static str {
        "stream"
    }

    /// An empty stream still has its last id and its groups.
    fn is_exhausted(&self) -> bool {
        false
    }

    fn free_effort(&self) -> usize {
        let groups = self.groups().map(|(_, group)| 1 + group.consumer_count() + group.pending_count() / 8);
        let iids = self.producers().map_or(0, Producers::iid_count);
        self.entries().block_count() + estimate(groups, self.group_count(), 16) + iids
    }

    fn large_size(&self, samples: usize) -> usize {
        let State { entries, groups, producers } = self.state();
        let group_sizes = groups.iter().map(|(name, group)| name.heap_size() + group.heap_size(samples));
        size_of::<State>()
            + entries.heap_size(samples)
            + groups.heap_size()
            + estimate(group_sizes, groups.len(), samples)
            + producers.as_ref().map_or(0, |producers| producers.heap_size(samples))
    }
}
