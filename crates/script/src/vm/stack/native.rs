//! The way from Lua into Rust: native functions, the count hook, and the checks on time and memory.

use std::ffi::{c_int, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::{mem, ptr};

use mlua_sys as ffi;

use super::Stack;
use crate::host::{KILLED, Tick};
use crate::vm::shared::{Shared, TICK_INTERVAL};

/// A function written in Rust that scripts can call. Its arguments are the slots of the stack.
pub(crate) type Native = fn(&mut Stack<'_>) -> Outcome;

pub(crate) type Outcome = Result<Done, Raised>;

pub(crate) enum Done {
    /// Return this many values from the top of the stack.
    Return(usize),
    /// Go on as the stock C function that is the first upvalue, in the same frame, so that its errors name the
    /// function and the line as usual.
    AsStock,
}

/// The value on top of the stack is to be raised as an error.
#[derive(Debug)]
pub(crate) struct Raised;

/// What a [`Native`] asked for, once nothing is left to drop.
enum Exit {
    Return(c_int),
    AsStock,
    Raise,
}

/// # Safety
/// Lua has just called into Rust on `thread`, which belongs to a `Vm`.
#[inline]
unsafe fn run(thread: *mut ffi::lua_State, native: Native) -> Exit {
    let mut shared = ptr::null_mut::<c_void>();
    // SAFETY: the allocator's user pointer is the `Shared` of the interpreter. The stacks of outer frames are
    // mutably borrowed by the calls that led here.
    let (shared, mut stack) = unsafe {
        ffi::lua_getallocf(thread, &raw mut shared);
        let shared = &*shared.cast::<Shared>();
        (shared, Stack::new(thread, shared))
    };
    shared.memory.enforce(false);
    let exit = panic::catch_unwind(AssertUnwindSafe(|| match native(&mut stack) {
        Ok(Done::Return(count)) => {
            assert!(count <= stack.top(), "a native function returned more values than it pushed");
            Exit::Return(count as c_int)
        }
        Ok(Done::AsStock) => Exit::AsStock,
        Err(Raised) => {
            assert!(stack.top() > 0, "a native function raised nothing");
            Exit::Raise
        }
    }));
    let exit = exit.unwrap_or_else(|payload| {
        shared.panic.set(Some(payload));
        shared.killed.set(true);
        // SAFETY: all that borrowed from this frame has been unwound. The frame of a hook is that of a Lua
        // function, whose registers must stay, but a hook leaves most of its free slots unused.
        unsafe {
            if ffi::lua_checkstack(thread, 1) == 0 {
                ffi::lua_pop(thread, 1);
            }
            ffi::lua_pushnil(thread);
        }
        Exit::Raise
    });
    shared.memory.enforce(true);
    exit
}

/// The C function behind every [`Native`], which is its first upvalue.
pub(super) unsafe extern "C-unwind" fn trampoline(thread: *mut ffi::lua_State) -> c_int {
    // SAFETY: only `Stack::push_closure` makes closures of this function, and scripts cannot change upvalues. This
    // frame holds nothing to drop when an error jumps over it.
    unsafe {
        let native = mem::transmute::<*mut c_void, Native>(ffi::lua_touserdata(thread, ffi::lua_upvalueindex(1)));
        match run(thread, native) {
            Exit::Return(count) => count,
            Exit::Raise => ffi::lua_error(thread),
            Exit::AsStock => ffi::lua_tocfunction(thread, ffi::lua_upvalueindex(2)).map_or(0, |stock| stock(thread)),
        }
    }
}

unsafe extern "C-unwind" fn hook(thread: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: a hook may use the free slots above the running function and may raise. Nothing here needs dropping.
    unsafe {
        schedule_hook(thread, TICK_INTERVAL);
        if let Exit::Raise = run(thread, |stack| stack.tick().map(|()| Done::Return(0))) {
            ffi::lua_error(thread);
        }
    }
}

/// # Safety
/// `thread` is live.
pub unsafe fn schedule_hook(thread: *mut ffi::lua_State, instructions: usize) {
    // SAFETY: the caller's promise.
    unsafe { ffi::lua_sethook(thread, Some(hook), ffi::LUA_MASKCOUNT, instructions as c_int) };
}

impl Stack<'_> {
    /// Raises a string.
    #[cold]
    pub fn fail_bare(&mut self, message: &str) -> Raised {
        self.clear();
        self.push_bytes(message.as_bytes());
        Raised
    }

    /// Whether the host has stopped the script. From then on every [`spend`](Self::spend) and every hook raises.
    pub fn is_killed(&self) -> bool {
        self.shared.killed.get()
    }

    /// Accounts for work done outside the interpreter's sight, in units of about one instruction. Fails if the
    /// script is killed or over its memory limit.
    #[inline]
    pub fn spend(&mut self, work: usize) -> Result<(), Raised> {
        match self.shared.budget.get().checked_sub(work) {
            Some(left) if !self.is_killed() => self.shared.budget.set(left),
            _ => self.tick()?,
        }
        self.ensure_room(0)
    }

    /// Accounts for one pass over `len` bytes.
    #[inline]
    pub fn spend_on_bytes(&mut self, len: usize) -> Result<(), Raised> {
        self.spend(1 + len / 16)
    }

    /// Fails unless `bytes` more, held in a Rust buffer or about to be pushed, fit in the memory limit.
    #[inline]
    pub fn ensure_room(&mut self, bytes: usize) -> Result<(), Raised> {
        if self.shared.memory.has_room(bytes) { Ok(()) } else { self.make_room(bytes) }
    }

    #[cold]
    fn make_room(&mut self, bytes: usize) -> Result<(), Raised> {
        self.collect_garbage();
        self.tick()?;
        if self.shared.memory.has_room(bytes) { Ok(()) } else { Err(self.fail_bare("not enough memory")) }
    }

    #[cold]
    fn tick(&mut self) -> Result<(), Raised> {
        self.shared.budget.set(TICK_INTERVAL);
        if self.is_killed() || self.host().tick() == Tick::Kill {
            self.shared.killed.set(true);
            // The hook shares its frame with a Lua function, so this must not clear the stack as `fail` does.
            if !self.reserve(3) {
                self.clear();
            }
            self.push_tagged("err", KILLED.as_bytes());
            return Err(Raised);
        }
        if self.shared.memory.is_tight() {
            self.collect_garbage();
        }
        Ok(())
    }
}
