//! Which replica may take the primary's place, and whether a primary that has restarted has to give it up.
//!
//! Promoting a server empties all others of what it lacks. So a candidate must have the group's data, which its `INFO`
//! shows by the name of its history. The group remembers the names under which its replicas have synced.

use std::cmp::Reverse;

use super::Ms;
use super::context::Context;
use super::group::{Group, PRIMARY};
use super::info::{Data, Role};
use super::server::Server;

/// Older names of the group's history are forgotten.
const MOST_HISTORIES: usize = 32;

/// How long after its restart a primary can be found to have lost data. Later, its own writes count for more.
const SUSPICION: Ms = 60_000;

/// A restart of the primary that this sentinel has noticed.
pub struct Restart {
    pub at: Ms,
    /// What it said once it had loaded its files.
    pub loaded: Option<Data>,
}

impl Group {
    /// Takes note of what the `INFO` that has just come says of a server's data.
    pub(super) fn note_data(&mut self, cx: &mut Context, at: usize, has_replicas: bool) {
        let (primary, server) = (self.primary(), &self.servers[at]);
        let is_linked = server.role == Role::Replica && server.following.link_is_up;
        let is_primary = at == PRIMARY && server.role == Role::Primary;
        let is_in_step = is_linked && server.follows(cx, &primary.address) == Some(true);
        let is_elsewhere = is_linked && self.servers.iter().all(|it| server.follows(cx, &it.address) == Some(false));
        // What a primary has after a restart is the group's data only once a replica has taken it.
        let is_vouched_for = is_in_step || is_primary && self.restart.is_none();
        if let Some(history) = server.data.history.clone().filter(|_| is_vouched_for && (is_linked || has_replicas))
            && !self.histories.contains(&history)
        {
            self.histories.truncate(MOST_HISTORIES - 1);
            self.histories.push_front(history);
        }
        let server = &mut self.servers[at];
        server.was_in_step = is_vouched_for || server.was_in_step && server.data.keys > 0 && !is_elsewhere;
        if let Some(restart) = self.restart.as_mut().filter(|_| at == PRIMARY && !server.data.is_loading) {
            if restart.loaded.is_none() {
                (restart.at, restart.loaded) = (cx.now, Some(server.data.clone()));
                self.servers[1..].iter_mut().for_each(|replica| replica.ask_info(cx, &self.options));
            }
            self.restart.take_if(|restart| cx.since(restart.at) > SUSPICION);
        }
    }

    /// Whether the primary has come back from a restart without writes that a replica has.
    pub(super) fn has_primary_lost_data(&self, cx: &mut Context) -> bool {
        let is_better = |replica: &Server| {
            let is_fit = replica.following.priority > 0 && self.is_reachable(cx, replica) && self.has_synced(replica);
            is_fit && self.outlasts_primary(replica) && replica.follows(cx, &self.primary().address) == Some(true)
        };
        self.primary().is_fenced || self.restart.is_some() && self.servers[1..].iter().any(is_better)
    }

    /// Whether a replica has writes that the primary has lost in a restart.
    fn outlasts_primary(&self, replica: &Server) -> bool {
        // Two Ruddle servers settle that between them, and know which part of the stream is writes.
        if let (Some(holds), Some(_)) = (replica.data.primary_lost_data, self.primary().data.start_offset) {
            return holds;
        }
        let Some(Restart { at, loaded: Some(loaded) }) = &self.restart else { return false };
        let (data, is_cut_off) = (&replica.data, replica.info_as_of >= *at && !replica.following.link_is_up);
        let has_more = match loaded.start_offset.unwrap_or(loaded.fork_offset) {
            _ if loaded.keys == 0 && data.keys > 0 => true,
            // The replica's offset counts pings and hellos, which no AOF holds. Keys that expire prove nothing.
            _ if loaded.has_aof => data.lasting_keys > loaded.lasting_keys,
            Some(offset) => data.offset > offset,
            None => loaded.keys > 0,
        };
        is_cut_off && has_more && data.history != self.primary().data.history
    }

    fn knows_history_of(&self, server: &Server) -> bool {
        [&server.data.history, &server.data.earlier_history].into_iter().flatten().any(|it| self.histories.contains(it))
    }

    /// Whether a server has the group's data, however far behind it is.
    fn has_synced(&self, server: &Server) -> bool {
        let Server { data, following, .. } = server;
        let is_linked = server.role == Role::Replica && following.link_is_up;
        // Redis reports 0 or 1 before its first sync, and after it has emptied itself for one that failed.
        let has_offset = if server.role == Role::Replica { following.offset } else { data.offset } > 1;
        if data.is_loading || !is_linked && !has_offset && data.keys == 0 {
            false
        } else if server.was_in_step || self.knows_history_of(server) || data.primary_lost_data == Some(true) {
            true
        } else {
            // A sentinel that has just started has only the server's own word.
            self.histories.is_empty() && has_offset && (following.link_down_for >= 0 || data.keys > 0)
        }
    }

    /// What it said before its connection broke may be of data that a restart has taken.
    fn is_reachable(&self, cx: &Context, replica: &Server) -> bool {
        let is_heard = replica.is_connected() && replica.is_info_current;
        is_heard && !replica.is_down && cx.since(replica.link.served_at) <= cx.periods.ping * 5
    }

    /// Of the replicas that are fit: the lowest priority, then the most data, then the lowest run id. Before all that
    /// goes the certainty that it has the data.
    pub(super) fn best_replica(&self, cx: &mut Context) -> Option<usize> {
        let has_lost_data = self.has_primary_lost_data(cx);
        let (primary, periods) = (self.primary(), &cx.periods);
        let most_info_age = if primary.is_down { periods.ping * 5 } else { periods.info * 3 };
        // The silence may be much older than the verdict, which waits for the end of a TILT.
        let failed_at = primary.link.silent_since.map_or(primary.down_at, |since| since.min(primary.down_at));
        let most_link_down = match primary.role {
            Role::Primary => self.options.down_after * 10 + if primary.is_down { cx.since(failed_at) } else { 0 },
            // Servers that follow each other in a ring have no link up, and only a promotion ends that.
            Role::Replica => Ms::MAX,
        };
        let ranked = self.replicas().filter_map(|(at, replica)| {
            let Server { following, run_id, .. } = replica;
            let has_more = has_lost_data && self.outlasts_primary(replica);
            let is_stale = following.link_down_for > most_link_down;
            let is_known = self.is_reachable(cx, replica) && cx.since(replica.info_at) <= most_info_age;
            let has_copied_loss = has_lost_data && replica.data.history == primary.data.history;
            let is_fit = following.priority > 0 && self.has_synced(replica) && (has_more || !is_stale);
            let doubts = (!has_more, is_stale, !self.knows_history_of(replica));
            let rank = (doubts, following.priority, Reverse(following.offset), run_id.is_none(), run_id);
            (is_known && is_fit && !has_copied_loss).then_some((rank, at))
        });
        ranked.min().map(|(_, at)| at)
    }

    /// Whether the primary has been made a replica, and could have its role back if no replica is fit for it.
    pub(super) fn can_reinstate_primary(&self) -> bool {
        let primary = self.primary();
        let is_heard = |server: &Server| server.is_connected() && server.is_info_current;
        let is_fit = primary.following.priority > 0 && (primary.following.link_is_up || self.has_synced(primary));
        // Servers that have all restarted empty, as replicas of each other, have nothing to lose and no other way out.
        let is_all_empty = self.servers.iter().all(|it| is_heard(it) && !it.data.is_loading && it.data.keys == 0);
        is_heard(primary) && primary.role == Role::Replica && (is_fit || is_all_empty)
    }
}
