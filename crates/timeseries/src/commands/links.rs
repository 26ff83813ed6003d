//! The other ends of a series' rules.
//!
//! A rule is in force while its source and its destination name each other. Either key can thus be deleted, expire or
//! be replaced under its own lock alone, and what the other still says of it counts for nothing.

use ruddle_engine::prelude::*;
use ruddle_keyspace::Txn;
use ruddle_resp::Slot;

use crate::rule::Update;
use crate::sample::Sample;
use crate::series::{Link, Series, SeriesKey, Updates};

/// A series that the transaction has already looked up.
pub fn peek<'t>(db: &'t Txn, key: &[u8]) -> Option<&'t Series> {
    db.peek::<SeriesKey>(key).ok().flatten().map(|series| &**series)
}

/// Locks the keys that a series names, and looks them up. Then [`peek`] finds them, and the series.
pub fn reach(cx: &mut Context, key: &[u8]) -> Result {
    cx.lock_links(key)?;
    look_up(cx.db, key);
    Ok(())
}

/// The second half of [`reach`], for keys that are locked.
pub fn look_up(db: &mut Txn, key: &[u8]) {
    for link in db.links_of(key) {
        db.expire_if_due(&link);
    }
}

/// The state of each rule of a series that has been [reached](reach).
pub fn of_rules(db: &Txn, series: &Series) -> Vec<Link> {
    let link = |destination: &[u8]| match db.peek::<SeriesKey>(destination) {
        Ok(Some(other)) if other.is_fed_by(&series.key) => Link::Holds,
        Ok(None) if Slot::of(destination) == Slot::of(&series.key) => Link::Away,
        _ => Link::Broken,
    };
    series.rules.iter().map(|rule| link(&rule.destination)).collect()
}

/// The series whose rule writes to one that has been [reached](reach).
pub fn source<'t>(db: &'t Txn, series: &Series) -> Option<&'t Series> {
    peek(db, series.source.as_deref()?).filter(|source| source.rule_for(&series.key).is_some())
}

/// What `LATEST` adds to a series that has been [reached](reach): the bucket that its source has yet to close.
pub fn open_bucket(db: &Txn, series: &Series) -> Option<Sample> {
    let latest = source(db, series)?.rule_for(&series.key)?.latest();
    latest.filter(|latest| series.samples.last().is_none_or(|last| last.time < latest.time))
}

/// Gives the destinations of a series what its rules have for them.
pub fn deliver(db: &mut Txn, key: &[u8], updates: Updates) {
    for (index, updates) in updates.into_iter().enumerate().filter(|(_, updates)| !updates.is_empty()) {
        let Some(name) = peek(db, key).map(|series| series.rules[index].destination.to_vec()) else { return };
        let Ok(Some(mut destination)) = db.edit::<SeriesKey>(&name) else { continue };
        for update in updates {
            let changed = destination.update(update);
            let event = if matches!(update, Update::Remove(_)) { "ts.del:dest" } else { "ts.add:dest" };
            destination.record(Event::module(event), changed);
        }
    }
}
