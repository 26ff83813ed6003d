//! Matching ends, and agrees with a pattern's shortcuts.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_text::Glob;

fuzz_target!(|input: (&[u8], &[u8])| {
    let (pattern, subject) = input;
    for glob in [Glob::new(pattern), Glob::ignoring_case(pattern)] {
        let matched = glob.matches(subject);
        assert!(matched || !glob.matches_everything() || subject.is_empty());
    }
    if !pattern.iter().any(|byte| br"*?[\".contains(byte)) {
        assert_eq!(Glob::new(pattern).matches(subject), pattern == subject);
    }
});
