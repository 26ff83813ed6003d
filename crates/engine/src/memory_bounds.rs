//! How much memory the server may take, as far as its surroundings say.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use ruddle_config::{ByteShare, Settings};

/// What the server around the engine has last found. All figures are 0 where there is none.
#[derive(Default)]
pub struct MemoryBounds {
    machine: AtomicUsize,
    container: AtomicUsize,
    container_room: AtomicUsize,
    /// Whether the data is close enough to the container's room for each write to be checked.
    pub(crate) is_near: AtomicBool,
}

impl MemoryBounds {
    /// `room` is what the data may take of the container's `limit`.
    pub fn set(&self, machine: usize, limit: usize, room: usize) {
        self.machine.store(machine, Relaxed);
        self.container.store(limit, Relaxed);
        self.container_room.store(room, Relaxed);
    }

    pub fn machine(&self) -> usize {
        self.machine.load(Relaxed)
    }

    /// The memory limit of the container.
    pub fn container(&self) -> usize {
        self.container.load(Relaxed)
    }

    /// What the data may take in the container. It takes the place of `maxmemory` while that is 0.
    #[inline]
    pub fn container_room(&self) -> usize {
        self.container_room.load(Relaxed)
    }

    /// `maxmemory` in bytes.
    #[inline]
    pub fn maxmemory(&self, settings: &Settings) -> usize {
        match settings.maxmemory {
            ByteShare::Bytes(bytes) => bytes,
            ByteShare::Percent(percent) => match self.container() {
                0 => self.machine.load(Relaxed) / 100 * percent,
                container => container / 100 * percent,
            },
        }
    }
}
