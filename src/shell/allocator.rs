//! The general allocator, which holds the buffers, the log and Lua. Keys and values lie in a heap of their own.

#![allow(unsafe_code, reason = "this module calls the allocator")]

use std::hint::black_box;
use std::time::Duration;
use std::{io, thread};

#[cfg_attr(not(feature = "unpooled"), global_allocator)]
#[cfg_attr(feature = "unpooled", expect(dead_code))]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// SAFETY: this is the function's signature in mimalloc, and any thread may call it at any time.
unsafe extern "C" {
    safe fn mi_collect(force: bool);
}

/// Frees the calling thread's empty pages, and those that other threads have emptied for it.
pub fn trim_thread() {
    mi_collect(false);
}

/// Has the pages that were free for a second returned to the system.
///
/// mimalloc looks for them only when it frees another page, so a server that falls quiet would keep its peak for good.
/// Returning gigabytes takes long, which is why no worker does it.
pub fn keep_trimming() -> io::Result<()> {
    let trim = || {
        // mimalloc ignores a thread that has never allocated.
        drop(black_box(Box::new(0u8)));
        loop {
            thread::sleep(Duration::from_secs(1));
            trim_thread();
        }
    };
    thread::Builder::new().name("ruddle-trim".into()).spawn(trim).map(drop)
}
