//! Named sets of words for spell checking. They lie outside the keys, and change only while all shards are locked.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use ruddle_engine::server_prelude::*;
use ruddle_engine::{ChangeListener, Service, StoredState};
use ruddle_keyspace::{Change, DbIndex};
use ruddle_persist::rdb::dictionaries::{PROPERTY, push_line};
use ruddle_search::see_definitions;
use ruddle_text::split_words;
use ruddle_types::UnixMs;

use crate::suggestions::{LONGEST_TEXT, Suggestion, Suggestions};

/// Their names are not counted towards `maxmemory`, as their words are.
const MOST_DICTIONARIES: usize = 10_000;

#[derive(Default)]
pub struct Dictionaries(Mutex<BTreeMap<Vec<u8>, Suggestions>>);

impl Dictionaries {
    /// A copy that shares its blocks, so that no reader keeps a writer waiting with every shard.
    pub fn get(&self, name: &[u8]) -> Option<Suggestions> {
        self.0.lock().get(name).cloned()
    }

    /// Returns how many words were new.
    fn add(&self, name: &[u8], words: &[impl AsRef<[u8]>]) -> Result<usize> {
        if words.iter().map(AsRef::as_ref).chain([name]).any(|text| !(1..=LONGEST_TEXT).contains(&text.len())) {
            return Err(Error::text(format!(
                "ERR a dictionary's name and each of its words have 1 to {LONGEST_TEXT} bytes"
            )));
        }
        let mut all = self.0.lock();
        if all.len() >= MOST_DICTIONARIES && !all.contains_key(name) {
            return Err(Error::text(format!("ERR there can be at most {MOST_DICTIONARIES} dictionaries")));
        }
        let dictionary = all.entry(name.to_vec()).or_default();
        let before = dictionary.count();
        for word in words {
            dictionary.set(word.as_ref(), 0.0, b"");
        }
        Ok(dictionary.count() - before)
    }
}

impl Service for Dictionaries {}

impl ChangeListener for Dictionaries {
    /// They go with the indexes. That is also how a load that replaces all data replaces them.
    fn changed(&self, _: &mut ServerContext, changes: &[Change]) {
        if changes.iter().any(|change| matches!(change, Change::Flushed(None | Some(DbIndex(0))))) {
            self.0.lock().clear();
        }
    }
}

impl StoredState for Dictionaries {
    fn properties(&self, _: &Engine) -> Vec<(&'static str, String)> {
        let describe = |(name, dictionary): (&Vec<u8>, &Suggestions)| {
            let mut text = String::new();
            push_line(&mut text, name, dictionary.iter().map(Suggestion::text));
            (PROPERTY, text)
        };
        self.0.lock().iter().map(describe).collect()
    }

    fn read_property(&self, _: &mut ServerContext, name: &[u8], value: &[u8]) -> std::result::Result<(), String> {
        if name != PROPERTY.as_bytes() {
            return Ok(());
        }
        for line in value.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            match &split_words(line).unwrap_or_default()[..] {
                [name, words @ ..] if !words.is_empty() && self.add(name, words).is_ok() => {}
                _ => return Err("a spelling dictionary is damaged, or is beyond the limits of FT.DICTADD".into()),
            }
        }
        Ok(())
    }

    fn restate(&self, cx: &mut ServerContext) {
        cx.db.lock_all();
        for (name, dictionary) in self.0.lock().iter() {
            let words = dictionary.iter().map(Suggestion::text);
            cx.db.replicate(&Vec::from_iter([&b"FT.DICTADD"[..], name].into_iter().chain(words)));
        }
    }

    fn read_note(&self, _: &mut ServerContext, _: &[u8]) {}

    fn finish_loading(&self, _: &mut ServerContext) {}

    fn restored(&self, _: &mut ServerContext, _: &[u8], _: UnixMs) {}
}

pub fn add(cx: &mut ServerContext, args: Args) -> Result {
    let added = cx.engine.service::<Dictionaries>().add(args[1], &args[2..])?;
    conclude(cx, added)
}

pub fn delete(cx: &mut ServerContext, args: Args) -> Result {
    let dictionaries = cx.engine.service::<Dictionaries>();
    let mut all = dictionaries.0.lock();
    let mut removed = 0;
    if let Some(dictionary) = all.get_mut(args[1]) {
        for word in &args[2..] {
            removed += usize::from(dictionary.remove(word));
        }
        if dictionary.count() == 0 {
            all.remove(args[1]);
        }
    }
    conclude(cx, removed)
}

fn conclude(cx: &mut ServerContext, changed: usize) -> Result {
    if changed > 0 {
        cx.db.count_writes(changed);
    }
    cx.db.see_whole_log();
    cx.reply.count(changed);
    Ok(())
}

pub fn dump(cx: &mut ServerContext, args: Args) -> Result {
    let dictionary = cx.engine.service::<Dictionaries>().get(args[1]).unwrap_or_default();
    see_definitions(cx);
    cx.reply.set(dictionary.count());
    for word in dictionary.iter() {
        cx.reply.bulk(word.text());
    }
    Ok(())
}
