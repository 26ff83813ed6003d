//! Any bytes are refused or are a header, which reads back the same and gives a filter that keeps its items.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_sketches::bloom::{Filter, Header};

const MOST_BYTES: usize = 1 << 20;

fuzz_target!(|bytes: &[u8]| {
    let Some(header) = Header::decode(bytes) else { return };
    assert_eq!(Header::decode(&header.encode()).unwrap().encode(), header.encode());
    let Ok(mut filter) = Filter::blank(&header, MOST_BYTES) else { return };
    for item in bytes.chunks(4).take(20) {
        assert!(filter.add(item, MOST_BYTES).is_err() || filter.contains(item));
    }
    assert!(Header::decode(&filter.header().encode()).is_some());
});
