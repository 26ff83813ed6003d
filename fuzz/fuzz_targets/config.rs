//! No file or command line panics the reader, and what it accepts can be set again as it is reported.
#![no_main]

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use libfuzzer_sys::fuzz_target;
use ruddle_config::{Protected, load};
use ruddle_text::split_words;

/// `include` and `dir` would reach the files of this machine, however they are quoted.
fn names_a_path(text: &[u8]) -> bool {
    let unquoted = text.split(|&byte| byte == b'\n').flat_map(split_words).flatten();
    unquoted.chain([text.to_vec()]).any(|text| {
        let mut words = text.split(|byte| !byte.is_ascii_alphabetic());
        words.any(|word| word.eq_ignore_ascii_case(b"include") || word.eq_ignore_ascii_case(b"dir"))
    })
}

fuzz_target!(|text: &[u8]| {
    if names_a_path(text) {
        return;
    }
    let options = [&b"--hz"[..], b"10"].into_iter().chain(text.split(|&byte| byte == b'\n'));
    let options: Vec<OsString> = options.map(|option| OsStr::from_bytes(option).into()).collect();
    for loaded in [load(&["-".into()], text), load(&options, &b""[..])].into_iter().flatten() {
        for (name, value) in loaded.settings.matching([&b"*"[..]]) {
            match loaded.settings.changed(&[(name.as_bytes(), &value)], Protected::Allowed) {
                Ok(changed) => assert_eq!(changed.settings.get(name.as_bytes()), Some(value)),
                Err(error) => assert!(error.to_string().ends_with("immutable config"), "{error}"),
            }
        }
    }
});
