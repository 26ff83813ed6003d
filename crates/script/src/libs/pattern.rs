//! Lua 5.1 patterns, matched without recursion and under the script's work budget.
//!
//! A pattern has no alternation and repeats only single bytes, so a match walks it from left to right, and the only
//! decisions to go back on are how many bytes each repetition took. They are kept in a list, at most one for each
//! repetition in the pattern. Going back needs to restore only which captures had begun and ended: their positions
//! are overwritten when the walk passes them again.
//!
//! As in Lua, the pattern is read as the walk reaches it, so a malformed part is an error only once it is reached.
//!
//! After a try has failed, the offsets at which the next part of the pattern cannot match are passed over in one scan.

use std::ops::Range;

use smallvec::SmallVec;

use super::byte_class::{Class, split_class};
use super::opening::Opening;
use crate::vm::{Raised, Stack};

const MAX_CAPTURES: usize = 32;

/// Repetitions that one match may have undecided at once.
const MAX_CHOICES: usize = 100_000;

/// Comparisons that one repetition may make, which nothing can interrupt: bytes taken times the length of the class.
const MAX_SCAN_COST: usize = u32::MAX as usize;

/// Steps between two reports to the work budget.
const STEPS_PER_REPORT: usize = 256;

#[derive(Clone, Copy)]
pub enum Capture<'a> {
    Text(&'a [u8]),
    /// An offset into the subject, from `()`.
    Position(usize),
}

/// How far a match has come.
#[derive(Clone, Copy)]
struct Progress<'a> {
    /// What is left of the pattern.
    pattern: &'a [u8],
    offset: usize,
    captures_begun: usize,
    /// A bit for each capture that has begun and not ended.
    open_captures: u32,
}

/// A repetition that could have taken another number of bytes, and the progress right after it.
struct Choice<'a> {
    after: Progress<'a>,
    repetition: Repetition<'a>,
    /// That of the pattern after it, once it has been changed.
    opening: Option<Opening<'a>>,
}

enum Repetition<'a> {
    /// It can give bytes back, down to this offset.
    Greedy { shortest: usize },
    /// It can take more.
    Lazy(Class<'a>),
}

enum Step {
    Advanced,
    Mismatch,
    Matched,
}

pub struct Matcher<'a> {
    subject: &'a [u8],
    pattern: &'a [u8],
    progress: Progress<'a>,
    /// The start and end of each capture. A position capture has no end.
    spans: SmallVec<[(usize, Option<usize>); 4]>,
    choices: SmallVec<[Choice<'a>; 4]>,
    /// That of the whole pattern, once a try has failed.
    opening: Option<Opening<'a>>,
    unreported_steps: usize,
}

impl<'a> Matcher<'a> {
    pub fn new(subject: &'a [u8], pattern: &'a [u8]) -> Self {
        let progress = Progress { pattern, offset: 0, captures_begun: 0, open_captures: 0 };
        Self {
            subject,
            pattern,
            progress,
            spans: SmallVec::new(),
            choices: SmallVec::new(),
            opening: None,
            unreported_steps: 0,
        }
    }

    /// The first match that begins at `start` or later.
    pub fn find(&mut self, stack: &mut Stack<'_>, mut start: usize) -> Result<Option<Range<usize>>, Raised> {
        while start <= self.subject.len() {
            if let Some(opening) = self.opening {
                let skipped = opening.skip_forward(&self.subject[start..], Class::Any);
                self.unreported_steps += skipped;
                start += skipped;
            }
            if let Some(end) = self.match_at(stack, start)? {
                return Ok(Some(start..end));
            }
            self.opening.get_or_insert_with(|| Opening::of(self.pattern));
            start += 1;
        }
        Ok(None)
    }

    /// Where the match that begins at `start` ends, if there is one.
    pub fn match_at(&mut self, stack: &mut Stack<'_>, start: usize) -> Result<Option<usize>, Raised> {
        self.progress = Progress { pattern: self.pattern, offset: start, captures_begun: 0, open_captures: 0 };
        self.choices.clear();
        loop {
            self.unreported_steps += 1;
            if self.unreported_steps >= STEPS_PER_REPORT {
                stack.spend(std::mem::take(&mut self.unreported_steps))?;
            }
            match self.step().map_err(|message| stack.fail(message))? {
                Step::Matched => return Ok(Some(self.progress.offset)),
                Step::Mismatch if !self.go_back() => return Ok(None),
                Step::Mismatch | Step::Advanced => {}
            }
        }
    }

    /// How many captures the last match made.
    pub fn capture_count(&self) -> usize {
        self.progress.captures_begun
    }

    pub fn capture(&self, index: usize) -> Result<Capture<'a>, &'static str> {
        if index >= self.capture_count() {
            return Err("invalid capture index");
        }
        match self.spans[index] {
            _ if self.progress.open_captures & (1 << index) != 0 => Err("unfinished capture"),
            (start, Some(end)) => Ok(Capture::Text(&self.subject[start..end])),
            (position, None) => Ok(Capture::Position(position)),
        }
    }

    #[inline]
    fn step(&mut self) -> Result<Step, &'static str> {
        let offset = self.progress.offset;
        let (end, rest) = match self.progress.pattern {
            [] => return Ok(Step::Matched),
            [b'$'] => ((offset == self.subject.len()).then_some(offset), &[][..]),
            [b'(', b')', rest @ ..] => (self.begin_capture(false).map(Some)?, rest),
            [b'(', rest @ ..] => (self.begin_capture(true).map(Some)?, rest),
            [b')', rest @ ..] => (self.end_capture().map(Some)?, rest),
            [b'%', b'b', open, close, rest @ ..] => (self.balanced(*open, *close), rest),
            [b'%', b'b', ..] => return Err("unbalanced pattern"),
            [b'%', b'f', set @ ..] => self.frontier(set)?,
            [b'%', digit @ b'0'..=b'9', rest @ ..] => (self.back_reference(*digit)?, rest),
            item => return self.repetition(item),
        };
        Ok(self.advance(end, rest))
    }

    fn advance(&mut self, end: Option<usize>, rest: &'a [u8]) -> Step {
        let Some(end) = end else { return Step::Mismatch };
        self.progress.offset = end;
        self.progress.pattern = rest;
        Step::Advanced
    }

    #[inline]
    fn repetition(&mut self, item: &'a [u8]) -> Result<Step, &'static str> {
        let (class, rest) = split_class(item)?;
        let offset = self.progress.offset;
        let (least, most) = match rest.first() {
            Some(b'*') => (0, usize::MAX),
            Some(b'+') => (1, usize::MAX),
            Some(b'?') => (0, 1),
            Some(b'-') => {
                self.progress.pattern = &rest[1..];
                return self.note_choice(Repetition::Lazy(class));
            }
            _ => {
                self.unreported_steps += item.len() - rest.len();
                let matches = self.subject.get(offset).is_some_and(|&byte| class.matches(byte));
                return Ok(self.advance(matches.then_some(offset + 1), rest));
            }
        };
        let cost_per_byte = item.len() - rest.len();
        let mut most = most.min(self.subject.len() - offset);
        if most.saturating_mul(cost_per_byte) > MAX_SCAN_COST {
            most = MAX_SCAN_COST / cost_per_byte + 1;
        }
        let taken = class.count_leading(&self.subject[offset..offset + most]);
        if taken * cost_per_byte > MAX_SCAN_COST {
            return Err("pattern too complex");
        }
        self.unreported_steps += taken * cost_per_byte;
        let step = self.advance((taken >= least).then_some(offset + taken), &rest[1..]);
        if taken > least { self.note_choice(Repetition::Greedy { shortest: offset + least }) } else { Ok(step) }
    }

    fn note_choice(&mut self, repetition: Repetition<'a>) -> Result<Step, &'static str> {
        if self.choices.len() == MAX_CHOICES {
            return Err("pattern too complex");
        }
        self.choices.push(Choice { after: self.progress, repetition, opening: None });
        Ok(Step::Advanced)
    }

    /// Changes the latest choice that can be changed. False if none can.
    #[inline]
    fn go_back(&mut self) -> bool {
        while let Some(Choice { after, repetition, opening }) = self.choices.last_mut() {
            let moved = match *repetition {
                Repetition::Greedy { shortest } if after.offset > shortest => {
                    let opening = opening.get_or_insert_with(|| Opening::of(after.pattern));
                    let moved = 1 + opening.skip_back(&self.subject[shortest + 1..after.offset]);
                    after.offset -= moved;
                    moved
                }
                Repetition::Lazy(class) if self.subject.get(after.offset).is_some_and(|&byte| class.matches(byte)) => {
                    let opening = opening.get_or_insert_with(|| Opening::of(after.pattern));
                    let moved = 1 + opening.skip_forward(&self.subject[after.offset + 1..], class);
                    after.offset += moved;
                    moved
                }
                _ => {
                    self.choices.pop();
                    continue;
                }
            };
            self.unreported_steps += moved;
            self.progress = *after;
            return true;
        }
        false
    }

    fn begin_capture(&mut self, stays_open: bool) -> Result<usize, &'static str> {
        let Progress { offset, captures_begun: index, .. } = self.progress;
        if index == MAX_CAPTURES {
            return Err("too many captures");
        }
        self.spans.truncate(index);
        self.spans.push((offset, None));
        self.progress.captures_begun += 1;
        self.progress.open_captures |= u32::from(stays_open) << index;
        Ok(offset)
    }

    fn end_capture(&mut self) -> Result<usize, &'static str> {
        let innermost = self.progress.open_captures.checked_ilog2().ok_or("invalid pattern capture")?;
        self.progress.open_captures &= !(1 << innermost);
        self.spans[innermost as usize].1 = Some(self.progress.offset);
        Ok(self.progress.offset)
    }

    fn balanced(&mut self, open: u8, close: u8) -> Option<usize> {
        let offset = self.progress.offset;
        let inside = self.subject[offset..].strip_prefix(&[open])?;
        let mut depth = 1usize;
        let end = inside.iter().position(|&byte| {
            depth = if byte == close { depth - 1 } else { depth + usize::from(byte == open) };
            depth == 0
        });
        self.unreported_steps += end.unwrap_or(inside.len());
        Some(offset + end? + 2)
    }

    fn frontier(&mut self, pattern: &'a [u8]) -> Result<(Option<usize>, &'a [u8]), &'static str> {
        if pattern.first() != Some(&b'[') {
            return Err("missing '[' after '%f' in pattern");
        }
        let (set, rest) = split_class(pattern)?;
        self.unreported_steps += pattern.len() - rest.len();
        let offset = self.progress.offset;
        let before = self.subject[..offset].last().copied().unwrap_or(0);
        let here = self.subject.get(offset).copied().unwrap_or(0);
        Ok(((!set.matches(before) && set.matches(here)).then_some(offset), rest))
    }

    fn back_reference(&mut self, digit: u8) -> Result<Option<usize>, &'static str> {
        let index = usize::from(digit.wrapping_sub(b'1'));
        let Capture::Text(text) = self.capture(index).map_err(|_| "invalid capture index")? else { return Ok(None) };
        self.unreported_steps += text.len() / 16;
        let offset = self.progress.offset;
        Ok(self.subject[offset..].starts_with(text).then_some(offset + text.len()))
    }
}
