use ruddle_script::Sha;

use super::*;

fn load(cache: &mut ScriptCache, number: usize, retention: Retention) -> (Sha, usize) {
    cache.load(format!("return {number}").as_bytes(), retention, MEMORY_LIMIT).unwrap()
}

#[test]
fn the_least_recently_used_eval_script_is_evicted() {
    let mut cache = ScriptCache::default();
    let (permanent, _) = load(&mut cache, 9999, Retention::Permanent);
    let shas: Vec<_> = (0..500).map(|number| load(&mut cache, number, Retention::Evictable).0).collect();
    cache.get(&shas[0]).unwrap();
    assert!(cache.load(b"not lua", Retention::Evictable, MEMORY_LIMIT).is_err());
    assert_eq!(cache.len(), 501);

    assert_eq!(load(&mut cache, 500, Retention::Evictable).1, 1);
    assert_eq!([permanent, shas[0], shas[1], shas[2]].map(|sha| cache.contains(&sha)), [true, true, false, true]);
}

#[test]
fn script_load_keeps_a_script_that_eval_brought() {
    let mut cache = ScriptCache::default();
    let (sha, _) = load(&mut cache, 0, Retention::Evictable);
    load(&mut cache, 0, Retention::Permanent);
    (1..600).for_each(|number| _ = load(&mut cache, number, Retention::Evictable));
    assert!(cache.contains(&sha));
}

#[test]
fn evicted_scripts_are_freed() {
    let mut cache = ScriptCache::default();
    (0..10_000).for_each(|number| _ = load(&mut cache, number, Retention::Evictable));
    assert_eq!(cache.len(), 500);
    assert!(cache.memory_used() < 600 << 10, "{}", cache.memory_used());
}

#[test]
fn a_copy_keeps_its_original_in_use_and_ends_with_it() {
    let (mut originals, mut copies) = (ScriptCache::default(), ScriptCache::default());
    let [used, unused] = [0, 1].map(|number| load(&mut originals, number, Retention::Evictable).0);
    assert!([used, unused].iter().all(|sha| copies.copy_from(&mut originals, sha, MEMORY_LIMIT)));
    for number in 2..1200 {
        load(&mut originals, number, Retention::Evictable);
        assert!(copies.get_copy(&used).is_some(), "after {number}");
    }
    assert!(originals.contains(&used) && !originals.contains(&unused));
    assert!(copies.get_copy(&unused).is_none());

    // The copy that is left over is not tied to the same text loaded again, until it is copied again.
    load(&mut originals, 1, Retention::Evictable);
    assert!(copies.get_copy(&unused).is_none());
    assert!(copies.copy_from(&mut originals, &unused, MEMORY_LIMIT) && copies.get_copy(&unused).is_some());
}
