//! Finding a command by its name, in upper or lower case, without a loop over its bytes.

/// The index is kept sparse, so that a lookup seldom probes twice.
const SLOTS: usize = 2048;

/// The bit that makes a letter lower case, in each byte.
const LOWER_CASE: u64 = u64::from_le_bytes([0x20; 8]);

#[derive(Clone, Copy, Default)]
struct Slot {
    ends: u64,
    /// The part of [`LOWER_CASE`] that falls on letters.
    letters: u64,
    /// It is 0 in a free slot.
    len: u32,
    index: u32,
}

pub(super) struct NameIndex(Box<[Slot; SLOTS]>);

/// The first and the last bytes of a name. With its length they make the whole of one that has up to eight.
#[inline(always)]
fn ends(name: &[u8]) -> u64 {
    if let (Some(&first), Some(&last)) = (name.first_chunk(), name.last_chunk()) {
        u64::from(u32::from_le_bytes(first)) | u64::from(u32::from_le_bytes(last)) << 32
    } else if let (Some(&first), Some(&last)) = (name.first_chunk(), name.last_chunk()) {
        u64::from(u16::from_le_bytes(first)) | u64::from(u16::from_le_bytes(last)) << 16
    } else {
        name.first().map_or(0, |&byte| byte.into())
    }
}

#[inline(always)]
fn first_slot(ends: u64) -> usize {
    ((ends | LOWER_CASE).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as usize
}

impl NameIndex {
    pub fn new() -> Self {
        Self(Box::new([Slot::default(); SLOTS]))
    }

    pub fn add(&mut self, name: &str, index: usize) {
        let [lower, upper] = [name.to_ascii_lowercase(), name.to_ascii_uppercase()].map(|name| ends(name.as_bytes()));
        let mut place = first_slot(lower);
        while self.0[place].len != 0 {
            place = (place + 1) % SLOTS;
        }
        self.0[place] = Slot { ends: lower, letters: lower ^ upper, len: name.len() as u32, index: index as u32 };
    }

    /// The index that the name was added with. `name_at` gives the name that an index was added with.
    #[inline(always)]
    pub fn find<'a>(&self, name: &[u8], name_at: impl Fn(usize) -> &'a str) -> Option<usize> {
        let ends = ends(name);
        let mut place = first_slot(ends);
        while self.0[place].len != 0 {
            let (slot, index) = (&self.0[place], self.0[place].index as usize);
            if ends | slot.letters == slot.ends
                && name.len() == slot.len as usize
                && (name.len() <= 8 || name.eq_ignore_ascii_case(name_at(index).as_bytes()))
            {
                return Some(index);
            }
            place = (place + 1) % SLOTS;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::NameIndex;

    const NAMES: [&str; 9] = ["x", "ab", "get", "gget", "VADD", "ts.add", "eval_ro", "json.set", "zrangebyscore"];

    #[test]
    fn a_name_is_found_in_any_case_and_with_no_other_change() {
        let mut index = NameIndex::new();
        for (number, name) in NAMES.iter().enumerate() {
            index.add(name, number);
        }
        let check = |name: &[u8]| {
            let expected = NAMES.iter().position(|known| name.eq_ignore_ascii_case(known.as_bytes()));
            assert_eq!(index.find(name, |number| NAMES[number]), expected, "{}", name.escape_ascii());
        };
        for name in NAMES.map(str::as_bytes) {
            check(&name.to_ascii_uppercase());
            check(&name.to_ascii_lowercase());
            for (place, byte) in (0..name.len()).flat_map(|place| (0..=u8::MAX).map(move |byte| (place, byte))) {
                check(&[&name[..place], &[byte], &name[place + 1..]].concat());
                check(&[&name[..place], &[byte], &name[place..]].concat());
                check(&name[..place]);
            }
        }
    }
}
