use fastrand::Rng;

use super::*;

/// An expression with every parenthesis that precedence does not make needless left out, its value and its precedence.
fn random_expression(random: &mut Rng, depth: u32) -> (String, f64, u8) {
    type Model = (&'static str, u8, fn(f64, f64) -> f64);
    const OPERATORS: [Model; 9] = [
        ("or", 0, |a, b| (a != 0.0 || b != 0.0).into()),
        ("&&", 1, |a, b| (a != 0.0 && b != 0.0).into()),
        ("==", 2, |a, b| (a == b).into()),
        ("<", 2, |a, b| (a < b).into()),
        ("+", 3, |a, b| a + b),
        ("-", 3, |a, b| a - b),
        ("*", 4, |a, b| a * b),
        ("%", 4, |a, b| a % b),
        ("**", 5, f64::powf),
    ];
    if depth == 0 {
        let (text, value) = [(".a", 2.0), (".b", -3.0), ("0", 0.0), ("-1", -1.0), ("'4'", 4.0)][random.usize(..5)];
        return (format!("({text} + 0)"), value, 7);
    }
    let mut operand = |least: u8| {
        let depth = random.u32(..depth);
        let (text, value, precedence) = random_expression(random, depth);
        (if precedence < least { format!("({text})") } else { text }, value)
    };
    let Some(&(spelling, precedence, apply)) = OPERATORS.get(operand(0).0.len() % 10) else {
        let (text, value) = operand(6);
        return (format!("!{text}"), (value == 0.0).into(), 6);
    };
    let to_the_right = u8::from(spelling == "**");
    let (left, right) = (operand(precedence + to_the_right), operand(precedence + 1 - to_the_right));
    (format!("{} {spelling} {}", left.0, right.0), apply(left.1, right.1), precedence)
}

#[test]
fn an_expression_has_the_value_of_its_tree() {
    let mut random = Rng::with_seed(1);
    for _ in 0..2000 {
        let (text, value, _) = random_expression(&mut random, 5);
        if value.is_finite() {
            let text = format!("({text}) == {value:?}");
            assert!(Filter::parse(text.as_bytes()).unwrap().matches(br#"{"b": -3, "c": {}, "a": 2}"#), "{text}");
        }
    }
}

#[test]
fn any_text_is_refused_or_can_be_evaluated() {
    let pieces: Vec<_> = r#"( ) [ ] , " ' \ \u d83d - 1 e . .a ! not in == ** null é"#.split(' ').collect();
    let (mut random, mut accepted) = (Rng::with_seed(2), 0);
    for _ in 0..30_000 {
        let text: String = (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        match Filter::parse(text.as_bytes()) {
            Ok(filter) => accepted += usize::from(filter.matches(br#"{"a": [1, "e"]}"#)),
            Err(fault) => assert!(matches!(fault, BadFilter::Syntax(offset) if offset <= text.len())),
        }
    }
    assert!(accepted > 100);
}

#[test]
fn depth_needs_no_stack_and_length_is_bounded() {
    let nested = |depth| format!("{}.a{}", "(!".repeat(depth), ")".repeat(depth));
    let deepest = nested(20_000);
    let filter = Filter::parse(deepest.as_bytes()).unwrap();
    let brackets = "[".repeat(100_000) + &"]".repeat(100_000);
    assert!(filter.matches(format!(r#"{{"b": {brackets}, "a": 1}}"#).as_bytes()));
    assert!(!filter.matches(format!(r#"{{"a": {brackets}}}"#).as_bytes()));
    for text in [nested(30_000), format!("1 in [{}]", "1,".repeat(MOST_TOKENS))] {
        assert_eq!(Filter::parse(text.as_bytes()).err(), Some(BadFilter::TooLong));
    }
}
