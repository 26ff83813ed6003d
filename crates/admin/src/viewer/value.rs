//! What a viewer is shown of a value of each type.

use ruddle_text::DoubleText;
use ruddle_types::excerpt::{Excerpt, MOST_ROWS, cell, table};
use ruddle_types::extension::AnyExtension;
use ruddle_types::stream::StreamId;
use ruddle_types::{Entry, Hash, Kind, List, Set, SortedSet, Str, Stream, UnixMs, Value};

fn view<T: Value>(entry: &Entry) -> &T {
    T::of(entry).expect("the kind was checked")
}

fn extension(entry: &Entry) -> &dyn AnyExtension {
    entry.extension().expect("the kind was checked")
}

pub(super) fn excerpt(entry: &Entry, now: UnixMs) -> Excerpt {
    match entry.kind() {
        Kind::String => Excerpt::text(view::<Str>(entry).bytes()),
        Kind::List => {
            let elements = view::<List>(entry).iter().zip(0..);
            table(&["index", "element"], elements.map(|(element, index)| [cell(index.to_string()), cell(element)]))
        }
        Kind::Set => table(&["member"], view::<Set>(entry).iter().map(|member| [cell(member)])),
        Kind::SortedSet => {
            let members = view::<SortedSet>(entry).iter();
            table(
                &["member", "score"],
                members.map(|(member, score)| [cell(member), cell(DoubleText::new(score).as_bytes())]),
            )
        }
        Kind::Hash => {
            let fields = view::<Hash>(entry).at(now).iter().take(MOST_ROWS);
            table(&["field", "value"], fields.map(|field| [cell(field.name), cell(field.value)]))
        }
        Kind::Stream => {
            let records = view::<Stream>(entry).entries().range_reversed(StreamId::MIN..=StreamId::MAX);
            let fields = records.flat_map(|record| {
                let id = record.id.text();
                let rows = record.fields().take(MOST_ROWS).map(|(name, value)| [cell(&id), cell(name), cell(value)]);
                rows.collect::<Vec<_>>()
            });
            table(&["id, newest first", "field", "value"], fields)
        }
        Kind::Extension(_) => extension(entry).excerpt(),
    }
}

/// In bytes for a string, and otherwise in elements.
pub(super) fn length(entry: &Entry) -> usize {
    match entry.kind() {
        Kind::String => view::<Str>(entry).len(),
        Kind::List => view::<List>(entry).len(),
        Kind::Set => view::<Set>(entry).len(),
        Kind::SortedSet => view::<SortedSet>(entry).len(),
        Kind::Hash => view::<Hash>(entry).at(UnixMs::now()).len(),
        Kind::Stream => view::<Stream>(entry).entries().len(),
        Kind::Extension(_) => extension(entry).length(),
    }
}

/// The request that would read the whole value.
pub(super) fn reading_request(entry: &Entry) -> Vec<&[u8]> {
    let (command, range): (_, &[&str]) = match entry.kind() {
        Kind::String => ("get", &[]),
        Kind::List => ("lrange", &["0", "-1"]),
        Kind::Set => ("smembers", &[]),
        Kind::SortedSet => ("zrange", &["0", "-1"]),
        Kind::Hash => ("hgetall", &[]),
        Kind::Stream => ("xrange", &["-", "+"]),
        Kind::Extension(_) => extension(entry).read_request(),
    };
    [command.as_bytes(), entry.key()].into_iter().chain(range.iter().map(|word| word.as_bytes())).collect()
}
