//! A few arguments can ask for gigabytes, so a sketch asks before it allocates.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRoom {
    /// No value may be as large.
    TooLarge,
    OutOfMemory,
}

pub trait Room: Copy {
    /// Whether a value that has `held` bytes may take `more`.
    fn admits(self, held: usize, more: usize) -> Result<(), NoRoom>;
}

/// The most bytes that a value may have.
impl Room for usize {
    fn admits(self, held: usize, more: usize) -> Result<(), NoRoom> {
        held.checked_add(more).filter(|&bytes| bytes <= self).map(drop).ok_or(NoRoom::TooLarge)
    }
}
