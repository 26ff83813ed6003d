//! Reading, copying, counting and removing a stretch of a sorted set.

use std::ops::Range;

use ruddle_engine::prelude::*;
use ruddle_types::SortedSet;

use super::interval::{By, Interval};
use super::{Order, Shown, build, write_members};

/// The arguments of `ZRANGE` or one of its older forms, after the key.
struct Query<'a> {
    interval: Interval<'a>,
    order: Order,
    skip: usize,
    most: usize,
    shown: Shown,
}

impl<'a> Query<'a> {
    /// An older form has `fixed` by its name what `ZRANGE` takes as options. `may_show` says if `WITHSCORES` is
    /// allowed.
    #[inline]
    fn parse(words: Args<'a>, fixed: Option<(By, Order)>, may_show: Shown) -> Result<Self> {
        let (mut by, mut order) = fixed.unzip();
        let mut options = Options(&words[2..]);
        let (mut offset, mut count, mut shown) = (0, -1, Shown::Members);
        while let Some(keyword) = options.keyword() {
            match &*keyword {
                b"WITHSCORES" if may_show == Shown::Scores => shown = Shown::Scores,
                b"LIMIT" if options.0.len() >= 2 => {
                    (offset, count) = (options.value()?.integer()?, options.value()?.integer()?)
                }
                b"REV" if order.is_none() => order = Some(Order::Descending),
                b"BYSCORE" if by.is_none() => by = Some(By::Score),
                b"BYLEX" if by.is_none() => by = Some(By::Lex),
                _ => return Err(Error::SYNTAX),
            }
        }
        let (by, order) = (by.unwrap_or(By::Rank), order.unwrap_or(Order::Ascending));
        let (min, max) = match (by, order) {
            (By::Rank, _) if count != -1 => {
                return Err(Error::of(
                    ErrorKind::NotUnderstood,
                    "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
                ));
            }
            (By::Lex, _) if shown == Shown::Scores => {
                return Err(Error::of(
                    ErrorKind::NotUnderstood,
                    "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
                ));
            }
            (By::Score | By::Lex, Order::Descending) => (words[1], words[0]),
            _ => (words[0], words[1]),
        };
        // A negative offset skips everything, and a negative count takes everything.
        let skip = if by == By::Rank { 0 } else { offset.try_into().unwrap_or(usize::MAX) };
        let most = count.try_into().unwrap_or(usize::MAX);
        Ok(Self { interval: Interval::parse(by, min, max)?, order, skip, most, shown })
    }

    /// The ranks selected, counted from the lowest score whatever the order.
    #[inline]
    fn ranks(&self, set: &SortedSet) -> Range<usize> {
        let ranks = self.interval.ranks(set);
        if let Interval::Ranks(..) = self.interval {
            return self.order.select(0..set.len(), ranks.start, ranks.len());
        }
        self.order.select(ranks, self.skip, self.most)
    }
}

pub fn reply(cx: &mut Context, args: Args, fixed: Option<(By, Order)>) -> Result {
    let query = Query::parse(&args[2..], fixed, Shown::Scores)?;
    match cx.db.read::<SortedSet>(args[1])?.map(|set| set.range(query.ranks(set))) {
        Some(members) if query.order == Order::Ascending => write_members(cx.reply, members, query.shown),
        Some(members) => write_members(cx.reply, members.rev(), query.shown),
        None => cx.reply.array(0),
    }
    Ok(())
}

pub fn zrangestore(cx: &mut Context, args: Args) -> Result {
    let query = Query::parse(&args[3..], None, Shown::Members)?;
    let source = cx.db.read::<SortedSet>(args[2])?;
    let ranks = source.map_or(0..0, |set| query.ranks(set));
    let mut members: Vec<_> = source.into_iter().flat_map(|set| set.range(ranks.clone())).collect();
    if query.order == Order::Descending {
        members.reverse();
    }
    // Redis starts the result packed unless ranks show it to be too long, and a packed set turns -0 into 0.
    let limits = cx.settings.sorted_set_limits();
    if !matches!(query.interval, Interval::Ranks(..)) || members.len() <= limits.entries {
        let packed = members.iter_mut().take(limits.entries).take_while(|(member, _)| member.len() <= limits.item_len);
        for (_, score) in packed {
            *score += 0.0;
        }
    }
    let result = build(args[1], members, cx.settings);
    cx.reply.count(result.len());
    let writes = cx.db.writes();
    cx.db.put(result, Event::sorted_set("zrangestore"));
    if !ranks.is_empty() {
        log_by_rank(cx, &[b"ZRANGESTORE", args[1], args[2]], &ranks);
    } else if cx.db.writes() != writes {
        cx.db.log_as(&[b"DEL", args[1]]);
    }
    Ok(())
}

/// Peers differ in how they read odd bounds, and in what `BYLEX` finds among unequal scores. On ranks they agree.
fn log_by_rank(cx: &mut Context, command: Args, ranks: &Range<usize>) {
    if cx.db.is_logging() {
        let (mut first, mut last) = (itoa::Buffer::new(), itoa::Buffer::new());
        cx.db.log_as(
            &[command, &[first.format(ranks.start).as_bytes(), last.format(ranks.end - 1).as_bytes()]].concat(),
        );
    }
}

pub fn count(cx: &mut Context, args: Args, by: By) -> Result {
    let interval = Interval::parse(by, args[2], args[3])?;
    cx.reply.count(cx.db.read(args[1])?.map_or(0, |set| interval.ranks(set).len()));
    Ok(())
}

pub fn remove(cx: &mut Context, args: Args, by: By, event: &'static str) -> Result {
    let interval = Interval::parse(by, args[2], args[3])?;
    let mut ranks = 0..0;
    if let Some(mut set) = cx.db.edit::<SortedSet>(args[1])? {
        ranks = interval.ranks(&set);
        if !ranks.is_empty() {
            set.remove_ranks(ranks.clone());
            set.record(Event::sorted_set(event), ranks.len());
        }
    }
    if !ranks.is_empty() {
        log_by_rank(cx, &[b"ZREMRANGEBYRANK", args[1]], &ranks);
    }
    cx.reply.count(ranks.len());
    Ok(())
}
