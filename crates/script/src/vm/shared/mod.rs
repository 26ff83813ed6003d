//! The Rust side of an interpreter, below its stacks.

mod memory;
mod state;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::ptr::NonNull;

use mlua_sys as ffi;

use crate::host::Host;
pub(super) use memory::Memory;
pub use state::Function;
pub(crate) use state::{Location, State};

/// Units of work between two ticks of the host. One unit is about one Lua instruction.
pub(super) const TICK_INTERVAL: usize = 1000;

/// A value kept alive in the registry until it is released.
#[derive(Debug)]
pub(crate) struct Ref(pub(super) c_int);

/// What every thread of one interpreter can reach, through the allocator's user pointer.
pub(super) struct Shared {
    pub memory: Memory,
    pub main_thread: Cell<*mut ffi::lua_State>,
    /// Set for the length of `Vm::enter`, which holds the borrow that it came from.
    pub host: Cell<Option<NonNull<dyn Host>>>,
    /// Work that native functions may still do before the next tick.
    pub budget: Cell<usize>,
    pub killed: Cell<bool>,
    /// A panic caught on its way into C, to be resumed once Lua has unwound.
    pub panic: Cell<Option<Box<dyn Any + Send>>>,
    pub state: RefCell<State>,
}
