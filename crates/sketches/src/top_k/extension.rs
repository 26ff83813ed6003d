//! What the rest of the server needs of a list.
//!
//! ```text
//! stored: k, width, depth, decay, the buckets as one string, the heap as one string, each place's item and a NUL
//! bucket: | fingerprint: 4 | count: 4 |                                                  little-endian
//! place:  | fingerprint: 4 | item's length: 4 | unused: 8 | count: 4 | padding: 4 |
//! ```
//!
//! Redis has no field for the number of draws, and ignores the padding. So that of the first place carries it.

use ruddle_heap::{Moves, Relocate};
use ruddle_types::excerpt::{Excerpt, cell, table};
use ruddle_types::extension::{Damaged, Extension, FieldReader, FieldWriter, Format};

use super::{Bucket, Leader, Ranking, fingerprint, item_size, stored};
use crate::blocks::{Blocks, relocate_part};
use crate::count_min::Grid;
use crate::fields::{Digester, redis_format};

const FORMAT: Format = redis_format(b"TopK-TYPE", 0);

const DAMAGED: Damaged = Damaged("a top-k list is damaged");

const BUCKET_BYTES: usize = 8;
const PLACE_BYTES: usize = 24;
const DRAWS_OFFSET: usize = 20;

fn word(bytes: &[u8], offset: usize) -> u32 {
    u32::from_le_bytes(bytes[offset..][..4].try_into().expect("four bytes"))
}

fn load_buckets(grid: Grid, bytes: &[u8]) -> Option<Blocks<Bucket>> {
    let buckets = bytes.as_chunks::<BUCKET_BYTES>().0;
    let bucket = |cell: usize| Bucket { fingerprint: word(&buckets[cell], 0), count: word(&buckets[cell], 4) };
    (grid.bytes(BUCKET_BYTES) == Some(bytes.len())).then(|| Blocks::from_fn(buckets.len(), bucket))
}

/// The places without their items, and the number of draws.
fn load_heap(k: u64, bytes: &[u8]) -> Option<(Blocks<Leader>, u32)> {
    let (places @ [first, ..], []) = bytes.as_chunks::<PLACE_BYTES>() else { return None };
    let leader = |at: usize| Leader { fingerprint: word(&places[at], 0), count: word(&places[at], 16), item: None };
    (places.len() as u64 == k).then(|| (Blocks::from_fn(places.len(), leader), word(first, DRAWS_OFFSET)))
}

fn encode_bucket(bucket: &Bucket) -> [u8; BUCKET_BYTES] {
    (u64::from(bucket.count) << 32 | u64::from(bucket.fingerprint)).to_le_bytes()
}

fn encode_place(leader: &Leader) -> [u8; PLACE_BYTES] {
    let len = leader.item.as_ref().map_or(0, |item| item.len() as u32);
    let words = [leader.fingerprint, len, 0, 0, leader.count, 0].map(u32::to_le_bytes);
    words.as_flattened().try_into().expect("six words")
}

impl Extension for Ranking {
    const NAME: &str = "TopK-TYPE";
    const PLURAL: &str = "top-k lists";
    const READ_REQUEST: (&str, &[&str]) = ("topk.list", &["WITHCOUNT"]);
    const FORMATS: &[Format] = &[FORMAT];

    fn load(_format: Format, fields: &mut dyn FieldReader) -> Result<Self, Damaged> {
        let k = fields.unsigned()?;
        let grid = Grid { width: fields.unsigned()? as usize, depth: fields.unsigned()? as usize };
        let decay = Some(fields.double()?).filter(|&decay| 0.0 < decay && decay <= 1.0).ok_or(DAMAGED)?;
        let buckets = load_buckets(grid, fields.string()?).ok_or(DAMAGED)?;
        let (mut leaders, draws) = load_heap(k, fields.string()?).ok_or(DAMAGED)?;
        let mut item_bytes = 0;
        for place in 0..leaders.len() {
            let item = fields.string()?.strip_suffix(&[0]).ok_or(DAMAGED)?;
            if !item.is_empty() || leaders[place].fingerprint == fingerprint(item) {
                leaders[place].item = Some(stored(item));
                item_bytes += item_size(item);
            }
        }
        Ok(Self { grid, decay, draws, buckets, leaders, item_bytes })
    }

    fn format(&self) -> Format {
        FORMAT
    }

    fn save(&self, fields: &mut dyn FieldWriter) {
        for number in [self.k(), self.grid.width, self.grid.depth] {
            fields.unsigned(number as u64);
        }
        fields.double(self.decay);
        fields.long_string(self.buckets.len() * BUCKET_BYTES, &|range| self.buckets.encode(range, encode_bucket));
        fields.long_string(self.k() * PLACE_BYTES, &|range| {
            let mut bytes = self.leaders.encode(range.clone(), encode_place);
            for (offset, byte) in (DRAWS_OFFSET..).zip(self.draws.to_le_bytes()) {
                if range.contains(&offset) {
                    bytes[offset - range.start] = byte;
                }
            }
            bytes
        });
        for leader in self.leaders.iter() {
            fields.string(&[leader.item.as_deref().unwrap_or_default(), &[0]].concat());
        }
    }

    fn share(&self) -> Self {
        self.clone()
    }

    fn unshare(&mut self) {
        self.buckets.unshare();
        for place in 0..self.k() {
            if let Some(item) = &mut self.leaders[place].item {
                item.make_mut();
            }
        }
    }

    fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        relocate_part(part, 2, |array, block| {
            if array == 0 {
                return self.buckets.relocate(block, moves);
            }
            for item in self.leaders.own_block(block).into_iter().flatten().filter_map(|leader| leader.item.as_mut()) {
                item.relocate(moves);
            }
            self.leaders.relocate(block, moves)
        })
    }

    fn heap_size(&self, _samples: usize) -> usize {
        self.buckets.heap_size() + self.leaders.heap_size() + self.item_bytes
    }

    fn free_effort(&self) -> usize {
        self.buckets.block_count() + self.k()
    }

    fn is_exhausted(&self) -> bool {
        false
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn digest(&self, add: &mut dyn FnMut(&[&[u8]])) {
        self.save(&mut Digester::new(add));
    }

    fn length(&self) -> usize {
        self.leaders.iter().filter(|leader| leader.count > 0).count()
    }

    fn excerpt(&self) -> Excerpt {
        table(&["item", "count"], self.list().into_iter().map(|(item, count)| [cell(item), cell(count.to_string())]))
    }
}
