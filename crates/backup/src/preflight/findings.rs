//! What was found. Findings of one kind are counted, so a million keys of one module make one line.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use ruddle_tools::say;

use crate::count;

/// A message may quote data, and so differ each time.
const MOST_KINDS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Module,
    Data,
    Index,
    Function,
    Command,
    Setting,
    User,
    /// A question that got no answer, which is no all-clear.
    Unchecked,
    /// It is no obstacle.
    Note,
}

impl Topic {
    fn label(self) -> &'static str {
        match self {
            Self::Module => "module",
            Self::Data => "data",
            Self::Index => "index",
            Self::Function => "function",
            Self::Command => "command",
            Self::Setting => "setting",
            Self::User => "user",
            Self::Unchecked => "unchecked",
            Self::Note => "note",
        }
    }
}

struct Tally {
    number: u64,
    noun: &'static str,
    example: Option<String>,
}

#[derive(Default)]
pub struct Findings(BTreeMap<(Topic, String), Option<Tally>>);

impl Findings {
    fn entry(&mut self, topic: Topic, text: String) -> &mut Option<Tally> {
        let mut key = (topic, text.replace(char::is_control, " "));
        if self.0.len() >= MOST_KINDS && !self.0.contains_key(&key) {
            key.1 = "and others".into();
        }
        self.0.entry(key).or_default()
    }

    pub fn add(&mut self, topic: Topic, text: impl ToString) {
        self.entry(topic, text.to_string());
    }

    /// Adds to the `number` of keys or calls that have this finding.
    pub fn tally(
        &mut self,
        topic: Topic,
        text: impl ToString,
        number: u64,
        noun: &'static str,
        example: Option<String>,
    ) {
        self.entry(topic, text.to_string()).get_or_insert(Tally { number: 0, noun, example }).number += number;
    }

    /// Prints all, and fails if any is an obstacle.
    pub fn conclude(&self) -> Result<()> {
        for ((topic, text), tally) in &self.0 {
            let amount = tally.as_ref().map_or(String::new(), |Tally { number, noun, example }| {
                let example = example.as_ref().map_or(String::new(), |example| format!(", such as {example}"));
                format!(" ({}{example})", count(*number, noun))
            });
            say!("{:9}  {text}{amount}", topic.label());
        }
        let number_of = |wanted: fn(Topic) -> bool| self.0.keys().filter(|(topic, _)| wanted(*topic)).count() as u64;
        match (number_of(|it| it < Topic::Unchecked), number_of(|it| it == Topic::Unchecked)) {
            (0, 0) => say!("Everything comes along."),
            (0, open) => bail!("nothing is in the way so far, but {} could not be checked", count(open, "thing")),
            (found, _) => bail!("{} would not come along", count(found, "thing")),
        }
        Ok(())
    }
}
