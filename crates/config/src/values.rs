//! The types of settings that are more than a number, a string or a choice.

use std::fmt;

use ruddle_text::parse_u64;

use crate::Word;
use crate::field::Field;
use crate::syntax::{Invalid, Syntax, decimal, parse_memory};

/// The server that a replica follows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Primary {
    pub host: String,
    pub port: u16,
}

/// A host's name or address, if it can stand in `INFO` and in a file without being mistaken for more.
pub fn parse_host(word: &[u8]) -> Option<&str> {
    let is_plain = word.iter().all(|byte| byte.is_ascii_graphic() && !b",=".contains(byte));
    str::from_utf8(word).ok().filter(|host| is_plain && (1..256).contains(&host.len()))
}

impl Field for Option<Primary> {
    fn assign(&mut self, _: Syntax, words: &[Word]) -> Result<(), Invalid> {
        *self = match words {
            [] => None,
            [word] if word.is_empty() => None,
            [no, one] if no.eq_ignore_ascii_case(b"no") && one.eq_ignore_ascii_case(b"one") => None,
            [host, port] => Some(Primary {
                host: parse_host(host).ok_or("Invalid master host")?.into(),
                port: decimal(port).and_then(|port| port.try_into().ok()).ok_or("Invalid master port")?,
            }),
            _ => return Err(crate::syntax::WRONG_COUNT),
        };
        Ok(())
    }

    fn text(&self, _: Syntax) -> Vec<u8> {
        self.as_ref().map(|Primary { host, port }| format!("{host} {port}").into()).unwrap_or_default()
    }
}

/// The size of an array's slices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PowerOfTwo(pub u64);

impl Field for PowerOfTwo {
    fn assign(&mut self, syntax: Syntax, words: &[Word]) -> Result<(), Invalid> {
        let number = u64::try_from(syntax.number(words)?).ok().filter(|number| number.is_power_of_two());
        self.0 = number.ok_or("array-slice-size must be a power of two")?;
        Ok(())
    }

    fn text(&self, syntax: Syntax) -> Vec<u8> {
        self.0.text(syntax)
    }
}

/// The words of each line of a directive whose lines add up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Repeated(pub Vec<Vec<Word>>);

impl Field for Repeated {
    fn assign(&mut self, _: Syntax, words: &[Word]) -> Result<(), Invalid> {
        self.0.extend((!words.is_empty()).then(|| words.to_vec()));
        Ok(())
    }

    fn text(&self, _: Syntax) -> Vec<u8> {
        self.0.concat().join(&b' ')
    }
}

/// A size, given as such or as a share of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteShare {
    Bytes(usize),
    Percent(usize),
}

impl Default for ByteShare {
    fn default() -> Self {
        Self::Bytes(0)
    }
}

impl Field for ByteShare {
    fn assign(&mut self, syntax: Syntax, words: &[Word]) -> Result<(), Invalid> {
        let text = syntax.canonical(words)?;
        let number = |digits| parse_u64(digits).and_then(|number| usize::try_from(number).ok());
        let share = match text.strip_suffix(b"%") {
            Some(digits) => number(digits).map(Self::Percent),
            None => number(&text).map(Self::Bytes),
        };
        *self = share.ok_or("argument is too large for this machine")?;
        Ok(())
    }

    fn text(&self, _: Syntax) -> Vec<u8> {
        match self {
            Self::Bytes(bytes) => bytes.to_string().into(),
            Self::Percent(percent) => format!("{percent}%").into(),
        }
    }
}

/// One word of `bind`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BindAddress {
    /// An address, a host name, `*` or `::*`.
    pub host: String,
    /// Written with a leading `-`: the server starts even if the machine lacks this address.
    pub optional: bool,
}

impl BindAddress {
    const MAX_COUNT: usize = 16;

    /// The host as a resolver takes it, with the wildcards spelt as addresses.
    pub fn resolvable_host(&self) -> &str {
        match self.host.as_str() {
            "*" => "0.0.0.0",
            "::*" => "::",
            host => host,
        }
    }
}

impl fmt::Display for BindAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.optional { "-" } else { "" }, self.host)
    }
}

impl Field for Vec<BindAddress> {
    fn assign(&mut self, _: Syntax, words: &[Word]) -> Result<(), Invalid> {
        if words.len() > BindAddress::MAX_COUNT {
            return Err("Too many bind addresses specified.".into());
        }
        let addresses = words.iter().map(|word| {
            let host = word.strip_prefix(b"-").unwrap_or(word);
            if host.is_empty() || !host.iter().all(|byte| byte.is_ascii_alphanumeric() || b"*.:%-_".contains(byte)) {
                return Err("argument must be addresses or host names, separated by spaces");
            }
            Ok(BindAddress { host: String::from_utf8_lossy(host).into_owned(), optional: host.len() < word.len() })
        });
        *self = addresses.collect::<Result<_, _>>()?;
        Ok(())
    }

    fn text(&self, _: Syntax) -> Vec<u8> {
        spaced(self)
    }
}

/// The options of `SHUTDOWN`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShutdownFlags {
    /// Whether to save. With `None`, that depends on whether there are `save` rules.
    pub save: Option<bool>,
    pub now: bool,
    /// Stop even if saving fails.
    pub force: bool,
    /// In a cluster, stay up while this node serves slots.
    pub safe: bool,
    /// In a cluster, have a replica take over first.
    pub failover: bool,
}

impl ShutdownFlags {
    pub(crate) const NAMES: &[&str] = &["default", "save", "nosave", "now", "force", "safe", "failover"];
}

impl Field for ShutdownFlags {
    fn assign(&mut self, syntax: Syntax, words: &[Word]) -> Result<(), Invalid> {
        let text = syntax.canonical(words)?;
        let has = |name: &str| text.split(|&byte| byte == b' ').any(|word| word == name.as_bytes());
        if has("save") && has("nosave") {
            return Err("shutdown options SAVE and NOSAVE can't be used simultaneously".into());
        }
        let save = (has("save") || has("nosave")).then(|| has("save"));
        *self = Self { save, now: has("now"), force: has("force"), safe: has("safe"), failover: has("failover") };
        Ok(())
    }

    fn text(&self, _: Syntax) -> Vec<u8> {
        let Self { save, now, force, safe, failover } = *self;
        let chosen = [*self == Self::default(), save == Some(true), save == Some(false), now, force, safe, failover];
        spaced(Self::NAMES.iter().zip(chosen).filter_map(|(name, chosen)| chosen.then_some(name)))
    }
}

/// Save once `changes` writes were made and `seconds` have passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SaveRule {
    pub seconds: u64,
    pub changes: u64,
}

impl Field for Vec<SaveRule> {
    fn assign(&mut self, _: Syntax, words: &[Word]) -> Result<(), Invalid> {
        let rules = words.chunks(2).map(|pair| {
            let [seconds, changes] = pair else { return None };
            Some(SaveRule { seconds: decimal(seconds).filter(|&seconds| seconds > 0)?, changes: decimal(changes)? })
        });
        *self = rules.collect::<Option<_>>().ok_or("Invalid save parameters")?;
        Ok(())
    }

    fn text(&self, _: Syntax) -> Vec<u8> {
        spaced(self.iter().flat_map(|rule| [rule.seconds, rule.changes]))
    }
}

/// A client is dropped when its unsent replies exceed `hard` bytes, or `soft` bytes for `soft_seconds`. A size of
/// zero is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard: usize,
    pub soft: usize,
    pub soft_seconds: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    pub replica: OutputLimit,
    pub pubsub: OutputLimit,
}

/// Classes that are not named keep their limits.
impl Field for OutputLimits {
    fn assign(&mut self, _: Syntax, words: &[Word]) -> Result<(), Invalid> {
        let (groups, []) = words.as_chunks() else {
            return Err("Wrong number of arguments in buffer limit configuration.".into());
        };
        let mut limits = *self;
        for [class, hard, soft, soft_seconds] in groups {
            let limit = match class.to_ascii_lowercase().as_slice() {
                b"normal" => &mut limits.normal,
                b"replica" | b"slave" => &mut limits.replica,
                b"pubsub" => &mut limits.pubsub,
                _ => return Err("Invalid client class specified in buffer limit configuration.".into()),
            };
            let size = |word| usize::try_from(parse_memory(word)?).ok();
            let (Some(hard), Some(soft), Some(soft_seconds)) = (size(hard), size(soft), decimal(soft_seconds)) else {
                return Err("Error in hard, soft or soft_seconds setting in buffer limit configuration.".into());
            };
            *limit = OutputLimit { hard, soft, soft_seconds };
        }
        *self = limits;
        Ok(())
    }

    fn text(&self, _: Syntax) -> Vec<u8> {
        let classes = [("normal", self.normal), ("slave", self.replica), ("pubsub", self.pubsub)];
        spaced(classes.map(|(class, limit)| format!("{class} {} {} {}", limit.hard, limit.soft, limit.soft_seconds)))
    }
}

fn spaced(items: impl IntoIterator<Item: fmt::Display>) -> Vec<u8> {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(" ").into()
}
