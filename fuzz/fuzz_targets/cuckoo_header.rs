//! Any bytes are refused or begin with a header, which gives a filter that keeps its items among any other fingerprints.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_sketches::cuckoo::{Filter, Header, MOST_TABLES, Tag};

const HEADER_BYTES: usize = 38;
const MOST_BYTES: usize = 1 << 12;

fuzz_target!(|bytes: &[u8]| {
    let Some((encoded, chunk)) = bytes.split_at_checked(HEADER_BYTES) else { return };
    let Some(header) = Header::decode(encoded) else { return };
    assert_eq!(header.encode(), encoded);
    let Ok(mut filter) = Filter::blank(&header, MOST_BYTES) else { return };
    filter.write(0, chunk);
    let mut tags: Vec<_> = bytes.chunks(4).take(20).map(Tag::of).collect();
    tags.retain(|&tag| filter.insert(tag, MOST_TABLES, MOST_BYTES).is_ok());
    filter.compact();
    assert!(tags.iter().all(|&tag| filter.remove(tag)));
});
