//! Cluster mode inside one node: which keys it serves, and what it tells clients about the others.
//!
//! The rows exist on every server. [`Cluster`] exists only in cluster mode, and [`Migrations`] wherever there is data.

mod admin;
mod conf_file;
mod duties;
mod forwarding;
mod keys;
mod leaving;
mod member;
mod migrate;
mod modes;
mod picture;
mod refusal;
mod report;
mod router;
mod routes;
mod settings;
mod slot_waiters;
mod usage;
mod views;

use std::sync::{Arc, OnceLock};

use ruddle_config::SetError;
use ruddle_durability::Durability;
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::{Report, Section};
use ruddle_engine::table::Group;
use ruddle_engine::{Family, Mode, Plugins, Service};
use ruddle_replication::{ClusterNode, Replication};
use ruddle_resp::Slot;

pub use admin::debug;
pub use member::Member;
use member::Membership;
pub use migrate::Migrations;
pub use picture::{ClusterView, NodeState, NodeView, ShardView};
use routes::Routing;
pub use routes::{Endpoint, NodeIndex, Routes};

const DISABLED: Error = Error::new("ERR This instance has cluster support disabled");

pub struct Cluster {
    engine: Arc<Engine>,
    durability: Arc<Durability>,
    replication: Arc<Replication>,
    routing: Arc<Routing>,
    /// Set by [`Self::join`].
    membership: OnceLock<Membership>,
}

impl Cluster {
    /// It serves no slot until it has [joined](Self::join).
    pub fn new(engine: Arc<Engine>, durability: Arc<Durability>, replication: Arc<Replication>) -> Arc<Self> {
        Arc::new(Self { engine, durability, replication, routing: Arc::default(), membership: OnceLock::new() })
    }

    pub fn plug_into(self: &Arc<Self>, plugins: &mut Plugins) {
        plugins.add_service(self);
        plugins.router = Some(Arc::clone(&self.routing) as _);
        self.replication.set_cluster(Arc::downgrade(self) as _);
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }
}

impl Service for Cluster {
    fn report(&self, section: Section, report: &mut Report) {
        self.report_section(section, report);
    }

    fn reset_stats(&self) {
        for slot in Slot::all() {
            self.routing.usage.reset(slot);
        }
        if let Some(mut member) = self.lock_if_joined() {
            member.reset_traffic();
        }
    }

    fn apply_settings(&self, cx: &mut ServerContext) -> std::result::Result<(), SetError> {
        // `CONFIG SET` holds the global lock if it names a setting of the cluster. Other changes can wait for the bus.
        if cx.db.holds_global_lock() {
            self.do_duties(cx);
        }
        Ok(())
    }
}

impl ClusterNode for Cluster {
    fn guards_data(&self) -> bool {
        self.lock_if_joined().is_some_and(|member| member.guards_data())
    }

    fn withholds_data(&self) -> bool {
        self.routing.load().withholds_data
    }

    fn copy_slot_change(&self, args: Args) {
        admin::copy_slot_change(self, args);
    }

    /// Squares the node's slots with the keys that it has loaded.
    fn adopt_loaded_keys(&self, cx: &mut ServerContext) {
        let occupied = Slot::all().filter(|&slot| cx.db.slot_len(slot) > 0).collect();
        self.lock().adopt_keys(&occupied);
        self.do_duties(cx);
    }
}

pub fn family() -> Family {
    let mut subcommands = keys::subcommands();
    subcommands.extend(admin::subcommands());
    subcommands.extend(views::subcommands());
    subcommands.push(Row::help("cluster|help", "5.0.0"));
    subcommands.sort_by_key(Row::name);
    let subcommands = in_cluster_mode(subcommands);

    let mut rows = modes::rows();
    rows.push(Row::container("cluster", subcommands).flagged(PORTABLE).doc(
        "3.0.0",
        "",
        "Inspects and changes the cluster.",
    ));
    vec![(Group::GENERIC, vec![migrate::row()]), (Group::new("cluster", Acl::empty()), rows)]
}

fn in_cluster_mode(rows: Vec<Row>) -> Vec<Row> {
    rows.into_iter().map(|row| row.requires(require_cluster_mode)).collect()
}

pub(crate) fn require_cluster_mode(cx: &ServerContext) -> Result {
    if cx.engine.mode == Mode::Cluster { Ok(()) } else { Err(DISABLED) }
}

/// The error for a request that the state machine has turned down.
fn refused(refusal: ruddle_topology::cluster::Refusal) -> Error {
    Error::text(format!("ERR {refusal}"))
}
