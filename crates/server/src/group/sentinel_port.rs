//! `group-sentinel-port`: a second engine with listeners of its own.

use std::sync::Arc;

use ruddle_admin::Admin;
use ruddle_config::Settings;
use ruddle_engine::{Engine, Host, Mode, Plugins, Stop};
use ruddle_group::sentinel_port::SentinelPort;
use tokio::runtime::Handle;

use crate::listen::Listeners;
use crate::node::{Node, SENTINEL_PORT_COMMANDS};
use crate::{StartError, upkeep};

/// It closes when dropped.
pub struct OpenPort {
    _listeners: Listeners,
    _services: (Arc<SentinelPort>, Arc<Admin>),
}

/// The port ends with the server.
struct PortHost(Arc<Engine>);

impl Host for PortHost {
    fn stop(&self, reason: Stop) {
        self.0.stop(reason);
    }
}

/// The caller is inside the runtime.
pub fn open(node: &Node) -> Result<Option<OpenPort>, StartError> {
    let server = node.engine.settings.load();
    if server.group_sentinel_port == 0 {
        return Ok(None);
    }
    // Its clients reach the leader at the address that it names, so it takes TLS exactly if that does.
    let is_tls = server.tls_replication && server.tls_port != 0;
    let (port, tls_port) = if is_tls { (0, server.group_sentinel_port) } else { (server.group_sentinel_port, 0) };
    let defaults = Settings::default();
    let settings = Settings {
        port,
        tls_port,
        unixsocket: None,
        http_port: 0,
        requirepass: Vec::new(),
        renamed_commands: defaults.renamed_commands,
        databases: 1,
        ..Settings::clone(&server)
    };
    let host = Box::new(PortHost(Arc::clone(&node.engine)));
    let engine = Engine::new(Mode::Sentinel, &SENTINEL_PORT_COMMANDS, settings, host, crate::runtime::run_blocking);
    let engine = Arc::new(engine.map_err(StartError::Access)?);
    let (service, admin) = (SentinelPort::new(Arc::clone(&node.group)), Arc::new(Admin::new(None)));
    let mut plugins = Plugins::default();
    plugins.add_service(&admin);
    plugins.add_service(&service);
    engine.plug_in(plugins);
    service.follow_passwords(&engine);
    let mut listeners = Listeners::new(Handle::current());
    listeners.start(&engine, None)?;
    upkeep::spawn_vital(&engine, "upkeep of the sentinel port", upkeep::tick(Arc::clone(&engine)));
    upkeep::spawn_vital(&engine, "sentinel port", Arc::clone(&service).announce(Arc::clone(&engine)));
    Ok(Some(OpenPort { _listeners: listeners, _services: (service, admin) }))
}
