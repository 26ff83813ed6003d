//! The clients that track.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use crate::client::{Client, Tracker};
use crate::patterns::prefixes_of;

#[derive(Default)]
pub struct Registry {
    pub clients: HashMap<u64, (Arc<Client>, Arc<Tracker>)>,
    /// The ids of the broadcast clients of each prefix.
    pub prefixes: BTreeMap<Vec<u8>, BTreeSet<u64>>,
}

impl Registry {
    pub fn get(&self, id: u64) -> Option<&(Arc<Client>, Arc<Tracker>)> {
        self.clients.get(&id)
    }

    /// Replaces what a client has asked for.
    pub fn set(&mut self, client: &Arc<Client>, tracker: Option<Arc<Tracker>>) {
        for prefix in self.clients.remove(&client.id).iter().flat_map(|(_, old)| &old.prefixes) {
            if self.prefixes.get_mut(prefix).is_some_and(|ids| ids.remove(&client.id) && ids.is_empty()) {
                self.prefixes.remove(prefix);
            }
        }
        if let Some(tracker) = &tracker {
            for prefix in &tracker.prefixes {
                self.prefixes.entry(prefix.clone()).or_default().insert(client.id);
            }
            self.clients.insert(client.id, (Arc::clone(client), Arc::clone(tracker)));
        }
        client.tracker.store(tracker);
    }

    /// Visits the prefixes that `key` starts with, without looking at most of the others.
    pub fn for_each_prefix_of<'a>(&'a self, key: &[u8], mut visit: impl FnMut(&'a [u8])) {
        prefixes_of(&self.prefixes, key).for_each(|(prefix, _)| visit(prefix));
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_set;

    use super::*;

    proptest::proptest! {
        #[test]
        fn finds_the_prefixes_that_a_plain_search_finds(prefixes in btree_set("[abc]{0,4}", 0..30), key in "[abc]{0,5}") {
            let by_prefix = prefixes.iter().map(|prefix| (prefix.clone().into_bytes(), BTreeSet::new())).collect();
            let (registry, mut found) = (Registry { prefixes: by_prefix, ..Registry::default() }, Vec::new());
            registry.for_each_prefix_of(key.as_bytes(), |prefix| found.push(prefix));
            let expected = prefixes.iter().rev().filter(|prefix| key.starts_with(*prefix));
            assert_eq!(found, expected.map(String::as_bytes).collect::<Vec<_>>());
        }
    }
}
