//! The Lua stack of one frame, with every precondition of the C API checked.
//!
//! This file keeps the count of slots, on which the checks in the others rest.

mod buffer;
mod calls;
mod native;
mod tables;
mod values;

use std::cell::RefMut;
use std::ffi::c_int;

use mlua_sys as ffi;

use super::shared::{Shared, State};
use crate::host::Host;
pub(crate) use buffer::Buffer;
pub(crate) use calls::StockLibrary;
pub(super) use native::schedule_hook;
pub(crate) use native::{Done, Native, Outcome, Raised};
pub(crate) use values::Type;

/// Slots are numbered from 1. A misuse, such as indexing what is not a table, panics.
pub(crate) struct Stack<'a> {
    thread: *mut ffi::lua_State,
    shared: &'a Shared,
    top: usize,
    capacity: usize,
    /// Slots up to this one hold strings that are borrowed for `'a`, and cannot be popped.
    pinned: usize,
    /// The slot of the key of the innermost [`for_each`](Self::for_each), or 0. It cannot be popped either.
    cursor: usize,
}

impl<'a> Stack<'a> {
    /// # Safety
    /// `thread` belongs to `shared` and is at the start of a frame, or idle and empty. No other stack of the
    /// interpreter is used while this one is.
    #[inline]
    pub(super) unsafe fn new(thread: *mut ffi::lua_State, shared: &'a Shared) -> Self {
        // SAFETY: the caller's promise.
        let top = unsafe { ffi::lua_gettop(thread) } as usize;
        Self { thread, shared, top, capacity: top + ffi::LUA_MINSTACK as usize, pinned: 0, cursor: 0 }
    }

    #[inline]
    pub fn host(&mut self) -> &mut dyn Host {
        // SAFETY: `Vm::enter` holds the host's borrow, and only the innermost stack can be borrowed mutably.
        unsafe { self.shared.host.get().expect("stacks exist only inside `Vm::enter`").as_mut() }
    }

    #[inline]
    pub fn state(&self) -> RefMut<'a, State> {
        self.shared.state.borrow_mut()
    }

    #[inline]
    pub fn top(&self) -> usize {
        self.top
    }

    /// Makes room for `count` more values, unless that would pass Lua's 8,000 for one frame.
    #[inline]
    #[must_use]
    pub fn reserve(&mut self, count: usize) -> bool {
        if count > self.capacity - self.top {
            // SAFETY: reports failure instead of raising.
            if c_int::try_from(count).map_or(true, |count| unsafe { ffi::lua_checkstack(self.thread, count) } == 0) {
                return false;
            }
            self.capacity = self.top + count;
        }
        true
    }

    /// Accounts for one value that the caller then pushes.
    #[inline]
    fn grow(&mut self) -> *mut ffi::lua_State {
        assert!(self.reserve(1), "the Lua stack is full");
        self.top += 1;
        self.thread
    }

    /// Accounts for `count` values that the caller then pops.
    #[inline]
    fn shrink(&mut self, count: usize) -> *mut ffi::lua_State {
        assert!(count <= self.top - self.pinned.max(self.cursor), "popped a slot that is in use");
        self.top -= count;
        self.thread
    }

    #[inline]
    fn index(&self, slot: usize) -> c_int {
        assert!((1..=self.top).contains(&slot), "no such slot");
        slot as c_int
    }

    #[inline]
    fn table_index(&self, slot: usize) -> c_int {
        assert!(self.type_of(slot) == Type::Table, "not a table");
        slot as c_int
    }

    #[inline]
    pub fn pop(&mut self, count: usize) {
        // SAFETY: `shrink` checks that the slots exist and are free to go.
        unsafe { ffi::lua_settop(self.shrink(count), self.top as c_int) }
    }

    /// Pops all that can be popped.
    pub fn clear(&mut self) {
        self.pop(self.top - self.pinned.max(self.cursor));
    }

    /// Moves the top value down to `slot`.
    pub fn insert(&mut self, slot: usize) {
        assert!(slot > self.pinned.max(self.cursor), "moved a slot that is in use");
        // SAFETY: the index is checked.
        unsafe { ffi::lua_insert(self.thread, self.index(slot)) }
    }
}
