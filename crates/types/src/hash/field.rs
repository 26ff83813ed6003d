//! A field of a packed hash.
//!
//! ```text
//! | deadline or 0: varint, in a timed hash | name length: varint | name | value length: varint | value |
//! ```

use crate::UnixMs;
use crate::large::hash_field::Field;
use crate::packed::{Varint, take_item};

/// The variant of a packed hash: whether its fields have room for a deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    Plain,
    Timed,
}

/// Any moment from 1971 to 2109 takes six bytes. Knowing that, a search passes a field without a loop.
#[inline]
fn take_deadline(bytes: &mut &[u8]) -> u64 {
    match bytes.first_chunk().map(|word| u64::from_le_bytes(*word)) {
        Some(word) if word & 0x8080_8080_8080 == 0x0080_8080_8080 => {
            *bytes = &bytes[6..];
            (0..6).fold(0, |deadline, place| deadline | word >> place & 0x7f << (7 * place))
        }
        _ => Varint::take(bytes),
    }
}

#[inline]
pub(super) fn pack_deadline(deadline: Option<UnixMs>) -> Varint {
    Varint::new(deadline.map_or(0, |deadline| deadline.0.max(1) as u64))
}

impl<'a> Field<'a> {
    /// Takes a packed field off the front of `bytes`.
    #[inline(always)]
    pub(super) fn take(bytes: &mut &'a [u8], layout: Layout) -> Self {
        let deadline = if layout == Layout::Timed { take_deadline(bytes) } else { 0 };
        let (name, value) = (take_item(bytes), take_item(bytes));
        Self { name, value, deadline: (deadline != 0).then_some(UnixMs(deadline as i64)) }
    }

    /// Hands over the parts of the packed field.
    #[inline]
    pub(super) fn pack(&self, layout: Layout, write: impl FnOnce(&[&[u8]])) {
        let deadline = pack_deadline(self.deadline);
        let parts = [&deadline, &Varint::len_of(self.name), self.name, &Varint::len_of(self.value), self.value];
        write(if layout == Layout::Timed { &parts } else { &parts[1..] });
    }

    /// Packed fields are ordered by this, so those that expire come first.
    pub(super) fn rank(&self) -> UnixMs {
        self.deadline.unwrap_or(UnixMs::MAX)
    }
}
