//! Compiling and calling Lua code, and steering its collector.

use std::ffi::{CStr, c_int};
use std::mem;

use mlua_sys as ffi;

use super::{Raised, Stack};

/// The longest source that is compiled. Lua's lexer counts in `int`s.
const MAX_SOURCE_LEN: usize = 512 << 20;

#[derive(Clone, Copy)]
pub(crate) enum StockLibrary {
    Base,
    Table,
    String,
    Math,
    Os,
}

/// A function on the call stack.
pub(crate) struct Frame {
    /// The name that it was called by.
    pub name: Option<String>,
    pub is_method: bool,
    pub is_native: bool,
    pub source: String,
    /// The form of `source` that starts an error message.
    pub short_source: String,
    /// -1 if there is none.
    pub line: i32,
}

impl Stack<'_> {
    /// Adds a library to the globals.
    pub fn open(&mut self, library: StockLibrary) -> Result<(), Raised> {
        let open = match library {
            StockLibrary::Base => ffi::luaopen_base,
            StockLibrary::Table => ffi::luaopen_table,
            StockLibrary::String => ffi::luaopen_string,
            StockLibrary::Math => ffi::luaopen_math,
            StockLibrary::Os => ffi::luaopen_os,
        };
        // SAFETY: `grow` makes room.
        unsafe { ffi::lua_pushcclosure(self.grow(), open, 0) };
        self.call(0, Some(0), None)
    }

    /// Pops `arguments` values and the function under them, calls it, and pushes `results` values (`None`: all).
    /// On an error, pushes what the function in the slot `handler` makes of it.
    #[inline]
    pub fn call(&mut self, arguments: usize, results: Option<u8>, handler: Option<usize>) -> Result<(), Raised> {
        assert!(self.cursor == 0, "called Lua during a walk");
        self.shrink(arguments + 1);
        assert!(usize::from(results.unwrap_or(0)) <= self.capacity - self.top, "no room for the results");
        let handler = handler.map_or(0, |slot| self.index(slot));
        let results = results.map_or(ffi::LUA_MULTRET, c_int::from);
        self.shared.memory.enforce(true);
        // SAFETY: the function and its arguments are there, the results fit, and the call is protected.
        let status = unsafe {
            let status = ffi::lua_pcall(self.thread, arguments as c_int, results, handler);
            self.top = ffi::lua_gettop(self.thread) as usize;
            status
        };
        self.shared.memory.enforce(false);
        self.capacity = self.capacity.max(self.top);
        if status == ffi::LUA_OK { Ok(()) } else { Err(Raised) }
    }

    /// Pushes the function that `source` compiles to, or else the message. Never takes bytecode.
    pub fn compile(&mut self, source: &[u8], name: &CStr) -> Result<(), Raised> {
        if source.len() > MAX_SOURCE_LEN {
            self.push_bytes(b"chunk is larger than 512 MB");
            return Err(Raised);
        }
        // Lua knows bytecode by its first byte. After a space, that byte is a syntax error like any other.
        let source = if source.first() == ffi::LUA_SIGNATURE.first() { b" \x1b" } else { source };
        let memory = &self.shared.memory;
        let used_before = memory.used();
        let thread = self.grow();
        // SAFETY: `grow` made room, and loading is protected. The parser does not anchor the chunk's name, so the
        // collector must stand still meanwhile. Its step afterwards restarts it and makes up for the pause.
        unsafe {
            ffi::lua_gc(thread, ffi::LUA_GCSTOP, 0);
            memory.enforce(true);
            let status = ffi::luaL_loadbuffer(thread, source.as_ptr().cast(), source.len(), name.as_ptr());
            memory.enforce(false);
            ffi::lua_gc(thread, ffi::LUA_GCSTEP, (memory.used().saturating_sub(used_before) >> 10) as c_int);
            if status == ffi::LUA_OK { Ok(()) } else { Err(Raised) }
        }
    }

    pub fn collect_garbage(&mut self) {
        // SAFETY: there are no finalizers to raise an error.
        unsafe { ffi::lua_gc(self.thread, ffi::LUA_GCCOLLECT, 0) };
        self.shared.memory.note_collection();
    }

    /// Undoes what a script can do with `collectgarbage`.
    pub fn reset_collector(&mut self) {
        // SAFETY: these only set fields.
        unsafe {
            ffi::lua_gc(self.thread, ffi::LUA_GCSETPAUSE, 200);
            ffi::lua_gc(self.thread, ffi::LUA_GCSETSTEPMUL, 200);
            ffi::lua_gc(self.thread, ffi::LUA_GCRESTART, 0);
        }
    }

    /// The function `level` calls up from the running one.
    pub fn frame(&self, level: u8) -> Option<Frame> {
        // SAFETY: all zeroes is a valid record. Lua fills it with null or with C strings that live as long as the
        // frame, and these options push nothing.
        unsafe {
            let mut info: ffi::lua_Debug = mem::zeroed();
            if ffi::lua_getstack(self.thread, level.into(), &raw mut info) == 0 {
                return None;
            }
            ffi::lua_getinfo(self.thread, c"nSl".as_ptr(), &raw mut info);
            let text = |start| CStr::from_ptr(start).to_string_lossy().into_owned();
            Some(Frame {
                name: (!info.name.is_null()).then(|| text(info.name)),
                is_method: CStr::from_ptr(info.namewhat) == c"method",
                is_native: CStr::from_ptr(info.what) == c"C",
                source: text(info.source),
                short_source: text(info.short_src.as_ptr()),
                line: info.currentline,
            })
        }
    }
}
