//! Following the changes to keys.

use ruddle_engine::{ChangeListener, ServerContext};
use ruddle_keyspace::{Change, ChangeKind};

use super::{Catalog, Search};
use crate::access::INDEXED_DB;
use crate::index::Gap;

impl Search {
    /// As in Redis, the indexes go with the keys. That is also how a load that replaces all data replaces them.
    fn drop_all(&self, cx: &mut ServerContext) {
        let mut old = Catalog::default();
        self.change_catalog(cx, |catalog| old = std::mem::take(catalog));
        for index in old.indexes.values() {
            index.close(&cx.engine.keyspace);
        }
    }

    fn rebuild_all(&self, cx: &mut ServerContext) {
        for index in self.catalog().indexes.values() {
            index.clear(&cx.engine.keyspace);
            self.scan(cx, index, Gap::Documents, true);
        }
    }
}

impl ChangeListener for Search {
    fn changed(&self, cx: &mut ServerContext, changes: &[Change]) {
        let catalog = self.catalog();
        if catalog.indexes.is_empty() {
            return;
        }
        let (selected, mut last_key) = (cx.db.db(), None);
        cx.db.select(INDEXED_DB);
        for change in changes {
            match change {
                Change::Key(change) if change.db == INDEXED_DB && change.kind != ChangeKind::EventOnly => {
                    // The key is read as it is after all these changes.
                    if last_key.replace(&change.key) == Some(&change.key) {
                        continue;
                    }
                    for index in catalog.indexes.values() {
                        index.update(&cx.db, &change.key);
                    }
                }
                Change::Flushed(None | Some(INDEXED_DB)) => self.drop_all(cx),
                Change::Swapped(first, second) if (*first == INDEXED_DB) != (*second == INDEXED_DB) => {
                    self.rebuild_all(cx)
                }
                _ => {}
            }
        }
        cx.db.select(selected);
    }
}
