//! `ZADD` and `ZINCRBY`.

use ruddle_engine::args::Keyword;
use ruddle_engine::prelude::*;
use ruddle_text::DoubleText;
use ruddle_types::SortedSet;
use smallvec::SmallVec;

use super::peers::is_hexadecimal;
use super::write_score;

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    struct Mode: u8 {
        const NX = 1;
        const XX = 1 << 1;
        const GT = 1 << 2;
        const LT = 1 << 3;
        const CH = 1 << 4;
        const INCR = 1 << 5;
    }
}

impl Mode {
    /// Takes the options off the front of `words`, and checks them against the pairs that are left.
    #[inline]
    fn parse(mut self, words: &mut Args) -> Result<Self> {
        while let Some(word) = words.first().filter(|word| word.first().is_some_and(u8::is_ascii_alphabetic)) {
            self |= match &*Keyword::new(word) {
                b"NX" => Self::NX,
                b"XX" => Self::XX,
                b"GT" => Self::GT,
                b"LT" => Self::LT,
                b"CH" => Self::CH,
                b"INCR" => Self::INCR,
                _ => break,
            };
            *words = &words[1..];
        }
        if words.is_empty() || !words.len().is_multiple_of(2) {
            Err(Error::SYNTAX)
        } else if self.contains(Self::NX | Self::XX) {
            Err(Error::new("ERR XX and NX options at the same time are not compatible"))
        } else if (self & (Self::NX | Self::GT | Self::LT)).bits().count_ones() > 1 {
            Err(Error::new("ERR GT, LT, and/or NX options at the same time are not compatible"))
        } else if self.contains(Self::INCR) && words.len() > 2 {
            Err(Error::new("ERR INCR option supports a single increment-element pair"))
        } else {
            Ok(self)
        }
    }

    /// The score that a member is to have, unless the options leave it alone. An increment can make it NaN.
    #[inline]
    fn decide(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.contains(Self::XX)).then_some(given) };
        let new = if self.contains(Self::INCR) { old + given } else { given };
        let refused = self.contains(Self::NX)
            || (self.contains(Self::GT) && new <= old)
            || (self.contains(Self::LT) && new >= old);
        (!refused).then_some(new)
    }
}

pub fn zadd(cx: &mut Context, args: Args) -> Result {
    add(cx, args, Mode::empty())
}

pub fn zincrby(cx: &mut Context, args: Args) -> Result {
    add(cx, args, Mode::INCR)
}

fn add(cx: &mut Context, args: Args, mode: Mode) -> Result {
    let mut words = &args[2..];
    let mode = mode.parse(&mut words)?;
    let mut pairs = SmallVec::<[(&[u8], f64); 8]>::new();
    for [score, member] in words.as_chunks().0 {
        pairs.push((member, score.double()?));
    }

    let (mut edit, limits) = (cx.db.edit_or_create::<SortedSet>(args[1])?, cx.settings.sorted_set_limits());
    let set = &mut *edit;
    set.reserve(pairs.len(), limits);
    let (mut added, mut changed, mut last) = (0, 0, None);
    for &(member, given) in &pairs {
        set.update(member, limits, |old| {
            last = mode.decide(old, given);
            let new = last.filter(|&new| !new.is_nan() && Some(new) != old)?;
            changed += 1;
            added += usize::from(old.is_none());
            Some(new)
        });
    }
    edit.record(Event::sorted_set(if mode.contains(Mode::INCR) { "zincr" } else { "zadd" }), changed);
    drop(edit);
    if changed > 0 && cx.db.is_logging() && words.iter().step_by(2).any(|score| is_hexadecimal(score)) {
        log_in_decimal(cx, &args[..args.len() - words.len()], &pairs);
    }

    match last {
        _ if !mode.contains(Mode::INCR) => cx.reply.count(if mode.contains(Mode::CH) { changed } else { added }),
        Some(score) if score.is_nan() => return Err(Error::new("ERR resulting score is not a number (NaN)")),
        Some(score) => write_score(cx.reply, score),
        None => cx.reply.null(),
    }
    Ok(())
}

/// Valkey reads scores only in decimal.
#[cold]
fn log_in_decimal(cx: &mut Context, start: Args, pairs: &[(&[u8], f64)]) {
    let scores: Vec<_> = pairs.iter().map(|&(_, score)| DoubleText::new(score)).collect();
    let words = scores.iter().zip(pairs).flat_map(|(score, &(member, _))| [score.as_bytes(), member]);
    cx.db.log_as(&start.iter().copied().chain(words).collect::<Vec<_>>());
}
