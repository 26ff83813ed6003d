//! Every directive of Redis 6.2 to 8.8 and of Valkey, in three lists.
//!
//! A row reads `"name" | "old name": syntax, "default", access`. To make a directive take effect, move its row to
//! `live.rs` and put a summary and a field in front of it.

pub(crate) mod directive;
mod inert;
mod live;
mod macros;
mod pinned;

use std::collections::BTreeMap;

pub(crate) use inert::INERT;
pub(crate) use live::LIVE;
pub use live::Settings;
use macros::{row, settings};
pub(crate) use pinned::PINNED;

const INT: i128 = i32::MAX as i128;
const LONG: i128 = i64::MAX as i128;
const ULONG: i128 = u64::MAX as i128;
const PORT: crate::syntax::Syntax = crate::syntax::Syntax::Integer(0, 65_535);

impl Settings {
    /// The port at which replicas and sentinels reach this server.
    pub fn replication_port(&self) -> u16 {
        if self.tls_replication && self.tls_port != 0 { self.tls_port } else { self.port }
    }
}

/// The values given to directives that have no field.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unused(pub(crate) BTreeMap<&'static str, Vec<u8>>);

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::Settings;
    use super::directive::Directive;

    #[test]
    fn names_are_unique() {
        let mut seen = HashSet::new();
        for name in Directive::all().flat_map(Directive::names) {
            assert!(seen.insert(name), "{name} is listed twice");
        }
    }

    #[test]
    fn defaults_are_valid_and_read_back_as_reported() {
        let defaults = Settings::default();
        for directive in Directive::all() {
            let mut settings = defaults.clone();
            for text in [directive.default.into(), directive.text(&defaults)] {
                assert_eq!(directive.assign_text(&mut settings, &text), Ok(()), "{}", directive.name);
                assert_eq!(directive.text(&settings), directive.text(&defaults), "{}", directive.name);
            }
        }
    }
}
