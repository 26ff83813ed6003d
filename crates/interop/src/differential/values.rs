//! The values that placeholders stand for.

use fastrand::Rng;

use super::chance::{one_in, pick};

/// The values of `<name>`: mostly a usual one, and an edge one time in ten.
///
/// An entry stands for itself, except that `LOW..HIGH` is an integer in that range, `COUNT*TEXT` is the text
/// repeated, and each character up to U+00FF is one byte.
pub struct Pool {
    pub name: &'static str,
    usual: &'static [&'static str],
    edges: &'static [&'static str],
}

pub const fn pool(name: &'static str, usual: &'static [&'static str], edges: &'static [&'static str]) -> Pool {
    Pool { name, usual, edges }
}

impl Pool {
    pub fn draw(&self, rng: &mut Rng) -> Vec<u8> {
        let entries = if !self.edges.is_empty() && one_in(rng, 10) { self.edges } else { self.usual };
        let entry = *pick(rng, entries);
        if let Some((low, high)) = entry.split_once("..")
            && let (Ok(low), Ok(high)) = (low.parse::<i64>(), high.parse::<i64>())
        {
            return rng.i64(low..=high).to_string().into_bytes();
        }
        let repeated = entry.split_once('*').and_then(|(count, text)| Some((count.parse().ok()?, text)));
        let (count, text) = repeated.unwrap_or((1, entry));
        text.chars().map(|c| u8::try_from(c).expect("pools hold bytes")).collect::<Vec<_>>().repeat(count)
    }
}

#[rustfmt::skip]
pub const INTEGER_EDGES: &[&str] = &[
    "", "x", "1.5", "+1", "01", "-0", " 1", "1 ", "nan", "2147483647", "2147483648", "-2147483649", "4294967296",
    "9223372036854775807", "9223372036854775806", "9223372036854775808",
    "-9223372036854775808", "-9223372036854775807", "-9223372036854775809",
];

#[rustfmt::skip]
const FLOAT_EDGES: &[&str] = &[
    "", "x", "nan", "inf", "+inf", "-inf", "infinity", "-0", "1e308", "-1e308", "1e400", "1e-400", "5e-324", " 1", "1 ",
    ".5", "5.", "1e", "0x10", "1e17", "9007199254740993", "0.30000000000000004", "123456789.123456789",
];

#[rustfmt::skip]
const TEXT_EDGES: &[&str] = &[
    "", " ", "\0", "a\0b", "\r\n", "\u{ff}\u{fe}", "-0", "007", "+1", "1.5", "127", "128", "-4097", "32768", "2147483648",
    "9223372036854775807", "-9223372036854775808", "9223372036854775808",
    "16*x", "17*x", "30*x", "40*x", "64*x", "65*x", "300*y", "9000*z",
];

/// Each is either refused or in the past.
const DEADLINE_EDGES: &[&str] =
    &["0", "-1", "-100000", "", "x", "1.5", "9223372036854775807", "9223372036854775808", "-9223372036854775808"];

/// Deadlines are far away, so that no key expires between the two servers' turns, and come from wide ranges, so
/// that two of them never tie and leave GT or LT to the clock.
pub const SHARED: &[Pool] = &[
    pool("value", &["a", "b", "hello", "hello world", "0..20", "-1000..1000"], TEXT_EDGES),
    pool("member", &["a", "b", "c", "d", "e", "f", "apple", "banana", "0..9", "-3..3"], TEXT_EDGES),
    pool("int", &["-10..10", "-100000..100000"], INTEGER_EDGES),
    pool("index", &["-8..8", "0", "-1", "-200..200"], INTEGER_EDGES),
    pool(
        "count",
        &["0..5", "1..20"],
        &["-1", "-7", "", "x", "1.5", "1000", "9223372036854775807", "9223372036854775808"],
    ),
    pool("float", &["-5..5", "0.5", "-1.25", "0.1", "3.14", "1e3", "-1000..1000"], FLOAT_EDGES),
    pool(
        "pattern",
        &["*", "a*", "*a*", "?", "[a-c]*", "*:[0-2]", "s*"],
        &["", "[", "\\", "[^a]*", "**?", "[z-a]", "a"],
    ),
    pool("cursor", &["0"], &["", "x", "-1", "1.5", "18446744073709551616"]),
    pool("db", &["0", "0", "0", "0..2"], &["-1", "16", "", "x", "2147483648"]),
    pool("seconds", &["100000..1000000000"], DEADLINE_EDGES),
    pool("milliseconds", &["100000000..1000000000000"], DEADLINE_EDGES),
    pool("unix-seconds", &["4000000000..4000000003", "4000000000..5000000000", "1000000000"], DEADLINE_EDGES),
    pool("unix-milliseconds", &["4000000000000", "4000000000000..5000000000000", "1000000000000"], DEADLINE_EDGES),
];
