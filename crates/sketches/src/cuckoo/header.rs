//! All of a filter but its fingerprints, as `CF.SCANDUMP` and the log carry it. Numbers are little-endian.
//!
//! ```text
//! | items: 8 | buckets: 8 | deletes: 8 | tables: 8 | bucket size: 2 | most moves: 2 | expansion: 2 |
//! ```

use super::{MOST_TABLES, Plan};
use crate::fields::take;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub plan: Plan,
    pub items: u64,
    pub deletes: u64,
    /// Of the first table.
    pub buckets: u64,
    pub tables: usize,
}

impl Header {
    /// Of an empty filter with slots for `capacity` items, give or take the rounding of its buckets.
    pub fn new(capacity: u64, plan: Plan) -> Self {
        let expansion = if plan.expansion == 0 { 0 } else { plan.expansion.next_power_of_two() };
        let buckets = (capacity / u64::from(plan.bucket_size)).max(2).next_power_of_two();
        Self { plan: Plan { expansion, ..plan }, items: 0, deletes: 0, buckets, tables: 1 }
    }

    pub fn encode(&self) -> Vec<u8> {
        let Plan { bucket_size, most_moves, expansion } = self.plan;
        let counts = [self.items, self.buckets, self.deletes, self.tables as u64].map(u64::to_le_bytes);
        [counts.as_flattened(), [bucket_size, most_moves, expansion].map(u16::to_le_bytes).as_flattened()].concat()
    }

    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let rest = &mut bytes;
        let [items, buckets, deletes, tables] =
            [take(rest)?, take(rest)?, take(rest)?, take(rest)?].map(u64::from_le_bytes);
        let [bucket_size, most_moves, expansion] = [take(rest)?, take(rest)?, take(rest)?].map(u16::from_le_bytes);
        let plan = Plan { bucket_size, most_moves, expansion };
        let header = Self { plan, items, deletes, buckets, tables: tables.try_into().ok()? };
        (rest.is_empty() && header.is_valid()).then_some(header)
    }

    /// A fingerprint finds its other bucket, and those in older tables, only if all sizes are powers of two.
    pub(super) fn is_valid(&self) -> bool {
        let Plan { bucket_size, expansion, .. } = self.plan;
        bucket_size > 0
            && self.buckets.is_power_of_two()
            && (1..=MOST_TABLES).contains(&self.tables)
            && (expansion.is_power_of_two() || expansion == 0 && self.tables == 1)
    }

    /// The number of buckets in each table.
    pub(super) fn table_sizes(&self) -> impl Iterator<Item = u64> {
        let next = |buckets: &u64| Some(buckets.saturating_mul(self.plan.expansion.into()));
        std::iter::successors(Some(self.buckets), next).take(self.tables)
    }

    /// The length of the fingerprints that belong to it, unless that overflows.
    pub(super) fn bytes(&self) -> Option<usize> {
        let buckets = self.table_sizes().try_fold(0, u64::checked_add)?;
        buckets.checked_mul(self.plan.bucket_size.into())?.try_into().ok()
    }
}
