//! Commands on several sets.

use ruddle_engine::prelude::*;
use ruddle_keyspace::Txn;
use ruddle_text::parse_i64;
use ruddle_types::set::{Form, Member};
use ruddle_types::{Collection, Set};

use crate::algebra::{self, Aggregate, Operand, Operation};
use crate::multi_pop::parse_key_count;

/// Merging holds all its operands at once, so more integers than this go the way of other members.
const MOST_MERGED: usize = 1 << 16;

fn operands<'a>(sets: &[Option<&'a Set>]) -> Result<Vec<Operand<'a>>> {
    sets.iter().map(|set| Operand::of(set.map(Set::as_ref))).collect()
}

enum Combined<'a> {
    /// In ascending order, as Redis gives them. Programs come to rely on that.
    Integers(Vec<i64>),
    Members(Vec<Member<'a>>),
}

fn combine<'a>(db: &'a mut Txn, keys: Args, operation: Operation) -> Result<Combined<'a>> {
    let sets = db.read_all::<Set>(keys)?;
    let are_integers = sets.iter().flatten().all(|set| set.form() == Form::Integers);
    if are_integers && sets.iter().flatten().map(|set| set.len()).sum::<usize>() <= MOST_MERGED {
        return Ok(Combined::Integers(combine_integers(&sets, operation)));
    }
    let members = match operation {
        Operation::Union => algebra::union_without_scores(operands(&sets)?),
        _ => operation.apply(operands(&sets)?, Aggregate::Count),
    };
    if are_integers {
        let mut numbers: Vec<_> = members.filter_map(|(member, _)| parse_i64(&member)).collect();
        numbers.sort_unstable();
        return Ok(Combined::Integers(numbers));
    }
    Ok(Combined::Members(members.map(|(member, _)| member).collect()))
}

fn combine_integers(sets: &[Option<&Set>], operation: Operation) -> Vec<i64> {
    let mut operands = sets.iter().map(|set| set.and_then(Set::integers).unwrap_or_default());
    let mut result = operands.next().unwrap_or_default();
    match operation {
        Operation::Union => {
            result.extend(operands.flatten());
            // This sort finds the ascending runs, and only merges them.
            result.sort();
            result.dedup();
        }
        Operation::Intersection => {
            for other in operands {
                let mut other = other.into_iter().peekable();
                result.retain(|number| {
                    while other.next_if(|own| own < number).is_some() {}
                    other.peek() == Some(number)
                });
            }
        }
        Operation::Difference => {
            let mut unwanted: Vec<_> = operands.flatten().collect();
            unwanted.sort();
            result.retain(|number| unwanted.binary_search(number).is_err());
        }
    }
    result
}

pub fn reply(cx: &mut Context, args: Args, operation: Operation) -> Result {
    match combine(cx.db, &args[1..], operation)? {
        Combined::Integers(numbers) => {
            cx.reply.set(numbers.len());
            numbers.into_iter().for_each(|number| cx.reply.bulk_integer(number));
        }
        Combined::Members(members) => {
            cx.reply.set(members.len());
            members.iter().for_each(|member| cx.reply.bulk(member));
        }
    }
    Ok(())
}

pub fn store(cx: &mut Context, args: Args, operation: Operation, event: &'static str) -> Result {
    let limits = cx.settings.set_limits();
    let result = match combine(cx.db, &args[2..], operation)? {
        Combined::Integers(numbers) => Set::of_integers(args[1], &numbers, limits),
        Combined::Members(members) => {
            let mut set = Set::new(args[1]);
            set.insert_all(&members, limits);
            set
        }
    };
    cx.reply.count(result.len());
    cx.db.put(result, Event::set(event));
    Ok(())
}

pub fn sintercard(cx: &mut Context, args: Args) -> Result {
    let count = parse_key_count(args[1])?;
    let too_many = Error::new("ERR Number of keys can't be greater than number of args");
    let (keys, options) = args[2..].split_at_checked(count).ok_or(too_many)?;
    let limit = algebra::parse_limit(Options(options))?;
    cx.reply.count(algebra::count_common(operands(&cx.db.read_all(keys)?)?, limit));
    Ok(())
}
