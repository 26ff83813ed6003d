//! The names of Redis's programs, which links to the binary may have.

use std::ffi::OsStr;
use std::path::Path;

use ruddle_engine::REDIS_VERSION;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A name such as `redis-server` or `valkey-check-aof`.
pub struct Link {
    name: String,
    program: &'static str,
}

impl Link {
    pub fn of(path: &OsStr) -> Option<Self> {
        let name = Path::new(path).file_name()?.to_str()?.replace("-check-dump", "-check-rdb");
        let programs = ["server", "cli", "benchmark", "sentinel", "check-aof", "check-rdb"];
        let program = programs.into_iter().find(|program| name.ends_with(&format!("-{program}")))?;
        Some(Self { name, program })
    }

    /// The argument that selects the same program under the binary's own name.
    pub fn tool(&self) -> Option<&'static str> {
        (self.program != "server").then_some(self.program)
    }

    /// In the shape that Redis's program gives it. Launchers take the first number, or a word by its place.
    pub fn version(&self) -> Option<String> {
        let Self { name, program } = self;
        let build = format!("sha=00000000:0 malloc=mimalloc bits={} build=Ruddle-{VERSION}", usize::BITS);
        (!name.starts_with("ruddle")).then(|| match *program {
            "server" | "sentinel" => format!("Redis server v={REDIS_VERSION} {build}"),
            "cli" | "benchmark" => format!("{name} {REDIS_VERSION} (Ruddle {VERSION})"),
            _ => format!("{name} v={REDIS_VERSION} {build}"),
        })
    }
}

/// Some launchers of test servers look for `v=`, and choose their features by it.
pub fn own_version() -> String {
    format!("Ruddle {VERSION}, compatible with Redis server v={REDIS_VERSION}")
}
