//! Changes by the word and the line, since few changes to bytes leave a request that gets past its syntax.

use fastrand::Rng;
use libfuzzer_sys::{fuzz_crossover, fuzz_mutator, fuzzer_mutate};
use ruddle_server::node::COMMANDS;

const VALUES: &str = "0 1 2 3 -1 -2 7 64 255 1000 65536 2147483647 2147483648 -2147483648 4294967295 4294967296 \
    9223372036854775807 9223372036854775806 -9223372036854775808 -9223372036854775807 4611686018427387904 \
    9223372036854775 281474976710655 18446744073709551615 inf -inf nan 1e308 -1e308 1e4932 5e-324 0.5 -0 (1 [a (a - + \
    * $ > # 0-0 1-1 1-* 18446744073709551615-18446744073709551615 i64 u63 i1 *->a a b \"\" ~65 ~250 ~4090 ~9000 ~70000 \
    ^4 ^20 ^130 ^600 ^2000";

type Line<'a> = Vec<&'a [u8]>;

fn lines(text: &[u8]) -> Vec<Line<'_>> {
    text.split(|&byte| byte == b'\n').map(|line| line.split(|&byte| byte == b' ').collect()).collect()
}

fn text(lines: &[Line]) -> Vec<u8> {
    lines.iter().map(|line| line.join(&b' ')).collect::<Vec<_>>().join(&b'\n')
}

fn write(text: &[u8], into: &mut [u8]) -> usize {
    let len = text.len().min(into.len());
    into[..len].copy_from_slice(&text[..len]);
    len
}

fn any_value(rng: &mut Rng) -> &'static [u8] {
    rng.choice(VALUES.split(' ').collect::<Vec<_>>()).unwrap().as_bytes()
}

/// What most likely is a key.
fn any_key<'a>(rng: &mut Rng, lines: &[Line<'a>]) -> &'a [u8] {
    rng.choice(lines).and_then(|line| line.get(1).copied()).unwrap_or(b"k")
}

/// One of a command's keywords, and the values that follow it in its syntax.
fn any_option(rng: &mut Rng, line: &Line) -> Line<'static> {
    let syntax = COMMANDS.table.find(line).map_or("", |spec| spec.syntax);
    let is_keyword = |word: &str| word.starts_with(|first: char| first.is_ascii_uppercase());
    let options = syntax.split(['[', ']', '<', '>', '|']).filter(|option| is_keyword(option.trim()));
    let words = rng.choice(options.collect::<Vec<_>>()).unwrap_or("value").split_whitespace();
    words.map(|word| if is_keyword(word) { word.as_bytes() } else { any_value(rng) }).collect()
}

/// A command of the same family as `model`, with its arguments as far as they go.
fn any_sibling<'a>(rng: &mut Rng, model: &Line<'a>) -> Line<'a> {
    let group = COMMANDS.table.find(model).map(|spec| spec.group).filter(|_| rng.u8(..4) > 0);
    let siblings = COMMANDS.table.rows().filter(|spec| group.is_none_or(|group| spec.group == group));
    let spec = rng.choice(siblings.collect::<Vec<_>>()).unwrap();
    let mut line: Line = spec.name.split('|').map(str::as_bytes).collect();
    for place in line.len()..spec.arity.unsigned_abs() {
        line.push(model.get(place).copied().filter(|_| place < 2 || rng.bool()).unwrap_or_else(|| any_value(rng)));
    }
    line
}

fn change(rng: &mut Rng, lines: &mut Vec<Line>) {
    let (row, key) = (rng.usize(..lines.len()), any_key(rng, lines));
    let (other, is_alone) = (lines[rng.usize(..lines.len())].clone(), lines.len() == 1);
    let line = &mut lines[row];
    let place = rng.usize(1..=line.len());
    let word = place..line.len().min(place + 1);
    match rng.u8(..14) {
        0..=3 => drop(line.splice(word, [any_value(rng)])),
        4 => drop(line.splice(word, [key])),
        5 => drop(line.drain(word)),
        6 | 7 => {
            let (place, option) = (if rng.bool() { place } else { line.len() }, any_option(rng, line));
            line.splice(place..place, option);
        }
        8 => line.insert(0, rng.choice([&b""[..], b"1", b"2"]).unwrap()),
        9 if !is_alone => drop(lines.remove(row)),
        10 => lines.insert(row, if rng.u8(..4) == 0 { vec![b""] } else { other }),
        _ => lines.insert(row + 1, any_sibling(rng, &other)),
    }
}

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut rng = Rng::with_seed(seed.into());
    if rng.u8(..5) == 0 {
        return fuzzer_mutate(data, size, most);
    }
    let mut lines = lines(&data[..size]);
    (0..rng.u8(1..4)).for_each(|_| change(&mut rng, &mut lines));
    write(&text(&lines), &mut data[..most])
});

fuzz_crossover!(|first: &[u8], second: &[u8], out: &mut [u8], seed: u32| {
    let (mut rng, mut own, mut other) = (Rng::with_seed(seed.into()), lines(first), lines(second));
    let (their_key, own_key) = (any_key(&mut rng, &other), any_key(&mut rng, &own));
    other.iter_mut().flatten().filter(|word| **word == their_key).for_each(|word| *word = own_key);
    let (start, place) = (rng.usize(..other.len()), rng.usize(..=own.len()));
    own.splice(place..place, other.drain(start..).take(rng.usize(1..6)));
    write(&text(&own), out)
});
