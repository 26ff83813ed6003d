//! Writes that some release of Redis or Valkey takes and logs, and that a client of Redis 8.8 is refused.
//!
//! From a log they must do what they did there. A command fails before it changes a key, so one of these is simply run
//! again in other words, and the commands themselves stay strict.

use ruddle_engine::args::{Keyword, TimeForm};
use ruddle_engine::server_prelude::*;
use ruddle_text::parse_i64;
use ruddle_types::UnixMs;

type Words = Vec<Vec<u8>>;

/// The latest deadline that a command may give a field, in the year 4199. Valkey takes any.
const LATEST_FOR_FIELD: i64 = (1 << 46) - 1;

/// Gives a logged command that has failed with `error` its second try, if it has one.
#[cold]
pub fn retry_respelt(cx: &mut ServerContext, args: Args, error: Error) -> Result {
    let Some(words) = respelt(args, cx.db.now()) else { return Err(error) };
    let args: Vec<_> = words.iter().map(Vec::as_slice).collect();
    let spec = cx.engine.table.find(&args).ok_or(error)?;
    cx.execute(spec, &args, None)
}

fn respelt(args: Args, now: UnixMs) -> Option<Words> {
    let with_number = |name: &str, number: i64| {
        let rest = args[3..].iter().map(|word| word.to_vec());
        Some([name.into(), args[1].into(), number.to_string().into()].into_iter().chain(rest).collect())
    };
    let number = || parse_i64(args.get(2)?);
    match &*Keyword::new(args[0]) {
        // The arithmetic of Redis 6.2 wraps round, as for a time in nanoseconds.
        b"EXPIRE" => with_number("PEXPIREAT", number()?.wrapping_mul(1000).wrapping_add(now.0)),
        b"PEXPIRE" => with_number("PEXPIREAT", number()?.wrapping_add(now.0)),
        b"EXPIREAT" => with_number("PEXPIREAT", number()?.wrapping_mul(1000)),
        b"DECRBY" if number()? == i64::MIN => with_number("INCRBY", i64::MIN),
        b"LREM" if number()? == i64::MIN => with_number("LREM", 0),
        // Redis looks at 32 bits of the index in a short list.
        b"LSET" => with_number("LSET", (number()? as i32).into()),
        b"HPEXPIREAT" => with_number("HPEXPIREAT", number()?.min(LATEST_FOR_FIELD)),
        b"SET" => without_conditions(args),
        b"MSETEX" => {
            let pairs = usize::try_from(parse_i64(args.get(1)?)?).ok()?.checked_mul(2)?;
            let (start, options) = args.split_at_checked(pairs.checked_add(2)?)?;
            with_one_expiry(start, options, &[], i64::MAX)
        }
        b"HSETEX" => {
            let fields = 2 + args.get(2..)?.iter().position(|word| word.is("FIELDS"))?;
            with_one_expiry(&args[..2], &args[2..fields], &args[fields..], LATEST_FOR_FIELD)
        }
        _ => None,
    }
}

/// Redis 8.8 takes `NX` or `XX` after a comparison. Only a `SET` that was carried out is logged.
fn without_conditions(args: Args) -> Option<Words> {
    let (start, mut options) = args.split_at_checked(3)?;
    let (mut words, mut has_compared) = (start.to_vec(), false);
    while let Some(option) = options.split_off_first() {
        match &*Keyword::new(option) {
            b"IFEQ" | b"IFNE" | b"IFDEQ" | b"IFDNE" => has_compared = options.split_off_first().is_some(),
            b"NX" | b"XX" => {}
            _ => words.push(option),
        }
    }
    has_compared.then(|| owned(&words))
}

fn owned(words: Args) -> Words {
    words.iter().map(|word| word.to_vec()).collect()
}

/// Of a repeated expiry the last counts, which is logged as `PXAT`, with the earlier ones or pieces of them before it.
fn with_one_expiry(start: Args, options: Args, end: Args, latest: i64) -> Option<Words> {
    let last = options.iter().rposition(|word| word.is("PXAT") || word.is("KEEPTTL"))?;
    let is_harmless = |word: &&[u8]| {
        let word = Keyword::new(word);
        matches!(&*word, b"NX" | b"XX" | b"FNX" | b"FXX" | b"KEEPTTL") || TimeForm::of_keyword(&word).is_some()
    };
    let follows_time = |index: usize| index > 0 && TimeForm::of_keyword(&Keyword::new(options[index - 1])).is_some();
    // An option that Ruddle does not know must not be dropped with them.
    if !options.iter().enumerate().all(|(index, word)| is_harmless(word) || follows_time(index)) {
        return None;
    }
    // The conditions were met, or the command would not have been logged.
    let mut expiry = vec![options[last].to_vec()];
    if options[last].is("PXAT") {
        expiry.push(parse_i64(options.get(last + 1)?)?.min(latest).to_string().into());
    }
    Some([owned(start), expiry, owned(end)].concat())
}
