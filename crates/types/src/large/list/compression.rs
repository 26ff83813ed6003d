//! Compressing the inner blocks of a list, for `list-compress-depth`.
//!
//! Zstandard's fastest level codes bytes by their frequency too, which on a few kilobytes of text saves far more than
//! copies of earlier bytes alone.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use zstd::bulk::{Compressor, Decompressor};

/// A shorter chain gains next to nothing. A longer one is a single element, which would keep its shard locked for long.
const WORTHWHILE: RangeInclusive<usize> = 64..=1 << 20;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(1).expect("the level is valid"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// `None` unless it saves an eighth.
pub fn compress(chain: &[u8]) -> Option<Vec<u8>> {
    if !WORTHWHILE.contains(&chain.len()) {
        return None;
    }
    let compressed = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(chain)).ok()?;
    Some(compressed).filter(|compressed| compressed.len() <= chain.len() - chain.len() / 8)
}

pub fn decompress(compressed: &[u8], len: usize) -> Vec<u8> {
    let chain = DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(compressed, len));
    chain.expect("the bytes came from `compress`")
}
