//! Sending the keys of one `MIGRATE`.
//!
//! A value goes in the oldest format that holds all of it. A target that cannot read that is offered the others in
//! turn.

use std::time::Duration;

use ruddle_engine::{Mode, ServerContext};
use ruddle_persist::rdb::formats::write_options;
use ruddle_persist::rdb::{self, Dialect, Payload, Version, WriteOptions};
use ruddle_resp::value::encode_request;
use ruddle_types::{Entry, UnixMs};

use super::link::{Failure, Link, Migrations, Outcome, Target};

/// The target adds its own time. Where that overflows, Redis 6.2 answers `OK` and keeps nothing.
const LONGEST_TTL_MS: i64 = i64::MAX - (1 << 43);

/// Requests are sent whenever this many bytes have gathered.
const SEND_BATCH: usize = 64 << 10;

pub struct Transfer<'a> {
    pub target: Target,
    pub db: i64,
    pub timeout: Duration,
    pub replace: bool,
    /// Those that exist.
    pub keys: Vec<&'a [u8]>,
    /// Those that the target has taken.
    pub arrived: Vec<&'a [u8]>,
}

impl Transfer<'_> {
    /// It blocks the thread.
    pub fn run(&mut self, cx: &ServerContext) -> Outcome {
        if let Some(link) = cx.engine.service::<Migrations>().take(&self.target) {
            match self.use_link(cx, link) {
                Err(failure) if failure.suggests_stale_link() && self.arrived.is_empty() => {}
                outcome => return outcome,
            }
        }
        let link = Link::dial(cx, &self.target, self.timeout).map_err(|error| {
            tracing::debug!("MIGRATE cannot connect: {error}");
            // Redis learns of a refusal only when it writes, and clients know its words.
            if error.kind() == std::io::ErrorKind::ConnectionRefused {
                Failure::Writing(error)
            } else {
                Failure::Connecting
            }
        })?;
        self.use_link(cx, link)
    }

    fn use_link(&mut self, cx: &ServerContext, mut link: Link) -> Outcome {
        let outcome = link.prepare(&self.target, self.db, self.timeout).and_then(|()| self.send_keys(cx, &mut link));
        if matches!(outcome, Ok(()) | Err(Failure::Refused(_))) {
            cx.engine.service::<Migrations>().keep(self.target.clone(), link);
        }
        outcome
    }

    fn send_keys(&mut self, cx: &ServerContext, link: &mut Link) -> Outcome {
        let mut left: Vec<_> =
            self.keys.iter().map(|&key| Offer { key, versions: Vec::new(), refusal: None }).collect();
        for options in formats(write_options(&cx.settings)) {
            for index in self.offer(cx, link, &mut left, options)? {
                match link.expect_ok() {
                    Ok(()) => {
                        left[index].refusal = None;
                        self.arrived.push(left[index].key);
                    }
                    Err(Failure::Refused(error)) => left[index].refusal = Some(error),
                    broken => return broken,
                }
            }
            left.retain(|offer| offer.refusal.is_some());
        }
        left.into_iter().find_map(|offer| offer.refusal).map_or(Ok(()), |error| Err(Failure::Refused(error)))
    }

    /// Sends the keys for which this format is worth a try, and returns their indexes.
    fn offer(
        &self,
        cx: &ServerContext,
        link: &mut Link,
        offers: &mut [Offer],
        options: WriteOptions,
    ) -> Outcome<Vec<usize>> {
        let restore: &[u8] = if cx.engine.mode == Mode::Cluster { b"RESTORE-ASKING" } else { b"RESTORE" };
        let (mut requests, mut sent) = (Vec::new(), Vec::new());
        for (index, offer) in offers.iter_mut().enumerate().filter(|(_, offer)| offer.may_try_another_format()) {
            let entry = cx.db.peek::<Entry>(offer.key).ok().flatten().expect("the key was found under this lock");
            let payload = rdb::dump(entry, options);
            let version = Payload::without_checksum(&payload).expect("Ruddle reads what it writes").version();
            // A common version in Valkey's dialect may leave out what a later Redis would still take.
            let is_premature = offer.refusal.is_some() && version.dialect() != options.dialect;
            if is_premature || offer.versions.contains(&version) {
                continue;
            }
            offer.versions.push(version);
            let left = |deadline: UnixMs| (deadline.0 - cx.db.now_for(entry).0).clamp(1, LONGEST_TTL_MS);
            let ttl = entry.deadline().map_or(0, left).to_string();
            let request = [restore, offer.key, ttl.as_bytes(), &payload, b"REPLACE"];
            encode_request(&request[..4 + usize::from(self.replace)], &mut requests);
            sent.push(index);
            if requests.len() >= SEND_BATCH {
                link.send(&mut requests)?;
            }
        }
        if !requests.is_empty() {
            link.send(&mut requests)?;
        }
        Ok(sent)
    }
}

/// A key on its way to the target.
struct Offer<'a> {
    key: &'a [u8],
    /// Those in which it has been sent.
    versions: Vec<Version>,
    refusal: Option<Vec<u8>>,
}

impl Offer<'_> {
    fn may_try_another_format(&self) -> bool {
        let is_about_format = |error: &Vec<u8>| error.starts_with(b"ERR DUMP payload version");
        self.refusal.as_ref().is_none_or(is_about_format) && !self.versions.contains(&Version::REDIS_6_2)
    }
}

/// The configured format, and then all formats, beginning with the one that leaves out least.
fn formats(configured: WriteOptions) -> impl Iterator<Item = WriteOptions> {
    let latest = WriteOptions { compress: configured.compress, ..WriteOptions::default() };
    let older = [Version::REDIS_8_6, Version::COMMON, Version::REDIS_7_0, Version::REDIS_6_2];
    let newer = [configured, latest, WriteOptions { dialect: Dialect::Valkey, ..latest }];
    newer.into_iter().chain(older.map(|newest| latest.for_older_redis(newest)))
}
