//! Idempotent producers: the `IDMP` options of `XADD`, and the commands that manage what a stream remembers of them.

use ruddle_config::Settings;
use ruddle_engine::prelude::*;
use ruddle_types::Stream;
use ruddle_types::stream::{Producers, Retention};
use smallvec::SmallVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::id;

pub fn default_retention(settings: &Settings) -> Retention {
    Retention { seconds: settings.stream_idmp_duration as u64, per_producer: settings.stream_idmp_maxsize }
}

pub fn retention(stream: &Stream, settings: &Settings) -> Retention {
    stream.producers().map_or_else(|| default_retention(settings), Producers::retention)
}

/// `IDMP` or `IDMPAUTO`, with its arguments.
#[derive(Clone, Copy)]
pub enum ProducerOption<'a> {
    Explicit([&'a [u8]; 3]),
    Automatic([&'a [u8]; 2]),
}

impl<'a> ProducerOption<'a> {
    /// Takes the option that begins with `keyword`. Returns false, and takes nothing, if it is neither of the two.
    pub fn take(slot: &mut Option<Self>, keyword: &[u8], options: &mut Options<'a>) -> Result<bool> {
        let producer = match (keyword, options.0) {
            (b"IDMP", &[name, iid, ..]) => Self::Explicit([b"IDMP", name, iid]),
            (b"IDMPAUTO", &[name, ..]) => Self::Automatic([b"IDMPAUTO", name]),
            _ => return Ok(false),
        };
        options.0 = &options.0[producer.option().len() - 1..];
        let problem = match producer.option() {
            _ if slot.is_some() => "IDMP/IDMPAUTO specified multiple times".into(),
            [_, b"", ..] => format!("{} requires a non-empty producer ID", keyword.escape_ascii()),
            [_, _, b""] => "IDMP requires a non-empty idempotent ID".into(),
            _ => {
                *slot = Some(producer);
                return Ok(true);
            }
        };
        Err(Error::text(format!("ERR syntax error, {problem}")).with_kind(ErrorKind::NotUnderstood))
    }

    pub fn option(&self) -> &[&'a [u8]] {
        match self {
            Self::Explicit(words) => words,
            Self::Automatic(words) => words,
        }
    }
}

/// What tells a retried message from a new one.
pub struct Message<'a> {
    pub producer: &'a [u8],
    /// The idempotent id, which is unique among those of the producer.
    pub iid: SmallVec<[u8; 40]>,
}

impl<'a> Message<'a> {
    /// An automatic id is a sum over the fields, so that their order does not matter and a repeated one does.
    pub fn new(producer: ProducerOption<'a>, words: Args) -> Self {
        match producer {
            ProducerOption::Explicit([_, producer, iid]) => Self { producer, iid: iid.into() },
            ProducerOption::Automatic([_, producer]) => {
                let digests = words.chunks_exact(2).map(|field| xxh3_128_with_seed(field[1], xxh3_64(field[0])));
                Self { producer, iid: digests.fold(0, u128::wrapping_add).to_le_bytes()[..].into() }
            }
        }
    }
}

pub fn xidmprecord(cx: &mut Context, args: Args) -> Result {
    let (producer, iid, id, now) = (args[2], args[3], id::one(args[4])?, cx.db.now());
    if producer.is_empty() {
        return Err(Error::new("ERR producer ID must be non-empty"));
    }
    if iid.is_empty() {
        return Err(Error::new("ERR idempotent ID must be non-empty"));
    }
    let mut stream = cx.db.edit::<Stream>(args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    if stream.entries().get(id).is_none() {
        return Err(Error::new("ERR No such message in stream"));
    }
    match stream.producers().and_then(|producers| producers.find(producer, iid, now)) {
        Some(known) if known == id => {}
        // The server that has logged this may have forgotten the other id sooner, by its clock or its settings.
        Some(_) if !cx.origin.is_replay() => {
            return Err(Error::new("ERR IID already exists for this producer with a different stream ID"));
        }
        _ => {
            let producers = stream.producers_mut(default_retention(cx.settings));
            producers.forget_lapsed(now);
            producers.record(producer, iid, id);
            stream.record_quietly(1);
        }
    }
    cx.reply.ok();
    Ok(())
}

pub fn xcfgset(cx: &mut Context, args: Args) -> Result {
    let mut stream = cx.db.edit::<Stream>(args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    let (mut options, mut seconds, mut per_producer) = (Options(&args[2..]), None, None);
    while let Some(keyword) = options.keyword() {
        let (slot, name, most, unit) = match &*keyword {
            b"IDMP-DURATION" => (&mut seconds, "IDMP-DURATION", Retention::LARGEST.seconds as i64, "seconds"),
            b"IDMP-MAXSIZE" => (&mut per_producer, "IDMP-MAXSIZE", Retention::LARGEST.per_producer as i64, "entries"),
            _ => return Err(Error::SYNTAX),
        };
        let value = options.value()?;
        if slot.is_some() {
            return Err(Error::text(format!("ERR {name} specified multiple times")));
        }
        let number = value.integer()?;
        if !(1..=most).contains(&number) {
            return Err(Error::text(format!("ERR {name} must be between 1 and {most} {unit}")));
        }
        *slot = Some(number);
    }
    if seconds.is_none() && per_producer.is_none() {
        return Err(Error::new("ERR At least one parameter must be specified"));
    }
    let old = retention(&stream, cx.settings);
    let new = Retention {
        seconds: seconds.map_or(old.seconds, |seconds| seconds as u64),
        per_producer: per_producer.map_or(old.per_producer, |count| count as usize),
    };
    if new != old || stream.producers().is_none() {
        stream.producers_mut(new).set_retention(new);
        stream.record_quietly(1);
    }
    cx.reply.ok();
    Ok(())
}
