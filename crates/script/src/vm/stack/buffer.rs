//! Strings that native functions build.

use std::mem;

use super::{Raised, Stack};
use crate::vm::shared::Memory;

/// Most strings are built without growing.
const FIRST_CAPACITY: usize = 128;

/// Bytes gathered by a native function, which count against the limit for as long as they are held.
pub(crate) struct Buffer<'a> {
    bytes: Vec<u8>,
    memory: &'a Memory,
}

impl Buffer<'_> {
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        self.take()
    }

    fn take(&mut self) -> Vec<u8> {
        self.memory.resize(self.bytes.len(), 0);
        mem::take(&mut self.bytes)
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        self.take();
    }
}

impl<'a> Stack<'a> {
    pub fn buffer(&self) -> Buffer<'a> {
        Buffer { bytes: Vec::with_capacity(FIRST_CAPACITY), memory: &self.shared.memory }
    }

    #[inline]
    pub fn append(&mut self, buffer: &mut Buffer<'_>, bytes: &[u8]) -> Result<(), Raised> {
        self.account_for(buffer, bytes.len())?;
        buffer.bytes.extend_from_slice(bytes);
        Ok(())
    }

    /// Appends the string in a slot.
    pub fn append_string(&mut self, buffer: &mut Buffer<'_>, slot: usize) -> Result<(), Raised> {
        self.account_for(buffer, self.bytes(slot).map_or(0, <[u8]>::len))?;
        buffer.bytes.extend_from_slice(self.bytes(slot).unwrap_or_default());
        Ok(())
    }

    #[inline]
    fn account_for(&mut self, buffer: &Buffer<'_>, len: usize) -> Result<(), Raised> {
        self.spend_on_bytes(len)?;
        self.ensure_room(len)?;
        buffer.memory.resize(0, len);
        Ok(())
    }
}
