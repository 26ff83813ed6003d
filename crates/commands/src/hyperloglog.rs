//! HyperLogLog commands. A sketch is a string.

use ruddle_engine::args::Keyword;
use ruddle_engine::prelude::*;
use ruddle_hyperloglog::{
    self as hyperloglog, Encoding, Invalid, Observation, REGISTERS, Run, Sketch, SketchBuf, Union,
};
use ruddle_types::Str;

const PFADD: Event = Event::string("pfadd");

fn error_for(invalid: Invalid) -> Error {
    Error::new(match invalid {
        Invalid::NotASketch => "WRONGTYPE Key is not a valid HyperLogLog string value.",
        Invalid::Corrupt => "INVALIDOBJ Corrupted HLL object detected",
    })
}

fn parse(string: &Str) -> Result<Sketch<'_>> {
    Sketch::parse(string.bytes()).map_err(error_for)
}

pub fn rows() -> Vec<Row> {
    let grow = WRITE | DENYOOM;
    vec![
        Row::new("pfadd", -2, grow | FAST, pfadd).peers(Peers::ALL).key(1, RW | INSERT).doc(
            "2.8.9",
            "key [element ...]",
            "Adds elements to a HyperLogLog.",
        ),
        Row::new("pfcount", -2, READONLY | SIDE_EFFECTS, pfcount).peers(Peers::ALL).keys(1, -1, 1, RW | ACCESS).doc(
            "2.8.9",
            "key ...",
            "Estimates how many distinct elements some HyperLogLogs have seen between them.",
        ),
        Row::new("pfmerge", -2, grow, pfmerge)
            .peers(Peers::ALL)
            .key(1, RW | ACCESS | INSERT)
            .keys(2, -1, 1, RO | ACCESS)
            .doc("2.8.9", "destkey [sourcekey ...]", "Adds to one HyperLogLog all that others have seen."),
        Row::new("pfdebug", 3, grow | ADMIN, pfdebug).peers(Peers::ALL).key(2, RW | ACCESS).doc(
            "2.8.9",
            "subcommand key",
            "Shows the inside of a HyperLogLog: ENCODING, DECODE, GETREG or TODENSE.",
        ),
        Row::new("pfselftest", 1, ADMIN, pfselftest).doc("2.8.9", "", "Tests the HyperLogLog code on this CPU."),
    ]
}

fn pfadd(cx: &mut Context, args: Args) -> Result {
    let mut string = cx.db.edit_or_create::<Str>(args[1])?;
    let sketch = if string.is_new() { Sketch::EMPTY } else { parse(&string)? };
    let observations = args[2..].iter().map(|element| Observation::of(element));
    let mut changes = usize::from(string.is_new());
    match sketch.encoding() {
        Encoding::Dense => {
            let bytes = string.bytes_mut(0);
            for observation in observations {
                changes += usize::from(hyperloglog::add_to_dense(bytes, observation));
            }
        }
        Encoding::Sparse => {
            let mut sketch = SketchBuf::new(sketch, cx.settings.hll_sparse_max_bytes);
            for observation in observations {
                changes += usize::from(sketch.add(observation));
            }
            if changes > 0 {
                string.set_raw(&sketch.into_bytes());
            }
        }
    }
    string.record(PFADD, changes);
    cx.reply.flag(changes > 0);
    Ok(())
}

fn pfcount(cx: &mut Context, args: Args) -> Result {
    let count = match args[1..] {
        [key] => count_one(cx, key)?,
        ref keys => {
            let mut union = Union::default();
            include_all(cx, keys, &mut union)?;
            union.count()
        }
    };
    cx.reply.integer(count as i64);
    Ok(())
}

/// Clients can read the cached count with GET, so storing it is a change like any other, and is logged.
fn count_one(cx: &mut Context, key: &[u8]) -> Result<u64> {
    let Some(string) = cx.db.read::<Str>(key)? else { return Ok(0) };
    if let Some(count) = hyperloglog::cached_count(string.bytes()).map_err(error_for)? {
        return Ok(count);
    }
    let count = parse(string)?.count();
    // A replica stores it when its primary does.
    if cx.db.keyspace().is_replica() && !cx.origin.is_replay() {
        return Ok(count);
    }
    if let Some(mut string) = cx.db.edit::<Str>(key)? {
        hyperloglog::cache_count(string.bytes_mut(0), count);
        string.record(Event::UNNAMED, 1);
    }
    Ok(count)
}

fn include_all(cx: &mut Context, keys: Args, union: &mut Union) -> Result {
    for key in keys {
        if let Some(string) = cx.db.read::<Str>(key)? {
            union.include(parse(string)?);
        }
    }
    Ok(())
}

fn pfmerge(cx: &mut Context, args: Args) -> Result {
    let mut union = Union::default();
    include_all(cx, &args[1..], &mut union)?;
    let mut string = cx.db.edit_or_create::<Str>(args[1])?;
    let sketch = if string.is_new() { Sketch::EMPTY } else { parse(&string)? };
    let mut sketch = SketchBuf::new(sketch, cx.settings.hll_sparse_max_bytes);
    sketch.raise_to(&union);
    string.set_raw(&sketch.into_bytes());
    string.record(PFADD, 1);
    cx.reply.ok();
    Ok(())
}

fn pfdebug(cx: &mut Context, args: Args) -> Result {
    let mut string = cx.db.edit::<Str>(args[2])?.ok_or(Error::new("ERR The specified key does not exist"))?;
    let is_sparse = hyperloglog::encoding(string.bytes()).map_err(error_for)? == Encoding::Sparse;
    let subcommand = Keyword::new(args[1]);
    if is_sparse && matches!(&*subcommand, b"TODENSE" | b"GETREG") {
        let mut sketch = SketchBuf::new(parse(&string)?, 0);
        sketch.make_dense();
        string.set_raw(&sketch.into_bytes());
        string.record(Event::UNNAMED, 1);
    }
    match &*subcommand {
        b"ENCODING" => cx.reply.simple(if is_sparse { "sparse" } else { "dense" }),
        b"TODENSE" => cx.reply.flag(is_sparse),
        b"GETREG" => {
            cx.reply.array(REGISTERS);
            for rank in Union::of(parse(&string)?).ranks() {
                cx.reply.integer(rank.into());
            }
        }
        b"DECODE" => {
            let runs = parse(&string)?.runs().ok_or(Error::new("ERR HLL encoding is not sparse"))?;
            cx.reply.bulk(runs.map(describe).collect::<Vec<_>>().join(" "));
        }
        _ => return Err(Error::quoting("ERR Unknown PFDEBUG subcommand '", args[1], "'")),
    }
    Ok(())
}

fn describe(run: Run) -> String {
    match run {
        Run { rank: 0, len, encoded_len: 1 } => format!("z:{len}"),
        Run { rank: 0, len, .. } => format!("Z:{len}"),
        Run { rank, len, .. } => format!("v:{rank},{len}"),
    }
}

fn pfselftest(cx: &mut Context, _: Args) -> Result {
    hyperloglog::self_test().map_err(|failure| Error::text(format!("ERR TESTFAILED {failure}")))?;
    cx.reply.ok();
    Ok(())
}
