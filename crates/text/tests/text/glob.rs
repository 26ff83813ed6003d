use proptest::prelude::*;
use ruddle_text::Glob;

fn matches_by_recursion(pattern: &[u8], subject: &[u8]) -> bool {
    match pattern {
        [] => subject.is_empty(),
        [b'*', rest @ ..] => (0..=subject.len()).any(|taken| matches_by_recursion(rest, &subject[taken..])),
        [wanted, rest @ ..] => subject
            .split_first()
            .is_some_and(|(byte, tail)| (*wanted == b'?' || wanted == byte) && matches_by_recursion(rest, tail)),
    }
}

#[test]
fn classes_and_escapes() {
    for (pattern, matching, other) in [
        ("h[ae]llo", "hallo", "hillo"),
        ("h[^e]llo", "hallo", "hello"),
        ("[a-c]", "b", "-"),
        ("[c-a]", "b", "d"),
        ("[a-]", "^", "-"),
        ("[\\]]", "]", "\\"),
        ("[ab", "b", "["),
        ("[^]", "x", ""),
        ("\\*", "*", "a"),
        ("a\\", "a\\", "a"),
    ] {
        let glob = Glob::new(pattern.as_bytes());
        assert!(glob.matches(matching.as_bytes()), "{pattern}");
        assert!(!glob.matches(other.as_bytes()), "{pattern}");
    }
}

#[test]
fn case_is_ignored_on_request() {
    assert!(Glob::ignoring_case(b"MAX[K-N]e*").matches(b"maxmEmory"));
    assert!(!Glob::new(b"MAX*").matches(b"maxmemory"));
}

#[test]
fn many_stars_neither_recurse_nor_explode() {
    let pattern = "a*".repeat(100_000) + "b";
    assert!(!Glob::new(pattern.as_bytes()).matches(&[b'a'; 200_000]));
}

proptest! {
    #[test]
    fn agrees_with_the_definition(pattern in "[ab*?]{0,6}", subject in "[ab]{0,7}") {
        let glob = Glob::new(pattern.as_bytes());
        let expected = matches_by_recursion(pattern.as_bytes(), subject.as_bytes());
        prop_assert_eq!(glob.matches(subject.as_bytes()), expected);
        prop_assert!(expected || !glob.matches_everything());
    }
}
