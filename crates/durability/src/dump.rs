//! `DUMP` and `RESTORE`.

use ruddle_engine::args::{TimeForm, invalid_expire_time};
use ruddle_engine::server_prelude::*;
use ruddle_persist::rdb::{self, Limits, Payload, ReadOptions, Usage, Version, WriteOptions, formats};
use ruddle_types::{Entry, Kind, Registry};

use crate::usage::access_bits;

const RESTORED: Event = Event::generic("restore");

const UNKNOWN_PAYLOAD: Error = Error::of(ErrorKind::NotUnderstood, "ERR DUMP payload version or checksum are wrong");
const BAD_PAYLOAD: Error = Error::of(ErrorKind::NotUnderstood, "ERR Bad data format");

pub fn dump(cx: &mut ServerContext, args: Args) -> Result {
    match cx.db.read::<Entry>(args[1])? {
        Some(entry) => {
            cx.reply.bulk(rdb::dump(entry, WriteOptions { is_final: true, ..formats::write_options(&cx.settings) }))
        }
        None => cx.reply.null(),
    }
    Ok(())
}

struct RestoreOptions {
    replace: bool,
    time_form: TimeForm,
    usage: Option<Usage>,
}

impl RestoreOptions {
    fn parse(mut options: Options) -> Result<Self> {
        let mut parsed = Self { replace: false, time_form: TimeForm::Milliseconds, usage: None };
        while let Some(keyword) = options.keyword() {
            match (&*keyword, parsed.usage) {
                (b"REPLACE", _) => parsed.replace = true,
                (b"ABSTTL", _) => parsed.time_form = TimeForm::UnixMilliseconds,
                (b"IDLETIME", None | Some(Usage::IdleSeconds(_))) => {
                    let seconds = options.value()?.integer()?.try_into();
                    let seconds = seconds.map_err(|_| Error::new("ERR Invalid IDLETIME value, must be >= 0"))?;
                    parsed.usage = Some(Usage::IdleSeconds(seconds));
                }
                (b"FREQ", None | Some(Usage::Frequency(_))) => {
                    let frequency = options.value()?.integer()?.try_into();
                    let frequency =
                        frequency.map_err(|_| Error::new("ERR Invalid FREQ value, must be >= 0 and <= 255"))?;
                    parsed.usage = Some(Usage::Frequency(frequency));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(parsed)
    }
}

pub fn restore(cx: &mut ServerContext, args: Args) -> Result {
    let (key, options) = (args[1], RestoreOptions::parse(Options(&args[4..]))?);
    if cx.db.exists(key) && !options.replace {
        return Err(Error::new("BUSYKEY Target key name already exists."));
    }
    let deadline = match args[2].integer()? {
        ..0 => return Err(Error::new("ERR Invalid TTL value, must be >= 0")),
        0 => None,
        amount => Some(options.time_form.deadline(amount, cx.db.now()).ok_or_else(|| invalid_expire_time(args[0]))?),
    };
    let payload = Payload::verify(args[3]).ok_or(UNKNOWN_PAYLOAD)?;
    let ReadOptions { limits, extensions, .. } = formats::read_options(&cx.settings, cx.engine.keyspace.extensions());
    let mut entry = payload.entry(key, &limits, extensions).map_err(|problem| {
        tracing::debug!("RESTORE refused a payload: {problem}");
        BAD_PAYLOAD
    })?;
    cx.reply.ok();
    if deadline.is_some_and(|deadline| cx.db.has_come(deadline)) {
        if cx.db.delete(key) {
            cx.db.log_as(&[b"DEL", key]);
        }
        return Ok(());
    }
    // A peer refuses a payload from a later release than its own, whatever is in it, and may misread an older stream.
    let is_portable = payload.version() <= Version::REDIS_6_2 && entry.kind() != Kind::Stream;
    let lossless = WriteOptions { compress: cx.settings.rdbcompression, ..WriteOptions::default() };
    let rewritten = (!is_portable && cx.db.is_logging()).then(|| rdb::dump(&entry, lossless));
    entry.set_deadline(deadline);
    cx.db.put(entry, RESTORED);
    if let Some(usage) = options.usage {
        cx.db.set_access(key, access_bits(usage, &cx.db));
    }
    let from_ttl = deadline.filter(|_| options.time_form == TimeForm::Milliseconds);
    if cx.db.is_logging() {
        let (mut digits, payload) = (itoa::Buffer::new(), rewritten.as_deref().unwrap_or(args[3]));
        let mut command = [&[args[0], key, args[2], payload], &args[4..]].concat();
        if let Some(deadline) = from_ttl {
            command[2] = digits.format(deadline.0).as_bytes();
            command.push(b"ABSTTL");
        }
        cx.db.log_as(&command);
    }
    if let Some(deadline) = from_ttl {
        for state in cx.engine.stored_states() {
            state.restored(cx, key, deadline);
        }
    }
    Ok(())
}

/// A replica that cannot read the payload gets the value as its snapshot would have had it.
pub fn for_peer(args: Args, replica: Identity, extensions: Registry) -> Verdict {
    let Some(payload) = Payload::without_checksum(args[3]) else { return Verdict::Refuse };
    if let Some(framing) = payload.framing() {
        let format = extensions.formats().find(|format| format.framing == framing);
        if !format.is_some_and(|format| replica.is_among(format.loaded_by.peers())) {
            return Verdict::Refuse;
        }
    }
    if formats::reads(replica, payload.version()) {
        return Verdict::Send;
    }
    let Ok(entry) = payload.entry(args[1], &Limits::default(), extensions) else { return Verdict::Refuse };
    // Unpadded, a disputed size claims the latest version, and so is refused below.
    let mut options = formats::options_for(replica, true);
    options.pads_listpacks &= formats::knows_padding(replica);
    let older = rdb::dump(&entry, options);
    match Payload::without_checksum(&older) {
        Some(payload) if formats::reads(replica, payload.version()) => Verdict::SendWith(3, older),
        _ => Verdict::Refuse,
    }
}
