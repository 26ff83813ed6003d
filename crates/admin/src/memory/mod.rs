//! `MEMORY`.

mod report;

use ruddle_engine::server_prelude::*;

/// How many elements of a large value `MEMORY USAGE` looks at, unless it is told.
const USUAL_SAMPLES: usize = 5;

pub fn row() -> Row {
    let report = |name, handler| {
        Row::server(name, 2, LOCAL, handler)
            .tips("nondeterministic_output request_policy:all_shards response_policy:special")
    };
    let subcommands = vec![
        report("memory|stats", report::stats).doc("4.0.0", "", "Returns figures about memory."),
        report("memory|doctor", report::doctor).doc("4.0.0", "", "Describes memory problems, if there are any."),
        report("memory|malloc-stats", report::malloc_stats).doc(
            "4.0.0",
            "",
            "Lists the size classes of the data heap.",
        ),
        Row::server("memory|purge", 2, LOCAL, purge)
            .tips("request_policy:all_shards response_policy:all_succeeded")
            .doc("4.0.0", "", "Returns empty pages to the system now."),
        Row::new("memory|usage", -3, READONLY, usage).key(2, RO).doc(
            "4.0.0",
            "key [SAMPLES count]",
            "Returns the bytes that a key and its value take. SAMPLES 0 looks at every element.",
        ),
        Row::help("memory|help", "4.0.0"),
    ];
    Row::container("memory", subcommands).doc("4.0.0", "", "Reports on memory.")
}

fn usage(cx: &mut Context, args: Args) -> Result {
    let (mut options, mut samples) = (Options(&args[3..]), USUAL_SAMPLES);
    while let Some(keyword) = options.keyword() {
        match &*keyword {
            b"SAMPLES" => samples = options.value()?.integer()?.try_into().map_err(|_| Error::SYNTAX)?,
            _ => return Err(Error::SYNTAX),
        }
    }
    cx.db.expire_if_due(args[2]);
    match cx.db.peek::<ruddle_types::Entry>(args[2])? {
        // The key's slot in the table is one word.
        Some(entry) => cx.reply.count(entry.heap_size(samples) + size_of_val(entry)),
        None => cx.reply.null(),
    }
    Ok(())
}

fn purge(cx: &mut ServerContext, _: Args) -> Result {
    ruddle_heap::flush_thread_cache();
    cx.engine.keyspace.run_blocking(|| ruddle_heap::release_free_pages(ruddle_heap::page_usage().free));
    cx.reply.ok();
    Ok(())
}
