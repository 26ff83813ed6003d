//! The longest common subsequence of two strings.

use ruddle_engine::prelude::*;
use ruddle_resp::Reply;
use ruddle_types::Str;

/// A stretch that both strings share: where it starts in each, and its length.
struct Match {
    starts: [usize; 2],
    len: usize,
}

/// The stretches of one longest common subsequence, last first.
///
/// The classic table is filled a row at a time. Walking back needs only one fact about each cell, whether the cell
/// above it is larger than the one to its left, so one bit is kept for each.
fn common_stretches(first: &[u8], second: &[u8]) -> Vec<Match> {
    let width = second.len();
    let mut go_up = vec![0u64; (first.len() * width).div_ceil(64)];
    let mut row = vec![0u32; width];
    for (i, &byte) in first.iter().enumerate() {
        let (mut left, mut diagonal) = (0, 0);
        for (j, (&other, cell)) in second.iter().zip(&mut row).enumerate() {
            let above = *cell;
            go_up[(i * width + j) / 64] |= u64::from(above > left) << ((i * width + j) % 64);
            left = if byte == other { diagonal + 1 } else { above.max(left) };
            (diagonal, *cell) = (above, left);
        }
    }
    let (mut matches, mut i, mut j) = (Vec::<Match>::new(), first.len(), width);
    while i > 0 && j > 0 {
        let cell = (i - 1) * width + j - 1;
        if first[i - 1] == second[j - 1] {
            match matches.last_mut() {
                Some(last) if last.starts == [i, j] => *last = Match { starts: [i - 1, j - 1], len: last.len + 1 },
                _ => matches.push(Match { starts: [i - 1, j - 1], len: 1 }),
            }
            (i, j) = (i - 1, j - 1);
        } else if go_up[cell / 64] >> (cell % 64) & 1 == 1 {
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
    let mut matches = common_stretches(first, second);
    let len = matches.iter().map(|stretch| stretch.len).sum();
    if indexes {
        matches.retain(|stretch| stretch.len >= shortest);
        write_indexes(cx.reply, &matches, len, with_lens);
    } else if only_len {
        cx.reply.count(len);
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
