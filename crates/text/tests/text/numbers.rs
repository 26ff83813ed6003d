//! The expected texts are Redis 8.8's answers.

use proptest::prelude::*;
use ruddle_text::{DoubleText, LongDouble, parse_f64, parse_i64, parse_u64};

fn double_text(value: f64) -> String {
    String::from_utf8(DoubleText::new(value).as_bytes().to_vec()).unwrap()
}

fn sum(left: &str, right: &str) -> Option<String> {
    let sum = LongDouble::parse(left.as_bytes())?.checked_add(LongDouble::parse(right.as_bytes())?)?;
    Some(String::from_utf8(sum.to_text()).unwrap())
}

#[test]
fn integers_end_at_their_limits() {
    assert_eq!(parse_i64(b"-9223372036854775808"), Some(i64::MIN));
    assert_eq!(parse_i64(b"9223372036854775807"), Some(i64::MAX));
    assert_eq!(parse_i64(b"-9223372036854775809"), None);
    assert_eq!(parse_i64(b"9223372036854775808"), None);
    assert_eq!(parse_u64(b"18446744073709551615"), Some(u64::MAX));
    assert_eq!(parse_u64(b"18446744073709551616"), None);
}

#[test]
fn doubles_print_in_redis_notation() {
    for (argument, reply) in [
        ("3.0", "3"),
        ("-0", "-0"),
        ("+1", "1"),
        (".5", "0.5"),
        ("5.", "5"),
        ("0e-999", "0"),
        ("1e17", "100000000000000000"),
        ("4611686018427387904", "4611686018427387904"),
        ("4611686018427388928", "4611686018427389000"),
        ("5e18", "5e+18"),
        ("1e21", "1e+21"),
        ("1.2345678901234567e23", "123456789012345670000000"),
        ("1.2345678901234567e24", "1.2345678901234568e+24"),
        ("1e-6", "0.000001"),
        ("1.5e-7", "1.5e-7"),
        ("0.0001234", "1.234e-4"),
        ("0.0012345678901234567", "0.0012345678901234567"),
        ("1234.0000001", "1234.0000001"),
        ("-123456.123456", "-123456.123456"),
        ("123456.1234567", "1.234561234567e+5"),
        ("4e-324", "5e-324"),
        ("0x10", "16"),
        ("-0X1.8P1", "-3"),
        ("0x.8", "0.5"),
        ("0x1p-1074", "5e-324"),
        ("+Inf", "inf"),
        ("-infinity", "-inf"),
    ] {
        assert_eq!(parse_f64(argument.as_bytes()).map(double_text).as_deref(), Some(reply), "{argument}");
    }
}

#[test]
fn malformed_floats_are_refused() {
    for text in
        ["", ".", " 1", "1 ", "+-1", "1e", "1e+", "1\0", "1_0", "nan", "infinit", "0x", "0x1p", "0x-1", "1e4933"]
    {
        assert_eq!(parse_f64(text.as_bytes()), None, "{text}");
        assert_eq!(LongDouble::parse(text.as_bytes()), None, "{text}");
    }
    for text in ["1e400", "1e-400", "0x1p1024", "0x1p-1080"] {
        assert_eq!(parse_f64(text.as_bytes()), None, "{text}");
        assert!(LongDouble::parse(text.as_bytes()).is_some(), "{text}");
    }
}

#[test]
fn long_doubles_add_in_eighty_bits() {
    for (left, right, expected) in [
        ("0.1", "0.2", "0.3"),
        ("10.50", "0.1", "10.6"),
        ("5.0e3", "2.0e2", "5200"),
        ("0", "1234.0000001", "1234.00000009999999995"),
        ("0", "1.2345678901234567e24", "1234567890123456699957248"),
        ("0", "1e21", "1000000000000000000000"),
        ("0", "-1e-18", "0"),
        ("0", "1e-4950", "0"),
        ("-0x1.8p1", "1", "-2"),
    ] {
        assert_eq!(sum(left, right).as_deref(), Some(expected), "{left} + {right}");
    }
    assert!(sum("0", "1e4932").unwrap().starts_with("10000000000000000000060189493879638913238377742545"));
    assert_eq!(sum("1e4932", "1e4932"), None);
    assert_eq!(sum("inf", "-inf"), None);
}

#[test]
fn long_doubles_are_limited_in_length_and_range() {
    assert_eq!(sum("0", &format!("{:0>5119}", 1)).as_deref(), Some("1"));
    assert_eq!(sum("0", &format!("0.{}", "3".repeat(5117))).as_deref(), Some("0.33333333333333333"));
    for text in [&format!("{:0>5120}", 1), "1e-4960", "1e99999999999999999999", "0x1p-99999999999999999999"] {
        assert_eq!(LongDouble::parse(text.as_bytes()), None);
    }
}

proptest! {
    #[test]
    fn an_integer_parses_only_if_it_prints_back(text in "[-+ ]?[0-9]{0,21}[ a]?") {
        prop_assert_eq!(parse_i64(text.as_bytes()), text.parse().ok().filter(|n: &i64| n.to_string() == text));
        prop_assert_eq!(parse_u64(text.as_bytes()), text.parse().ok().filter(|n: &u64| n.to_string() == text));
    }

    #[test]
    fn a_printed_double_reads_back(value in prop_oneof![any::<f64>(), -1e7..1e7, -1e-3..1e-3, 1e18..1e25]) {
        prop_assert_eq!(parse_f64(DoubleText::new(value).as_bytes()).map(f64::to_bits), Some(value.to_bits()));
    }

    #[test]
    fn long_doubles_accept_what_doubles_do(text in "[-+]?(0x)?[0-9a.]{0,6}([ep][-+]?[0-9]{0,2})?") {
        prop_assert_eq!(LongDouble::parse(text.as_bytes()).is_some(), parse_f64(text.as_bytes()).is_some());
    }

    #[test]
    fn short_long_doubles_round_as_long_ones(text in "[0-9]{1,9}\\.[0-9]{0,10}") {
        prop_assert_eq!(LongDouble::parse(text.as_bytes()), LongDouble::parse(format!("{text:0<40}").as_bytes()));
    }

    #[test]
    fn long_doubles_print_as_std_does(significand in 1..1u64 << 53, exponent in -110..200i32) {
        let value = LongDouble::parse(format!("{significand:#x}p{exponent}").as_bytes()).unwrap();
        let expected = format!("{:.17}", significand as f64 * 2f64.powi(exponent));
        prop_assert_eq!(value.to_text(), expected.trim_end_matches('0').trim_end_matches('.').as_bytes());
    }
}

#[test]
fn a_long_double_in_general_form_has_seventeen_digits() {
    for (text, general) in [
        ("0.1", "0.1"),
        ("-0", "-0"),
        ("-inf", "-inf"),
        ("1e3", "1000"),
        ("1e16", "10000000000000000"),
        ("99999999999999999.6", "1e+17"),
        ("9223372036854775807", "9.2233720368547758e+18"),
        ("100000000000000005", "1e+17"),
        ("100000000000000015", "1.0000000000000002e+17"),
        ("0.0001220703125", "0.0001220703125"),
        ("1e-5", "1e-05"),
        ("1e-320", "1e-320"),
        ("1e400", "1e+400"),
    ] {
        assert_eq!(LongDouble::parse(text.as_bytes()).unwrap().to_general_text(), general.as_bytes(), "{text}");
    }
}
