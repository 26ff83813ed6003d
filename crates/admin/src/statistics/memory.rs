//! The memory section.

use ruddle_engine::stats::{Report, Value};
use ruddle_engine::{Engine, Mode};

use super::Admin;
use super::usage::{Heap, Memory, ratio, system_bytes};

pub fn section(report: &mut Report, engine: &Engine, admin: &Admin) {
    let (memory, heap, settings) = (Memory::of(engine, admin), Heap::read(), engine.settings.load());
    let (used, resident) = (memory.used(), admin.process.resident_bytes());
    let peak = admin.history.lock().peak_memory(used);
    let bounds = &engine.memory_bounds;
    let sizes = [
        ("used_memory", "used_memory_human", Some(used)),
        ("used_memory_rss", "used_memory_rss_human", resident),
        ("used_memory_peak", "used_memory_peak_human", Some(peak)),
        ("total_system_memory", "total_system_memory_human", system_bytes()),
        ("maxmemory", "maxmemory_human", Some(bounds.maxmemory(&settings))),
    ];
    for (name, human_name, bytes) in sizes {
        if let Some(bytes) = bytes {
            report.size(name, human_name, bytes);
        }
    }
    report.field("used_memory_peak_perc", Value::Percent(100.0 * ratio(used, peak)));
    report.field("used_memory_peak_time", admin.history.lock().peak_time.0 / 1000);
    report.field("used_memory_overhead", memory.overhead());
    report.field("used_memory_startup", memory.fixed);
    report.field("used_memory_dataset", memory.data);
    report.field("used_memory_dataset_perc", Value::Percent(100.0 * ratio(memory.data, used)));
    report.field("maxmemory_policy", settings.maxmemory_policy.name());
    report.size("container_memory", "container_memory_human", bounds.container());
    report.size("container_data_room", "container_data_room_human", bounds.container_room());
    report.field("allocator_allocated", heap.allocated);
    report.field("allocator_active", heap.active);
    report.field("allocator_resident", heap.resident);
    report.field("allocator_frag_ratio", Value::Decimal(ratio(heap.active, heap.allocated), 2));
    report.field("allocator_frag_bytes", heap.active - heap.allocated);
    report.field("allocator_rss_ratio", Value::Decimal(ratio(heap.resident, heap.active), 2));
    report.field("allocator_rss_bytes", heap.resident - heap.active);
    report.field("mem_not_counted_for_evict", memory.clients + memory.departing);
    report.field("active_defrag_running", engine.defragmenter.running_share());
    if let Some(resident) = resident {
        report.field("rss_overhead_ratio", Value::Decimal(ratio(resident, heap.resident), 2));
        report.field("rss_overhead_bytes", resident as i64 - heap.resident as i64);
        report.field("mem_fragmentation_ratio", Value::Decimal(ratio(resident, used), 2));
        report.field("mem_fragmentation_bytes", resident as i64 - used as i64);
    }
    report.field("mem_clients_normal", memory.clients);
    if engine.mode != Mode::Cluster {
        report.zeros(&["mem_cluster_links"]);
    }
    report.field("lazyfree_pending_objects", engine.keyspace.pending_frees());
    report.field("mem_allocator", "ruddle");
    report.counter("lazyfreed_objects", engine.keyspace.background_frees());
}
