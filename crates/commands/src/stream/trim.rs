//! Trimming, by `XTRIM` or along with `XADD`.

use ruddle_config::Settings;
use ruddle_engine::prelude::*;
use ruddle_keyspace::Edit;
use ruddle_types::Stream;
use ruddle_types::stream::{IdText, Precision, References, Threshold};

use super::id;
use super::references::Acknowledged;

/// The options as they are read.
#[derive(Default)]
pub struct TrimOptions {
    threshold: Option<Threshold>,
    approximate: bool,
    limit: Option<usize>,
    references: Option<References>,
}

#[derive(Clone, Copy)]
pub struct Trim {
    threshold: Threshold,
    precision: Precision,
    references: References,
}

/// A trim that has removed something.
pub struct AppliedTrim {
    count: usize,
    exact: ExactTrim,
    pub acknowledged: Acknowledged,
}

/// A trim that removes the same entries from any copy of the stream, wherever its blocks end.
enum ExactTrim {
    Length(usize),
    /// Entries went from between pending ones. `XDEL` would note that in the stream, so only `ACKED` repeats it.
    Acknowledged(Threshold),
}

pub fn references(keyword: &[u8]) -> Option<References> {
    match keyword {
        b"KEEPREF" => Some(References::Keep),
        b"DELREF" => Some(References::Delete),
        b"ACKED" => Some(References::Respect),
        _ => None,
    }
}

impl TrimOptions {
    /// Takes the option that begins with `keyword`. Returns false, and takes nothing, if it is not about trimming.
    pub fn take(&mut self, keyword: &[u8], options: &mut Options) -> Result<bool> {
        match (keyword, options.0) {
            (b"MAXLEN" | b"MINID", [_, ..]) => self.take_threshold(keyword, options)?,
            (b"LIMIT", [_, ..]) => {
                let limit = usize::try_from(options.value()?.integer()?);
                self.limit = Some(limit.map_err(|_| Error::new("ERR The LIMIT argument must be >= 0."))?);
            }
            _ if self.references.is_none() && references(keyword).is_some() => self.references = references(keyword),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn take_threshold(&mut self, keyword: &[u8], options: &mut Options) -> Result {
        if self.threshold.is_some() {
            return Err(Error::of(
                ErrorKind::NotUnderstood,
                "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
            ));
        }
        if let [b"~" | b"=", _, ..] = options.0 {
            self.approximate = options.value()? == b"~";
        }
        let value = options.value()?;
        self.threshold = Some(match keyword {
            b"MINID" => Threshold::MinId(id::one(value)?),
            _ => Threshold::MaxLen(
                usize::try_from(value.integer()?).map_err(|_| Error::new("ERR The MAXLEN argument must be >= 0."))?,
            ),
        });
        Ok(())
    }

    /// Redis logs an approximate trim as an exact one that still carries its `LIMIT`, which a replay must ignore.
    #[inline]
    pub fn finish(self, origin: Origin, settings: &Settings) -> Result<Option<Trim>> {
        let limit = if origin.is_replay() { self.approximate.then_some(0) } else { self.limit };
        if self.threshold.is_none() && limit.is_some_and(|limit| limit > 0) {
            return Err(Error::of(
                ErrorKind::NotUnderstood,
                "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy",
            ));
        }
        let precision = match (self.approximate, limit) {
            (false, None) => Precision::Exact,
            (false, Some(_)) => {
                return Err(Error::of(
                    ErrorKind::NotUnderstood,
                    "ERR syntax error, LIMIT cannot be used without the special ~ option",
                ));
            }
            (true, Some(0)) => Precision::Approximate { limit: usize::MAX },
            (true, Some(limit)) => Precision::Approximate { limit },
            (true, None) => Precision::Approximate { limit: default_limit(settings) },
        };
        let references = self.references.unwrap_or_default();
        Ok(self.threshold.map(|threshold| Trim { threshold, precision, references }))
    }
}

fn default_limit(settings: &Settings) -> usize {
    match settings.stream_node_max_entries {
        0 => 10_000,
        entries => entries.min(10_000) * 100,
    }
}

impl Trim {
    pub fn apply(self, stream: &mut Edit<Stream>) -> Option<AppliedTrim> {
        if !stream.exceeds(self.threshold) {
            return None;
        }
        let before = (self.references == References::Delete).then(|| Stream::clone(stream));
        let trimmed = stream.trim(self.threshold, self.precision, self.references);
        stream.record(Event::XTRIM, trimmed.count);
        let has_kept_older = !stream.entries().is_empty() && stream.entries().first_id() < trimmed.last;
        let exact = match trimmed.last.successor() {
            _ if !has_kept_older => ExactTrim::Length(stream.entries().len()),
            Some(least) => ExactTrim::Acknowledged(Threshold::MinId(least)),
            None => ExactTrim::Acknowledged(Threshold::MaxLen(0)),
        };
        let acknowledged =
            before.map(|before| Acknowledged::by_trim(&before, stream, trimmed.last)).unwrap_or_default();
        (trimmed.count > 0).then_some(AppliedTrim { count: trimmed.count, exact, acknowledged })
    }
}

impl AppliedTrim {
    /// Gives `work` the options of the exact trim that has the same effect.
    pub fn with_options<T>(&self, work: impl FnOnce(Args) -> T) -> T {
        let (mut digits, least): (_, IdText);
        let [keyword, threshold]: [&[u8]; 2] = match self.exact {
            ExactTrim::Length(len) | ExactTrim::Acknowledged(Threshold::MaxLen(len)) => {
                digits = itoa::Buffer::new();
                [b"MAXLEN", digits.format(len).as_bytes()]
            }
            ExactTrim::Acknowledged(Threshold::MinId(id)) => {
                least = id.text();
                [b"MINID", &least]
            }
        };
        match self.exact {
            ExactTrim::Length(_) => work(&[keyword, b"=", threshold]),
            ExactTrim::Acknowledged(_) => work(&[keyword, b"=", threshold, b"ACKED"]),
        }
    }
}

pub fn xtrim(cx: &mut Context, args: Args) -> Result {
    let (mut options, mut trim) = (Options(&args[2..]), TrimOptions::default());
    while let Some(keyword) = options.keyword() {
        if !trim.take(&keyword, &mut options)? {
            return Err(Error::SYNTAX);
        }
    }
    let no_strategy =
        Error::of(ErrorKind::NotUnderstood, "ERR syntax error, XTRIM must be called with a trimming strategy");
    if trim.threshold.is_none() && trim.limit == Some(0) {
        return Err(no_strategy);
    }
    let trim = trim.finish(cx.origin, cx.settings)?.ok_or(no_strategy)?;
    let applied = cx.db.edit::<Stream>(args[1])?.and_then(|mut stream| trim.apply(&mut stream));
    cx.reply.count(applied.as_ref().map_or(0, |applied| applied.count));
    if let Some(applied) = applied.filter(|_| cx.db.is_logging()) {
        applied.with_options(|options| cx.db.log_as(&[&args[..2], options].concat()));
        applied.acknowledged.log(cx.db, args[1]);
    }
    Ok(())
}
