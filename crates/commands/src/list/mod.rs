//! List commands.

mod edit;
mod pop;
mod push;
mod read;

use ruddle_engine::prelude::*;
use ruddle_types::list::End::{self, Left, Right};

#[inline]
fn parse_end(word: &[u8]) -> Result<End> {
    if word.is("LEFT") {
        Ok(Left)
    } else if word.is("RIGHT") {
        Ok(Right)
    } else {
        Err(Error::SYNTAX)
    }
}

/// A number whose sign says which end to start from.
fn parse_directed(number: &[u8]) -> Result<(End, usize)> {
    let number = number.integer_in(-i64::MAX..=i64::MAX)?;
    Ok((if number < 0 { Right } else { Left }, number.unsigned_abs() as usize))
}

pub fn rows() -> Vec<Row> {
    [pushing(), popping(), moving(), editing(), reading()].into_iter().flatten().collect()
}

fn pushing() -> Vec<Row> {
    let row = |name, since, summary, handler| {
        Row::new(name, -3, WRITE | DENYOOM | FAST | BRIEF, handler).peers(Peers::ALL).key(1, RW | INSERT).doc(
            since,
            "key element ...",
            summary,
        )
    };
    vec![
        row("lpush", "1.0.0", "Adds elements at the head of a list.", |cx, args| push::push(cx, args, Left)),
        row("rpush", "1.0.0", "Adds elements at the tail of a list.", |cx, args| push::push(cx, args, Right)),
        row("lpushx", "2.2.0", "Adds elements at the head of a list that exists.", |cx, args| {
            push::pushx(cx, args, Left)
        }),
        row("rpushx", "2.2.0", "Adds elements at the tail of a list that exists.", |cx, args| {
            push::pushx(cx, args, Right)
        }),
    ]
}

fn popping() -> Vec<Row> {
    let taken = RW | ACCESS | DELETE;
    let plain = |name, summary, handler| {
        Row::new(name, -2, WRITE | FAST | BRIEF, handler).peers(Peers::ALL).key(1, taken).doc(
            "1.0.0",
            "key [count]",
            summary,
        )
    };
    let blocking = |name, summary, handler| {
        Row::new(name, -3, WRITE | BLOCKING, handler).keys(1, -2, 1, taken).doc("2.0.0", "key ... timeout", summary)
    };
    vec![
        plain("lpop", "Takes elements from the head of a list.", |cx, args| pop::pop(cx, args, Left)),
        plain("rpop", "Takes elements from the tail of a list.", |cx, args| pop::pop(cx, args, Right)),
        blocking("blpop", "Takes the head of the first list that exists, or waits for one.", |cx, args| {
            pop::bpop(cx, args, Left)
        }),
        blocking("brpop", "Takes the tail of the first list that exists, or waits for one.", |cx, args| {
            pop::bpop(cx, args, Right)
        }),
        Row::new("lmpop", -4, WRITE, pop::lmpop).counted_keys(1, taken).doc(
            "7.0.0",
            "numkeys key ... <LEFT|RIGHT> [COUNT count]",
            "Takes elements from the first list that exists.",
        ),
        Row::new("blmpop", -5, WRITE | BLOCKING, pop::blmpop).counted_keys(2, taken).doc(
            "7.0.0",
            "timeout numkeys key ... <LEFT|RIGHT> [COUNT count]",
            "Takes elements from the first list that exists, or waits for one.",
        ),
    ]
}

fn moving() -> Vec<Row> {
    let grow = WRITE | DENYOOM;
    let row = |name, arity, flags, handler| {
        Row::new(name, arity, flags, handler).key(1, RW | ACCESS | DELETE).key(2, RW | INSERT)
    };
    vec![
        row("lmove", 5, grow, push::lmove).peers(Peers::ALL).doc(
            "6.2.0",
            "source destination <LEFT|RIGHT> <LEFT|RIGHT>",
            "Moves an element from an end of one list to an end of another.",
        ),
        row("blmove", 6, grow | BLOCKING, push::blmove).doc(
            "6.2.0",
            "source destination <LEFT|RIGHT> <LEFT|RIGHT> timeout",
            "Moves an element between lists, or waits for one.",
        ),
        row("rpoplpush", 3, grow, push::rpoplpush).peers(Peers::ALL).doc(
            "1.2.0",
            "source destination",
            "Moves the tail of one list to the head of another.",
        ),
        row("brpoplpush", 4, grow | BLOCKING, push::brpoplpush).doc(
            "2.2.0",
            "source destination timeout",
            "Moves the tail of one list to the head of another, or waits for one.",
        ),
    ]
}

fn editing() -> Vec<Row> {
    vec![
        Row::new("lset", 4, WRITE | DENYOOM, edit::lset).peers(Peers::ALL).key(1, RW | UPDATE).doc(
            "1.0.0",
            "key index element",
            "Replaces the element at an index.",
        ),
        Row::new("linsert", 5, WRITE | DENYOOM, edit::linsert).peers(Peers::ALL).key(1, RW | INSERT).doc(
            "2.2.0",
            "key <BEFORE|AFTER> pivot element",
            "Adds an element beside another.",
        ),
        Row::new("lrem", 4, WRITE, edit::lrem).peers(Peers::ALL).key(1, RW | DELETE).doc(
            "1.0.0",
            "key count element",
            "Removes occurrences of an element.",
        ),
        Row::new("ltrim", 4, WRITE, edit::ltrim).peers(Peers::ALL).key(1, RW | DELETE).doc(
            "1.0.0",
            "key start stop",
            "Removes the elements outside a range.",
        ),
    ]
}

fn reading() -> Vec<Row> {
    let row = |name, arity, handler| Row::new(name, arity, READONLY, handler).key(1, RO | ACCESS);
    vec![
        Row::new("llen", 2, READONLY | FAST | BRIEF, read::llen).key(1, RO).doc(
            "1.0.0",
            "key",
            "Returns the length of a list.",
        ),
        row("lindex", 3, read::lindex).doc("1.0.0", "key index", "Returns the element at an index."),
        row("lrange", 4, read::lrange).doc("1.0.0", "key start stop", "Returns a range of elements."),
        row("lpos", -3, read::lpos).doc(
            "6.0.6",
            "key element [RANK rank] [COUNT num-matches] [MAXLEN len]",
            "Returns the indexes at which an element occurs.",
        ),
    ]
}
