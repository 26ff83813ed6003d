//! That a term occurs in a document, in one word.

use crate::FieldMask;

/// The numbers of documents start at 1. Those of removed documents are used again.
pub type DocId = u32;

const POSITION_BITS: u32 = 24;
const LAST_POSITION: u32 = (1 << POSITION_BITS) - 1;
const REPEATED: u32 = 1 << 31;
const PAIRED: u32 = 1 << (POSITION_BITS - 1);
const PAIRED_BITS: u32 = 11;

/// Where a word stands: the slot of its text field in 7 bits, and its position in the document in 24.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(pub(super) u32);

impl Place {
    /// All words beyond the 16 millionth share a position.
    #[inline]
    pub fn new(slot: u8, position: u32) -> Self {
        Self(u32::from(slot) << POSITION_BITS | position.min(LAST_POSITION))
    }

    #[inline]
    pub fn slot(self) -> usize {
        (self.0 >> POSITION_BITS) as usize & 127
    }

    #[inline]
    pub fn position(self) -> u32 {
        self.0 & LAST_POSITION
    }

    #[inline]
    pub fn is_in(self, fields: FieldMask) -> bool {
        fields >> self.slot() & 1 != 0
    }
}

/// Most terms occur once or twice in a document, and then the posting has all that there is to know. The places of the others
/// are kept with the document.
#[derive(Clone, Copy)]
pub struct Posting {
    pub doc: DocId,
    /// A [`Place`], or with [`REPEATED`] a slot and a count in the same bits. That count is 0 if the slots differ.
    /// With [`PAIRED`] too, two early positions stand in its place.
    detail: u32,
}

pub enum Occurrences {
    Once(Place),
    Twice(Place, Place),
    InOneField { slot: usize, count: u32 },
    InSeveralFields,
}

impl Posting {
    pub fn new(doc: DocId, first: Place, last: Place, count: usize) -> Self {
        let detail = match count {
            1 => first.0,
            _ if first.slot() != last.slot() => REPEATED,
            2 if last.position() < 1 << PAIRED_BITS => REPEATED | PAIRED | first.0 | last.position() << PAIRED_BITS,
            _ => REPEATED | Place::new(first.slot() as u8, count.min(PAIRED as usize - 1) as u32).0,
        };
        Self { doc, detail }
    }

    #[inline(always)]
    pub fn occurrences(self) -> Occurrences {
        let place = Place(self.detail);
        match self.detail {
            ..REPEATED => Occurrences::Once(place),
            REPEATED => Occurrences::InSeveralFields,
            detail if detail & PAIRED != 0 => {
                let at = |shift: u32| Place::new(place.slot() as u8, (detail >> shift) % (1 << PAIRED_BITS));
                Occurrences::Twice(at(0), at(PAIRED_BITS))
            }
            _ => Occurrences::InOneField { slot: place.slot(), count: place.position() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_places_are_kept_only_while_they_fit() {
        let occurrences = |last| Posting::new(1, Place::new(127, 2046), Place::new(127, last), 2).occurrences();
        assert!(
            matches!(occurrences(2047), Occurrences::Twice(first, last) if (first, last) == (Place::new(127, 2046), Place::new(127, 2047)))
        );
        assert!(matches!(occurrences(2048), Occurrences::InOneField { slot: 127, count: 2 }));
    }
}
