//! Any bytes are refused or are an expression of `ARGREP`, and quoted they are one that matches themselves.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_arrays::pattern::compile;

const MOST_BYTES: usize = 1 << 20;

fuzz_target!(|bytes: &[u8]| {
    let bytes = &bytes[..bytes.len().min(2048)];
    if let Ok(expression) = compile(bytes, bytes.len().is_multiple_of(2), MOST_BYTES) {
        expression.is_match(bytes);
    }
    if !bytes.contains(&b'\\') {
        assert!(compile(&[br"^\Q", bytes, br"\E$"].concat(), false, MOST_BYTES).unwrap().is_match(bytes));
    }
});
