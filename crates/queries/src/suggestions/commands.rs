//! `FT.SUGADD`, `FT.SUGGET`, `FT.SUGDEL` and `FT.SUGLEN`.

use ruddle_engine::prelude::*;
use ruddle_text::DoubleText;
use ruddle_types::Extended;

use super::{LONGEST_TEXT, Suggestions};

type Stored = Extended<Suggestions>;

/// In bytes. The work for a fuzzy prefix grows with the square of its length.
const LONGEST_FUZZY_PREFIX: usize = 400;

pub fn add(cx: &mut Context, args: Args) -> Result {
    let (key, text) = (args[1], args[2]);
    let (mut is_increment, mut payload) = (false, None);
    let mut options = Options(&args[4..]);
    while let Some(keyword) = options.keyword() {
        match &*keyword {
            b"INCR" => is_increment = true,
            b"PAYLOAD" => payload = Some(options.value()?),
            _ => return Err(Error::SYNTAX),
        }
    }
    const BAD_SCORE: Error = Error::new("ERR invalid score");
    let given = args[3].double().map_err(|_| BAD_SCORE)? as f32;
    if !(1..=LONGEST_TEXT).contains(&text.len()) {
        return Err(Error::text(format!("ERR a suggestion has 1 to {LONGEST_TEXT} bytes")));
    }
    let old = cx.db.find::<Stored>(key)?.and_then(|stored| stored.get(text)).cloned();
    let score = given + old.as_ref().filter(|_| is_increment).map_or(0.0, |old| old.score);
    if score.is_nan() {
        return Err(BAD_SCORE);
    }
    let mut stored = cx.db.edit_or_create::<Stored>(key)?;
    stored.set(text, score, payload.or(old.as_ref().map(|old| old.payload())).unwrap_or_default());
    stored.record(Event::module("ft.sugadd"), 1);
    cx.reply.count(stored.count());
    Ok(())
}

pub fn delete(cx: &mut Context, args: Args) -> Result {
    let is_there = cx.db.find::<Stored>(args[1])?.is_some_and(|stored| stored.get(args[2]).is_some());
    if is_there && let Some(mut stored) = cx.db.edit::<Stored>(args[1])? {
        stored.remove(args[2]);
        stored.record(Event::module("ft.sugdel"), 1);
    }
    cx.reply.flag(is_there);
    Ok(())
}

pub fn length(cx: &mut Context, args: Args) -> Result {
    cx.reply.count(cx.db.read::<Stored>(args[1])?.map_or(0, |stored| stored.count()));
    Ok(())
}

pub fn get(cx: &mut Context, args: Args) -> Result {
    let (mut is_fuzzy, mut has_scores, mut has_payloads, mut most) = (false, false, false, 5);
    let mut options = Options(&args[3..]);
    while let Some(keyword) = options.keyword() {
        match &*keyword {
            b"FUZZY" => is_fuzzy = true,
            b"WITHSCORES" => has_scores = true,
            b"WITHPAYLOADS" => has_payloads = true,
            b"MAX" => most = options.value()?.at_least(1, Error::new("ERR MAX must be a positive integer"))?,
            _ => return Err(Error::SYNTAX),
        }
    }
    if is_fuzzy && args[2].len() > LONGEST_FUZZY_PREFIX {
        return Err(Error::text(format!("ERR a fuzzy prefix has at most {LONGEST_FUZZY_PREFIX} bytes")));
    }
    let found = cx.db.read::<Stored>(args[1])?.map_or(Vec::new(), |stored| stored.complete(args[2], is_fuzzy, most));
    cx.reply.array(found.len() * (1 + usize::from(has_scores) + usize::from(has_payloads)));
    for completion in found {
        cx.reply.bulk(completion.suggestion.text());
        if has_scores {
            cx.reply.double(DoubleText::new(completion.score.into()).as_bytes());
        }
        if has_payloads {
            cx.reply.bulk_or_null(Some(completion.suggestion.payload()).filter(|payload| !payload.is_empty()));
        }
    }
    Ok(())
}
