//! `ARINFO`. Redis stores an array in slices of equal ranges of indexes, and the figures describe it as if cut so.

use ruddle_engine::prelude::*;
use ruddle_text::DoubleText;

use super::reply_index;
use crate::array::{Array, Elements, LAST_INDEX};

#[derive(Default)]
struct Slices {
    sparse: u64,
    dense: u64,
    sparse_elements: u64,
    /// The indexes from the first to the last element of each dense slice.
    dense_indexes: u64,
}

impl Slices {
    /// It looks at the start and the end of each slice that has elements.
    fn of(array: &Elements, size: u64, most_sparse: u64) -> Self {
        let (mut slices, mut next) = (Self::default(), Some(0));
        while let Some((first, _)) = next.and_then(|start| array.ascending(start..=LAST_INDEX).next()) {
            let slice = first..=first | (size - 1);
            let count = array.ascending(slice.clone()).take(most_sparse as usize + 1).count() as u64;
            next = slice.end().checked_add(1);
            if count <= most_sparse {
                slices.sparse += 1;
                slices.sparse_elements += count;
            } else {
                slices.dense += 1;
                slices.dense_indexes += array.descending(slice).next().map_or(0, |(last, _)| last - first + 1);
            }
        }
        slices
    }
}

pub fn info(cx: &mut Context, args: Args) -> Result {
    let is_full = match args[2..] {
        [] => false,
        [option] if option.is("FULL") => true,
        _ => return Err(Error::SYNTAX),
    };
    let (array, slice_size) =
        (cx.db.read::<Array>(args[1])?.ok_or(Error::NO_SUCH_KEY)?, cx.settings.array_slice_size.0);
    let (slices, count) = (Slices::of(array, slice_size, cx.settings.array_sparse_kmax), array.count() as u64);
    let counts = [
        ("count", count),
        ("len", array.extent()),
        ("next-insert-index", if array.cursor > LAST_INDEX { 0 } else { array.cursor }),
        ("slices", slices.sparse + slices.dense),
        ("directory-size", array.block_count() as u64),
        ("super-dir-entries", 0),
        ("slice-size", slice_size),
        ("dense-slices", slices.dense),
        ("sparse-slices", slices.sparse),
    ];
    let means = [
        ("avg-dense-size", slices.dense_indexes, slices.dense),
        ("avg-dense-fill", count - slices.sparse_elements, slices.dense_indexes),
        ("avg-sparse-size", slices.sparse_elements, slices.sparse),
    ];
    let (counts, means) = if is_full { (&counts[..], &means[..]) } else { (&counts[..7], &[][..]) };
    cx.reply.map(counts.len() + means.len());
    for &(name, number) in counts {
        cx.reply.bulk(name);
        reply_index(cx.reply, number);
    }
    for &(name, sum, divisor) in means {
        cx.reply.bulk(name);
        cx.reply.double(DoubleText::new(sum as f64 / divisor.max(1) as f64).as_bytes());
    }
    Ok(())
}
