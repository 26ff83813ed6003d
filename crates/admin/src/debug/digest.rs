//! `DEBUG DIGEST` and `DEBUG DIGEST-VALUE`: equal data gives equal digests, however it is stored or was made.

use ruddle_engine::server_prelude::*;
use ruddle_types::stream::StreamId;
use ruddle_types::{Entry, Hash, List, Set, SortedSet, Str, Stream, Value};
use sha1::{Digest as _, Sha1};

/// All zeros stands for nothing.
#[derive(Default)]
struct Digest([u8; 20]);

impl Digest {
    /// Takes in one element. The order of elements makes no difference.
    fn add(&mut self, parts: &[&[u8]]) {
        let mut hasher = Sha1::new();
        for part in parts {
            hasher.update((part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        self.0.iter_mut().zip(hasher.finalize()).for_each(|(byte, other)| *byte ^= other);
    }

    fn of(entry: &Entry) -> Self {
        let mut digest = Self::default();
        digest.add(&[b"type", entry.kind().name().as_bytes(), &[entry.deadline().is_some().into()]]);
        if let Some(string) = Str::of(entry) {
            digest.add(&[string.bytes()]);
        } else if let Some(list) = List::of(entry) {
            list.iter().zip(0u64..).for_each(|(element, index)| digest.add(&[&index.to_le_bytes(), &element]));
        } else if let Some(set) = Set::of(entry) {
            set.iter().for_each(|member| digest.add(&[member.as_ref()]));
        } else if let Some(sorted) = SortedSet::of(entry) {
            // Adding zero turns a negative zero positive, as saving a packed set does.
            sorted.iter().for_each(|(member, score)| digest.add(&[member, &(score + 0.0).to_le_bytes()]));
        } else if let Some(hash) = Hash::of(entry) {
            hash.iter().for_each(|field| digest.add(&[field.name, field.value, &[field.deadline.is_some().into()]]));
        } else if let Some(value) = entry.extension() {
            value.digest(&mut |parts| digest.add(parts));
        } else if let Some(stream) = Stream::of(entry) {
            for record in stream.entries().range(StreamId::MIN..=StreamId::MAX) {
                let id = record.id.text();
                let fields = record.fields().flat_map(|(name, value)| [name, value]);
                digest.add(&std::iter::once(id.as_ref()).chain(fields).collect::<Vec<_>>());
            }
        }
        digest
    }

    fn text(&self) -> String {
        self.0.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

pub fn of_all(cx: &mut ServerContext) -> Result {
    cx.db.take_global_lock()?;
    let (keyspace, selected, mut digest) = (&cx.engine.keyspace, cx.db.db(), Digest::default());
    keyspace.run_blocking(|| {
        for db in keyspace.dbs() {
            cx.db.select(db);
            cx.db.entries().for_each(|entry| digest.add(&[&db.0.to_le_bytes(), entry.key(), &Digest::of(entry).0]));
        }
    });
    cx.db.select(selected);
    cx.reply.simple(digest.text());
    Ok(())
}

pub fn of_values(cx: &mut ServerContext, keys: Args) -> Result {
    cx.db.take_global_lock()?;
    cx.reply.array(keys.len());
    keys.iter().for_each(|key| cx.reply.simple(cx.db.inspect(key).map(Digest::of).unwrap_or_default().text()));
    Ok(())
}
