//! Finding values by their labels, and keeping their links when a key is renamed.

use ruddle_types::Entry;

use super::Txn;
use crate::{Event, LabelHash, ShardId, ShardSet};

impl Txn<'_> {
    /// Visits the entries of the selected database that have one label out of each choice, and maybe some that do not.
    /// It locks every shard, and takes time in the number of keys that the rarest choice has.
    pub fn for_each_labelled(&mut self, choices: &[Vec<LabelHash>], mut visit: impl FnMut(&Entry)) {
        self.lock_all();
        let mut hashes = Vec::new();
        for shard in ShardId::all() {
            let Some(db) = self.held.get(shard).dbs.get(self.db()).filter(|db| !db.labels.is_empty()) else { continue };
            let estimate = |choice: &&Vec<_>| choice.iter().map(|&label| db.labels.estimate(label)).sum::<usize>();
            let rarest = choices.iter().min_by_key(estimate).into_iter().flatten();
            hashes.extend(rarest.flat_map(|&label| db.labels.keys(label)));
            hashes.sort_unstable_by_key(|hash| hash.0);
            hashes.dedup();
            for hash in hashes.drain(..) {
                db.table.for_each_with_hash(hash, |entry| {
                    if self.is_alive(entry) {
                        visit(entry);
                    }
                });
            }
        }
    }

    /// Releases the global lock and all other shards. It is for a lone read that has all the locks that it will need,
    /// and that has changed nothing, not even by expiry.
    pub fn keep_only(&mut self, kept: &ShardSet) {
        for shard in ShardId::all().filter(|&shard| !kept.contains(shard)) {
            self.held.release_one(shard);
        }
        self.set_global_lock(None);
    }

    /// The keys that the value of a locked key names.
    pub fn links_of(&mut self, key: &[u8]) -> Vec<Vec<u8>> {
        if !self.keyspace().has_links() || !self.is_live(key) {
            return Vec::new();
        }
        let value = self.peek::<Entry>(key).ok().flatten().and_then(Entry::related);
        value.map_or(Vec::new(), |value| value.links().into_iter().map(Vec::from).collect())
    }

    /// Has the keys that are linked with `entry`, which was taken out to be renamed, name `new_key`. They are locked.
    /// Links that do not hold are forgotten, or they might come to hold under the new name.
    pub fn move_links(&mut self, entry: &mut Entry, new_key: &[u8]) {
        let Some(value) = entry.related_mut() else { return };
        let old_key = value.key().to_vec();
        for link in Vec::from_iter(value.links().into_iter().map(Vec::from)) {
            if link == new_key || !self.links_of(&link).contains(&old_key) {
                value.relink(&link, None);
            } else if let Ok(Some(mut other)) = self.edit::<Entry>(&link) {
                let related = other.entry_mut().related_mut().expect("it has links");
                related.relink(new_key, None);
                related.relink(&old_key, Some(new_key));
                other.record_uncounted(Event::UNNAMED);
            }
        }
    }
}
