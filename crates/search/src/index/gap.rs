//! What an index lacks until its scan has ended, and how a query that needs that waits.

use std::time::Duration;

use ruddle_config::TimeoutPolicy;
use ruddle_engine::server_prelude::*;
use ruddle_fulltext::query::{Kind, Tree};
use ruddle_fulltext::{Field, Schema, Space};

use super::Index;
use crate::QueryOptions;
use crate::service::is_memory_full;

/// A query that gives no time of its own waits this long for a scan, which is enough for some 500,000 short texts.
const USUAL_WAIT: Duration = Duration::from_secs(10);

/// What the index does not have of the keys that a scan has yet to reach.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Gap {
    Documents,
    /// The fields from one on, the synonyms, or both.
    Parts {
        first_field: usize,
        synonyms: bool,
    },
}

impl Gap {
    pub const SYNONYMS: Self = Self::Parts { first_field: usize::MAX, synonyms: true };

    pub fn fields_from(first_field: usize) -> Self {
        Self::Parts { first_field, synonyms: false }
    }

    pub(super) fn joined(self, other: Self) -> Self {
        match (self, other) {
            (Self::Parts { first_field, synonyms }, Self::Parts { first_field: other, synonyms: others }) => {
                Self::Parts { first_field: first_field.min(other), synonyms: synonyms || others }
            }
            _ => Self::Documents,
        }
    }

    pub fn has_field(self, field: usize) -> bool {
        match self {
            Self::Documents => true,
            Self::Parts { first_field, .. } => field >= first_field,
        }
    }

    /// Whether it can change what a query matches.
    pub fn concerns(self, tree: &Tree, schema: &Schema) -> bool {
        let Self::Parts { first_field, synonyms } = self else { return true };
        let new_text = schema.fields.iter().skip(first_field).map(Field::mask).fold(0, |all, mask| all | mask);
        let mut is_concerned = tree.vectors.iter().any(|clause| self.has_field(clause.field));
        if let Some(root) = &tree.root {
            root.each_leaf(true, &mut |leaf| {
                is_concerned |= match *leaf {
                    Kind::Term { space: Space::SYNONYMS, .. } if synonyms => true,
                    Kind::Term { fields, .. } | Kind::Words { fields, .. } => fields & new_text != 0,
                    Kind::Tags { field, .. }
                    | Kind::Numeric { field, .. }
                    | Kind::Geo { field, .. }
                    | Kind::Missing { field } => self.has_field(field),
                    _ => false,
                }
            });
        }
        is_concerned
    }
}

impl Index {
    /// Has a request run again later while the index lacks something that it `needs`. When its time is up, it fails or,
    /// if it takes a part for an answer, goes on.
    pub(crate) fn await_scan(
        &self,
        cx: &mut ServerContext,
        options: &QueryOptions,
        needs: impl Fn(Gap) -> bool,
    ) -> Result {
        if !self.background_gap().is_some_and(needs) {
            return Ok(());
        }
        let has_own_time = options.has_own_timeout || options.on_timeout == TimeoutPolicy::Return;
        let limit = match options.timeout_ms {
            _ if !has_own_time => USUAL_WAIT,
            0 => Duration::MAX,
            ms => Duration::from_millis(ms),
        };
        let waited = cx.time_postponed();
        if cx.origin == Origin::Client && waited < limit {
            let pause = (waited / 8).clamp(Duration::from_millis(1), Duration::from_millis(100));
            return Err(cx.postpone(pause));
        } else if options.takes_partial_results() {
            return Ok(());
        }
        let cause = if is_memory_full(cx.engine) { ", and rests while memory is over maxmemory" } else { "" };
        let text = format!("ERR the index is still being built{cause}: {:.0} % done", self.progress() * 100.0);
        Err(Error::text(text).with_kind(ErrorKind::Unavailable))
    }
}
