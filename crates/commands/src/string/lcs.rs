//! The longest common subsequence of two strings.

use ruddle_engine::prelude::*;
use ruddle_resp::Reply;
use ruddle_types::Str;

/// A stretch that both strings share: where it starts in each, and its length.
struct Match {
    starts: [usize; 2],
    len: usize,
}

/// Visits the classic table of lengths, which has a row for each byte of `first` and a column for each of `second`.
/// Returns its last row.
///
/// A cell is equal to the one on its left or one more, so it is kept as one bit, which is set if they are equal. One
/// addition then gives 64 cells of the next row, by the bit-vector method of Crochemore and others.
fn for_each_row(first: &[u8], second: &[u8], mut visit: impl FnMut(&[u64])) -> Vec<u64> {
    // Each different byte of `first` has a mask of where it is in `second`. Mask 0 is for all other bytes.
    let (mut mask_of, mut mask_count) = ([0u16; 256], 1);
    for &byte in first {
        if mask_of[usize::from(byte)] == 0 {
            mask_of[usize::from(byte)] = mask_count;
            mask_count += 1;
        }
    }
    let words = second.len().div_ceil(64);
    let start_of = |byte: u8| usize::from(mask_of[usize::from(byte)]) * words;
    let mut masks = vec![0u64; usize::from(mask_count) * words];
    for (column, &byte) in second.iter().enumerate() {
        masks[start_of(byte) + column / 64] |= 1 << (column % 64);
    }
    let mut row = vec![u64::MAX; words];
    for &byte in first {
        let mut carry = false;
        for (word, &mask) in row.iter_mut().zip(&masks[start_of(byte)..]) {
            let sum;
            (sum, carry) = word.carrying_add(*word & mask, carry);
            *word = sum | (*word & !mask);
        }
        visit(&row);
    }
    row
}

fn common_len(first: &[u8], second: &[u8]) -> usize {
    for_each_row(first, second, |_| {}).iter().map(|word| word.count_zeros() as usize).sum()
}

/// All rows of the table.
struct Lengths {
    bits: Vec<u8>,
    row_len: usize,
}

impl Lengths {
    fn new(first: &[u8], second: &[u8]) -> Self {
        let row_len = second.len().div_ceil(8);
        let mut bits = Vec::with_capacity(first.len() * row_len + 8);
        for_each_row(first, second, |row| {
            let end = bits.len() + row_len;
            bits.extend(row.iter().flat_map(|word| word.to_le_bytes()));
            bits.truncate(end);
        });
        Self { bits, row_len }
    }

    fn exceeds_left(&self, row: usize, column: usize) -> bool {
        self.bits[row * self.row_len + column / 8] >> (column % 8) & 1 == 0
    }
}

/// The stretches of one longest common subsequence, last first.
fn common_stretches(first: &[u8], second: &[u8]) -> Vec<Match> {
    let lengths = Lengths::new(first, second);
    let (mut matches, mut i, mut j) = (Vec::<Match>::new(), first.len(), second.len());
    while i > 0 && j > 0 {
        if first[i - 1] == second[j - 1] {
            match matches.last_mut() {
                Some(last) if last.starts == [i, j] => *last = Match { starts: [i - 1, j - 1], len: last.len + 1 },
                _ => matches.push(Match { starts: [i - 1, j - 1], len: 1 }),
            }
            (i, j) = (i - 1, j - 1);
        } else if lengths.exceeds_left(i - 1, j - 1) {
            i -= 1;
        } else {
            j -= 1;
        }
    }
    matches
}

pub fn lcs(cx: &mut Context, args: Args) -> Result {
    let strings = cx.db.read_all::<Str>(&args[1..3]);
    let strings = strings.map_err(|_| Error::new("ERR The specified keys must contain string values"))?;
    let [first, second] = [0, 1].map(|index| strings[index].map_or(&[][..], Str::bytes));
    let (mut only_len, mut indexes, mut with_lens, mut shortest) = (false, false, false, 0);
    let mut options = Options(&args[3..]);
    while let Some(keyword) = options.keyword() {
        match &*keyword {
            b"LEN" => only_len = true,
            b"IDX" => indexes = true,
            b"WITHMATCHLEN" => with_lens = true,
            b"MINMATCHLEN" => shortest = options.value()?.integer()?.max(0) as usize,
            _ => return Err(Error::SYNTAX),
        }
    }
    if only_len && indexes {
        return Err(Error::new("ERR If you want both the length and indexes, please just use IDX."));
    }
    // Redis's bound on its table also bounds our time.
    if (first.len() + 1).saturating_mul(second.len() + 1) > cx.settings.proto_max_bulk_len / 4 {
        return Err(Error::new("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len"));
    }
    if only_len {
        cx.reply.count(common_len(first, second));
        return Ok(());
    }
    let mut matches = common_stretches(first, second);
    if indexes {
        let len = matches.iter().map(|stretch| stretch.len).sum();
        matches.retain(|stretch| stretch.len >= shortest);
        write_indexes(cx.reply, &matches, len, with_lens);
    } else {
        let stretches = matches.iter().rev().flat_map(|stretch| &first[stretch.starts[0]..][..stretch.len]);
        cx.reply.bulk(stretches.copied().collect::<Vec<u8>>());
    }
    Ok(())
}

fn write_indexes(reply: &mut Reply, matches: &[Match], len: usize, with_lens: bool) {
    reply.map(2);
    reply.bulk("matches");
    reply.array(matches.len());
    for stretch in matches {
        reply.array(2 + usize::from(with_lens));
        for start in stretch.starts {
            reply.array(2);
            reply.count(start);
            reply.count(start + stretch.len - 1);
        }
        if with_lens {
            reply.count(stretch.len);
        }
    }
    reply.bulk("len");
    reply.count(len);
}

#[cfg(test)]
mod tests {
    use super::{Lengths, common_len};

    #[test]
    fn the_bits_are_the_steps_of_the_plain_table() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let letters = random.u8(1..=u8::MAX) >> random.u8(..8);
            let [first, second] =
                [(); 2].map(|()| Vec::from_iter((0..random.usize(..200)).map(|_| random.u8(..=letters))));
            let (lengths, mut above) = (Lengths::new(&first, &second), vec![0; second.len() + 1]);
            for (i, byte) in first.iter().enumerate() {
                let mut row = vec![0];
                for (j, other) in second.iter().enumerate() {
                    row.push(if byte == other { above[j] + 1 } else { above[j + 1].max(row[j]) });
                    assert_eq!(lengths.exceeds_left(i, j), row[j + 1] > row[j]);
                }
                above = row;
            }
            assert_eq!(common_len(&first, &second), above[second.len()]);
        }
    }
}
