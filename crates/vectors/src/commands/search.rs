//! `VSIM`.

use ruddle_engine::server_prelude::*;
use ruddle_hnsw::{Neighbor, Vector};
use ruddle_resp::Reply;
use ruddle_text::parse_f64;

use super::arguments::{self, BAD_VECTOR, Given, number_in};
use super::{Key, reply_number, similarity};
use crate::filter::{BadFilter, Filter, MOST_TOKENS};
use crate::set::VectorSet;

const DEFAULT_EF: usize = 100;

/// A filtered search follows the links of so many nodes for each result that is asked for.
const DEFAULT_EFFORT_PER_RESULT: usize = 100;

#[derive(Default)]
struct Search<'a> {
    count: usize,
    ef: usize,
    least_similarity: f64,
    filter: Option<Filter<'a>>,
    effort: Option<usize>,
    is_exact: bool,
    keeps_shard: bool,
    with_scores: bool,
    with_attributes: bool,
}

impl<'a> Search<'a> {
    fn parse(words: Args<'a>) -> Result<Self> {
        const SYNTAX: Error = Error::new("ERR syntax error in VSIM command");
        let mut search = Self { count: 10, ef: DEFAULT_EF, ..Self::default() };
        let mut options = Options(words);
        while let Some(keyword) = options.keyword() {
            let mut value = || options.value().or(Err(SYNTAX));
            match &*keyword {
                b"WITHSCORES" => search.with_scores = true,
                b"WITHATTRIBS" => search.with_attributes = true,
                b"TRUTH" => search.is_exact = true,
                b"NOTHREAD" => search.keeps_shard = true,
                b"COUNT" => search.count = number_in(value()?, 1..=usize::MAX, Error::new("ERR invalid COUNT"))?,
                b"EF" => search.ef = arguments::ef(value()?)?,
                b"EPSILON" => {
                    let epsilon = parse_f64(value()?).filter(|&epsilon| epsilon > 0.0);
                    search.least_similarity = 1.0 - epsilon.ok_or(Error::new("ERR invalid EPSILON"))?;
                }
                b"FILTER" => search.filter = Some(parse_filter(value()?)?),
                b"FILTER-EF" => {
                    search.effort = Some(number_in(value()?, 1..=usize::MAX, Error::new("ERR invalid FILTER-EF"))?);
                }
                _ => return Err(SYNTAX),
            }
        }
        Ok(search)
    }

    fn run(&self, set: &VectorSet, query: &Vector) -> Vec<Neighbor> {
        let mut matches =
            self.filter.as_ref().map(|filter| |node| set.attributes(node).is_some_and(|it| filter.matches(it)));
        let effort = self.effort.unwrap_or(self.count.saturating_mul(DEFAULT_EFFORT_PER_RESULT));
        // Looking at every element is then within the effort, and misses none.
        let is_exact = self.is_exact || matches.is_some() && effort >= set.len();
        let filter = matches.as_mut().map(|matches| matches as _);
        let mut found = if is_exact {
            set.graph().nearest_exact(query, self.count, filter)
        } else {
            set.graph().nearest(query, self.count, self.ef, filter, effort)
        };
        found.retain(|neighbor| similarity(neighbor.distance) >= self.least_similarity);
        found
    }

    fn reply(&self, reply: &mut Reply, set: &VectorSet, found: &[Neighbor]) {
        let details = usize::from(self.with_scores) + usize::from(self.with_attributes);
        if details > 0 && reply.is_resp3() {
            reply.map(found.len());
        } else {
            reply.array(found.len() * (1 + details));
        }
        for neighbor in found {
            reply.bulk(set.name(neighbor.id));
            if details == 2 && reply.is_resp3() {
                reply.array(2);
            }
            if self.with_scores {
                reply_number(reply, similarity(neighbor.distance));
            }
            if self.with_attributes {
                reply.bulk_or_null(set.attributes(neighbor.id));
            }
        }
    }
}

fn parse_filter(text: &[u8]) -> Result<Filter<'_>> {
    Filter::parse(text).map_err(|fault| match fault {
        BadFilter::Syntax(offset) => {
            Error::quoting("ERR syntax error in FILTER expression near: ", &text[offset..], "")
        }
        BadFilter::TooLong => Error::text(format!("ERR the FILTER expression has more than {MOST_TOKENS} parts")),
    })
}

/// Also returns the words after it.
fn parse_query<'a>(set: &VectorSet, words: Args<'a>) -> Result<(Vector, Args<'a>)> {
    if words[0].is("ELE") {
        let node = set.find(words[1]).ok_or(Error::new("ERR element not found in set"))?;
        // Normalising it anew makes up for the rounding of its values, which brings its own score closer to 1.
        return Ok((set.embed(set.values(node)).vector, &words[2..]));
    }
    let (given, rest) = Given::parse(words, false)?;
    let embedding = set.embed(match set.projection() {
        _ if given.values.len() == set.dimension()
            && set.projection().is_none_or(|it| it.input() != set.dimension()) =>
        {
            given.values
        }
        Some(projection) => given.projected(projection)?,
        None => return Err(given.mismatch(set)),
    });
    if embedding.norm.is_finite() { Ok((embedding.vector, rest)) } else { Err(BAD_VECTOR) }
}

pub fn vsim(cx: &mut ServerContext, args: Args) -> Result {
    let Some(set) = cx.db.read::<Key>(args[1])?.map(|set| set.lend()) else {
        cx.reply.array(0);
        return Ok(());
    };
    let (query, options) = parse_query(&set, &args[2..])?;
    let search = Search::parse(options)?;
    // Ending the transaction here lets all threads search one set. A client that tracks keys is noted as their reader
    // only after the command, and would miss a write in between.
    let is_alone = cx.origin == Origin::Client && !cx.requester().is_tracking();
    if is_alone && !search.keeps_shard && !cx.settings.vset_force_single_threaded_execution {
        cx.commit();
    }
    search.reply(cx.reply, &set, &search.run(&set, &query));
    Ok(())
}
