//! Reading lists.

use ruddle_engine::args::index_range;
use ruddle_engine::prelude::*;
use ruddle_types::List;
use ruddle_types::list::End;

use super::parse_directed;

/// The element that an index argument names, where negative numbers count from the tail.
pub fn parse_index(index: &[u8], len: usize) -> Result<Option<usize>> {
    let index = index.integer()?;
    Ok(index_range(index, index, len).next())
}

pub fn llen(cx: &mut Context, args: Args) -> Result {
    cx.reply.count(cx.db.read::<List>(args[1])?.map_or(0, List::len));
    Ok(())
}

pub fn lindex(cx: &mut Context, args: Args) -> Result {
    match cx.db.read::<List>(args[1])? {
        Some(list) => cx.reply.bulk_or_null(parse_index(args[2], list.len())?.and_then(|index| list.get(index))),
        None => cx.reply.null(),
    }
    Ok(())
}

pub fn lrange(cx: &mut Context, args: Args) -> Result {
    let (start, stop) = (args[2].integer()?, args[3].integer()?);
    match cx.db.read::<List>(args[1])? {
        Some(list) => {
            let range = index_range(start, stop, list.len());
            cx.reply.bulks(list.iter_from(End::Left, range.start).take(range.len()));
        }
        None => cx.reply.array(0),
    }
    Ok(())
}

struct Search {
    from: End,
    skipped_matches: usize,
    /// How many matches to give as an array, if not just one alone.
    count: Option<usize>,
    max_len: usize,
}

impl Search {
    fn parse(mut options: Options) -> Result<Self> {
        const ZERO_RANK: Error = Error::new(
            "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... \
             or use negative to start from the end of the list",
        );
        let cap =
            |word: &[u8], error| word.at_least(0, Error::new(error)).map(|cap| if cap == 0 { usize::MAX } else { cap });
        let mut search = Self { from: End::Left, skipped_matches: 0, count: None, max_len: usize::MAX };
        while let Some(keyword) = options.keyword() {
            match &*keyword {
                b"RANK" => {
                    let (from, rank) = parse_directed(options.value()?)?;
                    (search.from, search.skipped_matches) = (from, rank.checked_sub(1).ok_or(ZERO_RANK)?);
                }
                b"COUNT" => search.count = Some(cap(options.value()?, "ERR COUNT can't be negative")?),
                b"MAXLEN" => search.max_len = cap(options.value()?, "ERR MAXLEN can't be negative")?,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(search)
    }

    fn indexes(&self, list: &List, wanted: &[u8]) -> impl Iterator<Item = usize> {
        let matches = list
            .iter_from(self.from, 0)
            .take(self.max_len)
            .enumerate()
            .filter(move |(_, element)| **element == *wanted);
        matches
            .skip(self.skipped_matches)
            .map(|(steps, _)| if self.from == End::Left { steps } else { list.len() - 1 - steps })
    }
}

pub fn lpos(cx: &mut Context, args: Args) -> Result {
    let search = Search::parse(Options(&args[3..]))?;
    let mut indexes = cx.db.read::<List>(args[1])?.into_iter().flat_map(|list| search.indexes(list, args[2]));
    if let Some(count) = search.count {
        let start = cx.reply.defer();
        let mut len = 0;
        for index in indexes.take(count) {
            cx.reply.count(index);
            len += 1;
        }
        cx.reply.finish_array(start, len);
    } else if let Some(index) = indexes.next() {
        cx.reply.count(index);
    } else {
        cx.reply.null();
    }
    Ok(())
}
