//! A Lua interpreter behind a safe interface. All the `unsafe` code of the crate is in this module.
//!
//! It sits on mlua's bindings rather than on its safe layer, which cannot raise a table or a plain string as an
//! error (scripts inspect both) and pays for a protected call and a registry slot on most operations.
//!
//! Lua raises errors with `longjmp`, which must never cross a Rust frame that has something to drop. So no
//! operation of [`Stack`] can raise:
//!
//! - While Rust code runs, the allocator refuses nothing. Rust code that builds something large checks the limit
//!   itself, with [`Stack::spend`] and [`Stack::ensure_room`].
//! - Tables are read and written raw, so no metamethod runs. Scripts cannot make userdata, so no finalizer does.
//! - A table overflows at 2^26 entries, which take more than [`MAX_MEMORY_LIMIT`].
//! - Lua code is only ever called through `lua_pcall`.
//!
//! A native function reports an error by returning [`Raised`]; the jump is made after it has returned.
#![allow(unsafe_code)]

mod allocator;
mod shared;
mod stack;

use std::cell::{Cell, RefCell};
use std::panic;
use std::ptr::{self, NonNull};

use mlua_sys as ffi;

use crate::host::Host;
pub use shared::Function;
pub(crate) use shared::{Location, Ref};
use shared::{Memory, Shared, State, TICK_INTERVAL};
pub(crate) use stack::{Buffer, Done, Native, Outcome, Raised, Stack, StockLibrary, Type};

/// The largest memory limit that can be set.
pub const MAX_MEMORY_LIMIT: usize = 2 << 30;

/// How deep tables may nest in what is encoded, decoded or returned. It bounds the recursion on the Rust stack.
pub(crate) const MAX_NESTING: usize = 1000;

pub(crate) struct Vm {
    shared: NonNull<Shared>,
}

// SAFETY: a Lua state is tied to no thread, `State` is `Send`, and the host pointer is set only during `enter`.
unsafe impl Send for Vm where State: Send {}

impl Vm {
    /// An interpreter with no library loaded.
    pub fn new() -> Self {
        let shared = NonNull::from(Box::leak(Box::new(Shared {
            memory: Memory::default(),
            main_thread: Cell::new(ptr::null_mut()),
            host: Cell::new(None),
            budget: Cell::new(TICK_INTERVAL),
            killed: Cell::new(false),
            panic: Cell::new(None),
            state: RefCell::default(),
        })));
        // SAFETY: `shared` outlives the state, and the allocator refuses nothing yet, so the state is not null.
        // Coroutines inherit the hook from the thread that creates them.
        unsafe {
            let thread = ffi::lua_newstate(allocator::reallocate, shared.as_ptr().cast());
            shared.as_ref().main_thread.set(thread);
            stack::schedule_hook(thread, TICK_INTERVAL);
        }
        Self { shared }
    }

    fn shared(&self) -> &Shared {
        // SAFETY: freed only in `drop`, and never borrowed mutably.
        unsafe { self.shared.as_ref() }
    }

    /// Bytes that the interpreter has allocated, garbage included.
    pub fn memory_used(&self) -> usize {
        self.shared().memory.used()
    }

    pub fn has_state(&self) -> bool {
        self.shared().state.borrow().has_cjson_settings
    }

    /// Runs `work` on an empty stack. Native functions reach `host` until it returns.
    pub fn enter<T>(&mut self, host: &mut dyn Host, work: impl FnOnce(&mut Stack<'_>) -> T) -> T {
        let shared = self.shared();
        shared.memory.set_limit(host.memory_limit().min(MAX_MEMORY_LIMIT));
        shared.killed.set(false);
        // SAFETY: only the lifetime changes. The pointer is used through stacks alone, none of which outlives this
        // call, and the next call replaces it before making one.
        let host = unsafe { std::mem::transmute::<NonNull<dyn Host + '_>, NonNull<dyn Host>>(NonNull::from(host)) };
        shared.host.set(Some(host));
        let thread = shared.main_thread.get();
        // SAFETY: `&mut self` shows that no other stack exists and that Lua is not running.
        let mut stack = unsafe {
            ffi::lua_settop(thread, 0);
            Stack::new(thread, shared)
        };
        let result = work(&mut stack);
        // SAFETY: nothing borrowed from the stack outlives `work`.
        unsafe { ffi::lua_settop(thread, 0) };
        shared.memory.settle(|| stack.collect_garbage());
        shared.host.set(None);
        if let Some(payload) = shared.panic.take() {
            panic::resume_unwind(payload);
        }
        result
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        // SAFETY: both were made in `new` and are owned here. The state goes first, since freeing it uses `shared`.
        unsafe {
            ffi::lua_close(self.shared().main_thread.get());
            drop(Box::from_raw(self.shared.as_ptr()));
        }
    }
}
