//! An expression is refused, or can be evaluated on any properties, with the same outcome in parentheses.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_aggregate::{Expression, Value};

fuzz_target!(|input: &[u8]| {
    // The expression is the first line, and the rest is the text of its parameter and of some properties.
    let (text, data) = input.split_at(input.iter().position(|&byte| byte == b'\n').unwrap_or(input.len()));
    let (data, parse) = (data.trim_ascii(), Expression::parse_with);
    let parameters = [(b"p".to_vec(), data.to_vec())];
    let Ok(expression) = parse(text, &parameters) else { return };
    let property = |place: usize| match expression.properties()[place][0] % 5 {
        0 => None,
        1 => Some(Value::Null),
        2 => Some(Value::text(data)),
        3 => Some(Value::Stored(data.first_chunk().map_or(1.5, |bytes| f64::from_le_bytes(*bytes)))),
        _ => Some(Value::list(vec![Value::text(data), Value::Number(1.0)])),
    };
    let outcome = expression.evaluate(&property);
    if let Ok(value) = &outcome {
        value.to_text();
    }
    match parse(&[b"(", text, b")"].concat(), &parameters) {
        Ok(enclosed) => assert_eq!(enclosed.evaluate(&property), outcome),
        Err(error) => assert!(error.to_string().starts_with("The expression "), "{error}"),
    }
});
