//! `TDIGEST.*`
//!
//! A write that follows a read first compresses the digest. The log says so with a `TDIGEST.CDF`, since a read is the one
//! command that makes Redis compress and do nothing else.

use ruddle_engine::prelude::*;
use ruddle_resp::Reply;
use smallvec::SmallVec;

use super::{PEERS, SLOW, after, reads, write_double, write_figures, writes};
use crate::t_digest::{Digest, Estimates, Overflow, TDigest, capacity};

const NOT_FOUND: Error = Error::new("ERR T-Digest: key does not exist");
const WRONG_KEYWORD: Error = Error::of(ErrorKind::NotUnderstood, "ERR T-Digest: wrong keyword");
const BAD_COMPRESSION: Error = Error::new("ERR T-Digest: error parsing compression parameter");
const OVERFLOW: Error = Error::new("ERR T-Digest: overflow detected");

const DEFAULT_COMPRESSION: u64 = 100;
const NODE_BYTES: u64 = 16;

pub fn rows() -> Vec<Row> {
    vec![
        writes("tdigest.create", -2, INSERT, create).doc(
            "8.0.0",
            "key [COMPRESSION compression]",
            "Creates an empty t-digest.",
        ),
        writes("tdigest.add", -3, INSERT, add).doc("8.0.0", "key value ...", "Adds values to a t-digest."),
        writes("tdigest.reset", 2, DELETE, reset).doc("8.0.0", "key", "Empties a t-digest."),
        writes("tdigest.merge", -4, UPDATE, merge).counted_keys(2, RO | ACCESS).doc(
            "8.0.0",
            "destination numkeys source ... [COMPRESSION compression] [OVERRIDE]",
            "Adds the values of t-digests to another, creating or replacing it.",
        ),
        reads("tdigest.min", 2, SLOW, min).doc("8.0.0", "key", "Returns the least value."),
        reads("tdigest.max", 2, SLOW, max).doc("8.0.0", "key", "Returns the greatest value."),
        reads("tdigest.quantile", -3, SLOW, quantile).doc(
            "8.0.0",
            "key quantile ...",
            "Estimates the values below which given fractions lie.",
        ),
        reads("tdigest.cdf", -3, SLOW, cdf).peers(PEERS).doc(
            "8.0.0",
            "key value ...",
            "Estimates the fractions that lie below given values.",
        ),
        reads("tdigest.rank", -3, SLOW, rank).doc(
            "8.0.0",
            "key value ...",
            "Estimates how many values lie below given ones.",
        ),
        reads("tdigest.revrank", -3, SLOW, revrank).doc(
            "8.0.0",
            "key value ...",
            "Estimates how many values lie above given ones.",
        ),
        reads("tdigest.byrank", -3, SLOW, byrank).doc(
            "8.0.0",
            "key rank ...",
            "Estimates the values at given ranks, from the least.",
        ),
        reads("tdigest.byrevrank", -3, SLOW, byrevrank).doc(
            "8.0.0",
            "key rank ...",
            "Estimates the values at given ranks, from the greatest.",
        ),
        reads("tdigest.trimmed_mean", 4, SLOW, trimmed_mean).doc(
            "8.0.0",
            "key low high",
            "Estimates the mean of the values between two quantiles.",
        ),
        reads("tdigest.info", 2, SLOW, info).doc("8.0.0", "key", "Describes a t-digest."),
    ]
}

fn compression(word: &[u8]) -> Result<u64> {
    let number = u64::try_from(word.integer_or(BAD_COMPRESSION)?).ok().filter(|&number| number > 0);
    number.ok_or(Error::new("ERR T-Digest: compression parameter needs to be a positive integer"))
}

/// A digest takes memory only as values come, but must be no larger than a string when it is full.
fn empty_digest(cx: &Context, compression: u64, too_large: &'static str) -> Result<Digest> {
    if capacity(compression) > cx.longest_string() as u64 / NODE_BYTES {
        return Err(Error::of(ErrorKind::NotUnderstood, too_large));
    }
    Ok(Digest::new(compression))
}

fn create(cx: &mut Context, args: Args) -> Result {
    if !matches!(args.len(), 2 | 4) {
        return Err(Error::wrong_arity("tdigest.create"));
    } else if cx.db.find::<TDigest>(args[1])?.is_some() {
        return Err(Error::new("ERR T-Digest: key already exists"));
    }
    let compression = match after(&args[2..], "COMPRESSION") {
        Some([word, ..]) => compression(word)?,
        Some([]) => return Err(BAD_COMPRESSION),
        None if args.len() > 2 => return Err(WRONG_KEYWORD),
        None => DEFAULT_COMPRESSION,
    };
    let digest = empty_digest(cx, compression, "ERR T-Digest: allocation failed")?;
    cx.db.put(TDigest::with_value(args[1], digest), Event::module("tdigest.create"));
    cx.reply.ok();
    Ok(())
}

fn numbers(words: Args, parse: impl Fn(&[u8]) -> Result<f64>) -> Result<SmallVec<[f64; 8]>> {
    words.iter().map(|word| parse(word)).collect()
}

fn double(word: &[u8], name: &str) -> Result<f64> {
    word.double().map_err(|_| Error::text(format!("ERR T-Digest: error parsing {name}")))
}

fn add(cx: &mut Context, args: Args) -> Result {
    let mut digest = cx.db.edit::<TDigest>(args[1])?.ok_or(NOT_FOUND)?;
    let values = numbers(&args[2..], |word| {
        let value = Some(double(word, "val parameter")?).filter(|value| value.is_finite());
        value.ok_or(Error::new("ERR T-Digest: val parameter needs to be a finite number"))
    })?;
    digest.check_room_for(values.len() as f64).map_err(|Overflow| OVERFLOW)?;
    let compresses = digest.has_view() && !cx.origin.is_replay();
    if compresses {
        digest.compress();
    }
    for &value in &values {
        digest.add(value);
    }
    digest.record(Event::module("tdigest.add"), values.len());
    drop(digest);
    if compresses {
        cx.db.log_as(&[b"TDIGEST.CDF", args[1], b"0"]);
        cx.db.log_as(args);
    }
    cx.reply.ok();
    Ok(())
}

fn reset(cx: &mut Context, args: Args) -> Result {
    let mut digest = cx.db.edit::<TDigest>(args[1])?.ok_or(NOT_FOUND)?;
    **digest = Digest::new(digest.compression());
    digest.record(Event::module("tdigest.reset"), 1);
    cx.reply.ok();
    Ok(())
}

/// As in Redis, the destination is replaced, and so loses its deadline.
fn merge(cx: &mut Context, args: Args) -> Result {
    let existing = cx.db.find::<TDigest>(args[1])?.map(|digest| digest.compression());
    let count = args[2].integer_or(Error::new("ERR T-Digest: error parsing numkeys"))?;
    if count <= 0 {
        return Err(Error::new("ERR T-Digest: numkeys needs to be a positive integer"));
    }
    let wrong_arity = || Error::wrong_arity("tdigest.merge");
    let (keys, options) = args[3..].split_at_checked(count as usize).ok_or_else(wrong_arity)?;
    let overrides = after(options, "OVERRIDE").is_some();
    let requested = match after(options, "COMPRESSION") {
        Some(rest) => Some(compression(rest.first().ok_or_else(wrong_arity)?)?),
        None if overrides || options.is_empty() => None,
        None => return Err(WRONG_KEYWORD),
    };
    let mut largest = 1;
    for key in keys {
        largest = cx.db.read::<TDigest>(key)?.ok_or(NOT_FOUND)?.compression().max(largest);
    }
    let kept = existing.filter(|_| !overrides);
    let compression = requested.or(kept).unwrap_or(largest);
    let mut merged = empty_digest(cx, compression, "ERR T-Digest: allocation of destination digest failed")?;
    for key in kept.map(|_| &args[1]).into_iter().chain(keys) {
        merged.merge(cx.db.peek::<TDigest>(key)?.ok_or(NOT_FOUND)?).map_err(|Overflow| OVERFLOW)?;
    }
    cx.db.put(TDigest::with_value(args[1], merged), Event::module("tdigest.merge"));
    cx.reply.ok();
    Ok(())
}

fn min(cx: &mut Context, args: Args) -> Result {
    write_double(cx.reply, cx.db.read::<TDigest>(args[1])?.ok_or(NOT_FOUND)?.min());
    Ok(())
}

fn max(cx: &mut Context, args: Args) -> Result {
    write_double(cx.reply, cx.db.read::<TDigest>(args[1])?.ok_or(NOT_FOUND)?.max());
    Ok(())
}

/// Answers with one estimate for each argument after the key.
fn estimate_each(
    cx: &mut Context,
    args: Args,
    parse: fn(&[u8]) -> Result<f64>,
    answer: fn(&mut Reply, &Estimates, f64),
) -> Result {
    let digest = cx.db.read::<TDigest>(args[1])?.ok_or(NOT_FOUND)?;
    let (numbers, estimates) = (numbers(&args[2..], parse)?, digest.estimates());
    cx.reply.array(numbers.len());
    for number in numbers {
        answer(cx.reply, &estimates, number);
    }
    Ok(())
}

fn parse_quantile(word: &[u8]) -> Result<f64> {
    let fraction = Some(double(word, "quantile")?).filter(|fraction| (0.0..=1.0).contains(fraction));
    fraction.ok_or(Error::new("ERR T-Digest: quantile should be in [0,1]"))
}

fn parse_value(word: &[u8]) -> Result<f64> {
    double(word, "value")
}

fn parse_rank(word: &[u8]) -> Result<f64> {
    let rank = word.integer_or(Error::new("ERR T-Digest: error parsing rank"))?;
    if rank < 0 { Err(Error::new("ERR T-Digest: rank needs to be non negative")) } else { Ok(rank as f64) }
}

fn quantile(cx: &mut Context, args: Args) -> Result {
    estimate_each(cx, args, parse_quantile, |reply, estimates, fraction| {
        write_double(reply, estimates.quantile(fraction))
    })
}

/// In a log, it stands for a compression.
fn cdf(cx: &mut Context, args: Args) -> Result {
    if cx.origin.is_replay()
        && let Some(mut digest) = cx.db.edit::<TDigest>(args[1])?
    {
        digest.compress();
        digest.record_quietly(1);
    }
    estimate_each(
        cx,
        args,
        |word| double(word, "cdf"),
        |reply, estimates, value| write_double(reply, estimates.cdf(value)),
    )
}

fn rank(cx: &mut Context, args: Args) -> Result {
    estimate_each(cx, args, parse_value, |reply, estimates, value| reply.integer(estimates.rank(value)))
}

fn revrank(cx: &mut Context, args: Args) -> Result {
    estimate_each(cx, args, parse_value, |reply, estimates, value| reply.integer(estimates.reverse_rank(value)))
}

fn byrank(cx: &mut Context, args: Args) -> Result {
    estimate_each(cx, args, parse_rank, |reply, estimates, rank| write_double(reply, estimates.at_rank(rank)))
}

fn byrevrank(cx: &mut Context, args: Args) -> Result {
    estimate_each(cx, args, parse_rank, |reply, estimates, rank| write_double(reply, estimates.at_reverse_rank(rank)))
}

fn trimmed_mean(cx: &mut Context, args: Args) -> Result {
    let digest = cx.db.read::<TDigest>(args[1])?.ok_or(NOT_FOUND)?;
    let (low, high) = (double(args[2], "low_cut_percentile")?, double(args[3], "high_cut_percentile")?);
    if ![low, high].iter().all(|cut| (0.0..=1.0).contains(cut)) {
        return Err(Error::new("ERR T-Digest: low_cut_percentile and high_cut_percentile should be in [0,1]"));
    } else if low >= high {
        return Err(Error::new("ERR T-Digest: low_cut_percentile should be lower than high_cut_percentile"));
    }
    write_double(cx.reply, digest.estimates().trimmed_mean(low, high));
    Ok(())
}

fn info(cx: &mut Context, args: Args) -> Result {
    let digest = cx.db.read::<TDigest>(args[1])?.ok_or(NOT_FOUND)?;
    let (usage, capacity) = (digest.usage(), capacity(digest.compression()));
    let figures = [
        ("Compression", digest.compression()),
        ("Capacity", capacity),
        ("Merged nodes", usage.merged_nodes as u64),
        ("Unmerged nodes", usage.unmerged_nodes as u64),
        ("Merged weight", usage.merged_weight as u64),
        ("Unmerged weight", (digest.weight() - usage.merged_weight) as u64),
        ("Observations", digest.weight() as u64),
        ("Total compressions", usage.compressions),
        // What the digest takes in Redis. `MEMORY USAGE` tells what it takes here.
        ("Memory usage", 80 + capacity * NODE_BYTES),
    ];
    write_figures(cx.reply, &figures);
    Ok(())
}
