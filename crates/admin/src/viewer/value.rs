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

pub struct Preview {
    pub excerpt: Excerpt,
    /// Whether the last element that it shows lacks a part: fields of a stream's entry, or labels of a series.
    pub is_cut_short: bool,
}

/// Whole entries, unless the newest alone has too many fields.
fn preview_stream(stream: &Stream) -> Preview {
    let mut rows = Vec::new();
    for record in stream.entries().range_reversed(StreamId::MIN..=StreamId::MAX) {
        let (id, room) = (record.id.text(), MOST_ROWS - rows.len());
        let fields = record.fields().take(room + 1).map(|(name, value)| [cell(&id), cell(name), cell(value)]);
        let fields: Vec<_> = fields.collect();
        let fits = fields.len() <= room;
        if fits || rows.is_empty() {
            rows.extend(fields);
        }
        if !fits {
            break;
        }
    }
    let is_cut_short = rows.len() > MOST_ROWS;
    Preview { excerpt: table(&["id, newest first", "field", "value"], rows.into_iter()), is_cut_short }
}

pub(super) fn preview(entry: &Entry, now: UnixMs) -> Preview {
    let excerpt = match entry.kind() {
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
        Kind::Stream => return preview_stream(view(entry)),
        Kind::Extension(_) => extension(entry).excerpt(),
    };
    let is_cut_short = matches!(&excerpt, Excerpt::Series { details, .. } if details.len() == MOST_ROWS);
    Preview { excerpt, is_cut_short }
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
