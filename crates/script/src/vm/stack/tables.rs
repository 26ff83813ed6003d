//! Tables, read and written raw, and their metatables.

use std::ffi::c_int;
use std::mem;

use mlua_sys as ffi;

use super::{Raised, Stack, Type};

impl Stack<'_> {
    /// What `#` gives for a table.
    pub fn len(&self, table: usize) -> usize {
        // SAFETY: the index is checked.
        unsafe { ffi::lua_objlen(self.thread, self.table_index(table)) }
    }

    /// Replaces the key on top with its value.
    #[inline]
    pub fn get(&mut self, table: usize) {
        let index = self.table_index(table);
        self.shrink(1);
        // SAFETY: the slot holds a table, and there is a key.
        unsafe { ffi::lua_rawget_(self.grow(), index) }
    }

    #[inline]
    pub fn push_element(&mut self, table: usize, position: i32) {
        let index = self.table_index(table);
        // SAFETY: `grow` makes room, and the slot holds a table.
        unsafe { ffi::lua_rawgeti_(self.grow(), index, position) }
    }

    /// Pops a value and, under it, a key, and stores them.
    #[inline]
    pub fn set(&mut self, table: usize) -> Result<(), Raised> {
        let index = self.writable_index(table);
        match self.type_of(self.top - 1) {
            Type::Nil => return Err(self.fail_bare("table index is nil")),
            Type::Number if self.number(self.top - 1).is_some_and(f64::is_nan) => {
                return Err(self.fail_bare("table index is NaN"));
            }
            _ => {}
        }
        // SAFETY: the slot holds a table, and the key is one that Lua accepts.
        unsafe { ffi::lua_rawset(self.shrink(2), index) };
        Ok(())
    }

    /// Pops a value and stores it.
    #[inline]
    pub fn set_field(&mut self, table: usize, name: &str) {
        let index = self.writable_index(table);
        self.push_bytes(name.as_bytes());
        // SAFETY: the slot holds a table, and `shrink` checks that the value and the key are free to go.
        unsafe {
            ffi::lua_insert(self.shrink(2), -2);
            ffi::lua_rawset(self.thread, index);
        }
    }

    /// Pops a value and stores it.
    #[inline]
    pub fn set_element(&mut self, table: usize, position: usize) {
        let index = self.writable_index(table);
        // SAFETY: the slot holds a table, and there is a value.
        unsafe { ffi::lua_rawseti_(self.shrink(1), index, position as c_int) }
    }

    /// Pushes `{tag = text}`. No walk can be in a new table, so this may build an error in the middle of one.
    #[inline]
    pub fn push_tagged(&mut self, tag: &str, text: &[u8]) -> usize {
        let table = self.push_table(0, 1);
        self.push_bytes(tag.as_bytes());
        self.push_bytes(text);
        // SAFETY: the slot holds a table, and the key is a string.
        unsafe { ffi::lua_rawset(self.shrink(2), table as c_int) };
        table
    }

    /// `lua_next` raises if its key has left the table, so nothing may change a table during a walk.
    #[inline]
    fn writable_index(&self, table: usize) -> c_int {
        assert!(self.cursor == 0, "changed a table during a walk");
        self.table_index(table)
    }

    /// Calls `visit` with the slots of each key and value, which it must not pin. It may leave values above them.
    pub fn for_each<E>(
        &mut self,
        table: usize,
        mut visit: impl FnMut(&mut Self, usize, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let index = self.table_index(table);
        assert!(self.reserve(2), "the Lua stack is full");
        self.push_nil();
        let key = self.top;
        // SAFETY: there is room for a value, and the key is nil or, untouched, the last that the table gave.
        while unsafe { ffi::lua_next(self.shrink(1), index) } != 0 {
            self.top += 2;
            let outer = mem::replace(&mut self.cursor, key);
            let visited = visit(self, key, key + 1);
            self.cursor = outer;
            visited?;
            self.pop(self.top - key);
        }
        Ok(())
    }

    /// Pushes the real metatable of a value, if it has one.
    pub fn push_metatable(&mut self, slot: usize) -> bool {
        let index = self.index(slot);
        // SAFETY: `grow` makes room, and the index is checked.
        let found = unsafe { ffi::lua_getmetatable(self.grow(), index) } != 0;
        if !found {
            self.top -= 1;
        }
        found
    }

    /// Pops a table and makes it the metatable of another.
    pub fn set_metatable(&mut self, table: usize) {
        let index = self.table_index(table);
        self.table_index(self.top);
        // SAFETY: both are tables.
        unsafe { ffi::lua_setmetatable(self.shrink(1), index) };
    }

    pub fn push_globals(&mut self) -> usize {
        // SAFETY: `grow` makes room.
        unsafe { ffi::lua_pushvalue(self.grow(), ffi::LUA_GLOBALSINDEX) };
        self.top
    }

    /// Pops a table and makes it the environment of the chunks that are compiled from now on.
    pub fn set_globals(&mut self) {
        self.table_index(self.top);
        // SAFETY: the value is a table.
        unsafe { ffi::lua_replace(self.shrink(1), ffi::LUA_GLOBALSINDEX) }
    }
}
