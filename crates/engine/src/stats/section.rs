//! The parts of the server's figures.

/// The headings of `INFO`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Server,
    Clients,
    Memory,
    Persistence,
    Threads,
    Stats,
    Replication,
    Cpu,
    Hotkeys,
    Modules,
    Commandstats,
    Errorstats,
    Latencystats,
    Cluster,
    Keyspace,
    Search,
    Sentinel,
    Group,
    /// The fields of `CLUSTER INFO`, which `INFO` does not show.
    ClusterInfo,
}
