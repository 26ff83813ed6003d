//! Reading and pushing single values, and keeping them in the registry.

use std::ffi::{c_int, c_void};
use std::{ptr, slice};

use mlua_sys as ffi;

use super::{Native, Stack, native};
use crate::vm::shared::Ref;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    /// A slot above the top, such as an argument that was not given.
    None,
    Nil,
    Boolean,
    /// `cjson.null`, the only userdata that a script can meet.
    Null,
    Number,
    String,
    Table,
    Function,
    Thread,
}

impl<'a> Stack<'a> {
    #[inline]
    pub fn type_of(&self, slot: usize) -> Type {
        if slot > self.top {
            return Type::None;
        }
        // SAFETY: the index is checked.
        match unsafe { ffi::lua_type(self.thread, self.index(slot)) } {
            ffi::LUA_TNIL => Type::Nil,
            ffi::LUA_TBOOLEAN => Type::Boolean,
            ffi::LUA_TNUMBER => Type::Number,
            ffi::LUA_TSTRING => Type::String,
            ffi::LUA_TTABLE => Type::Table,
            ffi::LUA_TFUNCTION => Type::Function,
            ffi::LUA_TTHREAD => Type::Thread,
            _ => Type::Null,
        }
    }

    pub fn is_truthy(&self, slot: usize) -> bool {
        // SAFETY: the index is checked.
        slot <= self.top && unsafe { ffi::lua_toboolean(self.thread, self.index(slot)) } != 0
    }

    /// A number, or a string that reads as one.
    #[inline]
    pub fn number(&self, slot: usize) -> Option<f64> {
        let index = (slot <= self.top).then(|| self.index(slot))?;
        // SAFETY: the index is checked.
        unsafe {
            let number = ffi::lua_tonumber(self.thread, index);
            (number != 0.0 || ffi::lua_isnumber(self.thread, index) != 0).then_some(number)
        }
    }

    /// A string; not a number.
    #[inline]
    pub fn bytes(&self, slot: usize) -> Option<&[u8]> {
        // SAFETY: the string stays in its slot while `self` is borrowed.
        (self.type_of(slot) == Type::String).then(|| unsafe { self.text_unchecked(slot) }).flatten()
    }

    /// A string, or a number, which becomes a string in its slot. The slots up to it can no longer be popped.
    #[inline]
    pub fn pin_text(&mut self, slot: usize) -> Option<&'a [u8]> {
        if slot > self.top {
            return None;
        }
        // SAFETY: once pinned, the string stays in its slot until the frame ends. Lua does not move strings.
        let text = unsafe { self.text_unchecked(slot) }?;
        self.pinned = self.pinned.max(slot);
        Some(text)
    }

    /// # Safety
    /// The slot keeps its value for `'t`.
    #[inline]
    unsafe fn text_unchecked<'t>(&self, slot: usize) -> Option<&'t [u8]> {
        let mut len = 0;
        // SAFETY: the index is checked, and the caller vouches for the lifetime.
        unsafe {
            let start = ffi::lua_tolstring(self.thread, self.index(slot), &raw mut len);
            (!start.is_null()).then(|| slice::from_raw_parts(start.cast(), len))
        }
    }

    /// A copy of a string, or of the text of a number.
    pub fn copy_text(&mut self, slot: usize) -> Option<Vec<u8>> {
        self.push_copy(slot);
        // SAFETY: the bytes are copied before the slot is popped.
        let text = unsafe { self.text_unchecked(self.top) }.map(<[u8]>::to_vec);
        self.pop(1);
        text
    }

    /// The identity of a table, function or thread; 0 for most other values.
    pub fn address(&self, slot: usize) -> usize {
        // SAFETY: the index is checked.
        if slot <= self.top { unsafe { ffi::lua_topointer(self.thread, self.index(slot)) }.addr() } else { 0 }
    }

    pub fn push_nil(&mut self) {
        // SAFETY: `grow` makes room.
        unsafe { ffi::lua_pushnil(self.grow()) }
    }

    pub fn push_null(&mut self) {
        // SAFETY: `grow` makes room.
        unsafe { ffi::lua_pushlightuserdata(self.grow(), ptr::null_mut()) }
    }

    #[inline]
    pub fn push_boolean(&mut self, value: bool) {
        // SAFETY: `grow` makes room.
        unsafe { ffi::lua_pushboolean(self.grow(), value.into()) }
    }

    #[inline]
    pub fn push_number(&mut self, value: f64) {
        // SAFETY: `grow` makes room.
        unsafe { ffi::lua_pushnumber(self.grow(), value) }
    }

    #[inline]
    pub fn push_bytes(&mut self, value: &[u8]) {
        // SAFETY: `grow` makes room, and Lua copies the bytes.
        unsafe { ffi::lua_pushlstring_(self.grow(), value.as_ptr().cast(), value.len()) }
    }

    #[inline]
    pub fn push_copy(&mut self, slot: usize) {
        let index = self.index(slot);
        // SAFETY: `grow` makes room, and the index is checked.
        unsafe { ffi::lua_pushvalue(self.grow(), index) }
    }

    /// Pushes an empty table and returns its slot. The sizes are hints.
    #[inline]
    pub fn push_table(&mut self, elements: usize, fields: usize) -> usize {
        let hint = |count: usize| count.min(1 << 20) as c_int;
        // SAFETY: `grow` makes room, and tables of these sizes do not overflow.
        unsafe { ffi::lua_createtable(self.grow(), hint(elements), hint(fields)) };
        self.top
    }

    /// Pops `upvalues` values and pushes a function that holds them.
    pub fn push_closure(&mut self, native: Native, upvalues: u8) {
        let count = usize::from(upvalues) + 1;
        // SAFETY: `grow` makes room.
        unsafe { ffi::lua_pushlightuserdata(self.grow(), native as *mut c_void) };
        self.insert(self.top + 1 - count);
        self.shrink(count);
        // SAFETY: the upvalues are there, and the first is the one that the trampoline expects.
        unsafe { ffi::lua_pushcclosure(self.grow(), native::trampoline, count as c_int) }
    }

    /// Pushes an upvalue, counted from 1, of the running native function, and returns its slot.
    pub fn push_upvalue(&mut self, number: u8) -> usize {
        // SAFETY: `grow` makes room. An upvalue that does not exist reads as nil.
        unsafe { ffi::lua_pushvalue(self.grow(), ffi::lua_upvalueindex(c_int::from(number) + 1)) };
        self.top
    }

    /// Pops a value into an upvalue, counted from 1, of the running native function.
    pub fn set_upvalue(&mut self, number: u8) {
        let index = ffi::lua_upvalueindex(c_int::from(number) + 1);
        // SAFETY: an upvalue that does not exist has no type.
        assert!(number > 0 && unsafe { ffi::lua_type(self.thread, index) } != ffi::LUA_TNONE, "no such upvalue");
        // SAFETY: there is a value, and an upvalue that is not the trampoline's.
        unsafe { ffi::lua_replace(self.shrink(1), index) }
    }

    /// Whether the function on top has upvalues.
    pub fn has_upvalues(&mut self) -> bool {
        self.push_nil();
        self.pop(1);
        // SAFETY: there is room for one more value, which is pushed only if it exists, and popped again.
        unsafe {
            let has_first = !ffi::lua_getupvalue(self.thread, -1, 1).is_null();
            ffi::lua_settop(self.thread, self.top as c_int);
            has_first
        }
    }

    /// Pops a value into the registry.
    pub fn keep(&mut self) -> Ref {
        assert!(self.reserve(1), "the Lua stack is full");
        // SAFETY: `shrink` checks that there is a value, and there is a slot to work in.
        Ref(unsafe { ffi::luaL_ref(self.shrink(1), ffi::LUA_REGISTRYINDEX) })
    }

    /// Pushes a kept value and returns its slot.
    #[inline]
    pub fn push_kept(&mut self, value: &Ref) -> usize {
        // SAFETY: `grow` makes room. The registry holds only kept values, free-list links and stock libraries.
        unsafe { ffi::lua_rawgeti_(self.grow(), ffi::LUA_REGISTRYINDEX, value.0) };
        self.top
    }

    pub fn release(&mut self, value: Ref) {
        assert!(self.reserve(1), "the Lua stack is full");
        // SAFETY: there is a slot to work in.
        unsafe { ffi::luaL_unref(self.thread, ffi::LUA_REGISTRYINDEX, value.0) }
    }
}
