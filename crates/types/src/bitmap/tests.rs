use proptest::prelude::*;

use super::*;

fn random_bytes(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn defined_result(operator: Operator, bits: &[bool]) -> bool {
    let set = bits.iter().filter(|&&bit| bit).count();
    match operator {
        Operator::And => set == bits.len(),
        Operator::Or => set > 0,
        Operator::Xor => set % 2 == 1,
        Operator::Not => set == 0,
        Operator::Diff => bits[0] && set == 1,
        Operator::Diff1 => !bits[0] && set > 0,
        Operator::AndOr => bits[0] && set > 1,
        Operator::One => set == 1,
    }
}

#[test]
fn long_strings_are_counted_in_full() {
    let len = 150 * 7 * VECTOR_LEN + 300;
    for bytes in [random_bytes(len, 1), vec![u8::MAX; len]] {
        let expected: u32 = bytes.iter().map(|byte| byte.count_ones()).sum();
        assert_eq!(count(&bytes, 0..8 * len as u64), u64::from(expected));
    }
}

#[test]
fn operators_follow_their_definitions() {
    use Operator::*;
    for lens in [&[0][..], &[70], &[3, 0], &[0, 130], &[65, 200, 1, 199], &[8200, 8192, 8300]] {
        let sources: Vec<_> = lens.iter().zip(1..).map(|(&len, seed)| random_bytes(len, seed)).collect();
        let sources: Vec<_> = sources.iter().map(Vec::as_slice).collect();
        for operator in [And, Or, Xor, Not, Diff, Diff1, AndOr, One] {
            let result = combine(operator, &sources);
            assert_eq!(Some(&result.len()), lens.iter().max());
            for index in (0..result.len() as u64 * 8).step_by(3) {
                let bits: Vec<_> = sources.iter().map(|source| get(source, index)).collect();
                assert_eq!(get(&result, index), defined_result(operator, &bits), "{operator:?} {lens:?} {index}");
            }
        }
    }
}

#[test]
fn values_that_do_not_fit_wrap_saturate_or_fail() {
    let results = |fit: &dyn Fn(Overflow) -> Option<i64>| [Overflow::Wrap, Overflow::Saturate, Overflow::Fail].map(fit);
    let (byte, long) = (FieldType::unsigned(8).unwrap(), FieldType::signed(64).unwrap());
    assert_eq!(results(&|overflow| byte.add(250, 5, overflow)), [Some(255); 3]);
    assert_eq!(results(&|overflow| byte.add(250, 7, overflow)), [Some(1), Some(255), None]);
    assert_eq!(results(&|overflow| byte.add(0, -2, overflow)), [Some(254), Some(0), None]);
    assert_eq!(results(&|overflow| byte.assign(-2, overflow)), [Some(254), Some(255), None]);
    assert_eq!(results(&|overflow| long.add(i64::MIN, -1, overflow)), [Some(i64::MAX), Some(i64::MIN), None]);
}

proptest! {
    #[test]
    fn count_agrees_with_single_bits(seed: u64, start in 0..800u64, len in prop_oneof![0..20u64, 0..4000u64]) {
        let bytes = random_bytes(600, seed);
        let bits = start..start + len;
        prop_assert_eq!(count(&bytes, bits.clone()), bits.filter(|&index| get(&bytes, index)).count() as u64);
    }

    #[test]
    fn find_agrees_with_single_bits(
        bit: bool,
        places in prop::collection::vec(prop_oneof![0..40u64, 0..8000u64], 0..4),
        start in 0..30u64,
        len in prop_oneof![0..30u64, 0..7970u64],
    ) {
        let mut bytes = vec![if bit { 0 } else { u8::MAX }; 1000];
        places.iter().for_each(|&index| set(&mut bytes, index, bit));
        let bits = start..start + len;
        prop_assert_eq!(find(&bytes, bits.clone(), bit), places.into_iter().filter(|index| bits.contains(index)).min());
    }

    #[test]
    fn a_field_is_its_bits(seed: u64, bits in 1..=64u64, signed: bool, offset in 0..40u64, value: i64) {
        let kind = FieldType::unsigned(bits).filter(|_| !signed).or(FieldType::signed(bits)).unwrap();
        let field = Field { kind, offset };
        let mut bytes = random_bytes(field.len_to_hold(), seed);
        let mut expected = bytes.clone();
        (0..bits).for_each(|place| set(&mut expected, offset + bits - 1 - place, value >> place & 1 == 1));
        field.write(&mut bytes, value);
        prop_assert_eq!(&bytes, &expected);
        prop_assert_eq!(Some(field.read(&bytes)), kind.assign(value, Overflow::Wrap));
    }
}
