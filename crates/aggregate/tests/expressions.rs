//! The language of `APPLY` and `FILTER`.

use proptest::prelude::*;
use ruddle_aggregate::{Error, Expression, Value, number_text};

fn show(value: &Value) -> String {
    match value {
        Value::List(items) => format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join("|")),
        _ => value.to_text().map_or("null".into(), |text| String::from_utf8_lossy(&text).into()),
    }
}

fn evaluate(text: &str) -> Result<Value, Error> {
    let expression = Expression::parse_with(text.as_bytes(), &[("limit".into(), "7".into())])?;
    expression.evaluate(&|place| match &expression.properties()[place][..] {
        b"n" => Some(Value::Stored(6.0)),
        b"exact" => Some(Value::Stored(1_700_000_000.123_456)),
        b"first-name" => Some(Value::text("Zoë")),
        b"big" => Some(Value::text(vec![b'x'; 1 << 20])),
        _ => None,
    })
}

fn check(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let found = evaluate(text).map_or_else(|error| error.to_string(), |value| show(&value));
        assert_eq!(found, *expected, "{text}");
    }
}

#[test]
fn operators() {
    check(&[
        ("1 + 2 * 3 - 4", "3"),
        ("10-2-3", "5"),
        ("2^3^2", "512"),
        ("-2^2", "4"),
        ("-@n + 1", "-5"),
        ("@n-1", "5"),
        ("7.5 % 2", "1.5"),
        ("1e3/3", "333.333333333"),
        ("1/0", "nan"),
        ("+inf > 1e308", "1"),
        ("1 || 0 && 0", "1"),
        ("!(@n < $limit)", "0"),
        ("'10' < '9'", "1"),
        ("'10' < 9", "0"),
        ("'a' == 0", "0"),
        ("0/0 == 0/0", "0"),
        ("NULL == null", "1"),
        ("@exact", "1700000000.123456"),
        ("@exact + 0", "1700000000.12"),
        ("exists(@none) && @none > 1", "0"),
        ("case(exists(@none), @none, 'no')", "no"),
    ]);
}

#[test]
fn functions() {
    check(&[
        ("ABS(floor(-1.5)) + sqrt(16) + log2(8)", "9"),
        ("abs('a')", "nan"),
        (r"upper(@first\-name)", "ZOË"),
        ("lower(1)", "null"),
        (r#"strlen("a\"b")"#, "3"),
        ("substr('hello', 1, -1)", "ell"),
        ("substr('hello', -2, inf)", "lo"),
        ("substr('hello', -inf, -inf)", ""),
        ("contains('banana', 'an') + contains('ab', '')", "5"),
        ("format('%s is 100%% %s', @n, null)", "6 is 100% (null)"),
        ("split(' a, b ,,c')", "[a|b|c]"),
        ("split('a;-b-', ';', '-')", "[a|b]"),
        ("to_number('1.50')", "1.5"),
        ("timefmt(1709210096)", "2024-02-29T12:34:56Z"),
        ("timefmt(month(1709210096), '%a %d %b %H:%M')", "Thu 01 Feb 00:00"),
        ("format('%s %s %s', dayofweek(1709210096), dayofyear(1709210096), monthofyear(1709210096))", "4 59 1"),
        ("1709210096 - hour(1709210096)", "2096"),
        ("year(1e300)", "null"),
        ("parsetime('2024-02-29T13:34:56+0100', '%FT%T%z')", "1709210096"),
        ("parsetime('2024-02', '%Y-%m')", "1706745600"),
        ("parsetime('2023-02-29', '%F')", "null"),
        ("geodistance('13.361389,38.115556', 15.087269, 37.502669)", "166274.26"),
        ("geodistance(1, 2, '1, 2')", "0"),
        ("geodistance('here', 1, 2)", "nan"),
    ]);
}

#[test]
fn errors() {
    check(&[
        ("1 + * 2", "Syntax error at offset 4 near '* 2'"),
        ("(1", "Syntax error at offset 2 near ''"),
        ("1 == 'open", "Syntax error at offset 5 near ''open'"),
        ("price", "Unknown symbol 'price' at offset 0"),
        ("nope(1)", "Unknown function name 'nope'"),
        ("abs()", "Function 'abs' cannot take 0 arguments"),
        ("$other", "No such parameter `other`"),
        ("'a' * 2", "Invalid numeric value"),
        ("'a' < 2", "Error converting string 'a' to number"),
        ("strlen(1)", "Invalid type for argument 0 in function 'strlen'"),
        ("format('%s')", "Not enough arguments for format"),
        ("@none", "Could not find the value for a parameter name, consider using EXISTS if applicable for none"),
    ]);
}

#[test]
fn depth_length_and_work_are_bounded() {
    for opening in ["(", "!", "- ", "abs(", "2^"] {
        let error = evaluate(&opening.repeat(100_000)).unwrap_err();
        assert!(error.to_string().starts_with("The expression is nested too deeply"), "{opening}");
    }
    assert_eq!(evaluate(&vec!["1"; 10_000].join("+")), Ok(Value::Number(10_000.0)));
    assert!(evaluate(&vec!["1"; 10_001].join("+")).is_err());
    assert_eq!(evaluate(&vec!["strlen(@big)"; 300].join("+")), Err(Error::TooLarge));
}

#[test]
fn numbers_are_printed_as_c_does() {
    let cases = [
        (-0.0, "0"),
        (1e18, "1000000000000000000"),
        (1e19, "1e+19"),
        (0.0001, "0.0001"),
        (0.000_015, "1.5e-05"),
        (999_999_999_999.5, "1e+12"),
        (100_000_000_000.25, "100000000000"),
        (f64::NEG_INFINITY, "-inf"),
    ];
    for (number, text) in cases {
        assert_eq!(number_text(number), text);
    }
}

proptest! {
    #[test]
    fn a_stored_number_loses_no_digit(number in proptest::num::f64::NORMAL) {
        prop_assert_eq!(show(&Value::Stored(number)).parse::<f64>(), Ok(number));
    }

    #[test]
    fn no_text_causes_a_panic(text in r#"([-+*/%^!<>=&|(),'"@$\\ .e01n]|inf|timefmt\(|substr\(|parsetime\(|é){0,16}"#) {
        _ = evaluate(&text);
    }
}
