use proptest::prelude::*;

use super::*;

fn sketch_of(elements: Range<u32>, max_sparse_len: usize) -> SketchBuf {
    let mut sketch = SketchBuf::new(Sketch::EMPTY, max_sparse_len);
    for element in elements {
        sketch.add(Observation::of(element.to_string().as_bytes()));
    }
    sketch
}

fn with_header(body: &[u8]) -> Vec<u8> {
    [&Sketch::EMPTY.bytes[..HEADER_LEN], body].concat()
}

#[test]
fn the_self_test_passes() {
    assert_eq!(self_test(), Ok(()));
}

#[test]
fn bytes_are_those_of_redis() {
    let mut sketch = SketchBuf::new(Sketch::EMPTY, 3000);
    assert!([b"a", b"b", b"c"].iter().all(|element| sketch.add(Observation::of(*element))));
    let count = sketch.as_sketch().count();
    let mut bytes = sketch.into_bytes();
    assert_eq!(cached_count(&bytes), Ok(None));
    cache_count(&mut bytes, count);
    assert_eq!(bytes, b"HYLL\x01\0\0\0\x03\0\0\0\0\0\0\0\x60\xf3\x80\x50\xb1\x84\x4b\xfb\x80\x42\x5a");
    assert_eq!(cached_count(&bytes), Ok(Some(3)));
}

#[test]
fn a_rank_above_32_makes_a_sketch_dense() {
    let mut sketch = SketchBuf::new(Sketch::EMPTY, 3000);
    sketch.add(Observation { index: 0, rank: 32 });
    assert_eq!(sketch.encoding, Encoding::Sparse);
    sketch.add(Observation { index: REGISTERS - 1, rank: 33 });
    assert_eq!(sketch.encoding, Encoding::Dense);
    assert!(Union::of(sketch.as_sketch()).ranks().filter(|&rank| rank > 0).eq([32, 33]));
}

#[test]
fn a_union_is_the_sketch_of_all_elements() {
    let whole = sketch_of(0..900, 3000);
    for (max_sparse_len, encoding) in [(3000, Encoding::Sparse), (0, Encoding::Dense)] {
        let mut target = sketch_of(0..500, 3000);
        let mut union = Union::of(target.as_sketch());
        union.include(sketch_of(400..900, max_sparse_len).as_sketch());
        assert_eq!(union.count(), whole.as_sketch().count());
        target.raise_to(&union);
        assert_eq!(target.encoding, encoding);
        assert!(Union::of(target.as_sketch()).ranks().eq(Union::of(whole.as_sketch()).ranks()));
    }
}

#[test]
fn the_fixed_point_sum_counts_as_the_histogram_does() {
    for elements in [0, 1, 900, 20_000, 150_000] {
        let bytes = sketch_of(0..elements, 0).into_bytes();
        let union = Union::of(Sketch::parse(&bytes).unwrap());
        assert_eq!(union.count(), super::estimate::count(&union.histogram()));
    }
}

#[test]
fn damaged_strings_are_refused() {
    let error = |bytes: &[u8]| Sketch::parse(bytes).err();
    for bytes in [&b""[..], b"HYLL\x01", b"HYLL\0-----------", b"HYLL\x02-----------", b"hyll\x01-----------"] {
        assert_eq!(error(bytes), Some(Invalid::NotASketch));
    }
    for body in [&b""[..], b"\x7f", b"\x7f\xfe", b"\x7f\xff\x80", b"\x7f\xff\x40", &b"\x7f\xff".repeat(1 << 18)] {
        assert_eq!(error(&with_header(body)), Some(Invalid::Corrupt));
    }
}

#[test]
fn impossible_ranks_count_without_overflow() {
    let mut bytes = with_header(&[0xff; dense::LEN]);
    bytes[ENCODING_AT] = Encoding::Dense as u8;
    assert_eq!(Sketch::parse(&bytes).unwrap().count(), i64::MAX as u64);
}

/// Valid runs in any order, such as only a client could store.
fn any_sparse_body() -> impl Strategy<Value = Vec<u8>> {
    let run = prop_oneof![
        8 => (0..0x40u8).prop_map(|byte| vec![byte]),
        12 => (0x80..=0xffu8).prop_map(|byte| vec![byte]),
        3 => (0x40..0x42u8, any::<u8>()).prop_map(|(high, low)| vec![high, low]),
    ];
    prop::collection::vec(run, 0..300).prop_map(|runs| {
        let (mut body, mut left) = (Vec::new(), REGISTERS);
        for run in runs {
            if let Some(rest @ 1..) = left.checked_sub(sparse::runs(&run).next().unwrap().len) {
                body.extend(&run);
                left = rest;
            }
        }
        body.extend((0x4000 | (left - 1) as u16).to_be_bytes());
        body
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn sparse_sketches_agree_with_an_array(
        body in any_sparse_body(),
        changes in prop::collection::vec((prop_oneof![0..REGISTERS, 2000..2020usize], 1..4u8), 0..80),
    ) {
        let mut model: Vec<_> = sparse::runs(&body).flat_map(|run| std::iter::repeat_n(run.rank, run.len)).collect();
        let mut sketch = SketchBuf::new(Sketch::parse(&with_header(&body)).unwrap(), 400);
        for (index, rank) in changes {
            let observation = Observation { index, rank };
            prop_assert_eq!(sketch.add(observation), model[index] < rank);
            model[index] = model[index].max(rank);
        }
        prop_assert!(Union::of(Sketch::parse(&sketch.into_bytes()).unwrap()).ranks().eq(model));
    }

    #[test]
    fn validation_agrees_with_adding_up_runs(mut body in any_sparse_body(), at: prop::sample::Index, byte: u8) {
        *at.get_mut(&mut body) = byte;
        let sums = sparse::runs(&body).fold((0, 0), |(len, bytes), run| (len + run.len, bytes + run.encoded_len));
        prop_assert_eq!(sparse::is_valid(&body), sums == (REGISTERS, body.len()));
    }
}

#[test]
fn a_union_of_sparse_sketches_counts_as_a_dense_one() {
    for len in [0, 1, 60, 255, 300] {
        let mut union = Union::of(sketch_of(0..len, 3000).as_sketch());
        union.include(sketch_of(len / 2..len * 3 / 2, 3000).as_sketch());
        assert!(!union.has_dense_part());
        assert_eq!(union.count(), sketch_of(0..len * 3 / 2, 0).as_sketch().count());
    }
}
