//! Where a command's keys are among its arguments.

use std::iter::StepBy;
use std::ops::Range;

use super::flags::KeyFlags;
use crate::args::{Arg, Args};

#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    pub flags: KeyFlags,
    pub begin: Begin,
    pub find: Find,
}

#[derive(Clone, Copy, Debug)]
pub enum Begin {
    Index(usize),
    /// After a keyword, which is searched for from this index on. A negative one takes a [`FindKeys`].
    Keyword(&'static str, isize),
    /// Only the command's own [`FindKeys`] can tell.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub enum Find {
    /// Up to `last`, which counts from the first key or, if negative, from the end. A `limit` of 2 keeps only the
    /// first half of what is left.
    Range { last: isize, step: usize, limit: usize },
    /// A count, then that many keys.
    Counted { step: usize },
}

/// Reports the index and flags of each key, for a command whose key specs cannot say it exactly.
pub type FindKeys = fn(Args, &mut dyn FnMut(usize, KeyFlags));

impl KeySpec {
    /// The indexes of the keys. If the arguments are malformed, it gives those that are there.
    #[inline]
    pub fn indexes(&self, args: Args) -> StepBy<Range<usize>> {
        let start = match self.begin {
            Begin::Index(index) => Some(index),
            Begin::Keyword(word, from) => {
                (from as usize..args.len()).find(|&index| args[index].is(word)).map(|index| index + 1)
            }
            Begin::Unknown => None,
        };
        let start = start.unwrap_or(args.len()).min(args.len());
        let (first, end, step) = match self.find {
            Find::Range { last: last @ 0.., step, .. } => (start, start + last as usize + 1, step),
            Find::Range { last, step, limit } => {
                (start, (start + (args.len() - start) / limit.max(1)).saturating_add_signed(last + 1), step)
            }
            Find::Counted { step } => {
                let count = args.get(start).and_then(|count| ruddle_text::parse_i64(count)).unwrap_or(0);
                (start + 1, start + 1 + count.clamp(0, args.len() as i64) as usize * step, step)
            }
        };
        (first..end.min(args.len())).step_by(step)
    }
}
