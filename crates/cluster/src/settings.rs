//! The server's settings, as the cluster's state machine takes them.

use ruddle_config::Settings;
use ruddle_topology::cluster::{self, Address};

pub fn bus_port(settings: &Settings) -> Result<u16, String> {
    let (name, port) = if settings.tls_cluster { ("tls-port", settings.tls_port) } else { ("port", settings.port) };
    match (settings.cluster_port, port) {
        (_, 0) if settings.tls_cluster => Err("tls-cluster needs a tls-port".into()),
        (_, 0) => Err("a node of a cluster needs a port, or else tls-cluster and a tls-port".into()),
        (0, port) => port.checked_add(Address::BUS_OFFSET).ok_or_else(|| {
            format!("{name} {port} leaves no room for the cluster bus 10000 above it: lower it, or set cluster-port")
        }),
        (bus_port, _) => Ok(bus_port),
    }
}

pub fn machine_settings(settings: &Settings, bus_port: u16) -> cluster::Settings {
    let announced = |port, own| if port == 0 { own } else { port };
    let factor = settings.cluster_replica_validity_factor;
    // An idle primary is heard only once in a ping period.
    let idle_ms = settings.repl_ping_replica_period.saturating_mul(1000);
    let max_data_age_ms = settings.cluster_node_timeout.saturating_mul(factor).saturating_add(idle_ms);
    cluster::Settings {
        address: Address {
            host: settings.cluster_announce_ip.clone(),
            port: announced(settings.cluster_announce_port, settings.port),
            tls_port: announced(settings.cluster_announce_tls_port, settings.tls_port),
            bus_port: announced(settings.cluster_announce_bus_port, bus_port),
        },
        hostname: settings.cluster_announce_hostname.clone(),
        name: settings.cluster_announce_human_nodename.clone(),
        tls: settings.tls_cluster,
        node_timeout_ms: settings.cluster_node_timeout,
        ping_interval_ms: settings.cluster_ping_interval,
        require_full_coverage: settings.cluster_require_full_coverage,
        no_failover: settings.cluster_replica_no_failover,
        max_data_age_ms: (factor != 0).then_some(max_data_age_ms),
        allow_replica_migration: settings.cluster_allow_replica_migration,
        migration_barrier: settings.cluster_migration_barrier,
        manual_failover_timeout_ms: settings.cluster_manual_failover_timeout,
        ban_ms: settings.cluster_blacklist_ttl.saturating_mul(1000),
        link_buffer_limit: settings.cluster_link_sendbuf_limit,
    }
}
