//! Where the memory is: keys added up by prefix, and the biggest of them, in bounded memory.
//!
//! A key counts for its longest prefix that ends in a separator and has no id in it. Prefixes that turn out to be light,
//! such as `user:alice:`, are folded into their parents. So each key counts in exactly one row.

#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::AddAssign;

const SEPARATORS: &[u8] = b":/|#._-";
const LONGEST_PREFIX: usize = 128;
const LONGEST_NAME: usize = 2 << 10;

/// With so many prefixes, the light ones are folded.
const MOST_PREFIXES: usize = 4096;

/// A prefix is worth a row with one part in so many of the keys or the bytes.
const SHOWN_PART: u64 = 100;

/// While keys are added, it is kept with less, since it may yet grow.
const KEPT_PART: u64 = 1000;

/// With fewer keys, a prefix that has a parent is more likely some user's name than a kind of key.
const LEAST_KEYS: u64 = 5;

pub const BIGGEST_KEYS: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub keys: u64,
    pub bytes: u64,
    /// The keys that have no time to live.
    pub lasting: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.keys += other.keys;
        self.bytes += other.bytes;
        self.lasting += other.lasting;
    }
}

/// The keys under a prefix, but for those of longer prefixes that have rows. The empty prefix has all others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub prefix: Vec<u8>,
    pub tally: Tally,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BigKey {
    /// At most its first 2 KB.
    pub name: Vec<u8>,
    pub name_len: usize,
    pub kind: String,
    pub bytes: u64,
    pub expires: bool,
}

/// By the prefix that rows have been folded into. A row's own prefix is what its keys have in common, and may be longer.
type Rows = BTreeMap<Vec<u8>, Row>;

#[derive(Default)]
pub struct Survey {
    pub total: Tally,
    rows: Rows,
    /// The biggest first.
    biggest: Vec<BigKey>,
}

impl Survey {
    pub fn add(&mut self, key: &[u8], kind: &str, bytes: u64, expires: bool) {
        let (prefix, tally) = (prefix_of(key), Tally { keys: 1, bytes, lasting: u64::from(!expires) });
        self.total += tally;
        merge(&mut self.rows, prefix, prefix, tally);
        if self.rows.len() >= MOST_PREFIXES {
            fold(&mut self.rows, self.total, KEPT_PART);
        }
        let place = self.biggest.partition_point(|other| other.bytes >= bytes);
        let name = &key[..key.len().min(LONGEST_NAME)];
        // A scan may show a key twice.
        if place < BIGGEST_KEYS && !self.biggest.iter().any(|other| other.name == name) {
            self.biggest
                .insert(place, BigKey { name: name.into(), name_len: key.len(), kind: kind.into(), bytes, expires });
            self.biggest.truncate(BIGGEST_KEYS);
        }
    }

    /// Those with the most bytes first.
    pub fn rows(&self) -> Vec<Row> {
        let mut rows = self.rows.clone();
        fold(&mut rows, self.total, SHOWN_PART);
        let mut rows = Vec::from_iter(rows.into_values());
        rows.sort_by_key(|row| Reverse(row.tally.bytes));
        rows
    }

    pub fn biggest(&self) -> &[BigKey] {
        &self.biggest
    }
}

fn is_separator(byte: &u8) -> bool {
    SEPARATORS.contains(byte)
}

/// A number, or something long with digits, such as a hash. `v2` and `oauth2` are no ids.
fn is_id(word: &[u8]) -> bool {
    let digits = word.iter().filter(|byte| byte.is_ascii_digit()).count();
    digits > 0 && (digits == word.len() || digits >= 3)
}

fn prefix_of(key: &[u8]) -> &[u8] {
    let parts = key[..key.len().min(LONGEST_PREFIX)].split_inclusive(is_separator);
    let named =
        parts.take_while(|part| part.split_last().is_some_and(|(last, word)| is_separator(last) && !is_id(word)));
    &key[..named.map(<[u8]>::len).sum()]
}

/// Up to its last separator.
fn whole_parts(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(is_separator).map_or(0, |at| at + 1)]
}

fn merge(rows: &mut Rows, under: &[u8], prefix: &[u8], tally: Tally) {
    let Some(row) = rows.get_mut(under) else {
        rows.insert(under.into(), Row { prefix: prefix.into(), tally });
        return;
    };
    let shared = row.prefix.iter().zip(prefix).take_while(|(one, other)| one == other).count();
    row.prefix.truncate(whole_parts(&prefix[..shared]).len());
    row.tally += tally;
}

/// Folds each row that has less than one `part` of the keys and of the bytes. A parent sorts before its children, so
/// going backwards meets it after them.
fn fold(rows: &mut Rows, total: Tally, part: u64) {
    let mut kept = Rows::new();
    while let Some((under, row)) = rows.pop_last() {
        let Tally { keys, bytes, .. } = row.tally;
        let parent = under.split_last().map(|(_, rest)| whole_parts(rest));
        let is_heavy = keys * part >= total.keys || bytes > 0 && bytes * part >= total.bytes;
        match parent.filter(|parent| !is_heavy || keys < LEAST_KEYS && !parent.is_empty()) {
            Some(parent) => merge(rows, parent, &row.prefix, row.tally),
            None => _ = kept.insert(under, row),
        }
    }
    *rows = kept;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(survey: &Survey) -> Vec<(String, u64, u64)> {
        let rows = survey.rows().into_iter();
        rows.map(|row| (String::from_utf8(row.prefix).unwrap(), row.tally.keys, row.tally.lasting)).collect()
    }

    /// A word without digits for each number.
    fn name(number: usize) -> String {
        number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect()
    }

    #[test]
    fn ids_and_names_are_no_prefixes() {
        let mut survey = Survey::default();
        for number in 0..10_000 {
            survey.add(format!("cache:v2:product:{number}:price").as_bytes(), "string", 400, number % 4 != 0);
            survey.add(format!("user:{}:cart", name(number)).as_bytes(), "hash", 300, false);
            survey.add(format!("celery-task-meta-3f2a{number:04}-9c1e").as_bytes(), "string", 200, true);
            survey.add(name(number).as_bytes(), "string", 100, false);
            assert!(survey.rows.len() < MOST_PREFIXES);
        }
        survey.add(b"queue:mail:urgent", "list", 900_000, false);
        let expected = [
            ("cache:v2:product:", 10_000, 2500),
            ("user:", 10_000, 10_000),
            ("celery-task-meta-", 10_000, 0),
            ("", 10_000, 10_000),
            ("queue:mail:", 1, 1),
        ];
        assert_eq!(rows(&survey), expected.map(|(prefix, keys, lasting)| (prefix.into(), keys, lasting)));
        assert_eq!(survey.rows().iter().map(|row| row.tally.bytes).sum::<u64>(), survey.total.bytes);
        assert_eq!((&survey.biggest()[0].name[..], survey.biggest().len()), (&b"queue:mail:urgent"[..], BIGGEST_KEYS));
    }

    #[test]
    fn keys_that_share_nothing_make_one_row() {
        let mut survey = Survey::default();
        for number in 0..20_000 {
            survey.add(format!("{}:{}", name(number), ":".repeat(number % 300)).as_bytes(), "string", 50, true);
            assert!(survey.rows.len() < MOST_PREFIXES);
        }
        assert_eq!(rows(&survey), [(String::new(), 20_000, 0)]);
    }
}
