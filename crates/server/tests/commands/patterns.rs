//! The index of glob patterns behind `PSUBSCRIBE` and ACL rules.

use std::collections::BTreeSet;

use ruddle_engine::patterns::PatternMap;
use ruddle_text::Glob;

#[test]
fn finds_what_trying_every_pattern_finds() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = |letters: &[u8]| (0..rng.usize(..5)).map(|_| *rng.choice(letters).unwrap()).collect::<Vec<_>>();
    let (mut map, mut plain) = (PatternMap::default(), BTreeSet::new());
    for _ in 0..2000 {
        let pattern = text(b"aab**?[]\\");
        if plain.remove(&pattern) {
            map.remove(&pattern);
        } else {
            map.get_or_insert(&pattern, ());
            plain.insert(pattern);
        }
        let (name, mut found) = (text(b"aaabb*]\\"), Vec::new());
        map.for_each_match(&name, |pattern, ()| found.push(pattern.to_vec()));
        found.sort();
        assert!(found.iter().eq(plain.iter().filter(|pattern| Glob::new(pattern).matches(&name))));
    }
}

#[test]
fn tries_only_those_that_start_or_end_like_the_name() {
    let mut map = PatternMap::default();
    for number in 0..1000 {
        map.get_or_insert(format!("room:{number}:*").as_bytes(), ());
        map.get_or_insert(format!("*:topic{number}").as_bytes(), ());
    }
    let mut tried = 0;
    map.search(b"room:55:topic7", |_, ()| {
        tried += 1;
        false
    });
    assert_eq!(tried, 2);
}
