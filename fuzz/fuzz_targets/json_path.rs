//! Any bytes are refused or are a path, whose walk over a document ends and agrees with its first match.
//!
//! The first line of the input is the path, and the rest the document.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_json::{Document, Path};

const SAMPLE: &str = r#"{"a":{"a":1,"b":[0.5,"a",null]},"b":[{"a":"^a"},{"b":true},[[2]]],"":-3}"#;

fuzz_target!(|input: &[u8]| {
    let (text, json) = input.split_at(input.iter().position(|&byte| byte == b'\n').unwrap_or(input.len()));
    let json = String::from_utf8_lossy(json);
    let path = Path::compile(text);
    assert_eq!(path.as_ref().err(), Path::parse(text).as_ref().err());
    let Ok(path) = path else { return };
    let document: Document = json.parse().or_else(|_| SAMPLE.parse()).unwrap();
    let (mut first, mut count) = (None, 0);
    let walked = path.visit(document.value(), |value| {
        first.get_or_insert(value);
        count += 1;
    });
    assert!(count <= 1 || !path.is_definite());
    assert!(walked.is_err() || path.first(document.value()) == Ok(first));
});
