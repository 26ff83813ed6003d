//! What the table says about one directive.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::{INERT, LIVE, PINNED, Settings};
use crate::Word;
use crate::field::Field;
use crate::syntax::{Invalid, Syntax};

pub(crate) struct Directive {
    pub name: &'static str,
    pub old_names: &'static [&'static str],
    pub syntax: Syntax,
    pub default: &'static str,
    pub access: Access,
    pub effect: Effect,
}

/// When a directive may be given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Mutable,
    /// Mutable, and for debugging: no pattern finds it, only its name.
    Hidden,
    /// Mutable if `enable-protected-configs` allows it.
    Protected,
    /// At start-up only.
    Immutable,
    /// At start-up only, and not a setting: `CONFIG` does not know it.
    FileOnly,
}

pub(crate) enum Effect {
    /// Held in a field of [`Settings`], which the server obeys.
    Live { summary: &'static str, field: fn(&Settings) -> &dyn Field, field_mut: fn(&mut Settings) -> &mut dyn Field },
    /// Remembered and reported, and the log says why it changes nothing.
    Inert { reason: &'static str },
    /// Other values than the default and `also` would promise what the server does not do.
    Pinned { reason: &'static str, also: &'static [&'static str] },
}

impl Directive {
    pub fn all() -> impl Iterator<Item = &'static Directive> {
        LIVE.iter().chain(PINNED).chain(INERT)
    }

    pub fn find(name: &[u8]) -> Option<&'static Directive> {
        Self::find_with_name(name).map(|(_, directive)| directive)
    }

    /// Also gives that name as the table spells it.
    pub fn find_with_name(name: &[u8]) -> Option<(&'static str, &'static Directive)> {
        static BY_LENGTH: LazyLock<Vec<(&str, &Directive)>> = LazyLock::new(|| {
            let mut named = Vec::from_iter(Directive::all().flat_map(|it| it.names().map(move |name| (name, it))));
            named.sort_by_key(|(name, _)| name.len());
            named
        });
        let rest = &BY_LENGTH[BY_LENGTH.partition_point(|(known, _)| known.len() < name.len())..];
        let mut as_long = rest.iter().take_while(|(known, _)| known.len() == name.len());
        as_long.find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name)).copied()
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.old_names.iter().copied())
    }

    /// The value as `CONFIG GET` reports it.
    pub fn text(&self, settings: &Settings) -> Vec<u8> {
        match self.effect {
            Effect::Live { field, .. } => field(settings).text(self.syntax),
            _ => settings.unused.0.get(self.name).map_or(self.default.as_bytes(), Vec::as_slice).to_vec(),
        }
    }

    pub fn assign(&self, settings: &mut Settings, words: &[Word]) -> Result<(), Invalid> {
        if let Effect::Live { field_mut, .. } = self.effect {
            return field_mut(settings).assign(self.syntax, words);
        }
        settings.unused.0.insert(self.name, self.syntax.canonical(words)?);
        Ok(())
    }

    /// Assigns a value that comes as one string, as it does in `CONFIG SET`.
    pub fn assign_text(&self, settings: &mut Settings, text: &[u8]) -> Result<(), Invalid> {
        self.assign(settings, &self.syntax.words(text))
    }

    /// Refuses a value that promises what the server does not do.
    pub fn check_supported(&self, settings: &Settings) -> Result<(), Invalid> {
        let Effect::Pinned { reason, also } = self.effect else { return Ok(()) };
        // On other servers too, these mean nothing outside a cluster.
        if self.name.starts_with("cluster-") && !settings.cluster_enabled {
            return Ok(());
        }
        let text = self.text(settings);
        if also.iter().chain([&self.default]).any(|allowed| allowed.as_bytes().eq_ignore_ascii_case(&text)) {
            return Ok(());
        }
        Err(match self.access {
            Access::FileOnly => format!("not supported: {reason}"),
            _ => format!("not supported: {reason}, so '{}' must be \"{}\"", self.name, self.default),
        }
        .into())
    }
}

/// Log lines about those of the `given` directives that have no effect, one for each reason.
pub(crate) fn inert_notices(given: impl IntoIterator<Item = &'static Directive>) -> Vec<String> {
    let mut by_reason = BTreeMap::<&str, Vec<&str>>::new();
    for directive in given {
        if let Effect::Inert { reason } = directive.effect {
            by_reason.entry(reason).or_default().push(directive.name);
        }
    }
    by_reason.into_iter().map(|(reason, names)| format!("No effect, as {reason}: {}", names.join(", "))).collect()
}
