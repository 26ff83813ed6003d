//! `XCLAIM` and `XAUTOCLAIM`.

use ruddle_engine::args::Keyword;
use ruddle_engine::prelude::*;
use ruddle_resp::Reply;
use ruddle_types::stream::{Record, StreamId};
use ruddle_types::{Stream, UnixMs};

use super::consumer::{Delivery, Recipient};
use super::find_group;
use super::id::{self, Ids};
use super::range::{write_each, write_record};

/// How many pending entries `XAUTOCLAIM` looks at for each that it may return.
const ATTEMPTS_PER_CLAIM: usize = 10;

/// Redis's limit on the `COUNT` of `XAUTOCLAIM`.
const LARGEST_COUNT: usize = i64::MAX as usize / 16;

struct Claim {
    min_idle_ms: i64,
    delivered: UnixMs,
    /// The count of deliveries to set, in place of adding one.
    deliveries: Option<u64>,
    force: bool,
    just_id: bool,
}

impl Claim {
    fn new(min_idle_ms: i64, now: UnixMs) -> Self {
        Self { min_idle_ms, delivered: now, deliveries: None, force: false, just_id: false }
    }

    /// Takes an entry that exists, if the rules allow. Returns whether they did.
    fn take(&self, delivery: &mut Delivery, id: StreamId) -> bool {
        let (before, after) = match delivery.group.pending(id) {
            Some(old) if old.is_claimable(self.min_idle_ms, delivery.now) => (old.deliveries, old.next_delivery()),
            None if self.force => (1, 2),
            _ => return false,
        };
        delivery.assign(id, self.delivered, self.deliveries.unwrap_or(if self.just_id { before } else { after }));
        true
    }

    fn write(&self, reply: &mut Reply, record: Record) {
        if self.just_id { reply.bulk(record.id.text()) } else { write_record(reply, record) }
    }

    /// Reads the options of `XCLAIM`, and returns its `LASTID`.
    fn read_options(&mut self, mut options: Options, now: UnixMs) -> Result<StreamId> {
        // A time before 1970 or in the future is taken for a client's wrong clock.
        let plausible = |ms: i64| if (0..=now.0).contains(&ms) { UnixMs(ms) } else { now };
        let mut last_id = StreamId::MIN;
        while let Some(&word) = options.0.split_off_first() {
            let keyword = Keyword::new(word);
            let has_value = !options.0.is_empty();
            let mut integer = || {
                let invalid = |_| Error::quoting("ERR Invalid ", &keyword, " option argument for XCLAIM");
                options.value()?.integer().map_err(invalid)
            };
            match &*keyword {
                b"FORCE" => self.force = true,
                b"JUSTID" => self.just_id = true,
                b"IDLE" if has_value => self.delivered = plausible(now.0.saturating_sub(integer()?)),
                b"TIME" if has_value => self.delivered = plausible(integer()?),
                b"RETRYCOUNT" if has_value => self.deliveries = u64::try_from(integer()?).ok(),
                b"LASTID" if has_value => last_id = id::one(options.value()?)?,
                _ => return Err(Error::quoting("ERR Unrecognized XCLAIM option '", word, "'")),
            }
        }
        Ok(last_id)
    }
}

pub fn xclaim(cx: &mut Context, args: Args) -> Result {
    let (recipient, now) = (Recipient { key: args[1], group: args[2], consumer: args[3] }, cx.db.now());
    find_group(cx.db.read::<Stream>(recipient.key)?, recipient.key, recipient.group, "")?;
    let mut claim = Claim::new(args[4].integer_or(Error::new("ERR Invalid min-idle-time argument for XCLAIM"))?, now);
    let ids: Ids = args[5..].iter().map_while(|text| id::one(text).ok()).collect();
    let last_id = claim.read_options(Options(&args[5 + ids.len()..]), now)?;
    recipient.deliver(cx, |delivery| {
        delivery.group.last_delivered = delivery.group.last_delivered.max(last_id);
        let mut claimed = Vec::new();
        for id in ids {
            match delivery.entries.get(id) {
                Some(record) => {
                    if claim.take(delivery, id) {
                        claimed.push(record);
                    }
                }
                None => delivery.drop_pending(id),
            }
        }
        write_each(delivery.reply, claimed.into_iter(), |reply, record| claim.write(reply, record));
    });
    if claim.delivered < now {
        cx.db.wake_consumers(recipient.key, recipient.group);
    }
    Ok(())
}

pub fn xautoclaim(cx: &mut Context, args: Args) -> Result {
    let min_idle_ms = args[4].integer_or(Error::new("ERR Invalid min-idle-time argument for XAUTOCLAIM"))?;
    let (mut claim, start, mut count) = (Claim::new(min_idle_ms, cx.db.now()), id::start(args[5])?, 100);
    let mut options = Options(&args[6..]);
    while let Some(keyword) = options.keyword() {
        const BAD_COUNT: Error = Error::new("ERR COUNT must be > 0");
        match &*keyword {
            b"COUNT" => count = options.value()?.at_least(1, BAD_COUNT)?,
            b"JUSTID" => claim.just_id = true,
            _ => return Err(Error::SYNTAX),
        }
        if count > LARGEST_COUNT {
            return Err(BAD_COUNT);
        }
    }
    let recipient = Recipient { key: args[1], group: args[2], consumer: args[3] };
    find_group(cx.db.read::<Stream>(recipient.key)?, recipient.key, recipient.group, "")?;
    recipient.deliver(cx, |delivery| claim_page(delivery, &claim, start, count));
    Ok(())
}

fn claim_page(delivery: &mut Delivery, claim: &Claim, start: StreamId, count: usize) {
    let (mut claimed, mut deleted, mut cursor) = (Vec::new(), Vec::new(), StreamId::MIN);
    for (attempts, (id, pending)) in delivery.group.pending_from(start).enumerate() {
        if claimed.len() + deleted.len() == count || attempts == count * ATTEMPTS_PER_CLAIM {
            cursor = id;
            break;
        }
        match delivery.entries.get(id) {
            Some(record) if pending.is_claimable(claim.min_idle_ms, delivery.now) => claimed.push(record),
            Some(_) => {}
            None => deleted.push(id),
        }
    }
    delivery.reply.array(3);
    delivery.reply.bulk(cursor.text());
    delivery.reply.array(claimed.len());
    for record in claimed {
        claim.take(delivery, record.id);
        claim.write(delivery.reply, record);
    }
    delivery.reply.bulks(deleted.iter().map(|id| id.text()));
    for id in deleted {
        delivery.drop_pending(id);
    }
}
