use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use ruddle_heap::Thin;

use super::*;

type Model = BTreeMap<u32, Option<UnixMs>>;

/// A deadline, or -1, and a key.
#[derive(Clone)]
struct Entry(Thin);

impl Entry {
    fn new(key: &[u8], deadline: Option<UnixMs>) -> Self {
        Self(Thin::concat(&[&deadline.map_or(-1, |deadline| deadline.0).to_ne_bytes(), key]))
    }
}

impl Item for Entry {
    held_by!(Thin);

    fn key(&self) -> &[u8] {
        &self.0[size_of::<i64>()..]
    }

    fn due(&self) -> Option<UnixMs> {
        Some(UnixMs(i64::from_ne_bytes(*self.0.first_chunk().unwrap()))).filter(|deadline| deadline.0 >= 0)
    }
}

fn entry(key: u32, deadline: Option<UnixMs>) -> Entry {
    Entry::new(&key.to_be_bytes(), deadline)
}

fn number(entry: &Entry) -> u32 {
    u32::from_be_bytes(entry.key().try_into().unwrap())
}

/// Half of all keys are in one group, and the rest are spread over a third of the groups.
fn group_of(key: u32) -> usize {
    if key.is_multiple_of(2) { 37 } else { key as usize % 43 }
}

fn empty(is_grouped: bool) -> Table<Entry> {
    if !is_grouped {
        return Table::new();
    }
    Table::grouped(|key| {
        let group = group_of(u32::from_be_bytes(key.try_into().unwrap())) as u64;
        KeyHash(group << (64 - GROUP_BITS) | KeyHash::of(key).0 >> GROUP_BITS)
    })
}

fn filled(len: u32) -> Table<Entry> {
    fill(Table::new(), len)
}

fn fill(mut table: Table<Entry>, len: u32) -> Table<Entry> {
    (0..len).for_each(|key| drop(table.insert(entry(key, None))));
    table
}

fn assert_holds(table: &Table<Entry>, model: &Model) {
    assert_eq!(table.len(), model.len());
    assert_eq!(&table.iter().map(|entry| (number(entry), entry.due())).collect::<Model>(), model);
    assert!(model.keys().all(|key| table.get(&key.to_be_bytes()).is_some()));
    for group in [0, 1, 36, 37, 38, 63].into_iter().filter(|_| table.groups.is_some()) {
        let expected: BTreeSet<u32> = model.keys().copied().filter(|&key| group_of(key) == group).collect();
        assert_eq!(table.group_len(group), expected.len());
        assert_eq!(table.group(group).map(number).collect::<BTreeSet<_>>(), expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(20))]

    /// Each step works on a run of keys, so that a short list of steps splits and merges many segments.
    #[test]
    fn matches_a_map(
        steps in prop::collection::vec((0..5u8, 0..5000u32, 0..5000u32, 0..1000i64), 1..14),
        is_grouped: bool,
    ) {
        let (mut table, mut model) = (empty(is_grouped), Model::new());
        let mut clones = Vec::new();
        for (action, first, count, time) in steps {
            match action {
                0 | 1 => for key in first..first + count {
                    let deadline = (action == 1).then(|| UnixMs((time + i64::from(key)) % 1000));
                    let old = table.insert(entry(key, deadline)).map(|old| old.due());
                    prop_assert_eq!(old, model.insert(key, deadline));
                },
                2 => for key in first.saturating_sub(count)..first + count {
                    prop_assert_eq!(table.remove(&key.to_be_bytes()).map(|old| old.due()), model.remove(&key));
                },
                3 => {
                    while table.earliest().is_some_and(|due| due.is_past(UnixMs(time))) {
                        let mut due = Vec::new();
                        table.sweep(UnixMs(time), 100, |entry| due.push(number(entry)));
                        due.iter().for_each(|key| drop(table.remove(&key.to_be_bytes()).unwrap()));
                    }
                    model.retain(|_, deadline| !deadline.is_some_and(|deadline| deadline.is_past(UnixMs(time))));
                }
                _ => clones.push((table.clone(), model.clone())),
            }
            assert_holds(&table, &model);
        }
        clones.iter().for_each(|(table, model)| assert_holds(table, model));
    }

    #[test]
    fn a_scan_sees_what_stays_while_the_table_grows_and_shrinks(
        stable in 1..2000u32,
        burst in 1..6000u32,
        is_grouped: bool,
    ) {
        let (mut table, mut seen, mut cursor) = (fill(empty(is_grouped), stable), BTreeSet::new(), 0);
        for step in 0.. {
            cursor = table.scan(cursor, |entry| seen.extend([number(entry)]));
            prop_assert!(cursor < 1 << CURSOR_BITS);
            match step % 200 {
                _ if cursor == 0 => break,
                3 => (stable..stable + burst).for_each(|key| drop(table.insert(entry(key, None)))),
                103 => (stable..stable + burst).for_each(|key| drop(table.remove(&key.to_be_bytes()))),
                _ => {}
            }
        }
        prop_assert!((0..stable).all(|key| seen.contains(&key)));
    }
}

#[test]
fn a_scan_of_a_quiet_table_repeats_nothing() {
    [false, true].into_iter().for_each(|is_grouped| assert_scanned_once(&fill(empty(is_grouped), 5000)));
}

fn assert_scanned_once(table: &Table<Entry>) {
    let (mut seen, mut cursor) = (Vec::new(), 0);
    loop {
        cursor = table.scan(cursor, |entry| seen.push(number(entry)));
        if cursor == 0 {
            break;
        }
    }
    seen.sort_unstable();
    assert!(seen.into_iter().eq(0..table.len() as u32));
}

#[test]
fn repeats_of_one_key_leave_no_wide_segment() {
    let keys: Vec<_> = (0..80_000u32).chain([0; 11_000]).map(u32::to_be_bytes).collect();
    let put = |slot: Slot<Entry>, &key: &[u8; 4]| {
        if let Slot::Vacant(vacant) = slot {
            vacant.insert(entry(u32::from_be_bytes(key), None));
        }
    };
    let table = Table::build(&keys, |key| key, put);
    assert_eq!(table.len(), 80_000);
    assert!(table.widest <= 2048, "{}", table.widest);
    assert_scanned_once(&table);
}

#[test]
fn stays_dense_and_gives_memory_back() {
    let mut table = filled(1000);
    for key in 1000..30_000 {
        table.insert(entry(key, None));
        assert!(key % 100 != 0 || table.heap_size(1, |_| 0) < 11 * table.len());
    }
    (10..30_000u32).for_each(|key| drop(table.remove(&key.to_be_bytes())));
    assert!(table.heap_size(1, |_| 0) < 1024);
}

#[test]
fn random_reaches_every_item() {
    let table = filled(1500);
    let seen: BTreeSet<u32> = (0..60_000).map(|_| number(table.random().unwrap())).collect();
    assert_eq!(seen.len(), 1500);
}

#[test]
fn chance_makes_hardly_any_strays() {
    let table = filled(60_000);
    assert!(table.segments.iter().filter(|segment| segment.has_strays()).count() <= 1);
}

#[test]
fn keys_whose_hashes_collide_are_all_kept() {
    let mut table =
        Table::grouped(|key| if key[3] % 4 == 0 { KeyHash(u64::from(key[3] % 8) << 50) } else { KeyHash::of(key) });
    let due = |key: u32| key.is_multiple_of(3).then_some(UnixMs(1));
    (0..3000).for_each(|key| assert!(table.insert(entry(key, due(key))).is_none()));
    assert!(table.segments.iter().any(Segment::has_strays));
    assert_scanned_once(&table);
    let (mut colliding, mut swept) = (0, Vec::new());
    table.for_each_with_hash(KeyHash(0), |_| colliding += 1);
    assert_eq!(colliding, 3000 / 8);
    assert!(table.sweep(UnixMs(2), usize::MAX, |entry| swept.push(number(entry))));
    swept.sort_unstable();
    assert!(swept.into_iter().eq((0..3000).step_by(3)));
    (0..3000u32).for_each(|key| assert_eq!(table.remove(&key.to_be_bytes()).as_ref().map(number), Some(key)));
    assert!(table.is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(20))]

    #[test]
    fn a_table_built_at_once_is_dense_and_changes_like_any(
        count in prop_oneof![0..20u32, 0..8000u32],
        distinct in prop_oneof![1..10u32, 1..16_000u32],
    ) {
        let sources: Vec<_> = (0..count).map(|index| ((index % distinct).to_be_bytes(), UnixMs(index.into()))).collect();
        let mut table: Table<Entry> = Table::build(&sources, |(key, _)| key, |slot, &(key, due)| match slot {
            Slot::Vacant(vacant) => drop(vacant.insert(entry(u32::from_be_bytes(key), Some(due)))),
            Slot::Occupied(mut earlier) => *earlier = Entry::new(&key, Some(due)),
        });
        let mut model: Model = sources.iter().map(|&(key, due)| (u32::from_be_bytes(key), Some(due))).collect();
        assert_holds(&table, &model);
        assert_scanned_once(&table);
        prop_assert!(table.segments.iter().map(Segment::slots).sum::<usize>() <= model.len() * 2 + 8);
        prop_assert!(table.earliest() <= model.values().copied().min().flatten());
        for key in count / 2..count + 2000 {
            prop_assert_eq!(table.insert(entry(key, None)).is_some(), model.insert(key, None).is_some());
        }
        model.retain(|key, _| key % 50 == 0 || table.remove(&key.to_be_bytes()).is_none());
        assert_holds(&table, &model);
    }
}

#[test]
fn keys_that_differ_in_one_byte_are_told_apart() {
    let mut table = Table::<Entry>::grouped(|_| KeyHash(0));
    for len in 0..40 {
        for odd in 0..=len {
            let key: Vec<u8> = (0..len).map(|index| u8::from(index == odd)).collect();
            assert!(table.insert(Entry::new(&key, None)).is_none(), "{key:?}");
            assert_eq!(table.get(&key).map(Entry::key), Some(&*key));
        }
    }
}
