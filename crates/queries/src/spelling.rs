//! `FT.SPELLCHECK`.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use ruddle_aggregate::Words;
use ruddle_engine::server_prelude::*;
use ruddle_fulltext::query::Pattern;
use ruddle_resp::Reply;
use ruddle_search::{Index, Order, Query, QueryOptions, Wanted, find_index};
use ruddle_text::DoubleText;

use crate::dictionaries::Dictionaries;
use crate::request::{Read, deadline, read_query_option, reply_error};
use crate::suggestions::Suggestions;

const LARGEST_DISTANCE: usize = 4;

struct Checker {
    distance: u8,
    included: Vec<Suggestions>,
    excluded: Vec<Suggestions>,
}

/// Each word with the number of documents that have it, the most common first.
type Corrections = Vec<(Vec<u8>, usize)>;

pub fn check(cx: &mut ServerContext, args: Args) -> Result {
    let index = find_index(cx, args[1])?;
    let mut options = QueryOptions::new(&cx.settings);
    let checker = Checker::parse(cx, Words(&args[3..]), &mut options)?;
    let deadline = deadline(&options, Instant::now());
    options.is_verbatim = true;
    let query = Query::parse(&index, args[2], options)?;
    let count = Wanted { order: Order::Unsorted, limit: 0, has_scores: false, columns: &[] };
    let documents = Query::parse(&index, b"*", QueryOptions::new(&cx.settings))?.run(cx, args, &count)?.total;
    let (mut seen, mut misspelled) = (HashSet::new(), Vec::new());
    cx.engine.keyspace.run_blocking(|| {
        for word in query.tree().words().into_iter().filter(|word| seen.insert(*word)) {
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Err(reply_error(ruddle_aggregate::Error::TimedOut));
            }
            misspelled.extend(checker.correct(cx, args, &index, word).map(|corrections| (word, corrections)));
        }
        Ok(())
    })?;
    write(cx.reply, &misspelled, documents);
    Ok(())
}

impl Checker {
    fn parse(cx: &ServerContext, mut words: Words, options: &mut QueryOptions) -> Result<Self> {
        let (mut checker, mut named) =
            (Self { distance: 1, included: Vec::new(), excluded: Vec::new() }, HashSet::new());
        while words.peek().is_some() {
            if words.accept("distance") {
                let distance = words.count_of("DISTANCE").ok().filter(|it| (1..=LARGEST_DISTANCE).contains(it));
                checker.distance = distance
                    .ok_or(Error::new("bad distance given, distance must be a natural number between 1 to 4"))?
                    as u8;
            } else if words.accept("terms") {
                let is_included = words.accept("include");
                if !is_included && !words.accept("exclude") {
                    return Err(Error::new("bad format, exclude/include operation was not given"));
                }
                let name = words.value_of("TERMS")?;
                if named.insert((name, is_included)) {
                    let found = cx.engine.service::<Dictionaries>().get(name);
                    let list = if is_included { &mut checker.included } else { &mut checker.excluded };
                    list.push(found.ok_or_else(|| Error::quoting("Dict does not exist: ", name, ""))?);
                }
            } else {
                read_query_option(options, &mut words)?;
            }
        }
        Ok(checker)
    }

    fn is_excluded(&self, word: &[u8]) -> bool {
        self.excluded.iter().any(|dictionary| dictionary.has_in_any_case(word))
    }

    /// Nothing if the word is right.
    fn correct(&self, cx: &mut ServerContext, args: Args, index: &Index, word: &[u8]) -> Option<Corrections> {
        let mut is_known = self.is_excluded(word);
        index.walk_words(cx, args, Some((word, 0)), |_, _| is_known = true);
        if is_known {
            return None;
        }
        let mut near = BTreeMap::new();
        index.walk_words(cx, args, Some((word, self.distance)), |other, count| _ = near.insert(other.to_vec(), count));
        let pattern = Pattern::Fuzzy(word.to_vec(), self.distance);
        let lengths_are_close =
            |other: &[u8]| other.len().abs_diff(word.len()) <= usize::from(self.distance) * char::MAX_LEN_UTF8;
        for other in self.included.iter().flat_map(Suggestions::iter) {
            if lengths_are_close(other.folded()) && pattern.fits(other.folded()) && !near.contains_key(other.folded()) {
                near.insert(other.text().to_vec(), 0);
            }
        }
        let mut corrections = Vec::from_iter(near.into_iter().filter(|(other, _)| !self.is_excluded(other)));
        corrections.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        Some(corrections)
    }
}

fn write(reply: &mut Reply, misspelled: &[(&[u8], Corrections)], documents: usize) {
    let is_resp3 = reply.is_resp3();
    if is_resp3 {
        reply.map(1);
        reply.simple("results");
        reply.map(misspelled.len());
    } else {
        reply.array(misspelled.len());
    }
    for (word, corrections) in misspelled {
        if !is_resp3 {
            reply.array(3);
            reply.bulk("TERM");
        }
        reply.bulk(word);
        reply.array(corrections.len());
        for (correction, count) in corrections {
            let score = DoubleText::new(*count as f64 / documents.max(*count).max(1) as f64);
            reply.map(1);
            if is_resp3 {
                reply.bulk(correction);
                reply.double(score.as_bytes());
            } else {
                reply.double(score.as_bytes());
                reply.bulk(correction);
            }
        }
    }
}
