//! `SORT` and `SORT_RO`.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;

use ruddle_engine::prelude::*;
use ruddle_engine::table::keys::{Begin, Find};
use ruddle_keyspace::Txn;
use ruddle_resp::Slot;
use ruddle_text::{Collation, parse_f64};
use ruddle_types::list::End;
use ruddle_types::set::Member;
use ruddle_types::{Collection, Entry, Hash, List, Set, SortedSet, Str, Value};

use crate::sorted_set::Order;
use crate::stored_result::{log_either, readers_of_result};

/// Other servers read other numbers, or order the members of a set in another way.
const SORTS_ALIKE: Peers = Peers::redis(8, 8);

/// The most elements in one logged `RPUSH`.
const LOGGED_BATCH: usize = 512;

pub fn rows() -> Vec<Row> {
    let one = Find::Range { last: 0, step: 1, limit: 0 };
    let row = |name, flags, handler| {
        Row::new(name, -2, flags, handler)
            .key(1, RO | ACCESS)
            .key_spec(Begin::Unknown, one, RO | ACCESS)
            .global_lock_if(|args| args[2..].iter().any(|word| word.contains(&b'*')))
            .acl(Acl::SET | Acl::SORTEDSET | Acl::LIST | Acl::DANGEROUS)
    };
    vec![
        row("sort", WRITE | DENYOOM, |cx, args| sort(cx, args, &Request::parse_and_check(cx, args, WRITE)?))
            .key_spec(Begin::Unknown, one, OW | UPDATE)
            .peers(SORTS_ALIKE)
            .find_keys(source_and_destination)
            .doc(
                "1.0.0",
                "key [BY pattern] [LIMIT offset count] [GET pattern ...] [<ASC|DESC>] [ALPHA] [STORE destination]",
                "Sorts a list, set or sorted set, and returns or stores the result.",
            ),
        row("sort_ro", READONLY, |cx, args| sort(cx, args, &Request::parse_and_check(cx, args, READONLY)?)).doc(
            "7.0.0",
            "key [BY pattern] [LIMIT offset count] [GET pattern ...] [<ASC|DESC>] [ALPHA]",
            "Returns the elements of a list, set or sorted set in order.",
        ),
    ]
}

fn source_and_destination(args: Args, visit: &mut dyn FnMut(usize, KeyFlags)) {
    visit(1, RO | ACCESS);
    if let Ok(Request { store: Some((index, _)), .. }) = Request::parse(args, WRITE) {
        visit(index, OW | UPDATE);
    }
}

/// What `BY` or `GET` makes of an element.
#[derive(Clone, Copy)]
enum Pattern<'a> {
    /// `#`.
    Element,
    /// The string at a key with the element in place of the first `*`, or a field of the hash there.
    Key { before: &'a [u8], after: &'a [u8], field: Option<&'a [u8]> },
    /// No `*`.
    Nothing,
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a [u8]) -> Self {
        let Some(star) = text.iter().position(|&byte| byte == b'*') else {
            return if text == b"#" { Self::Element } else { Self::Nothing };
        };
        let (before, rest) = (&text[..star], &text[star + 1..]);
        match rest.windows(2).position(|pair| pair == b"->").filter(|arrow| arrow + 2 < rest.len()) {
            Some(arrow) => Self::Key { before, after: &rest[..arrow], field: Some(&rest[arrow + 2..]) },
            None => Self::Key { before, after: rest, field: None },
        }
    }

    /// Such a field may be past its deadline and so hidden, while the log has yet to say that it is gone.
    fn names_field(self) -> bool {
        matches!(self, Self::Key { field: Some(_), .. })
    }

    fn look_up<'t>(self, db: &'t mut Txn, element: &'t [u8]) -> Option<&'t [u8]> {
        match self {
            Self::Element => Some(element),
            Self::Key { before, after, field } => {
                let now = db.field_time();
                let entry = db.read::<Entry>(&[before, element, after].concat()).ok()??;
                match field {
                    Some(field) => Some(Hash::of(entry)?.at(now).get(field)?.value),
                    None => Some(Str::of(entry)?.bytes()),
                }
            }
            Self::Nothing => None,
        }
    }
}

#[derive(Clone, Copy)]
enum Comparison {
    Numbers,
    Text,
}

struct Request<'a> {
    /// `Nothing` leaves the elements in their order.
    by: Pattern<'a>,
    gets: Vec<Pattern<'a>>,
    comparison: Comparison,
    order: Order,
    skip: usize,
    most: usize,
    /// The destination, and its index among the arguments.
    store: Option<(usize, &'a [u8])>,
    /// The first option for which the user needs the right to read all keys.
    reads_any_key: Option<&'static str>,
    /// Each pattern that names keys, with its option.
    patterns: Vec<(&'static str, &'a [u8])>,
}

impl<'a> Request<'a> {
    fn parse_and_check(cx: &Context, args: Args<'a>, access: Flags) -> Result<Self> {
        let request = Self::parse(args, access)?;
        // In a cluster, the keys that a pattern names must lie with the one that is sorted.
        let is_foreign = |pattern| cx.settings.cluster_enabled && Slot::of_pattern(pattern) != Some(Slot::of(args[1]));
        if let Some((option, _)) = request.patterns.iter().find(|(_, pattern)| is_foreign(pattern)) {
            let reason = "when keys formed by the pattern may be in different slots.";
            return Err(Error::text(format!("ERR {option} option of SORT denied in Cluster mode {reason}")));
        }
        match request.reads_any_key.filter(|_| !cx.may_read_any_key(args)) {
            Some(option) => {
                Err(Error::text(format!("ERR {option} option of SORT denied due to insufficient ACL permissions.")))
            }
            None => Ok(request),
        }
    }

    fn parse(args: Args<'a>, access: Flags) -> Result<Self> {
        let mut request = Self {
            by: Pattern::Element,
            gets: Vec::new(),
            comparison: Comparison::Numbers,
            order: Order::Ascending,
            skip: 0,
            most: usize::MAX,
            store: None,
            reads_any_key: None,
            patterns: Vec::new(),
        };
        let mut options = Options(&args[2..]);
        while let Some(keyword) = options.keyword() {
            match &*keyword {
                b"ASC" => request.order = Order::Ascending,
                b"DESC" => request.order = Order::Descending,
                b"ALPHA" => request.comparison = Comparison::Text,
                b"LIMIT" if options.0.len() >= 2 => {
                    request.skip = options.value()?.integer()?.try_into().unwrap_or(0);
                    request.most = options.value()?.integer()?.try_into().unwrap_or(usize::MAX);
                }
                b"BY" => {
                    let text = options.value()?;
                    let pattern = Pattern::parse(text);
                    if matches!(pattern, Pattern::Key { .. }) {
                        request.reads_any_key.get_or_insert("BY");
                        request.patterns.push(("BY", text));
                    }
                    request.by = match (request.by, pattern) {
                        (Pattern::Nothing, _) | (_, Pattern::Element) => Pattern::Nothing,
                        (_, pattern) => pattern,
                    }
                }
                b"GET" => {
                    let text = options.value()?;
                    request.gets.push(Pattern::parse(text));
                    if text != b"#" {
                        request.patterns.push(("GET", text));
                    }
                    request.reads_any_key.get_or_insert("GET");
                }
                b"STORE" if access == WRITE => request.store = Some((args.len() - options.0.len(), options.value()?)),
                _ => return Err(Error::SYNTAX),
            }
        }
        if request.gets.is_empty() {
            request.gets.push(Pattern::Element);
        }
        Ok(request)
    }

    /// Who comes to the same result. No peer breaks ties between equal texts of `BY` as Ruddle does.
    fn peers(&self) -> Peers {
        match (self.comparison, self.by) {
            (Comparison::Text, Pattern::Key { .. }) => Peers::NONE,
            _ if self.gets.iter().chain([&self.by]).any(|pattern| pattern.names_field()) => Peers::NONE,
            _ => SORTS_ALIKE,
        }
    }

    fn window(&self, len: usize) -> Range<usize> {
        Order::Ascending.select(0..len, self.skip, self.most)
    }

    /// The elements within `LIMIT`, ordered by their weights and then by themselves.
    fn arrange<'e, W: PartialOrd>(&self, mut rows: Vec<(W, Member<'e>)>) -> Vec<Member<'e>> {
        let compare = |a: &(W, Member), b: &(W, Member)| {
            let ordering = a.0.partial_cmp(&b.0).unwrap_or(Ordering::Equal).then_with(|| a.1[..].cmp(&b.1));
            if self.order == Order::Ascending { ordering } else { ordering.reverse() }
        };
        let window = self.window(rows.len());
        if window.end < rows.len() {
            rows.select_nth_unstable_by(window.end, compare);
            rows.truncate(window.end);
        }
        rows.sort_unstable_by(compare);
        rows.drain(window).map(|(_, element)| element).collect()
    }

    fn sorted<'e>(
        &self,
        db: &mut Txn,
        elements: Vec<Member<'e>>,
        collation: Option<&Collation>,
    ) -> Result<Vec<Member<'e>>> {
        let elements = elements.into_iter();
        let weigh = |text: &[u8]| collation.map_or_else(|| text.to_vec(), |collation| collation.key(text));
        Ok(match (self.comparison, self.by) {
            (Comparison::Numbers, by) => {
                let rows =
                    elements.map(|element| Some((by.look_up(db, &element).map_or(Some(0.0), parse_f64)?, element)));
                let not_numbers = Error::new("ERR One or more scores can't be converted into double");
                self.arrange(rows.collect::<Option<_>>().ok_or(not_numbers)?)
            }
            (Comparison::Text, Pattern::Element) if collation.is_none() => {
                self.arrange(elements.map(|element| ((), element)).collect())
            }
            (Comparison::Text, by) => {
                self.arrange(elements.map(|element| (by.look_up(db, &element).map(weigh), element)).collect())
            }
        })
    }

    /// The elements to output, in their order.
    ///
    /// A list's elements are kept in `listed`, since those of its compressed blocks exist nowhere else.
    fn select<'e, 'l: 'e>(
        &self,
        cx: &mut Context,
        source: &'l Entry,
        listed: &'e mut Vec<Cow<'l, [u8]>>,
    ) -> Result<Vec<Member<'e>>> {
        // As in Redis, what is stored does not depend on the locale, which a replica need not share.
        let collation = cx.settings.locale_collate.collation().filter(|_| self.store.is_none());
        let unsorted = matches!(self.by, Pattern::Nothing);
        let (order, skip, most) =
            if unsorted { (self.order, self.skip, self.most) } else { (Order::Ascending, 0, usize::MAX) };
        let elements: Vec<Member> = if let Some(list) = List::of(source) {
            let end = if order == Order::Ascending { End::Left } else { End::Right };
            listed.extend(list.iter_from(end, skip.min(list.len())).take(most));
            listed.iter().map(|element| Member::from(&**element)).collect()
        } else if let Some(set) = SortedSet::of(source) {
            let members = set.range(order.select(0..set.len(), skip, most)).map(|(member, _)| Member::from(member));
            if order == Order::Ascending { members.collect() } else { members.rev().collect() }
        } else {
            let members = Set::of(source).ok_or(Error::WRONG_TYPE)?.iter();
            // A set has no order of its own, and Redis sorts one that is stored or scripted.
            if unsorted && (self.store.is_some() || cx.origin == Origin::Script) {
                return Ok(self.arrange(members.map(|member| (collation.map(|it| it.key(&member)), member)).collect()));
            }
            members.skip(skip).take(most).collect()
        };
        if unsorted { Ok(elements) } else { self.sorted(cx.db, elements, collation) }
    }
}

fn sort(cx: &mut Context, args: Args, request: &Request) -> Result {
    // A clone shares the source's memory, and leaves the transaction free to look up other keys.
    let source = cx.db.read::<Entry>(args[1])?.cloned();
    let mut listed = Vec::new();
    let elements = source.as_ref().map_or(Ok(Vec::new()), |source| request.select(cx, source, &mut listed))?;
    let outputs = elements.iter().flat_map(|element| request.gets.iter().map(move |get| (get, element)));
    let Some((_, destination)) = request.store else {
        cx.reply.array(elements.len() * request.gets.len());
        for (get, element) in outputs {
            cx.reply.bulk_or_null(get.look_up(cx.db, element));
        }
        return Ok(());
    };
    let (mut list, limit) = (List::new(destination), cx.settings.list_limit());
    for (get, element) in outputs {
        list.push(End::Right, [get.look_up(cx.db, element).unwrap_or_default()].into_iter(), limit);
    }
    // The destination may be the source, which is then freed by the keyspace, off this thread.
    drop(source);
    cx.reply.count(list.len());
    let (logged, writes) = (cx.db.is_logging().then(|| list.clone()), cx.db.writes());
    cx.db.put(list, Event::list("sortstore"));
    if let Some(list) = logged.filter(|_| cx.db.writes() != writes) {
        let readers = readers_of_result(cx, request.peers());
        log_either(cx.db, args, readers, |db| log_contents(db, destination, &list));
    }
    Ok(())
}

fn log_contents(db: &mut Txn, key: &[u8], list: &List) {
    db.log_as(&[b"DEL", key]);
    let mut elements = list.iter();
    for _ in 0..list.len().div_ceil(LOGGED_BATCH) {
        let batch = Vec::from_iter(elements.by_ref().take(LOGGED_BATCH));
        db.log_as(&Vec::from_iter([b"RPUSH", key].into_iter().chain(batch.iter().map(|element| &**element))));
    }
}
