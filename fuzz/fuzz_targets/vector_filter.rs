//! An expression is refused at an offset inside it, or can be evaluated on any attributes, alike in parentheses.
//!
//! The first line of the input is the expression, and the rest the attributes.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_vectors::filter::{BadFilter, Filter};

fuzz_target!(|input: &[u8]| {
    let (text, attributes) = input.split_at(input.iter().position(|&byte| byte == b'\n').unwrap_or(input.len()));
    match Filter::parse(text) {
        Ok(filter) => {
            let enclosed = [b"(", text, b")"].concat();
            match Filter::parse(&enclosed) {
                Ok(enclosed) => assert_eq!(enclosed.matches(attributes), filter.matches(attributes)),
                Err(fault) => assert_eq!(fault, BadFilter::TooLong),
            }
        }
        Err(BadFilter::Syntax(offset)) => assert!(offset <= text.len()),
        Err(BadFilter::TooLong) => {}
    }
});
