//! The language of ACL rules: parsing it, describing a user in it, and matching requests. It knows no running server.

mod commands;
mod selector;
mod user;

pub use selector::{Denial, Selector};
pub use user::{Hash as PasswordHash, User, hash as hash_password};

use ruddle_config::ChannelDefault;

use crate::table::Table;

/// What the meaning of a rule depends on.
#[derive(Clone, Copy)]
pub struct Vocabulary {
    pub table: &'static Table,
    /// The channels that a new user or selector has.
    pub channels: ChannelDefault,
}

/// Why a rule is refused. The texts are Redis's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("Syntax error")]
    Syntax,
    #[error("Unknown command or category name in ACL")]
    UnknownName,
    #[error("Allowing first-arg of a subcommand is not supported")]
    ArgumentOfSubcommand,
    #[error(
        "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not have any effect. \
         Try 'resetkeys' to start with an empty list of patterns"
    )]
    AfterAllKeys,
    #[error(
        "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not have any effect. \
         Try 'resetchannels' to start with an empty list of channels"
    )]
    AfterAllChannels,
    #[error("The password you are trying to remove from the user does not exist")]
    NoSuchPassword,
    #[error("The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters")]
    BadHash,
    #[error("Unmatched parenthesis in acl selector")]
    Unclosed,
}

#[derive(Debug, PartialEq, Eq)]
pub struct RuleError {
    /// The rule, without any password or hash in it.
    pub rule: Vec<u8>,
    pub problem: Problem,
}

impl RuleError {
    fn new(rule: &[u8], problem: Problem) -> Self {
        let starts_word = |at: usize| at == 0 || b"( ".contains(&rule[at - 1]);
        let rule = match (0..rule.len()).find(|&at| b"><#!".contains(&rule[at]) && starts_word(at)) {
            Some(at) => [&rule[..=at], b"(redacted)"].concat(),
            None => rule.to_vec(),
        };
        Self { rule, problem }
    }
}

/// Whether a name or a pattern reads back from a file as one word.
pub fn is_one_word(text: &[u8]) -> bool {
    !text.iter().any(|byte| matches!(byte, 0 | b'\t'..=b'\r' | b' '))
}

/// The words of a line of rules. There is no quoting.
pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}
