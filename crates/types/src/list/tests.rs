use std::collections::VecDeque;
use std::iter::{once, repeat_n};

use proptest::prelude::*;
use proptest::sample::Index;

use super::*;

const LIMIT: ListLimit = ListLimit::DEFAULT;

type Model = VecDeque<Vec<u8>>;

#[derive(Clone, Debug)]
enum Step {
    Push(End, Vec<u8>, usize),
    Trim(End, usize),
    Insert(Index, Vec<u8>),
    Set(Index, Vec<u8>),
    RemoveEqual(Index, End, usize),
    Read(End, Index),
    Copy,
    SetDepth(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let end = || prop_oneof![Just(End::Left), Just(End::Right)];
    let len = || prop_oneof![6 => 0..20usize, 4 => 120..270usize, 1 => 1000..10_000usize];
    let element = || (prop::sample::select(&[0, b'1', 128][..]), len()).prop_map(|(byte, len)| vec![byte; len]);
    prop_oneof![
        5 => (end(), element(), 1..12usize).prop_map(|(end, element, times)| Step::Push(end, element, times)),
        3 => (end(), 0..20usize).prop_map(|(end, count)| Step::Trim(end, count)),
        3 => (any::<Index>(), element()).prop_map(|(at, element)| Step::Insert(at, element)),
        2 => (any::<Index>(), element()).prop_map(|(at, element)| Step::Set(at, element)),
        1 => (any::<Index>(), end(), 1..20usize).prop_map(|(at, from, most)| Step::RemoveEqual(at, from, most)),
        3 => (end(), any::<Index>()).prop_map(|(from, skip)| Step::Read(from, skip)),
        1 => Just(Step::Copy),
        1 => (0..3usize).prop_map(Step::SetDepth),
    ]
}

/// Each step treats the left end only, so for the right end the model is turned round before and after.
fn facing(model: &mut Model, end: End, step: impl FnOnce(&mut Model)) {
    let turn = |model: &mut Model| {
        if end == End::Right {
            model.make_contiguous().reverse();
        }
    };
    turn(model);
    step(model);
    turn(model);
}

fn apply(list: &mut List, model: &mut Model, step: Step, limit: ListLimit) {
    match step {
        Step::Push(end, element, times) => facing(model, end, |model| {
            list.push(end, repeat_n(&*element, times), limit);
            repeat_n(element, times).for_each(|element| model.push_front(element));
        }),
        Step::Trim(end, count) => facing(model, end, |model| {
            list.trim(end, count, limit);
            model.drain(..count.min(model.len()));
        }),
        Step::Insert(at, element) => {
            let index = at.index(model.len() + 1);
            list.insert(index, &element, limit);
            model.insert(index, element);
        }
        Step::Set(at, element) if !model.is_empty() => {
            let index = at.index(model.len());
            list.set(index, &element, limit);
            model[index] = element;
        }
        Step::RemoveEqual(at, from, most) if !model.is_empty() => facing(model, from, |model| {
            let (unwanted, mut removed) = (model[at.index(model.len())].clone(), 0);
            model.retain(|element| {
                let is_doomed = *element == unwanted && removed < most;
                removed += usize::from(is_doomed);
                !is_doomed
            });
            assert_eq!(list.remove_equal(&unwanted, from, most, limit), removed);
        }),
        Step::Read(from, skip) => facing(model, from, |model| {
            let skip = skip.index(model.len() + 2);
            assert!(list.iter_from(from, skip).eq(model.iter().skip(skip).map(Cow::from)));
        }),
        Step::Set(..) | Step::RemoveEqual(..) | Step::Copy | Step::SetDepth(_) => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(96))]

    #[test]
    fn a_built_list_is_like_a_pushed_one(
        runs in prop::collection::vec((prop_oneof![6 => 0..20usize, 2 => 120..270usize, 1 => 1000..10_000usize], 1..30usize), 0..12),
        (size, compress_depth) in (prop_oneof![-2..0i64, 1..200i64], 0..2usize),
        steps in prop::collection::vec(step(), 0..10),
    ) {
        let limit = ListLimit { size, compress_depth };
        let mut model: Model = runs.into_iter().flat_map(|(len, times)| repeat_n(vec![b'1'; len], times)).collect();
        let (mut builder, mut pushed) = (ListBuilder::new(limit), List::new(b"key"));
        for element in &model {
            builder.push(element);
            pushed.push(End::Right, once(&element[..]), limit);
        }
        let mut list = builder.finish(b"key");
        prop_assert_eq!(list.encoding(), pushed.encoding());
        steps.into_iter().for_each(|step| apply(&mut list, &mut model, step, limit));
        prop_assert!(list.iter().eq(model.iter().map(Cow::from)));
        let weight: usize = list.iter().map(|element| listpack::weight(&element)).sum();
        prop_assert!(list.is_within((model.len(), weight)));
        prop_assert!(weight == 0 || !list.is_within((model.len(), weight - 1)));
    }

    #[test]
    fn behaves_like_a_deque(steps in prop::collection::vec(step(), 0..150)) {
        let (mut list, mut model, mut copies) = (List::new(b"key"), Model::new(), Vec::new());
        let mut limit = LIMIT;
        for step in steps {
            match step {
                Step::Copy => copies.push((list.clone(), model.clone())),
                Step::SetDepth(depth) => limit.compress_depth = depth,
                _ => apply(&mut list, &mut model, step, limit),
            }
            prop_assert_eq!(list.len(), model.len());
        }
        copies.push((list, model));
        for (list, model) in copies {
            prop_assert!(list.iter().eq(model.iter().map(Cow::from)));
            let weight: usize = list.iter().map(|element| listpack::weight(&element)).sum();
            prop_assert!(list.is_within((model.len(), weight)));
            prop_assert!(weight == 0 || !list.is_within((model.len(), weight - 1)));
        }
    }
}

#[test]
fn the_encoding_changes_past_the_limit_and_back_at_half_of_it() {
    for (size, most, back) in [(8, 8, 4), (-1, 340, 170)] {
        let (mut list, limit) = (List::new(b"key"), ListLimit { size, ..LIMIT });
        while list.encoding() == "listpack" {
            list.push(End::Right, once(&b"ten bytes."[..]), limit);
        }
        assert_eq!(list.len(), most + 1);
        while list.encoding() == "quicklist" {
            list.trim(End::Left, 1, limit);
        }
        assert_eq!(list.len(), back);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn the_ends_stay_plain_and_the_rest_compressed(steps in prop::collection::vec(step(), 0..150), depth in 1..3usize) {
        let (mut list, mut model) = (List::new(b"key"), Model::new());
        let limit = ListLimit { compress_depth: depth, ..LIMIT };
        for step in once(Step::Push(End::Left, vec![b'x'; 300], 200)).chain(steps) {
            apply(&mut list, &mut model, step, limit);
            let Content::Blocks(blocks) = list.content() else { continue };
            for (place, block) in (0..blocks.ring().len()).map(|place| (place, &blocks.ring()[place])).filter(|(_, block)| block.chain_len() > 500) {
                let is_inner = place >= depth && place + depth < blocks.ring().len();
                prop_assert_eq!(block.is_compressed(), is_inner, "block {} of {}", place, blocks.ring().len());
            }
        }
    }
}

#[test]
fn one_huge_element_does_not_mislead_the_estimate_of_size() {
    for index in [0, 1234] {
        let mut list = List::new(b"key");
        list.push(End::Right, repeat_n(&[b'x'; 1000][..], 2000), LIMIT);
        list.insert(index, &vec![b'y'; 4 << 20], LIMIT);
        let (estimated, exact) = (list.0.heap_size(5), list.0.heap_size(0));
        assert!(estimated.abs_diff(exact) < exact / 5, "{estimated} for {exact}");
    }
}

#[test]
fn a_long_queue_takes_little_more_than_its_elements() {
    let mut list = List::new(b"key");
    for _ in 0..3 {
        list.push(End::Left, repeat_n(&[b'x'; 16][..], 10_000), LIMIT);
        list.trim(End::Right, 5_000, LIMIT);
    }
    assert!(list.0.heap_size(0) < list.len() * 18);
}
