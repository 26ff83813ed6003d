//! Commands on several sets.

use ruddle_engine::prelude::*;
use ruddle_keyspace::Txn;
use ruddle_text::parse_i64;
use ruddle_types::set::{Form, Member};
use ruddle_types::{Collection, Set};

use crate::algebra::{self, Aggregate, Operand, Operation};
use crate::multi_pop::parse_key_count;

fn operands<'a>(sets: &[Option<&'a Set>]) -> Result<Vec<Operand<'a>>> {
    sets.iter().map(|set| Operand::of(set.map(Set::as_ref))).collect()
}

fn members<'a>(db: &'a mut Txn, keys: Args, operation: Operation) -> Result<Vec<Member<'a>>> {
    let sets = db.read_all::<Set>(keys)?;
    let mut members: Vec<_> = operation.apply(operands(&sets)?, Aggregate::Count).map(|(member, _)| member).collect();
    // Redis gives a union of small sets of integers in order, and programs come to rely on that.
    if operation == Operation::Union && sets.iter().flatten().all(|set| set.form() == Form::Integers) {
        members.sort_by_cached_key(|member| parse_i64(member));
    }
    Ok(members)
}

pub fn reply(cx: &mut Context, args: Args, operation: Operation) -> Result {
    let members = members(cx.db, &args[1..], operation)?;
    cx.reply.set(members.len());
    for member in &members {
        cx.reply.bulk(member);
    }
    Ok(())
}

pub fn store(cx: &mut Context, args: Args, operation: Operation, event: &'static str) -> Result {
    let (mut result, limits) = (Set::new(args[1]), cx.settings.set_limits());
    for member in members(cx.db, &args[2..], operation)? {
        result.insert(&member, limits);
    }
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
