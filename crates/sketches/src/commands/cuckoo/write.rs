//! Creating filters and changing them.
//!
//! The log gets a new filter as the `CF.LOADCHUNK` of its header, and only the items that went in. A replica or a restart
//! with other settings then still arrives at the same filter.

use std::ops::RangeInclusive;

use ruddle_config::Settings;
use ruddle_engine::prelude::*;
use smallvec::SmallVec;

use crate::NoRoom;
use crate::commands::{
    EXISTS, LARGEST_CAPACITY, Limits, NOT_FOUND, OUT_OF_MEMORY, TOO_LARGE, UNKNOWN_ARGUMENT, after, log_items, no_room,
    refuse_item,
};
use crate::cuckoo::{Cuckoo, Filter, Full, Header, MOST_TABLES, Plan, Tag};

/// As in Redis, `cf-max-expansions` is checked before a command and not for each item. Every insert looks through all
/// tables, so one command may not go on beyond this many either.
const MOST_TABLES_IN_ONE_GO: usize = 1024;

const BAD_CAPACITY: Error = Error::new("Bad capacity");
const MOST_EXPANSIONS: Error = Error::new("Maximum expansions reached");

fn default_plan(settings: &Settings) -> Plan {
    Plan {
        bucket_size: settings.cf_bucket_size as u16,
        most_moves: settings.cf_max_iterations as u16,
        expansion: settings.cf_expansion_factor as u16,
    }
}

fn create(cx: &mut Context, key: &[u8], header: &Header) -> Result {
    let filter = Filter::blank(header, Limits::of(cx)).map_err(|reason| no_room(reason, TOO_LARGE))?;
    cx.db.put(Cuckoo::with_value(key, filter), Event::module("cf.reserve"));
    cx.db.log_as(&[b"CF.LOADCHUNK", key, b"1", &header.encode()]);
    Ok(())
}

fn property(options: Args, keyword: &str, range: RangeInclusive<u16>, default: u16) -> Result<u16> {
    let Some(rest) = after(options, keyword) else { return Ok(default) };
    let number = rest.first().and_then(|word| word.integer().ok());
    let number = number.ok_or_else(|| Error::text(format!("Couldn't parse {keyword}")))?;
    let number = u16::try_from(number).ok().filter(|number| range.contains(number));
    number.ok_or_else(|| {
        Error::text(format!("{keyword}: value must be in the range [{}, {}]", range.start(), range.end()))
    })
}

fn checked_capacity(capacity: i64, bucket_size: u16, least_name: &str) -> Result<u64> {
    if !(2 * i64::from(bucket_size)..=LARGEST_CAPACITY).contains(&capacity) {
        return Err(Error::text(format!("Capacity must be in the range [{least_name}, {LARGEST_CAPACITY}]")));
    }
    Ok(capacity as u64)
}

pub fn reserve(cx: &mut Context, args: Args) -> Result {
    if args.len().is_multiple_of(2) {
        return Err(Error::wrong_arity("cf.reserve"));
    }
    let (capacity, options, default) = (args[2].integer_or(BAD_CAPACITY)?, &args[3..], default_plan(cx.settings));
    let plan = Plan {
        most_moves: property(options, "MAXITERATIONS", 1..=u16::MAX, default.most_moves)?,
        bucket_size: property(options, "BUCKETSIZE", 1..=255, default.bucket_size)?,
        expansion: property(options, "EXPANSION", 0..=32_768, default.expansion)?,
    };
    let capacity = checked_capacity(capacity, plan.bucket_size, "2 * BUCKETSIZE")?;
    if cx.db.find::<Cuckoo>(args[1])?.is_some() {
        return Err(EXISTS);
    }
    create(cx, args[1], &Header::new(capacity, plan))?;
    cx.reply.ok();
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Copies {
    Any,
    One,
}

/// For each item, whether it was added.
type Outcomes = SmallVec<[std::result::Result<bool, Full>; 8]>;

/// A missing filter is created with `capacity`, if there is one.
fn add_items(cx: &mut Context, key: &[u8], items: Args, copies: Copies, capacity: Option<u64>) -> Result<Outcomes> {
    let most_tables = if cx.origin.is_replay() { MOST_TABLES + 1 } else { cx.settings.cf_max_expansions };
    match (cx.db.find::<Cuckoo>(key)?.map(|filter| filter.table_count()), capacity) {
        (None, None) => return Err(NOT_FOUND),
        (tables, _) if tables.unwrap_or(1) >= most_tables => return Err(MOST_EXPANSIONS),
        (None, Some(capacity)) => create(cx, key, &Header::new(capacity, default_plan(cx.settings)))?,
        (Some(_), _) => {}
    }
    let limits = Limits::of(cx);
    let mut filter = cx.db.edit::<Cuckoo>(key)?.ok_or(NOT_FOUND)?;
    let (mut outcomes, mut added) = (Outcomes::new(), SmallVec::<[&[u8]; 8]>::new());
    for &item in items {
        let tag = Tag::of(item);
        let outcome = if copies == Copies::One && filter.contains(tag) {
            Ok(false)
        } else {
            filter.insert(tag, most_tables.max(MOST_TABLES_IN_ONE_GO), limits).map(|()| true)
        };
        if outcome == Ok(true) {
            added.push(item);
        }
        outcomes.push(outcome);
    }
    filter.record(Event::module("cf.add"), added.len());
    drop(filter);
    match *added {
        [] => {}
        [item] => cx.db.log_as(&[b"CF.ADD", key, item]),
        _ => log_items(cx, &[b"CF.INSERT", key, b"ITEMS"], &added),
    }
    Ok(outcomes)
}

fn add_one(cx: &mut Context, args: Args, copies: Copies) -> Result {
    match add_items(cx, args[1], &args[2..], copies, Some(cx.settings.cf_initial_size))?[0] {
        Ok(is_added) => cx.reply.boolean(is_added),
        Err(Full::NoPlace) => refuse_item(cx, "Filter is full"),
        Err(Full::NoRoom(NoRoom::TooLarge)) => refuse_item(cx, TOO_LARGE),
        Err(Full::NoRoom(NoRoom::OutOfMemory)) => refuse_item(cx, OUT_OF_MEMORY),
    }
    Ok(())
}

pub fn add(cx: &mut Context, args: Args) -> Result {
    add_one(cx, args, Copies::Any)
}

pub fn addnx(cx: &mut Context, args: Args) -> Result {
    add_one(cx, args, Copies::One)
}

/// As in Redis, a keyword is told by its first letter.
fn add_listed(cx: &mut Context, args: Args, name: &str, copies: Copies) -> Result {
    let (mut capacity, mut may_create, mut options) = (cx.settings.cf_initial_size, true, Options(&args[2..]));
    while let Some(keyword) = options.keyword() {
        match keyword.first() {
            Some(b'I') => break,
            Some(b'N') => may_create = false,
            Some(b'C') => {
                let number = options.value().map_err(|_| Error::wrong_arity(name))?.integer_or(BAD_CAPACITY)?;
                capacity = checked_capacity(number, default_plan(cx.settings).bucket_size, "cf-bucket-size * 2")?;
            }
            _ => return Err(UNKNOWN_ARGUMENT),
        }
    }
    let Options(items @ [_, ..]) = options else { return Err(Error::wrong_arity(name)) };
    let outcomes = add_items(cx, args[1], items, copies, may_create.then_some(capacity))?;
    cx.reply.array(outcomes.len());
    for outcome in outcomes {
        if copies == Copies::Any && cx.reply.is_resp3() {
            cx.reply.boolean(outcome.is_ok());
        } else {
            cx.reply.integer(outcome.map_or(-1, i64::from));
        }
    }
    Ok(())
}

pub fn insert(cx: &mut Context, args: Args) -> Result {
    add_listed(cx, args, "cf.insert", Copies::Any)
}

pub fn insertnx(cx: &mut Context, args: Args) -> Result {
    add_listed(cx, args, "cf.insertnx", Copies::One)
}

pub fn del(cx: &mut Context, args: Args) -> Result {
    let mut filter = cx.db.edit::<Cuckoo>(args[1]).ok().flatten().ok_or(Error::new("Not found"))?;
    let is_removed = filter.remove(Tag::of(args[2]));
    filter.record(Event::module("cf.del"), is_removed.into());
    cx.reply.boolean(is_removed);
    Ok(())
}

pub fn compact(cx: &mut Context, args: Args) -> Result {
    let mut filter = cx.db.edit::<Cuckoo>(args[1]).ok().flatten().ok_or(Error::new("Cuckoo filter was not found"))?;
    filter.compact();
    filter.record(Event::module("cf.compact"), 1);
    cx.reply.ok();
    Ok(())
}
