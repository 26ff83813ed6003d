use std::collections::BTreeMap;

use proptest::prelude::*;
use ruddle_heap::take_metered;

use super::*;
use crate::UnixMs;

const SMALL: BlockLimits = BlockLimits { entries: 4, bytes: 90 };
const CONSUMERS: [&[u8]; 3] = [b"ann", b"bob", b""];

fn id(ms: u64) -> StreamId {
    StreamId { ms, seq: ms % 3 * 1000 }
}

#[derive(Clone, Debug)]
enum Step {
    Append(Vec<Vec<u8>>),
    Remove(u64, References),
    Trim(Threshold, References),
    Deliver(usize),
    Assign(u64, usize, i64),
    Release(u64),
    Acknowledge(u64),
    RemoveConsumer(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let field = (0..2u8, prop::collection::vec(any::<u8>(), 0..3), prop::sample::select(&[1, 1, 1, 70][..]));
    let fields = prop::collection::vec(field, 1..3)
        .prop_map(|fields| fields.into_iter().flat_map(|(name, value, n)| [vec![name], value.repeat(n)]).collect());
    let references = || prop::sample::select(&[References::Keep, References::Delete, References::Respect][..]);
    let threshold =
        prop_oneof![(0..60usize).prop_map(Threshold::MaxLen), (0..60u64).prop_map(|ms| Threshold::MinId(id(ms)))];
    prop_oneof![
        10 => fields.prop_map(Step::Append),
        3 => (0..80u64, references()).prop_map(|(ms, references)| Step::Remove(ms, references)),
        1 => (threshold, references()).prop_map(|(threshold, references)| Step::Trim(threshold, references)),
        6 => (0..3usize).prop_map(Step::Deliver),
        2 => (0..80u64, 0..3usize, 0..4i64).prop_map(|(ms, consumer, time)| Step::Assign(ms, consumer, time)),
        2 => (0..80u64).prop_map(Step::Release),
        4 => (0..80u64).prop_map(Step::Acknowledge),
        1 => (0..3usize).prop_map(Step::RemoveConsumer),
    ]
}

/// A stream with one group.
#[derive(Clone, Default)]
struct Model {
    entries: BTreeMap<StreamId, Vec<Vec<u8>>>,
    added: u64,
    last_delivered: StreamId,
    /// The owner and the time, in the order of the last change.
    pending: Vec<(StreamId, Option<(i64, usize)>)>,
}

impl Model {
    fn acknowledge(&mut self, id: StreamId) -> bool {
        self.pending.extract_if(.., |(other, _)| *other == id).count() > 0
    }

    fn put(&mut self, id: StreamId, delivery: Option<(i64, usize)>) {
        self.acknowledge(id);
        self.pending.push((id, delivery));
    }

    fn remove(&mut self, id: StreamId, references: References) -> Removal {
        let needed = id > self.last_delivered || self.pending.iter().any(|(other, _)| *other == id);
        if references == References::Respect && needed {
            return Removal::StillNeeded;
        }
        if references == References::Delete {
            self.acknowledge(id);
        }
        self.entries.remove(&id).map_or(Removal::Missing, |_| Removal::Removed)
    }
}

fn assign(stream: &mut Stream, model: &mut Model, id: StreamId, consumer: usize, time: i64) {
    let (group, _) = stream.group_mut(b"g").unwrap();
    group.see_consumer(CONSUMERS[consumer], UnixMs(time));
    group.assign(id, CONSUMERS[consumer], UnixMs(time), 1);
    model.put(id, Some((time, consumer)));
}

fn apply(stream: &mut Stream, model: &mut Model, step: Step) {
    let (group, entries) = stream.group_mut(b"g").unwrap();
    match step {
        Step::Append(words) => {
            model.added += 1;
            stream.append(id(model.added), &words, SMALL);
            model.entries.insert(id(model.added), words);
        }
        Step::Remove(ms, references) => assert_eq!(stream.remove(id(ms), references), model.remove(id(ms), references)),
        Step::Trim(threshold, references) => {
            let before = model.entries.len();
            let trimmed = stream.trim(threshold, Precision::Exact, references);
            let horizon = if references == References::Respect { trimmed.last } else { StreamId::MAX };
            for id in Vec::from_iter(model.entries.keys().copied()) {
                if id <= horizon && threshold.is_surplus(id, model.entries.len()) {
                    model.remove(id, references);
                }
            }
            assert_eq!(trimmed.count, before - model.entries.len());
        }
        Step::Deliver(consumer) => {
            let next = entries.after(group.last_delivered).next().map(|record| record.id);
            assert_eq!(next, model.entries.keys().copied().find(|&id| id > model.last_delivered));
            let Some(next) = next else { return };
            group.advance(entries, next);
            model.last_delivered = next;
            assign(stream, model, next, consumer, 2);
        }
        Step::Assign(ms, consumer, time) => assign(stream, model, id(ms), consumer, time),
        Step::Release(ms) => {
            group.release(id(ms), 1);
            model.put(id(ms), None);
        }
        Step::Acknowledge(ms) => assert_eq!(group.acknowledge(id(ms)), model.acknowledge(id(ms))),
        Step::RemoveConsumer(consumer) => {
            let owned = model.pending.extract_if(.., |(_, owner)| owner.is_some_and(|owner| owner.1 == consumer));
            assert_eq!(group.remove_consumer(CONSUMERS[consumer]).unwrap_or(0), owned.count());
        }
    }
}

fn assert_same(stream: &Stream, model: &Model, start: StreamId, end: StreamId) {
    let plain = |record: Record| {
        (record.id, record.fields().flat_map(|(name, value)| [name.to_vec(), value.to_vec()]).collect::<Vec<_>>())
    };
    let (entries, group) = (stream.entries(), stream.group(b"g").unwrap());
    let wanted = Vec::from_iter(model.entries.clone()).into_iter().filter(|(id, _)| (start..=end).contains(id));
    assert!(entries.range(start..=end).map(plain).eq(wanted.clone()));
    assert!(entries.range_reversed(start..=end).map(plain).eq(wanted.rev()));
    assert_eq!(entries.len(), model.entries.len());
    assert_eq!(entries.first_id(), model.entries.keys().next().copied().unwrap_or_default());
    assert_eq!(entries.last().map(|record| record.id), model.entries.keys().last().copied());
    assert_eq!(entries.get(start).is_some(), model.entries.contains_key(&start));

    let mut pending = model.pending.clone();
    pending.sort_by_key(|(_, delivery)| delivery.map(|(time, _)| time));
    let owners = pending.iter().map(|(id, delivery)| (*id, delivery.map(|(_, owner)| CONSUMERS[owner])));
    assert!(group.pending_by_age().map(|(id, pending)| (id, pending.owner())).eq(owners));
    assert_eq!(group.released_count(), pending.iter().filter(|(_, delivery)| delivery.is_none()).count());
    for consumer in group.consumers() {
        let owned = group.pending_from(StreamId::MIN).filter(|(_, pending)| pending.owner() == Some(consumer.name()));
        assert!(consumer.pending_from(StreamId::MIN).eq(owned.map(|(id, _)| id)));
    }
}

fn run(steps: Vec<Step>, start: StreamId, end: StreamId) {
    let (mut stream, mut model) = (Stream::new(b"key"), Model::default());
    stream.insert_group(b"g", Group::new(StreamId::MIN, None));
    for chunk in steps.chunks(16) {
        let (old_stream, old_model) = (stream.clone(), model.clone());
        chunk.iter().for_each(|step| apply(&mut stream, &mut model, step.clone()));
        assert_same(&stream, &model, start, end);
        assert_same(&old_stream, &old_model, StreamId::MIN, StreamId::MAX);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn behaves_like_the_model_and_frees_everything(
        steps in prop::collection::vec(step(), 0..300),
        start in 0..60u64,
        end in 0..100u64,
    ) {
        take_metered();
        run(steps, id(start), id(end));
        assert_eq!(take_metered(), 0);
    }

    #[test]
    fn producers_remember_their_latest_iids(records in prop::collection::vec((0..3u8, 0..8u8), 0..60)) {
        let mut producers = Producers::new(Retention { seconds: 2, per_producer: 4 });
        let mut model: Vec<(u8, u8, u64)> = Vec::new();
        for (turn, (producer, iid)) in records.into_iter().enumerate() {
            let ms = turn as u64 * 200;
            let now = UnixMs(ms as i64);
            model.retain(|known| known.2 + 2000 > ms);
            let known = model.iter().find(|known| (known.0, known.1) == (producer, iid));
            assert_eq!(producers.find(&[producer], &[iid], now), known.map(|known| id(known.2)));
            let names = std::collections::BTreeSet::from_iter(model.iter().map(|known| known.0));
            assert_eq!(producers.tracked(now), (names.len(), model.len()));
            if known.is_none() {
                producers.forget_lapsed(now);
                producers.record(&[producer], &[iid], id(ms));
                model.push((producer, iid, ms));
                if model.iter().filter(|known| known.0 == producer).count() > 4 {
                    model.remove(model.iter().position(|known| known.0 == producer).unwrap());
                }
                assert_eq!(producers.iid_count(), model.len());
            }
        }
    }
}

#[test]
fn approximate_trimming_takes_whole_blocks_within_its_limit() {
    let mut stream = Stream::new(b"key");
    (1..=20).for_each(|ms| stream.append(id(ms), &["a", "b"], SMALL));
    let mut trim = |threshold, limit| stream.trim(threshold, Precision::Approximate { limit }, References::Keep).count;
    assert_eq!(trim(Threshold::MaxLen(17), 100), 0);
    assert_eq!(trim(Threshold::MaxLen(0), 7), 4);
    assert_eq!(trim(Threshold::MinId(id(12)), 100), 4);
    assert_eq!(trim(Threshold::MaxLen(3), 100), 8);
}

#[test]
fn the_reported_size_is_near_the_metered_one() {
    take_metered();
    let mut stream = Stream::new(b"key");
    let mut group = Group::new(StreamId::MIN, None);
    group.see_consumer(b"c", UnixMs(0));
    for ms in 1..=5000 {
        stream.append(id(ms), &["sensor", "12345"], BlockLimits { entries: 100, bytes: 4096 });
        group.assign(id(ms), b"c", UnixMs(0), 1);
    }
    stream.insert_group(b"g", group);
    let (metered, reported) = (take_metered() as usize, stream.0.heap_size(0));
    assert!(metered.abs_diff(reported) < metered / 10, "{metered} metered, {reported} reported");
}
