use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use ruddle_heap::{Compaction, Moves, take_metered};
use ruddle_types::extension::{Damaged, Extension, FieldReader, FieldWriter};

use super::*;

#[derive(Clone, Debug, PartialEq)]
enum Field {
    Number(u64),
    Text(Vec<u8>),
}

#[derive(Clone, Default, PartialEq)]
struct Fields(VecDeque<Field>, Vec<u8>);

const WRONG: Damaged = Damaged("another field is next");

impl FieldWriter for Fields {
    fn unsigned(&mut self, number: u64) {
        self.0.push_back(Field::Number(number));
    }

    fn string(&mut self, bytes: &[u8]) {
        self.0.push_back(Field::Text(bytes.into()));
    }

    fn signed(&mut self, _: i64) {
        unreachable!()
    }

    fn float(&mut self, _: f32) {
        unreachable!()
    }

    fn double(&mut self, _: f64) {
        unreachable!()
    }
}

impl FieldReader for Fields {
    fn unsigned(&mut self) -> Result<u64, Damaged> {
        if let Some(Field::Number(number)) = self.0.pop_front() { Ok(number) } else { Err(WRONG) }
    }

    fn string(&mut self) -> Result<&[u8], Damaged> {
        let Some(Field::Text(text)) = self.0.pop_front() else { return Err(WRONG) };
        self.1 = text;
        Ok(&self.1)
    }

    fn signed(&mut self) -> Result<i64, Damaged> {
        Err(WRONG)
    }

    fn float(&mut self) -> Result<f32, Damaged> {
        Err(WRONG)
    }

    fn double(&mut self) -> Result<f64, Damaged> {
        Err(WRONG)
    }
}

fn saved(set: &VectorSet) -> Fields {
    let mut fields = Fields::default();
    file::save(set, &mut fields);
    fields
}

fn put_random(set: &mut VectorSet, name: &[u8], random: &mut Rng) -> (u32, Embedding) {
    let embedding = set.embed((0..set.dimension()).map(|_| random.i8(-3..4).into()).collect());
    (set.put(name, &embedding, 10), embedding)
}

fn filled(count: usize, projection: Option<Projection>) -> VectorSet {
    let (mut set, mut random) = (VectorSet::new(Quantization::Q8.space(3).unwrap(), 4, projection), Rng::with_seed(1));
    for number in 0..count {
        let (node, _) = put_random(&mut set, number.to_string().as_bytes(), &mut random);
        set.set_attributes(node, &b"{}"[..number % 3]);
    }
    set
}

#[test]
fn a_set_agrees_with_a_map_and_a_loaded_one_goes_on_alike() {
    for quantization in [Quantization::None, Quantization::Q8, Quantization::Binary] {
        let (mut set, mut random) = (VectorSet::new(quantization.space(5).unwrap(), 4, None), Rng::with_seed(2));
        let mut model = BTreeMap::<Vec<u8>, (Embedding, Vec<u8>)>::new();
        put_random(&mut set, b"", &mut random);
        model.insert(Vec::new(), (Embedding { vector: set.graph.vector(0), norm: set.norm(0) }, Vec::new()));
        for share_of_removals in [0.0, 0.3, 0.95, 0.95, 0.5] {
            let (snapshot, before) = (set.clone(), saved(&set));
            let mut replica = file::load(&mut before.clone()).unwrap();
            for _ in 0..1000 {
                let name = random.u32(..900).to_string().into_bytes();
                assert_eq!(set.find(&name).is_some(), model.contains_key(&name));
                if random.f32() >= share_of_removals {
                    put_random(&mut replica, &name, &mut random.clone());
                    let (node, embedding) = put_random(&mut set, &name, &mut random);
                    let mut attributes = model.remove(&name).map(|old| old.1).unwrap_or_default();
                    if random.bool() {
                        attributes = vec![b'x'; random.usize(..3)];
                        set.set_attributes(node, &attributes);
                        replica.set_attributes(node, &attributes);
                    }
                    model.insert(name, (embedding, attributes));
                } else if let Some(node) = set.find(&name) {
                    set.remove(node);
                    replica.remove(node);
                    model.remove(&name);
                }
            }
            assert!(saved(&set) == saved(&replica) && saved(&snapshot) == before);
            assert_eq!(set.attribute_count(), model.values().filter(|it| !it.1.is_empty()).count());
            for (name, (embedding, attributes)) in &model {
                let node = set.find(name).unwrap();
                assert!(set.graph.holds(node, &embedding.vector) && set.norm(node) == embedding.norm);
                assert_eq!(set.attributes(node).unwrap_or_default(), attributes);
            }
            for start in [Bound::Unbounded, Bound::Included(&b"45"[..]), Bound::Excluded(b"45"), Bound::Excluded(b"a")]
            {
                assert!(
                    set.names_from(start).eq(model.range::<[u8], _>((start, Bound::Unbounded)).map(|it| &it.0[..]))
                );
            }
        }
    }
}

#[test]
fn a_damaged_file_is_refused_or_gives_a_set_that_works() {
    let (whole, mut random) = (saved(&filled(12, Some(Projection::hadamard(5, 3)))), Rng::with_seed(3));
    let mut refused = 0;
    for at in 0..whole.0.len() {
        for number in [0, 1, 2, 17, 1 << 24 | 1, 0x7fc0_0000_7fc0_0000, u64::MAX] {
            let mut fields = whole.clone();
            match &mut fields.0[at] {
                Field::Number(old) => *old = number,
                Field::Text(old) if number < 3 => old.resize(number as usize, b'1'),
                Field::Text(old) => old.fill(number as u8),
            }
            let Ok(mut set) = file::load(&mut fields) else {
                refused += 1;
                continue;
            };
            put_random(&mut set, b"new", &mut random);
            assert!(file::load(&mut saved(&set)).is_ok());
            while let Some(node) = random.choice(0..set.len() as u32) {
                set.remove(node);
            }
            assert_eq!(set.string_bytes, 0);
        }
    }
    assert!(refused > whole.0.len() * 3);
}

#[test]
fn a_projection_multiplies_with_the_matrix_that_is_saved() {
    for (input, output) in [(1, 1), (4, 2), (7, 3), (5, 5), (100, 33)] {
        let fast = Projection::hadamard(input, output);
        let mut bytes = fast.bytes(0..fast.byte_len());
        assert_eq!(fast.bytes(1..3), bytes[1..3]);
        assert!(Projection::from_bytes(input, output, &bytes).unwrap().matrix.is_none());
        bytes[0] ^= 1;
        let stored = Projection::from_bytes(input, output, &bytes).unwrap();
        assert!(stored.matrix.is_some() && stored.bytes(0..bytes.len()) == bytes);
        let values: Vec<f32> = (0..input).map(|at| (at * at % 11) as f32 - 4.0).collect();
        let (fast, stored) = (fast.apply(&values), stored.apply(&values));
        assert!(fast.len() == output && fast.iter().zip(stored).all(|(a, b)| (a - b).abs() < 1e-4));
    }
}

#[test]
fn memory_is_counted_and_a_copy_has_its_own() {
    take_metered();
    let set = Handle::new(filled(1000, Projection::from_bytes(5, 3, &[1; 60])));
    assert_eq!(take_metered(), set.heap_size(0) as isize);
    let mut copy = set.share();
    copy.unshare();
    drop(set);
    assert!(take_metered().unsigned_abs() < copy.heap_size(0) / 50);
}

#[test]
fn defragmentation_moves_blocks_and_keeps_the_set() {
    let mut sets: Vec<_> = (0..40).map(|_| Handle::new(filled(300, None))).collect();
    sets = sets.into_iter().step_by(8).collect();
    let (before, mut moves, _compaction) = (saved(&sets[0]), Moves::default(), Compaction::begin().unwrap());
    for set in &mut sets {
        let mut part = Some(0);
        while let Some(current) = part {
            part = set.relocate(current, &mut moves);
        }
        assert!(saved(set) == before);
    }
    assert!(moves.moved > 0 && moves.moved + moves.left > 5 * 500);
}
