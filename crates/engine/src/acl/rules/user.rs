//! A user: whether it can log in, its passwords, and its selectors.

use ruddle_config::ChannelDefault;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::{Denial, Problem, RuleError, Selector, Vocabulary, words};
use crate::args::{Args, Keyword};
use crate::table::{Spec, Table, Topic};

pub type Hash = [u8; 32];

#[derive(Clone, Debug, PartialEq, Eq)]
enum Passwords {
    Any,
    OneOf(Vec<Hash>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    is_enabled: bool,
    /// Only kept to be described. Payloads are checked in full for everybody.
    skips_sanitizing: bool,
    passwords: Passwords,
    /// The first is the one that rules outside parentheses change.
    selectors: Vec<Selector>,
}

impl User {
    /// A user who cannot log in and may run nothing.
    pub fn new(vocabulary: Vocabulary) -> Self {
        let (passwords, selectors) = (Passwords::OneOf(Vec::new()), vec![Selector::new(vocabulary)]);
        Self { is_enabled: false, skips_sanitizing: false, passwords, selectors }
    }

    /// The default user, as it starts.
    pub fn unrestricted(table: &'static Table, requirepass: &[u8]) -> Self {
        let user = Self::new(Vocabulary { table, channels: ChannelDefault::All });
        Self { is_enabled: true, selectors: vec![Selector::unrestricted(table)], ..user }.with_requirepass(requirepass)
    }

    pub fn with_requirepass(self, password: &[u8]) -> Self {
        Self {
            passwords: if password.is_empty() { Passwords::Any } else { Passwords::OneOf(vec![hash(password)]) },
            ..self
        }
    }

    /// The user after all the rules. A selector may be one rule, or spread over several.
    pub fn with_rules(mut self, rules: &[impl AsRef<[u8]>], vocabulary: Vocabulary) -> Result<Self, RuleError> {
        let mut rules = rules.iter().map(AsRef::as_ref);
        while let Some(first) = rules.next() {
            let mut rule = first.to_vec();
            while rule.starts_with(b"(") && !rule.ends_with(b")") {
                rule.push(b' ');
                rule.extend(rules.next().ok_or_else(|| RuleError::new(first, Problem::Unclosed))?);
            }
            self.apply(&rule, vocabulary).map_err(|problem| RuleError::new(&rule, problem))?;
        }
        Ok(self)
    }

    fn apply(&mut self, rule: &[u8], vocabulary: Vocabulary) -> Result<(), Problem> {
        match (&*Keyword::new(rule), rule) {
            (_, []) => {}
            (b"ON", _) => self.is_enabled = true,
            (b"OFF", _) => self.is_enabled = false,
            (b"SANITIZE-PAYLOAD", _) => self.skips_sanitizing = false,
            (b"SKIP-SANITIZE-PAYLOAD", _) => self.skips_sanitizing = true,
            (b"NOPASS", _) => self.passwords = Passwords::Any,
            (b"RESETPASS", _) => self.passwords = Passwords::OneOf(Vec::new()),
            (b"CLEARSELECTORS", _) => self.selectors.truncate(1),
            (b"RESET", _) => *self = Self::new(vocabulary),
            (_, [b'>', password @ ..]) => self.add_password(hash(password)),
            (_, [b'#', digits @ ..]) => self.add_password(parse_hash(digits)?),
            (_, [b'<', password @ ..]) => self.remove_password(hash(password))?,
            (_, [b'!', digits @ ..]) => self.remove_password(parse_hash(digits)?)?,
            (_, [b'(', rules @ .., b')']) => self.selectors.push(parse_selector(rules, vocabulary)?),
            _ => self.selectors[0].apply(vocabulary.table, rule)?,
        }
        Ok(())
    }

    fn add_password(&mut self, hash: Hash) {
        match &mut self.passwords {
            Passwords::Any => self.passwords = Passwords::OneOf(vec![hash]),
            Passwords::OneOf(hashes) if hashes.contains(&hash) => {}
            Passwords::OneOf(hashes) => hashes.push(hash),
        }
    }

    fn remove_password(&mut self, hash: Hash) -> Result<(), Problem> {
        let Passwords::OneOf(hashes) = &mut self.passwords else { return Err(Problem::NoSuchPassword) };
        hashes.remove(hashes.iter().position(|held| *held == hash).ok_or(Problem::NoSuchPassword)?);
        Ok(())
    }

    /// Compares with every hash in full, so that the time it takes tells nothing about any of them.
    pub fn accepts(&self, given: &Hash) -> bool {
        let matches = match &self.passwords {
            Passwords::Any => true,
            Passwords::OneOf(hashes) => hashes.iter().fold(Choice::from(0), |any, held| any | held.ct_eq(given)).into(),
        };
        matches & self.is_enabled
    }

    pub fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    pub fn needs_password(&self) -> bool {
        self.passwords != Passwords::Any
    }

    pub fn is_unrestricted(&self) -> bool {
        self.selectors.iter().any(Selector::is_unrestricted)
    }

    /// Checks a request whose arity is right. A denial is that of the selector which came closest.
    pub fn check(&self, spec: &Spec, args: Args) -> Result<(), Denial> {
        let mut closest = Denial::Command;
        for selector in &self.selectors {
            let Err(denial) = selector.check(spec, args) else { return Ok(()) };
            closest = closest.max(denial);
        }
        Err(closest)
    }

    /// Whether the request may go on to read keys that it does not name.
    pub fn may_read_any_key(&self, spec: &Spec, args: Args) -> bool {
        self.selectors.iter().any(|selector| selector.reads_all_keys() && selector.check(spec, args).is_ok())
    }

    /// The same for one key.
    pub fn may_read_key(&self, spec: &Spec, args: Args, key: &[u8]) -> bool {
        self.selectors.iter().any(|selector| selector.reads_key(key) && selector.check(spec, args).is_ok())
    }

    /// Whether the request may change a key that it does not name.
    pub fn may_write_key(&self, spec: &Spec, args: Args, key: &[u8]) -> bool {
        self.selectors.iter().any(|selector| selector.writes_key(key) && selector.check(spec, args).is_ok())
    }

    /// The same for all keys that start with `prefix`.
    pub fn may_write_keys_under(&self, spec: &Spec, args: Args, prefix: &[u8]) -> bool {
        self.selectors.iter().any(|selector| selector.writes_keys_under(prefix) && selector.check(spec, args).is_ok())
    }

    pub(crate) fn allows_channel(&self, topic: Topic, name: &[u8]) -> bool {
        self.selectors.iter().any(|selector| selector.allows_channel(topic, name))
    }

    /// False if this user may have lost a channel that `old` had.
    pub fn keeps_channels_of(&self, old: &Self) -> bool {
        old.selectors.iter().all(|old| self.selectors.iter().any(|new| new.has_channels_of(old)))
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let mut flags = vec![if self.is_enabled { "on" } else { "off" }];
        flags.extend((!self.needs_password()).then_some("nopass"));
        flags.push(if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" });
        flags
    }

    pub fn hashes(&self) -> &[Hash] {
        match &self.passwords {
            Passwords::Any => &[],
            Passwords::OneOf(hashes) => hashes,
        }
    }

    pub fn password_hashes(&self) -> Vec<String> {
        self.hashes().iter().map(hex::encode).collect()
    }

    /// The root selector, and those given in parentheses.
    pub fn selectors(&self) -> (&Selector, &[Selector]) {
        (&self.selectors[0], &self.selectors[1..])
    }

    /// A line of rules that makes a new user into this one.
    pub fn describe(&self) -> Vec<u8> {
        let (root, others) = self.selectors();
        let mut parts: Vec<Vec<u8>> = self.flags().into_iter().map(Vec::from).collect();
        parts.extend(self.password_hashes().iter().map(|hash| format!("#{hash}").into_bytes()));
        parts.push(root.describe());
        parts.extend(others.iter().map(|selector| [b"(", &selector.describe()[..], b")"].concat()));
        parts.join(&b' ')
    }
}

pub fn hash(password: &[u8]) -> Hash {
    Sha256::digest(password).into()
}

fn parse_hash(digits: &[u8]) -> Result<Hash, Problem> {
    hex::FromHex::from_hex(digits).ok().filter(|_| !digits.iter().any(u8::is_ascii_uppercase)).ok_or(Problem::BadHash)
}

fn parse_selector(rules: &[u8], vocabulary: Vocabulary) -> Result<Selector, Problem> {
    let mut selector = Selector::new(vocabulary);
    for rule in words(rules) {
        selector.apply(vocabulary.table, rule)?;
        // Read back from a file, it would end the selector early.
        if rule.ends_with(b")") {
            return Err(Problem::Syntax);
        }
    }
    Ok(selector)
}
