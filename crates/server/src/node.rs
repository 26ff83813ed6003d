//! Putting the engine, the families of commands and the services together. Nothing here has a socket or a thread.

use std::sync::{Arc, LazyLock};

use ruddle_admin::viewer::Surveys;
use ruddle_admin::{Admin, HotKeys};
use ruddle_cluster::{Cluster, Migrations};
use ruddle_config::{ConfigFile, Settings};
use ruddle_durability::Durability;
use ruddle_engine::{Commands, Engine, Family, Host, Mode, Plugins, TypeFamily};
use ruddle_group::Group;
use ruddle_keyspace::RunBlocking;
use ruddle_persist::storage::Storage;
use ruddle_recipes::Recipes;
use ruddle_replication::Replication;
use ruddle_scripting::Scripting;
use ruddle_search::Search;
use ruddle_types::{Registration, Registry};

/// The crates that add types of data, with their commands.
const TYPE_FAMILIES: &[TypeFamily] = &[
    ruddle_arrays::FAMILY,
    ruddle_json::FAMILY,
    ruddle_queries::FAMILY,
    ruddle_sketches::FAMILY,
    ruddle_timeseries::FAMILY,
    ruddle_vectors::FAMILY,
];

/// The types that are defined outside `ruddle_types`.
pub fn extensions() -> Registry {
    static ALL: LazyLock<Vec<Registration>> =
        LazyLock::new(|| TYPE_FAMILIES.iter().flat_map(|family| family.types).copied().collect());
    Registry::new(&ALL)
}

fn families() -> Vec<Family> {
    let mut families = vec![ruddle_commands::family()];
    families.extend(TYPE_FAMILIES.iter().map(|family| (family.rows)()));
    families.extend([
        ruddle_search::family(),
        ruddle_recipes::family(),
        ruddle_engine::commands::family(),
        ruddle_scripting::family(),
        ruddle_durability::family(),
        ruddle_replication::family(),
        ruddle_admin::family(),
        ruddle_cluster::family(),
        ruddle_group::family(),
    ]);
    families
}

/// The commands of a server that holds data.
pub static COMMANDS: LazyLock<Commands> = LazyLock::new(|| Commands::new(families(), extensions()));

pub static SENTINEL_COMMANDS: LazyLock<Commands> =
    LazyLock::new(|| Commands::new(ruddle_sentinel::family(families()), Registry::EMPTY));

/// Those of `group-sentinel-port`.
pub static SENTINEL_PORT_COMMANDS: LazyLock<Commands> =
    LazyLock::new(|| Commands::new(ruddle_group::sentinel_port::family(families()), Registry::EMPTY));

/// What a node is given besides its settings.
pub struct Surroundings {
    pub host: Box<dyn Host>,
    pub run_blocking: RunBlocking,
    pub storage: Arc<dyn Storage>,
    pub config_file: Option<Arc<ConfigFile>>,
}

/// A server that holds data. It owns the services, so it must outlive whatever runs commands on its engine.
pub struct Node {
    pub engine: Arc<Engine>,
    pub durability: Arc<Durability>,
    pub replication: Arc<Replication>,
    pub cluster: Option<Arc<Cluster>>,
    pub group: Arc<Group>,
    pub recipes: Arc<Recipes>,
    _migrations: Arc<Migrations>,
    _admin: Arc<Admin>,
    _surveys: Arc<Surveys>,
    _cursors: Arc<ruddle_queries::Cursors>,
}

impl Node {
    /// It fails on users or renamed commands that make no sense.
    pub fn new(settings: Settings, surroundings: Surroundings) -> Result<Self, String> {
        let Surroundings { host, run_blocking, storage, config_file } = surroundings;
        let mode = if settings.cluster_enabled { Mode::Cluster } else { Mode::Standalone };
        let engine = Arc::new(Engine::new(mode, &COMMANDS, settings, host, run_blocking)?);
        ruddle_admin::load_users(&engine)?;

        let (admin, scripting) = (Arc::new(Admin::new(config_file)), Arc::new(Scripting::new(&engine.settings.load())));
        let (recipes, migrations) = (Recipes::new(Arc::clone(&storage)), Arc::new(Migrations::default()));
        let durability = Durability::new(Arc::clone(&engine), Arc::clone(&scripting), storage);
        let replication = Replication::new(Arc::clone(&engine), Arc::clone(&durability));
        let cluster = (mode == Mode::Cluster)
            .then(|| Cluster::new(Arc::clone(&engine), Arc::clone(&durability), Arc::clone(&replication)));
        let group = Group::new(Arc::clone(&engine), Arc::clone(&durability), Arc::clone(&replication));

        // New settings reach the services in this order.
        let mut plugins = Plugins::default();
        plugins.add_service(&admin);
        let surveys = Arc::new(Surveys::default());
        plugins.add_service(&surveys);
        HotKeys::plug_into(&mut plugins);
        plugins.add_service(&scripting);
        recipes.plug_into(&mut plugins);
        Search::new(&engine).plug_into(&mut plugins);
        let cursors = ruddle_queries::plug_into(&mut plugins);
        migrations.plug_into(&mut plugins);
        if let Some(cluster) = &cluster {
            cluster.plug_into(&mut plugins);
        }
        replication.plug_into(&mut plugins);
        durability.plug_into(&mut plugins);
        group.plug_into(&mut plugins);
        engine.plug_in(plugins);
        Ok(Self {
            engine,
            durability,
            replication,
            cluster,
            group,
            recipes,
            _migrations: migrations,
            _admin: admin,
            _surveys: surveys,
            _cursors: cursors,
        })
    }
}
