//! Adding entries, and moving the last id.

use ruddle_engine::args::Keyword;
use ruddle_engine::prelude::*;
use ruddle_types::stream::{BlockLimits, History, LARGEST_ENTRY, StreamId};
use ruddle_types::{Stream, UnixMs};
use smallvec::SmallVec;

use super::id::{self, NewId};
use super::idempotence::{Message, ProducerOption, default_retention};
use super::trim::{AppliedTrim, Trim, TrimOptions};

struct AddRequest<'a> {
    only_if_exists: bool,
    producer: Option<ProducerOption<'a>>,
    trim: Option<Trim>,
    id: NewId,
    /// Names and values, alternating.
    words: Args<'a>,
}

#[inline]
fn parse<'a>(cx: &Context, args: Args<'a>) -> Result<AddRequest<'a>> {
    let (mut options, mut trim) = (Options(&args[2..]), TrimOptions::default());
    let (mut only_if_exists, mut producer, mut id) = (false, None, NewId::Any);
    while let Some(&word) = options.0.split_off_first() {
        if word.first().is_some_and(u8::is_ascii_alphabetic) {
            let keyword = Keyword::new(word);
            if *keyword == *b"NOMKSTREAM" {
                only_if_exists = true;
                continue;
            }
            if trim.take(&keyword, &mut options)? || ProducerOption::take(&mut producer, &keyword, &mut options)? {
                continue;
            }
        }
        id = id::new(word)?;
        break;
    }
    if producer.is_some() && id != NewId::Any && !cx.origin.is_replay() {
        return Err(Error::of(
            ErrorKind::NotUnderstood,
            "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs",
        ));
    }
    let (trim, words) = (trim.finish(cx.origin, cx.settings)?, options.0);
    if words.is_empty() || words.len() % 2 == 1 {
        return Err(Error::wrong_arity("xadd"));
    }
    if id == NewId::Exactly(StreamId::MIN) {
        return Err(Error::new("ERR The ID specified in XADD must be greater than 0-0"));
    }
    if words.iter().map(|word| word.len()).sum::<usize>() > LARGEST_ENTRY {
        return Err(Error::new("ERR Elements are too large to be stored"));
    }
    Ok(AddRequest { only_if_exists, producer, trim, id, words })
}

#[inline]
fn next_id(wanted: NewId, last: StreamId, now: UnixMs) -> Result<StreamId> {
    let exhausted = Error::new("ERR The stream has exhausted the last possible ID, unable to add more items");
    let least = last.successor().ok_or(exhausted)?;
    let id = match wanted {
        NewId::Any => least.max(StreamId { ms: now.0 as u64, seq: 0 }),
        NewId::Within(ms) if ms == least.ms => least,
        NewId::Within(ms) => StreamId { ms, seq: 0 },
        NewId::Exactly(id) => id,
    };
    if id < least {
        return Err(Error::new("ERR The ID specified in XADD is equal or smaller than the target stream top item"));
    }
    Ok(id)
}

pub fn xadd(cx: &mut Context, args: Args) -> Result {
    let (request, now) = (parse(cx, args)?, cx.db.now());
    let mut stream = cx.db.edit_or_create::<Stream>(args[1])?;
    if stream.is_new() && request.only_if_exists {
        cx.reply.null();
        return Ok(());
    }
    let message = request.producer.map(|producer| Message::new(producer, request.words));
    if let Some(message) = message.as_ref().filter(|_| request.id == NewId::Any) {
        let known = stream.producers().and_then(|known| known.find(message.producer, &message.iid, now));
        // In a log, `*` is left only where Redis turned the message away, so it must add nothing here either.
        if known.is_some() || cx.origin.is_replay() {
            let producers = stream.producers_mut(default_retention(cx.settings));
            producers.duplicates = producers.duplicates.wrapping_add(1);
            stream.record_quietly(0);
            cx.reply.bulk_or_null(known.map(StreamId::text));
            return Ok(());
        }
    }
    let id = next_id(request.id, stream.entries().history().last_id, now)?;
    let limits = BlockLimits { entries: cx.settings.stream_node_max_entries, bytes: cx.settings.stream_node_max_bytes };
    stream.append(id, request.words, limits);
    if message.is_some() || stream.producers().is_some() {
        let producers = stream.producers_mut(default_retention(cx.settings));
        producers.forget_lapsed(now);
        if let Some(message) = &message {
            producers.record(message.producer, &message.iid, id);
        }
    }
    stream.record(Event::stream("xadd"), 1);
    let trimmed = request.trim.and_then(|trim| trim.apply(&mut stream));
    drop(stream);
    let id = id.text();
    cx.reply.bulk(&id);
    if cx.db.is_logging() {
        log(cx, args, &request, &id, trimmed);
    }
    Ok(())
}

fn log(cx: &mut Context, args: Args, request: &AddRequest, id: &[u8], trimmed: Option<AppliedTrim>) {
    let mut log_with = |trim: Args| {
        let producer = request.producer.as_ref().map_or(&[][..], ProducerOption::option);
        let parts = [&args[..2], producer, trim, &[id], request.words];
        cx.db.log_as(&parts.into_iter().flatten().copied().collect::<SmallVec<[_; 16]>>());
    };
    let Some(trimmed) = trimmed else { return log_with(&[]) };
    trimmed.with_options(log_with);
    trimmed.acknowledged.log(cx.db, args[1]);
}

pub fn xsetid(cx: &mut Context, args: Args) -> Result {
    let smaller =
        |what: &str, than: &str| Error::text(format!("ERR The {what} specified in XSETID is smaller than {than}"));
    let (last_id, mut added, mut max_deleted_id) = (id::one(args[2])?, None, StreamId::MIN);
    let mut options = Options(&args[3..]);
    while let Some(keyword) = options.keyword() {
        match &*keyword {
            b"ENTRIESADDED" => {
                let count = u64::try_from(options.value()?.integer()?);
                added = Some(count.map_err(|_| Error::new("ERR entries_added must be positive"))?);
            }
            b"MAXDELETEDID" => max_deleted_id = id::one(options.value()?)?,
            _ => return Err(Error::SYNTAX),
        }
        if last_id < max_deleted_id {
            return Err(smaller("ID", "the provided max_deleted_entry_id"));
        }
    }
    let mut stream = cx.db.edit::<Stream>(args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    let (entries, old) = (stream.entries(), stream.entries().history());
    // Redis 6.2 does not know which ids were deleted, and lets a stream go back before them.
    if last_id < old.max_deleted_id && !cx.origin.is_replay() {
        return Err(smaller("ID", "current max_deleted_entry_id"));
    }
    if last_id < old.last_id && entries.last().is_some_and(|last| last_id < last.id) {
        return Err(smaller("ID", "the target stream top item"));
    }
    if added.is_some_and(|added| added < entries.len() as u64) {
        return Err(smaller("entries_added", "the target stream length"));
    }
    let max_deleted_id = if max_deleted_id == StreamId::MIN { old.max_deleted_id.min(last_id) } else { max_deleted_id };
    stream.set_history(History { last_id, max_deleted_id, added: added.unwrap_or(old.added) });
    stream.record(Event::XSETID, 1);
    cx.reply.ok();
    Ok(())
}
