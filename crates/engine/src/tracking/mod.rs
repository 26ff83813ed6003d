//! Client-side caching: who has read which key.
//!
//! The locks are taken in the order shard, stripe of readers, registry.

mod readers;
mod registry;

use parking_lot::RwLock;

use crate::stats::Report;
use readers::Readers;
use registry::Registry;

#[derive(Default)]
pub struct Tracking {
    pub(crate) readers: Readers,
    pub(crate) registry: RwLock<Registry>,
}

impl Tracking {
    pub fn client_count(&self) -> usize {
        self.registry.read().clients.len()
    }

    pub fn report(&self, report: &mut Report) {
        report.field("tracking_total_keys", self.readers.key_count());
        report.field("tracking_total_items", self.readers.item_count());
        report.field("tracking_total_prefixes", self.registry.read().prefixes.len());
    }
}
