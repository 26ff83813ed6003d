//! The subcommands of `MEMORY` that describe the whole server.

use std::fmt::Write;

use ruddle_engine::defragmenter::surplus_bytes;
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::{Report, Section};
use ruddle_heap::class_usage;
use ruddle_text::DoubleText;

use crate::statistics::usage::{Heap, Memory, ratio, system_bytes};
use crate::statistics::{Admin, Reader};

/// Below this, the process's own size outweighs the data, and ratios say nothing.
const LEAST_TO_DIAGNOSE: usize = 32 << 20;

pub(super) fn stats(cx: &mut ServerContext, _: Args) -> Result {
    cx.db.book_memory();
    let admin = cx.engine.service::<Admin>();
    let (engine, memory, heap) = (cx.engine, Memory::of(cx.engine, &admin), Heap::read());
    let (used, resident) = (memory.used(), admin.process.resident_bytes());
    let peak = admin.history.lock().peak_memory(used);
    let keys = engine.keyspace.dbs().map(|db| engine.keyspace.census(db).keys).sum::<i64>().max(0) as usize;
    let mut of_services = Report::default();
    Reader::new(engine).ask_services(Section::Memory, &mut of_services);
    let lua = of_services.number("used_memory_vm_total").unwrap_or(0.0);
    cx.db.see_whole_log();
    let sizes = [
        ("peak.allocated", peak),
        ("total.allocated", used),
        ("startup.allocated", memory.fixed),
        ("clients.normal", memory.clients),
        ("script.VMs", lua as usize),
        ("overhead.total", memory.overhead()),
        ("keys.count", keys),
        ("keys.bytes-per-key", memory.data.checked_div(keys).unwrap_or(0)),
        ("dataset.bytes", memory.data),
        ("allocator.allocated", heap.allocated),
        ("allocator.active", heap.active),
        ("allocator.resident", heap.resident),
    ];
    let shares = [("dataset.percentage", memory.data, used), ("peak.percentage", used, peak)];
    let mut gaps = vec![
        ("allocator-fragmentation.ratio", "allocator-fragmentation.bytes", heap.active, heap.allocated),
        ("allocator-rss.ratio", "allocator-rss.bytes", heap.resident, heap.active),
    ];
    if let Some(resident) = resident {
        gaps.push(("rss-overhead.ratio", "rss-overhead.bytes", resident, heap.resident));
        gaps.push(("fragmentation", "fragmentation.bytes", resident, used));
    }

    cx.reply.map(sizes.len() + shares.len() + 2 * gaps.len());
    for (name, size) in sizes {
        cx.reply.bulk(name);
        cx.reply.count(size);
    }
    for (name, part, whole) in shares {
        cx.reply.bulk(name);
        cx.reply.double(DoubleText::new(100.0 * ratio(part, whole)).as_bytes());
    }
    for (ratio_name, bytes_name, outer, inner) in gaps {
        cx.reply.bulk(ratio_name);
        cx.reply.double(DoubleText::new(ratio(outer, inner)).as_bytes());
        cx.reply.bulk(bytes_name);
        cx.reply.integer(outer as i64 - inner as i64);
    }
    Ok(())
}

pub(super) fn malloc_stats(cx: &mut ServerContext, _: Args) -> Result {
    let Heap { allocated, active, resident } = Heap::read();
    let mut text = format!("allocated: {allocated}, active: {active}, resident: {resident}\n");
    text += "   block size    blocks  page size     pages   surplus\n";
    for class in class_usage().filter(|class| class.pages > 0) {
        let ruddle_heap::ClassUsage { block_size, blocks, page_size, pages } = class;
        writeln!(text, "{block_size:13} {blocks:9} {page_size:10} {pages:9} {:9}", class.surplus_pages())
            .expect("a string takes any text");
    }
    cx.reply.verbatim(b"txt", text);
    Ok(())
}

pub(super) fn doctor(cx: &mut ServerContext, _: Args) -> Result {
    let admin = cx.engine.service::<Admin>();
    let (memory, heap, surplus) = (Memory::of(cx.engine, &admin), Heap::read(), surplus_bytes());
    let limit = cx.engine.memory_bounds.maxmemory(&cx.settings);
    let outside = admin.process.resident_bytes().unwrap_or(0).saturating_sub(heap.resident);
    let is_notable = |bytes: usize, part: usize| bytes > LEAST_TO_DIAGNOSE.max(memory.data / part);
    let mut findings = Vec::new();
    if cx.is_memory_full() {
        let policy = cx.settings.maxmemory_policy.name();
        let bound = if limit == 0 { "its room in the container" } else { "maxmemory" };
        findings.push(format!("Writes are refused: the data exceeds {bound}, and {policy} allows no key to go."));
    }
    if system_bytes().is_some_and(|system| limit > system) {
        findings.push("maxmemory is more than the machine has.".to_owned());
    } else if (1..limit).contains(&cx.engine.memory_bounds.container()) {
        findings.push("maxmemory is more than the container has.".to_owned());
    }
    if is_notable(surplus, 10) {
        let advice = match cx.settings.activedefrag {
            true => "The active-defrag settings say when and how fast they are emptied.",
            false => "CONFIG SET activedefrag yes would empty them.",
        };
        findings.push(format!("{surplus} bytes are holes in sparse pages. {advice}"));
    }
    if is_notable(memory.clients, 10) {
        findings.push(format!("Clients' buffers hold {} bytes. CLIENT LIST shows whose they are.", memory.clients));
    }
    if is_notable(outside, 2) {
        findings.push(format!("{outside} resident bytes are not data, but buffers, scripts and the like."));
    }
    let text = if findings.is_empty() { "No memory problem found.".to_owned() } else { findings.join("\n") };
    cx.reply.verbatim(b"txt", text + "\n");
    Ok(())
}
