//! Which clients may have cached which keys. As in Redis, a key's name stands for it in every database.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use parking_lot::Mutex;
use ruddle_keyspace::SHARDS;
use ruddle_types::table::KeyHash;
use smallvec::SmallVec;

/// Client ids, in rising order.
type Ids = SmallVec<[u64; 2]>;

#[derive(Default)]
struct Stripe {
    keys: IndexMap<Box<[u8]>, Ids, RandomState>,
    /// The number of ids in all lists.
    items: usize,
}

pub struct Readers {
    stripes: Box<[Mutex<Stripe>]>,
    key_count: AtomicUsize,
}

impl Default for Readers {
    fn default() -> Self {
        Self { stripes: (0..SHARDS).map(|_| Mutex::default()).collect(), key_count: AtomicUsize::new(0) }
    }
}

impl Readers {
    fn stripe(&self, key: &[u8]) -> &Mutex<Stripe> {
        &self.stripes[KeyHash::of(key).0 as usize % SHARDS]
    }

    pub fn key_count(&self) -> usize {
        self.key_count.load(Relaxed)
    }

    pub fn item_count(&self) -> usize {
        if self.key_count() == 0 { 0 } else { self.stripes.iter().map(|stripe| stripe.lock().items).sum() }
    }

    /// Clients that have left are dropped from a list before it grows, so that a key that never changes stays small.
    pub fn add(&self, key: &[u8], id: u64, is_tracking: impl Fn(u64) -> bool) {
        let Stripe { keys, items } = &mut *self.stripe(key).lock();
        let Some(ids) = keys.get_mut(key) else {
            keys.insert(key.into(), Ids::from_slice(&[id]));
            *items += 1;
            self.key_count.fetch_add(1, Relaxed);
            return;
        };
        if ids.binary_search(&id).is_ok() {
            return;
        }
        *items -= ids.len();
        if ids.len() == ids.capacity() {
            ids.retain(|id| is_tracking(*id));
            ids.reserve(ids.len());
        }
        ids.insert(ids.partition_point(|&other| other < id), id);
        *items += ids.len();
    }

    fn remove(&self, stripe: &mut Stripe, index: usize) -> Option<(Box<[u8]>, Ids)> {
        let (key, ids) = stripe.keys.swap_remove_index(index)?;
        stripe.items -= ids.len();
        self.key_count.fetch_sub(1, Relaxed);
        Some((key, ids))
    }

    pub fn take(&self, key: &[u8]) -> Ids {
        let mut stripe = self.stripe(key).lock();
        let found = stripe.keys.get_index_of(key).and_then(|index| self.remove(&mut stripe, index));
        found.map(|(_, ids)| ids).unwrap_or_default()
    }

    /// Takes out a key chosen by chance.
    pub fn take_any(&self) -> Option<(Box<[u8]>, Ids)> {
        let (before, after) = self.stripes.split_at(fastrand::usize(..SHARDS));
        after.iter().chain(before).find_map(|stripe| {
            let mut stripe = stripe.lock();
            let index = fastrand::choice(0..stripe.keys.len())?;
            self.remove(&mut stripe, index)
        })
    }

    /// Empties the table, and returns what is to be freed.
    pub fn take_all(&self) -> Box<dyn Send> {
        let stripes: Vec<_> = self.stripes.iter().map(|stripe| std::mem::take(&mut *stripe.lock())).collect();
        self.key_count.fetch_sub(stripes.iter().map(|stripe| stripe.keys.len()).sum(), Relaxed);
        Box::new(stripes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clients_that_have_left_do_not_pile_up() {
        let readers = Readers::default();
        (1..=1000).for_each(|id| readers.add(b"k", id, |other| other == 1));
        assert!(readers.item_count() <= 4);
        let ids = readers.take(b"k");
        assert_eq!((ids.first(), ids.last()), (Some(&1), Some(&1000)));
        assert_eq!((readers.key_count(), readers.item_count()), (0, 0));
    }
}
