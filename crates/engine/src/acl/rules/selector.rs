//! One set of commands, keys and channels. A request is allowed if one selector allows all of it.

use ruddle_config::ChannelDefault;

use super::commands::Commands;
use super::{Problem, Vocabulary, is_one_word};
use crate::args::{Args, Keyword};
use crate::patterns::PatternMap;
use crate::table::flags::{ACCESS, DELETE, INSERT, KeyFlags, UPDATE};
use crate::table::{Spec, Table, Topic};

/// What a request may not do, with the index of the argument. A greater one got further through the checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Denial {
    Command,
    Key(usize),
    Channel(usize),
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    struct Rights: u8 {
        const READ = 1;
        const WRITE = 2;
    }
}

impl Rights {
    /// Empty for a command that only learns of a key's existence, type or size, which either right allows.
    fn needed_for(flags: KeyFlags) -> Self {
        let mut rights = Self::empty();
        rights.set(Self::READ, flags.contains(ACCESS));
        rights.set(Self::WRITE, flags.intersects(INSERT | UPDATE | DELETE));
        rights
    }

    fn parse(letters: &[u8]) -> Result<Self, Problem> {
        let right = |letter: &u8| match letter.to_ascii_uppercase() {
            b'R' => Ok(Self::READ),
            b'W' => Ok(Self::WRITE),
            _ => Err(Problem::Syntax),
        };
        if letters.is_empty() { Err(Problem::Syntax) } else { letters.iter().map(right).collect() }
    }

    fn prefix(self) -> &'static [u8] {
        match self {
            Self::READ => b"%R~",
            Self::WRITE => b"%W~",
            _ => b"~",
        }
    }
}

fn checked_pattern(text: &[u8]) -> Result<&[u8], Problem> {
    if is_one_word(text) { Ok(text) } else { Err(Problem::Syntax) }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Scope<T> {
    All,
    Only(PatternMap<T>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    commands: Commands,
    keys: Scope<Rights>,
    channels: Scope<()>,
}

impl Selector {
    pub(super) fn new(Vocabulary { table, channels }: Vocabulary) -> Self {
        let channels = match channels {
            ChannelDefault::All => Scope::All,
            ChannelDefault::None => Scope::Only(PatternMap::default()),
        };
        Self { commands: Commands::all(table, false), keys: Scope::Only(PatternMap::default()), channels }
    }

    pub(super) fn unrestricted(table: &Table) -> Self {
        Self { commands: Commands::all(table, true), keys: Scope::All, channels: Scope::All }
    }

    pub(super) fn apply(&mut self, table: &Table, rule: &[u8]) -> Result<(), Problem> {
        match (&*Keyword::new(rule), rule) {
            (b"ALLKEYS" | b"~*", _) => self.keys = Scope::All,
            (b"RESETKEYS", _) => self.keys = Scope::Only(PatternMap::default()),
            (b"ALLCHANNELS" | b"&*", _) => self.channels = Scope::All,
            (b"RESETCHANNELS", _) => self.channels = Scope::Only(PatternMap::default()),
            // Valkey writes this into its files. No user is confined to some databases here.
            (b"ALLDBS", _) => {}
            (b"ALLCOMMANDS", _) => self.commands = Commands::all(table, true),
            (b"NOCOMMANDS", _) => self.commands = Commands::all(table, false),
            (_, [b'~', pattern @ ..]) => self.add_keys(pattern, Rights::all())?,
            (_, [b'%', rest @ ..]) => {
                let mut parts = rest.splitn(2, |&byte| byte == b'~');
                let rights = Rights::parse(parts.next().unwrap_or_default())?;
                self.add_keys(parts.next().unwrap_or_default(), rights)?;
            }
            (_, [b'&', pattern @ ..]) => self.add_channels(pattern)?,
            (_, [sign @ (b'+' | b'-'), name @ ..]) => self.commands.change(table, name, *sign == b'+')?,
            _ => return Err(Problem::Syntax),
        }
        Ok(())
    }

    fn add_keys(&mut self, text: &[u8], rights: Rights) -> Result<(), Problem> {
        let Scope::Only(patterns) = &mut self.keys else { return Err(Problem::AfterAllKeys) };
        *patterns.get_or_insert(checked_pattern(text)?, rights) |= rights;
        Ok(())
    }

    fn add_channels(&mut self, text: &[u8]) -> Result<(), Problem> {
        let Scope::Only(patterns) = &mut self.channels else { return Err(Problem::AfterAllChannels) };
        patterns.get_or_insert(checked_pattern(text)?, ());
        Ok(())
    }

    pub(super) fn check(&self, spec: &Spec, args: Args) -> Result<(), Denial> {
        if !self.commands.allows(spec, args) {
            return Err(Denial::Command);
        }
        if let Scope::Only(patterns) = &self.keys {
            let mut denied = None;
            spec.for_each_key(args, |index, flags| {
                let needed = Rights::needed_for(flags);
                if denied.is_none() && !patterns.any_match(args[index], |held| held.contains(needed)) {
                    denied = Some(Denial::Key(index));
                }
            });
            denied.map_or(Ok(()), Err)?;
        }
        let Some((topic, mut indexes)) = spec.channels(args) else { return Ok(()) };
        indexes.find(|&index| !self.allows_channel(topic, args[index])).map(Denial::Channel).map_or(Ok(()), Err)
    }

    /// Whether one pattern lies within another is not worked out: it must be the very same.
    pub(super) fn allows_channel(&self, topic: Topic, name: &[u8]) -> bool {
        match &self.channels {
            Scope::All => true,
            Scope::Only(patterns) if topic == Topic::Pattern => patterns.get(name).is_some(),
            Scope::Only(patterns) => patterns.any_match(name, |()| true),
        }
    }

    fn has_on_all_keys(&self, rights: Rights) -> bool {
        match &self.keys {
            Scope::All => true,
            Scope::Only(patterns) => patterns.get(b"*").is_some_and(|held| held.contains(rights)),
        }
    }

    pub(super) fn reads_all_keys(&self) -> bool {
        self.has_on_all_keys(Rights::READ)
    }

    pub(super) fn reads_key(&self, key: &[u8]) -> bool {
        self.has_on_key(key, Rights::READ)
    }

    pub(super) fn writes_key(&self, key: &[u8]) -> bool {
        self.has_on_key(key, Rights::WRITE)
    }

    /// A pattern that matches `prefix` and ends in a star also matches all that starts with it.
    pub(super) fn writes_keys_under(&self, prefix: &[u8]) -> bool {
        let Scope::Only(patterns) = &self.keys else { return true };
        let is_open =
            |pattern: &[u8]| pattern.ends_with(b"*") && !pattern.ends_with(b"\\*") && !pattern.contains(&b'[');
        patterns.search(prefix, |glob, held| {
            held.contains(Rights::WRITE) && is_open(glob.as_bytes()) && glob.matches(prefix)
        })
    }

    fn has_on_key(&self, key: &[u8], rights: Rights) -> bool {
        match &self.keys {
            Scope::All => true,
            Scope::Only(patterns) => patterns.any_match(key, |held| held.contains(rights)),
        }
    }

    pub(super) fn has_channels_of(&self, other: &Self) -> bool {
        match (&self.channels, &other.channels) {
            (Scope::All, _) => true,
            (Scope::Only(_), Scope::All) => false,
            (Scope::Only(own), Scope::Only(others)) => others.iter().all(|(pattern, ())| own.get(pattern).is_some()),
        }
    }

    pub(super) fn is_unrestricted(&self) -> bool {
        self.has_on_all_keys(Rights::all()) && self.channels == Scope::All && self.commands.allows_all()
    }

    pub fn describe_commands(&self) -> Vec<u8> {
        self.commands.describe()
    }

    pub fn describe_keys(&self) -> Vec<u8> {
        match &self.keys {
            // Other patterns beside `~*` would not read back.
            Scope::Only(patterns) if !self.has_on_all_keys(Rights::all()) => {
                let rules = patterns.iter().map(|(pattern, rights)| [rights.prefix(), pattern].concat());
                rules.collect::<Vec<_>>().join(&b' ')
            }
            _ => b"~*".to_vec(),
        }
    }

    pub fn describe_channels(&self) -> Vec<u8> {
        let Scope::Only(patterns) = &self.channels else { return b"&*".to_vec() };
        patterns.iter().map(|(pattern, ())| [b"&", pattern].concat()).collect::<Vec<_>>().join(&b' ')
    }

    /// Rules that give this selector, whatever `acl-pubsub-default` is.
    pub(super) fn describe(&self) -> Vec<u8> {
        let reset = if self.channels == Scope::All { Vec::new() } else { b"resetchannels".to_vec() };
        let mut parts = vec![self.describe_keys(), reset, self.describe_channels(), self.describe_commands()];
        parts.retain(|part| !part.is_empty());
        parts.join(&b' ')
    }
}
