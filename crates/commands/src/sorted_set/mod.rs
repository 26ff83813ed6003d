//! Sorted-set commands.

mod add;
mod combine;
mod interval;
mod members;
mod peers;
mod pop;
mod range;
mod rows;

use std::ops::Range;

use ruddle_config::Settings;
use ruddle_resp::Reply;
use ruddle_text::DoubleText;
use ruddle_types::SortedSet;

pub use add::zadd;
pub use combine::log_contents;
pub use rows::rows;

/// A sorted set of distinct members, to be stored under `key`.
pub fn build(key: &[u8], members: Vec<(impl AsRef<[u8]>, f64)>, settings: &Settings) -> SortedSet {
    SortedSet::from_members(key, members, settings.sorted_set_limits()).expect("the members are distinct")
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

impl Order {
    /// The part of `ranks` that a walk in this order covers if it skips `skip` and then takes `most`.
    #[inline]
    pub fn select(self, ranks: Range<usize>, skip: usize, most: usize) -> Range<usize> {
        let skip = skip.min(ranks.len());
        let len = most.min(ranks.len() - skip);
        match self {
            Self::Ascending => ranks.start + skip..ranks.start + skip + len,
            Self::Descending => ranks.end - skip - len..ranks.end - skip,
        }
    }
}

/// What a reply gives of each member.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shown {
    Members,
    Scores,
}

#[inline]
fn write_score(reply: &mut Reply, score: f64) {
    reply.double(DoubleText::new(score).as_bytes());
}

#[inline]
fn write_scored(reply: &mut Reply, member: &[u8], score: f64) {
    reply.bulk(member);
    write_score(reply, score);
}

#[inline]
fn write_members(reply: &mut Reply, members: impl ExactSizeIterator<Item = (impl AsRef<[u8]>, f64)>, shown: Shown) {
    if shown == Shown::Members {
        return reply.bulks(members.map(|(member, _)| member));
    }
    reply.pairs(members.len());
    for (member, score) in members {
        reply.pair();
        write_scored(reply, member.as_ref(), score);
    }
}
