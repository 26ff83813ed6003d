//! Lua's allocator, which counts bytes and enforces the memory limit.

use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::ptr;

use super::shared::Shared;
use super::stack::schedule_hook;

/// Lua stores nothing wider than a double or a pointer.
const ALIGNMENT: usize = 8;

/// One instruction that allocates this much (a concatenation, say) takes as long as thousands of others.
const LARGE_BLOCK: usize = 256 << 10;

/// # Safety
/// `shared` points to a live [`Shared`], and `block` is null or was returned from here with size `old_size`.
pub(super) unsafe extern "C" fn reallocate(
    shared: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
) -> *mut c_void {
    // SAFETY: the caller's promise.
    let shared = unsafe { &*shared.cast::<Shared>() };
    let memory = &shared.memory;
    if new_size > old_size && memory.is_enforced() && !memory.has_room(new_size - old_size) {
        return ptr::null_mut();
    }
    memory.resize(old_size, new_size);
    // SAFETY: the old layout is the one that the block was allocated with. A new size is within the limit or is
    // that of a Rust slice plus a header, so it makes a valid layout too. Lua lets the hook be set at any moment.
    unsafe {
        let layout = |size| Layout::from_size_align_unchecked(size, ALIGNMENT);
        if new_size == 0 {
            if !block.is_null() {
                alloc::dealloc(block.cast(), layout(old_size));
            }
            return ptr::null_mut();
        }
        if new_size >= LARGE_BLOCK {
            schedule_hook(shared.main_thread.get(), 1);
        }
        let moved = if block.is_null() {
            alloc::alloc(layout(new_size))
        } else {
            alloc::realloc(block.cast(), layout(old_size), new_size)
        };
        if moved.is_null() {
            alloc::handle_alloc_error(layout(new_size));
        }
        moved.cast()
    }
}
