//! Commands on several sorted sets, among which there may be plain ones.

use ruddle_engine::args::Keyword;
use ruddle_engine::prelude::*;
use ruddle_keyspace::Txn;
use ruddle_text::{DoubleText, parse_f64};
use ruddle_types::set::Member;
use ruddle_types::{Entry, SortedSet};

use super::peers::{COUNTING, HEXADECIMAL, is_hexadecimal};
use super::{Shown, build, write_members};
use crate::algebra::{self, Aggregate, Operand, Operation};
use crate::stored_result::{log_either, readers_of_result};

/// The most members in one logged `ZADD`.
const LOGGED_BATCH: usize = 512;

/// Reads the counted keys at the front of `words`, and returns them with the options that follow.
fn operands<'t, 'a>(db: &'t mut Txn, name: &[u8], words: Args<'a>) -> Result<(Vec<Operand<'t>>, Options<'a>)> {
    let Ok(count @ 1..) = usize::try_from(words[0].integer()?) else {
        return Err(Error::quoting(
            "ERR at least 1 input key is needed for '",
            &name.to_ascii_lowercase(),
            "' command",
        ));
    };
    let (keys, options) = words[1..].split_at_checked(count).ok_or(Error::SYNTAX)?;
    Ok((db.read_all::<Entry>(keys)?.into_iter().map(Operand::of).collect::<Result<_>>()?, Options(options)))
}

struct Combined<'t> {
    members: Vec<(Member<'t>, f64)>,
    /// Who comes to the same scores from the same command, if it is to be logged.
    peers: Peers,
    shown: Shown,
}

fn combine<'t>(
    db: &'t mut Txn,
    name: &[u8],
    words: Args,
    operation: Operation,
    may_show: Shown,
) -> Result<Combined<'t>> {
    let is_logged = may_show == Shown::Members && db.is_logging();
    let (mut operands, mut options) = operands(db, name, words)?;
    let (mut aggregate, mut shown) = (Aggregate::Sum, Shown::Members);
    let has_hexadecimal = options.0.iter().any(|word| is_hexadecimal(word));
    let merges_scores = operation != Operation::Difference;
    while let Some(keyword) = options.keyword() {
        match &*keyword {
            b"WEIGHTS" if merges_scores && options.0.len() >= operands.len() => {
                for operand in &mut operands {
                    operand.weight =
                        parse_f64(options.value()?).ok_or(Error::new("ERR weight value is not a float"))?;
                }
            }
            b"AGGREGATE" if merges_scores => {
                aggregate = match &*Keyword::new(options.value()?) {
                    b"SUM" => Aggregate::Sum,
                    b"MIN" => Aggregate::Min,
                    b"MAX" => Aggregate::Max,
                    b"COUNT" => Aggregate::Count,
                    _ => return Err(Error::SYNTAX),
                }
            }
            b"WITHSCORES" if may_show == Shown::Scores => shown = Shown::Scores,
            _ => return Err(Error::SYNTAX),
        }
    }
    let peers = match aggregate {
        Aggregate::Sum | Aggregate::Count if is_logged && merges_scores && has_ambiguous_sum(&operands, aggregate) => {
            Peers::NONE
        }
        Aggregate::Count => COUNTING,
        _ if has_hexadecimal => HEXADECIMAL,
        _ => Peers::ALL,
    };
    Ok(Combined { members: operation.apply(operands, aggregate).collect(), peers, shown })
}

/// Scores are added from the smallest operand up. With three or more, the order of operands of equal size changes how
/// the sum is rounded.
fn has_ambiguous_sum(operands: &[Operand], aggregate: Aggregate) -> bool {
    let mut lens: Vec<_> = operands.iter().map(Operand::len).filter(|&len| len > 0).collect();
    lens.sort_unstable();
    lens.len() > 2
        && lens.windows(2).any(|pair| pair[0] == pair[1])
        && !operands.iter().all(|operand| operand.adds_exactly(aggregate, lens.len()))
}

pub fn reply(cx: &mut Context, args: Args, operation: Operation) -> Result {
    let Combined { mut members, shown, .. } = combine(cx.db, args[0], &args[1..], operation, Shown::Scores)?;
    SortedSet::sort(&mut members);
    write_members(cx.reply, members.into_iter(), shown);
    Ok(())
}

pub fn store(cx: &mut Context, args: Args, operation: Operation, event: &'static str) -> Result {
    let Combined { members, peers, .. } = combine(cx.db, args[0], &args[2..], operation, Shown::Members)?;
    let result = build(args[1], members, cx.settings);
    cx.reply.count(result.len());
    let logged = (peers != Peers::ALL && cx.db.is_logging()).then(|| result.clone());
    let writes = cx.db.writes();
    cx.db.put(result, Event::sorted_set(event));
    if let Some(result) = logged.filter(|_| cx.db.writes() != writes) {
        let readers = readers_of_result(cx, peers);
        log_either(cx.db, args, readers, |db| log_contents(db, args[1], &result));
    }
    Ok(())
}

pub fn log_contents(db: &mut Txn, key: &[u8], set: &SortedSet) {
    db.log_as(&[b"DEL", key]);
    for start in (0..set.len()).step_by(LOGGED_BATCH) {
        let batch: Vec<_> =
            set.range(start..start + LOGGED_BATCH).map(|(member, score)| (DoubleText::new(score), member)).collect();
        let pairs = batch.iter().flat_map(|(score, member)| [score.as_bytes(), member]);
        db.log_as(&[b"ZADD", key].into_iter().chain(pairs).collect::<Vec<_>>());
    }
}

pub fn zintercard(cx: &mut Context, args: Args) -> Result {
    let (operands, options) = operands(cx.db, args[0], &args[1..])?;
    cx.reply.count(algebra::count_common(operands, algebra::parse_limit(options)?));
    Ok(())
}
