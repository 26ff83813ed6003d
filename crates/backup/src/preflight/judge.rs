//! Trying one thing after another on a server that has not started.

use anyhow::Result;
use ruddle_config::Settings;
use ruddle_durability::retry_respelt;
use ruddle_engine::acl::directives::from_file_text;
use ruddle_engine::table::Table;
use ruddle_engine::{Error, ErrorKind, Origin};
use ruddle_persist::rdb::{Record, search_indexes};
use ruddle_persist::{Damage, Problem};
use ruddle_text::quote;

use super::findings::{Findings, Topic};
use crate::offline::Offline;
use crate::walk::show_command;

/// Commands may name so many. Only those in use take memory.
const MOST_DATABASES: u32 = 1 << 15;

pub struct Judge {
    server: Offline,
    pub findings: Findings,
    pub last_db: u64,
}

impl Judge {
    pub fn new() -> Result<Self> {
        let server = Offline::like(&Settings { databases: MOST_DATABASES as _, ..Settings::default() })?;
        Ok(Self { server, findings: Findings::default(), last_db: 0 })
    }

    pub fn table(&self) -> &'static Table {
        self.server.0.engine.table
    }

    fn load(&mut self, topic: Topic, about: &str, record: Record) {
        if let Err(reason) = self.server.0.durability.load_offline(|loader, _| loader.record(record)) {
            self.findings.add(topic, format!("{about}{reason}"));
        }
    }

    pub fn library(&mut self, source: Vec<u8>) {
        let first_line = source.split(|&byte| byte == b'\n').next().unwrap_or_default();
        self.load(Topic::Function, &format!("{}: ", show_command(&[first_line])), Record::Library(source));
    }

    /// A key has passed by being read, and is not kept.
    pub fn record(&mut self, record: Record) {
        match record {
            Record::Key(key) => self.last_db = self.last_db.max(key.db),
            Record::Library(source) => self.library(source),
            // The server would stop at the first index that it refuses.
            Record::Property { name, value } if name == search_indexes::PROPERTY.as_bytes() => {
                let lines = Vec::from_iter(value.split_inclusive(|&byte| byte == b'\n'));
                for index in lines.chunk_by(|_, next| !next.starts_with(b"create ")) {
                    self.load(Topic::Index, "", Record::Property { name: name.clone(), value: index.concat() });
                }
            }
            other => self.load(Topic::Data, "", other),
        }
    }

    /// A record that could not be read.
    pub fn unreadable(&mut self, Damage { problem, key, .. }: Damage) {
        match key {
            Some(key) => self.unreadable_key(&key, &problem),
            None => self.findings.add(Topic::Data, problem),
        }
    }

    pub fn unreadable_key(&mut self, key: &[u8], problem: &Problem) {
        self.findings.tally(Topic::Data, problem, 1, "key", Some(show_command(&[key])));
    }

    /// Runs a command of an AOF. The snapshot's keys are absent, so an error counts only if it does not depend on them.
    pub fn logged_command(&mut self, args: &[&[u8]]) {
        let Some(spec) = self.table().find(args) else {
            let words = if self.table().command(args[0]).is_some() { 2 } else { 1 };
            return self.missing_command(&show_command(&args[..words.min(args.len())]), 1);
        };
        let outcome = self.server.0.engine.with_global_lock(|cx| {
            cx.origin = Origin::Aof;
            cx.db.lock_all();
            cx.execute(spec, args, None).or_else(|error| retry_respelt(cx, args, error))
        });
        let Err(Error::Reply(kind, text)) = outcome else { return };
        let topic = match spec.name.to_ascii_lowercase() {
            name if name.starts_with("ft.") && (name.contains("create") || name.contains("alter")) => Topic::Index,
            name if name == "function|load" || name == "function|restore" => Topic::Function,
            _ if matches!(kind, ErrorKind::NotUnderstood | ErrorKind::Internal | ErrorKind::NoSuchDatabase) => {
                Topic::Command
            }
            _ => return,
        };
        let text = format!("{} is refused: {}", spec.name.to_uppercase().replace('|', " "), quote(&text));
        self.findings.tally(topic, text, 1, "call", Some(show_command(args)));
    }

    pub fn missing_command(&mut self, name: &str, calls: u64) {
        self.findings.tally(
            Topic::Command,
            format!("Ruddle does not have {}", name.to_uppercase()),
            calls,
            "call",
            None,
        );
    }

    pub fn setting(&mut self, name: &[u8], value: &[u8], defaults: &Settings) {
        if defaults.get(name).is_some_and(|default| default == value) {
            return;
        }
        match ruddle_config::load_pairs(defaults.clone(), [(name, value)]) {
            Ok((loaded, _)) => {
                for notice in loaded.notices {
                    self.findings.add(Topic::Note, notice);
                }
            }
            // The first line says only where it was read.
            Err(error) => {
                let text = Vec::from_iter(error.to_string().lines().skip(1).map(str::to_owned)).join(": ");
                self.findings.add(Topic::Setting, text.trim_start_matches(">>> "));
            }
        }
    }

    /// A line of `ACL LIST`. Its rules about commands are tried one by one, to find all that are refused.
    pub fn user(&mut self, line: &str, defaults: &Settings) {
        let refusal = |line: &str| from_file_text(line.as_bytes(), self.table(), defaults).err().map(|(_, why)| why);
        let Some(whole) = refusal(line) else { return };
        let name = line.split(' ').nth(1).unwrap_or_default();
        let rules =
            line.split(' ').skip(2).map(|rule| rule.trim_matches(['(', ')'])).filter(|it| it.starts_with(['+', '-']));
        let mut refusals = Vec::from_iter(rules.filter_map(|rule| refusal(&format!("user {name} {rule}"))));
        if refusals.is_empty() {
            refusals.push(whole);
        }
        for refusal in refusals {
            self.findings.add(Topic::User, format!("{name}: {refusal}"));
        }
    }
}
