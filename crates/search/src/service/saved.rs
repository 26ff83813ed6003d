//! How definitions travel in snapshots. The documents are indexed again as they are loaded.

use std::collections::BTreeMap;
use std::sync::Arc;

use ruddle_engine::StoredState;
use ruddle_engine::server_prelude::*;
use ruddle_persist::rdb::search_indexes::{PROPERTY, push_line};
use ruddle_text::{quote, split_words};
use ruddle_types::UnixMs;

use super::{Catalog, Search};
use crate::index::Gap;
use crate::{Definition, Index};

fn describe(catalog: &Catalog, name: &Vec<u8>, index: &Arc<Index>) -> String {
    let (definition, mut text) = (index.definition(), String::new());
    push_line(&mut text, "create", [name].into_iter().chain(&definition.history[0]));
    for fields in &definition.history[1..] {
        push_line(&mut text, "alter", fields);
    }
    for (word, groups) in &definition.schema.synonyms {
        push_line(&mut text, "synonym", [word].into_iter().chain(groups));
    }
    for (alias, _) in catalog.aliases.iter().filter(|(_, target)| Arc::ptr_eq(target, index)) {
        push_line(&mut text, "alias", [alias]);
    }
    text
}

impl Search {
    /// Makes the index that these lines describe, in place of any of that name. An error names the index.
    fn restore(&self, cx: &mut ServerContext, lines: &[&[u8]]) -> std::result::Result<(), String> {
        let (mut name, mut definition, mut aliases) = (Vec::new(), None::<Definition>, Vec::new());
        for line in lines {
            let words = split_words(line).unwrap_or_default();
            let read = match (&Vec::from_iter(words.iter().map(Vec::as_slice))[..], &mut definition) {
                ([b"create", its_name, args @ ..], None) => {
                    name = its_name.to_vec();
                    Definition::parse(args).map(|parsed| definition = Some(parsed))
                }
                ([b"alter", args @ ..], Some(definition)) => definition.altered(args).map(|it| *definition = it),
                ([b"synonym", word, groups @ ..], Some(definition)) => {
                    groups.iter().for_each(|group| definition.add_synonyms(group, &[word]));
                    Ok(())
                }
                ([b"alias", alias], Some(_)) => {
                    aliases.push(alias.to_vec());
                    Ok(())
                }
                _ => Err(Error::new("its description is damaged")),
            };
            if let Err(Error::Reply(_, reason)) = read {
                let way_on = "Drop it with FT.DROPINDEX on the server that has it, and save again";
                return Err(format!("the search index {} cannot be made: {}. {way_on}", quote(&name), quote(&reason)));
            }
        }
        let definition = definition.ok_or("a search index has no description")?;
        if let Some(old) = self.catalog().indexes.get(&name) {
            self.remove(cx, old);
        }
        let index = self.create(cx, &name, definition);
        self.change_catalog(cx, |catalog| {
            catalog.aliases.extend(aliases.into_iter().map(|it| (it, Arc::clone(&index))))
        });
        self.scan(cx, &index, Gap::Documents, true);
        Ok(())
    }
}

impl StoredState for Search {
    fn properties(&self, _: &Engine) -> Vec<(&'static str, String)> {
        let catalog = self.catalog();
        catalog.indexes.iter().map(|(name, index)| (PROPERTY, describe(&catalog, name, index))).collect()
    }

    fn read_property(&self, cx: &mut ServerContext, name: &[u8], value: &[u8]) -> std::result::Result<(), String> {
        if name != PROPERTY.as_bytes() {
            return Ok(());
        }
        let lines = Vec::from_iter(value.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()));
        lines.chunk_by(|_, next| !next.starts_with(b"create ")).try_for_each(|index| self.restore(cx, index))
    }

    fn restate(&self, cx: &mut ServerContext) {
        cx.db.lock_all();
        let catalog = self.catalog();
        let mut send = |start: &[&[u8]], words: &[Vec<u8>]| {
            cx.db.replicate(&Vec::from_iter(start.iter().copied().chain(words.iter().map(Vec::as_slice))));
        };
        for (name, index) in &catalog.indexes {
            let definition = index.definition();
            send(&[b"FT._CREATEIFNX", name], &definition.history[0]);
            for fields in &definition.history[1..] {
                send(&[b"FT._ALTERIFNX", name, b"SCHEMA", b"ADD"], fields);
            }
            let mut groups = BTreeMap::<_, Vec<_>>::new();
            for (word, its_groups) in &definition.schema.synonyms {
                its_groups.iter().for_each(|group| groups.entry(group).or_default().push(word.clone()));
            }
            for (group, words) in groups {
                send(&[b"FT.SYNUPDATE", name, group], &words);
            }
        }
        for (alias, index) in &catalog.aliases {
            send(&[b"FT._ALIASADDIFNX", alias, index.name()], &[]);
        }
    }

    fn read_note(&self, _: &mut ServerContext, _: &[u8]) {}

    fn finish_loading(&self, cx: &mut ServerContext) {
        for index in self.catalog().indexes.values() {
            index.finish_awaited_scan(cx);
            index.note_use();
        }
    }

    fn restored(&self, _: &mut ServerContext, _: &[u8], _: UnixMs) {}
}
