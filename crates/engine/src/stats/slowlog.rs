//! The latest commands that were slow, or had a large request or reply.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use ruddle_config::Settings;
use ruddle_keyspace::EntryNumber;
use ruddle_types::UnixMs;

/// No cycle counter runs slower, so a time can be compared in ticks first and converted only if that passes.
const FEWEST_TICKS_PER_MICRO: u64 = 250;

/// A command that takes fewer ticks than this is too quick for the slow log.
#[inline]
pub(crate) fn floor(settings: &Settings) -> u64 {
    (settings.slowlog_log_slower_than as u64).saturating_mul(FEWEST_TICKS_PER_MICRO)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excess {
    Time,
    Request,
    Reply,
}

pub struct SlowCommand {
    pub ended: UnixMs,
    pub duration: Duration,
    /// The bytes of a large request or reply.
    pub size: usize,
    pub words: Vec<Vec<u8>>,
    pub address: String,
    pub client_name: Vec<u8>,
    /// The last log entry that its words may show.
    pub after: EntryNumber,
}

/// Of all commands that were slow, whether or not the log still has them.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub count: u64,
    pub sum_ms: f64,
    pub max_ms: f64,
}

impl Totals {
    fn add(&mut self, duration: Duration) {
        let ms = duration.as_secs_f64() * 1000.0;
        *self = Self { count: self.count + 1, sum_ms: self.sum_ms + ms, max_ms: self.max_ms.max(ms) };
    }
}

#[derive(Default)]
pub struct Slowlog {
    /// With their ids, the newest first.
    pub entries: VecDeque<(i64, SlowCommand)>,
    pub large_requests: VecDeque<(i64, SlowCommand)>,
    pub large_replies: VecDeque<(i64, SlowCommand)>,
    /// For each [`Excess`].
    next_ids: [i64; 3],
    pub totals: Totals,
    /// By the id of the command's row.
    pub totals_by_command: HashMap<usize, Totals>,
}

impl Slowlog {
    pub(super) fn reset_totals(&mut self) {
        self.totals = Totals::default();
        self.totals_by_command.clear();
    }

    pub fn entries_of(&mut self, excess: Excess) -> &mut VecDeque<(i64, SlowCommand)> {
        match excess {
            Excess::Time => &mut self.entries,
            Excess::Request => &mut self.large_requests,
            Excess::Reply => &mut self.large_replies,
        }
    }

    /// `row` is the id of the command's row.
    pub(crate) fn add(&mut self, excess: Excess, row: usize, command: SlowCommand, settings: &Settings) {
        if excess == Excess::Time {
            self.totals.add(command.duration);
            self.totals_by_command.entry(row).or_default().add(command.duration);
        }
        let id = self.next_ids[excess as usize];
        self.next_ids[excess as usize] += 1;
        let entries = self.entries_of(excess);
        entries.push_front((id, command));
        entries.truncate(match excess {
            Excess::Time => settings.slowlog_max_len,
            Excess::Request => settings.commandlog_large_request_max_len,
            Excess::Reply => settings.commandlog_large_reply_max_len,
        });
    }
}

/// The words of a request, cut down as the settings say.
pub(crate) fn abridged<'a>(words: impl Iterator<Item = &'a [u8]>, len: usize, settings: &Settings) -> Vec<Vec<u8>> {
    let (most, longest) = (settings.slowlog_entry_max_argc, settings.slowlog_entry_max_string_len);
    let kept = if len > most { most - 1 } else { len };
    let shortened = words.take(kept).map(|word| match word.split_at_checked(longest) {
        Some((start, rest @ [_, ..])) => [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat(),
        _ => word.to_vec(),
    });
    let left_out = (kept < len).then(|| format!("... ({} more arguments)", len - kept).into_bytes());
    shortened.chain(left_out).collect()
}
