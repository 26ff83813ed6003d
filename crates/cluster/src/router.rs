//! Whether this node serves a request.
//!
//! Routes change only under the global lock and all shards, and a request is checked while it holds its slot's shard.
//! So the answer stays true until the request has committed, and no write lands in a slot that has left.

use std::sync::atomic::Ordering::Relaxed;

use ruddle_config::Settings;
use ruddle_engine::pubsub::Message;
use ruddle_engine::server_prelude::*;
use ruddle_engine::table::{Request, Topic};
use ruddle_engine::{CommandUsage, Router};
use ruddle_keyspace::{EntryNumber, Placement};
use ruddle_resp::Slot;
use ruddle_types::table::KeyHash;
use smallvec::SmallVec;

use crate::refusal::Refusal;
use crate::{Cluster, Routes, Routing};

/// What one command, or all those of a transaction, need of the node.
#[derive(Default)]
struct Needs<'a> {
    /// The slot of the first key or shard channel.
    slot: Option<Slot>,
    crosses_slots: bool,
    keys: SmallVec<[&'a [u8]; 16]>,
    writes: bool,
    /// Whether the client was sent here by `ASK`.
    is_asking: bool,
    reads_replicas: bool,
    moves_keys: bool,
}

impl<'a> Needs<'a> {
    /// Those of a session that has named no command yet.
    fn of_session(session: &Session) -> Self {
        let reads_replicas = session.client.activity.reads_replicas.load(Relaxed);
        Self { is_asking: session.is_asking(), reads_replicas, ..Self::default() }
    }

    fn of_request(session: &Session, spec: &Spec, args: Args<'a>) -> Self {
        let mut needs = Self::of_session(session);
        needs.add(spec, args);
        needs
    }

    fn add(&mut self, spec: &Spec, args: &[&'a [u8]]) {
        self.writes |= spec.flags.contains(WRITE);
        self.is_asking |= spec.flags.contains(ASKING);
        self.moves_keys |= spec.flags.contains(MOVES_KEYS);
        spec.for_each_key(args, |index, _| {
            self.keys.push(args[index]);
            self.add_name(args[index]);
        });
        if let Some((Topic::ShardChannel, indexes)) = spec.channels(args) {
            for channel in &args[indexes] {
                self.add_name(channel);
            }
        }
    }

    fn add_name(&mut self, name: &[u8]) {
        let slot = Slot::of(name);
        let first = *self.slot.get_or_insert(slot);
        self.crosses_slots |= slot != first;
    }

    fn is_for_channels(&self) -> bool {
        self.keys.is_empty()
    }
}

impl Router for Routing {
    fn route(&self, cx: &mut ServerContext, spec: &Spec, args: Args, hash: Option<KeyHash>) -> Result<Option<Slot>> {
        if let Some(hash) = hash {
            cx.db.lock_key(args[1], hash)?;
            let slot = Placement::slot_of(hash);
            if self.is_settled(slot) {
                return Ok(Some(slot));
            }
        }
        match cx.origin {
            Origin::Script => self.route_in_script(cx, spec, args),
            Origin::Waiter => self.route_waiter(cx, spec, args),
            _ => self.route_request(cx, spec, args),
        }
    }

    fn route_transaction(&self, cx: &mut ServerContext, requests: &[Request]) -> Result<Option<Slot>> {
        let mut needs = Needs::of_session(cx.session);
        for request in requests {
            needs.add(request.spec, &request.args());
        }
        let Some(slot) = needs.slot else { return Ok(None) };
        cx.lock_shard(slot.into())?;
        if !self.surely_serves(&needs) {
            for request in requests {
                needs.writes |= cx.declares_writes(request.spec, &request.args())?;
            }
            self.require_served(cx, &needs)?;
        }
        Ok(Some(slot))
    }

    /// It locks only if the answer depends on which keys exist.
    fn check_ahead(&self, cx: &mut ServerContext, spec: &Spec, args: Args) -> Result {
        let needs = Needs::of_request(cx.session, spec, args);
        if self.surely_serves(&needs) { Ok(()) } else { self.require_served(cx, &needs) }
    }

    fn has_every_slot(&self) -> bool {
        let routes = self.load();
        let owner = Some(routes.my_primary.unwrap_or(routes.me));
        let is_whole = routes.is_up && !routes.withholds_data && routes.migrating.is_empty();
        is_whole && routes.owners.iter().all(|&other| other == owner)
    }

    fn count_usage(&self, cx: &ServerContext, slot: Slot, usage: CommandUsage) {
        self.usage.add(slot, usage, cx.settings.cluster_slot_stats_enabled);
    }

    fn forward(&self, engine: &Engine, message: Message, after: EntryNumber) {
        engine.service::<Cluster>().forward(message, after);
    }

    /// Each pair of nodes has two links.
    fn link_count(&self, engine: &Engine) -> usize {
        engine.service::<Cluster>().link_count()
    }
}

impl Routing {
    #[inline(never)]
    fn route_request(&self, cx: &mut ServerContext, spec: &Spec, args: Args) -> Result<Option<Slot>> {
        if spec.needs_global_lock(args) && !cx.may_begin_alone(spec, args) {
            cx.db.take_global_lock()?;
        }
        let mut needs = Needs::of_request(cx.session, spec, args);
        let Some(slot) = needs.slot else { return Ok(None) };
        cx.lock_shard(slot.into())?;
        if !self.surely_serves(&needs) {
            needs.writes |= cx.declares_writes(spec, args)?;
            self.require_served(cx, &needs)?;
        }
        Ok(Some(slot))
    }

    /// The script holds the global lock or a shard, so the routes stand still.
    #[inline(never)]
    fn route_in_script(&self, cx: &mut ServerContext, spec: &Spec, args: Args) -> Result<Option<Slot>> {
        let needs = Needs::of_request(cx.session, spec, args);
        if !self.surely_serves(&needs) {
            check(cx, &self.load(), &needs).map_err(|refusal| refusal.for_script(spec.name))?;
        }
        Ok(needs.slot)
    }

    /// Checks the command of a blocked client that is about to be served. Its keys may have migrated meanwhile.
    #[inline(never)]
    fn route_waiter(&self, cx: &mut ServerContext, spec: &Spec, args: Args) -> Result<Option<Slot>> {
        // It got to wait here, so it has sent ASKING or READONLY if it had to.
        let mut needs = Needs { is_asking: true, reads_replicas: true, ..Needs::default() };
        needs.add(spec, args);
        if !self.surely_serves(&needs) {
            self.require_served(cx, &needs)?;
        }
        Ok(needs.slot)
    }

    /// Whether the answer is yes without a look at the routes or the keys.
    fn surely_serves(&self, needs: &Needs) -> bool {
        !needs.crosses_slots && needs.slot.is_none_or(|slot| self.is_settled(slot))
    }

    fn require_served(&self, cx: &mut ServerContext, needs: &Needs) -> Result {
        let mut routes = self.load();
        // The keys of a moving slot are looked at, which needs their shard. The global lock's holder locks as it looks.
        if let Some(slot) = needs.slot
            && routes.is_moving(slot)
            && !cx.db.holds_global_lock()
        {
            cx.lock_shard(slot.into())?;
            routes = self.load();
        }
        check(cx, &routes, needs).map_err(|refusal| refusal.for_client(&routes, cx.requester()))
    }
}

/// The rules, in Redis's order.
fn check(cx: &mut ServerContext, routes: &Routes, needs: &Needs) -> std::result::Result<(), Refusal> {
    let Some(slot) = needs.slot else { return Ok(()) };
    if needs.crosses_slots {
        return Err(Refusal::CrossSlot);
    }
    let owner = routes.owners[slot.index()].ok_or(Refusal::Unassigned)?;
    if routes.withholds_data && !needs.is_for_channels() {
        return Err(Refusal::Down);
    } else if !routes.is_up {
        check_while_down(&cx.settings, needs)?;
    }
    let replica_will_do = (needs.reads_replicas || needs.is_for_channels()) && !needs.writes;
    let is_here = owner == routes.me || replica_will_do && routes.my_primary == Some(owner);
    let destination = routes.migrating.get(&slot).copied().filter(|_| is_here);
    let is_importing = destination.is_none() && routes.importing.contains(&slot);
    if needs.moves_keys && (destination.is_some() || is_importing) {
        return Ok(());
    }
    let mut count_missing = || needs.keys.iter().filter(|key| !cx.db.is_live(key)).count();
    if let Some(destination) = destination {
        return match count_missing() {
            0 => Ok(()),
            all if all == needs.keys.len() => Err(Refusal::Ask(slot, destination)),
            _ => Err(Refusal::Split),
        };
    }
    if is_importing && needs.is_asking {
        let has_several_keys = needs.keys.iter().any(|key| *key != needs.keys[0]);
        return if has_several_keys && count_missing() > 0 { Err(Refusal::Split) } else { Ok(()) };
    }
    if is_here { Ok(()) } else { Err(Refusal::Moved(slot, owner)) }
}

fn check_while_down(settings: &Settings, needs: &Needs) -> std::result::Result<(), Refusal> {
    if needs.is_for_channels() {
        if settings.cluster_allow_pubsubshard_when_down { Ok(()) } else { Err(Refusal::Down) }
    } else if !settings.cluster_allow_reads_when_down {
        Err(Refusal::Down)
    } else if needs.writes {
        Err(Refusal::DownForWrites)
    } else {
        Ok(())
    }
}
