//! The Redis and Valkey replicas that cannot follow at present, and why.
//!
//! One that is turned away keeps its data and asks again every second, which costs little. A full sync costs much, so a
//! replica that keeps being dropped waits longer for each.

use super::{Address, Field, Figure, History, Identity, Position, Profile};

const MOST_REFUSALS: usize = 64;

/// The first drop is followed by a full sync at once. Each further one makes the wait four times as long.
const FIRST_WAIT_MS: u64 = 4000;
const LONGEST_WAIT_MS: u64 = 3_600_000;

/// `INFO` lists a replica until it has not asked for this long.
const SHOWN_MS: u64 = 60_000;

struct Refusal {
    address: Address,
    identity: Identity,
    /// Until the replica is admitted again.
    reason: Option<String>,
    asked_ms: u64,
    last_drop: Option<Disconnection>,
}

struct Disconnection {
    cause: String,
    /// The replica cannot continue from before here. It has none if it was dropped during its snapshot.
    refused_at: Option<Position>,
    time_ms: u64,
    wait_ms: u64,
}

impl Refusal {
    fn is_for(&self, profile: &Profile) -> bool {
        (&self.address.host, self.address.port, self.identity) == (&profile.host, profile.port, profile.identity())
    }
}

#[derive(Default)]
pub struct Refusals(Vec<Refusal>);

impl Refusals {
    /// Moves the replica's record to the end, so that the first is the one to forget.
    fn touch(&mut self, profile: &Profile, now_ms: u64) -> &mut Refusal {
        let known = self.0.iter().position(|refusal| refusal.is_for(profile)).map(|index| self.0.remove(index));
        let (reason, last_drop) = known.map_or((None, None), |refusal| (refusal.reason, refusal.last_drop));
        if self.0.len() == MOST_REFUSALS {
            self.0.remove(0);
        }
        let address = Address { host: profile.host.clone(), port: profile.port };
        self.0.push(Refusal { address, identity: profile.identity(), reason, asked_ms: now_ms, last_drop });
        self.0.last_mut().expect("it was just added")
    }

    fn last_drop(&self, profile: &Profile) -> Option<&Disconnection> {
        self.0.iter().find(|refusal| refusal.is_for(profile))?.last_drop.as_ref()
    }

    /// The replica's link has been ended before something that it cannot take, which ends by `refused_at`.
    pub fn note_dropped(&mut self, profile: &Profile, cause: String, refused_at: Option<Position>, now_ms: u64) {
        let refusal = self.touch(profile, now_ms);
        let recent = refusal.last_drop.take().filter(|last| now_ms < last.time_ms + 2 * LONGEST_WAIT_MS);
        let wait_ms = recent.map_or(0, |last| (4 * last.wait_ms).clamp(FIRST_WAIT_MS, LONGEST_WAIT_MS));
        refusal.reason = Some(cause.clone());
        refusal.last_drop = Some(Disconnection { cause, refused_at, time_ms: now_ms, wait_ms });
    }

    /// Whether continuing from `position` would lead the replica to the command that it was dropped for.
    pub fn bars(&self, profile: &Profile, position: Position, history: &History) -> bool {
        let refused_at = self.last_drop(profile).and_then(|last| last.refused_at);
        refused_at.is_some_and(|refused_at| {
            history.includes(refused_at) && history.includes(position) && position.offset < refused_at.offset
        })
    }

    /// Why the replica has to wait for its full sync. One that is not barred has been emptied or pointed here anew.
    pub fn wait(&self, profile: &Profile, is_barred: bool, now_ms: u64) -> Option<String> {
        let last = self.last_drop(profile).filter(|last| is_barred || last.refused_at.is_none())?;
        let (cause, seconds) = (&last.cause, last.wait_ms / 1000);
        (now_ms < last.time_ms + last.wait_ms)
            .then(|| format!("{cause}; this keeps happening so its next full sync waits {seconds} seconds"))
    }

    /// Returns whether the reason is new, and so worth a line in the log.
    pub fn note_refused(&mut self, profile: &Profile, reason: &str, now_ms: u64) -> bool {
        self.touch(profile, now_ms).reason.replace(reason.into()).as_deref() != Some(reason)
    }

    pub fn note_admitted(&mut self, profile: &Profile) {
        for refusal in &mut self.0 {
            if (&refusal.address.host, refusal.address.port) == (&profile.host, profile.port) {
                refusal.reason = None;
            }
        }
    }

    /// The fields of `INFO replication`.
    pub fn fields(&self, now_ms: u64) -> Vec<Field> {
        let recent = self.0.iter().filter(|refusal| now_ms < refusal.asked_ms + SHOWN_MS);
        let shown: Vec<_> = recent.filter_map(|refusal| Some((refusal, refusal.reason.as_ref()?))).collect();
        let mut fields = vec![Field::new("refused_replicas", shown.len())];
        for (number, (Refusal { address, identity, .. }, reason)) in shown.into_iter().enumerate() {
            let parts = vec![
                ("ip", Figure::text(&address.host)),
                ("port", address.port.into()),
                ("server", Figure::text(identity)),
                ("reason", Figure::text(reason)),
            ];
            fields.push(Field::numbered("refused_replica", number, parts));
        }
        fields
    }
}
