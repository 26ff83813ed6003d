//! Builds Ruddle and installs the programs it is compared with. One that cannot be had is an error.

use std::cell::OnceCell;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::reference::Reference;

pub const REDIS: Peer = Peer { name: "redis", version: "8.8.0", folder: "redis" };
pub const VALKEY: Peer = Peer { name: "valkey", version: "9.1.0", folder: "valkey" };
pub const REDIS_6_2: Peer = Peer { name: "redis", version: "6.2.6", folder: "redis-6.2" };
pub const REDIS_7_0: Peer = Peer { name: "redis", version: "7.0.12", folder: "redis-7.0" };
pub const REDIS_7_2: Peer = Peer { name: "redis", version: "7.2.11", folder: "redis-7.2" };
pub const REDIS_7_4: Peer = Peer { name: "redis", version: "7.4.7", folder: "redis-7.4" };
pub const ALL_PEERS: [Peer; 6] = [REDIS_6_2, REDIS_7_0, REDIS_7_2, REDIS_7_4, REDIS, VALKEY];
const REDIS_PY_VERSION: &str = "8.2.1";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in crates/interop")
}

pub fn peers_folder() -> PathBuf {
    repository().join(env::var_os("RUDDLE_PEERS").unwrap_or_else(|| "target/peers".into()))
}

/// The Ruddle under test, built when a check first needs it.
pub struct Programs {
    ruddle: OnceCell<PathBuf>,
    reference_config: Option<PathBuf>,
}

impl Programs {
    pub fn new(ruddle: Option<PathBuf>, reference_config: Option<PathBuf>) -> Self {
        let absolute = |path: PathBuf| path.canonicalize().unwrap_or(path);
        Self { ruddle: ruddle.map(absolute).map(OnceCell::from).unwrap_or_default(), reference_config }
    }

    pub fn reference(&self) -> Result<Reference> {
        Reference::new(self.reference_config.as_deref())
    }

    pub fn ruddle(&self) -> Result<&Path> {
        if let Some(path) = self.ruddle.get() {
            return Ok(path);
        }
        // Built in this program's own profile, the binary lands beside it.
        let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
        let mut build = Command::new(env!("CARGO"));
        build.args(["build", "--quiet", "--package", "ruddle", "--profile", profile]).current_dir(repository());
        output(&mut build)?;
        let path = env::current_exe()?.with_file_name("ruddle");
        Ok(self.ruddle.get_or_init(|| path))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Peer {
    name: &'static str,
    version: &'static str,
    folder: &'static str,
}

impl Peer {
    /// As Ruddle's `INFO` names it: `Redis 7.2`.
    pub fn title(&self) -> String {
        let release = self.version.rsplit_once('.').map_or(self.version, |(release, _)| release);
        format!("{}{} {release}", self.name[..1].to_uppercase(), &self.name[1..])
    }

    pub fn server(&self) -> Result<PathBuf> {
        self.program("server")
    }

    /// The path of `redis-cli` for `cli`, and so on.
    pub fn program(&self, tool: &str) -> Result<PathBuf> {
        let Self { name, version, folder } = self;
        let prefix = peers_folder().join(folder);
        let server = prefix.join(format!("bin/{name}-server"));
        if !server.exists() {
            eprintln!("installing {name} {version} into {}", prefix.display());
            let mut install = Command::new("micromamba");
            install.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
            output(install.arg(&prefix).arg(format!("{name}-server={version}")))
                .with_context(|| format!("cannot install {name}: put micromamba on PATH, or set RUDDLE_PEERS"))?;
        }
        let found = output(Command::new(&server).arg("--version"))?;
        ensure!(found.contains(&format!("v={version} ")), "{} is not version {version}: {found}", server.display());
        Ok(prefix.join(format!("bin/{name}-{tool}")))
    }
}

/// The interpreter of a virtual environment that has redis-py.
pub fn python_with_redis_py() -> Result<PathBuf> {
    let environment = peers_folder().join(format!("redis-py-{REDIS_PY_VERSION}"));
    let python = environment.join("bin/python");
    if output(Command::new(&python).args(["-c", "import redis"])).is_err() {
        eprintln!("installing redis-py {REDIS_PY_VERSION} into {}", environment.display());
        output(Command::new("python3").args(["-m", "venv"]).arg(&environment))?;
        output(Command::new(&python).args(["-m", "pip", "install", &format!("redis=={REDIS_PY_VERSION}")]))?;
    }
    Ok(python)
}

/// Runs a program to its end and returns what it printed, standard error last.
pub fn output(command: &mut Command) -> Result<String> {
    output_from(command, Stdio::null())
}

pub fn output_from(command: &mut Command, input: impl Into<Stdio>) -> Result<String> {
    let result = command.stdin(input).output().with_context(|| format!("cannot run {command:?}"))?;
    let text = String::from_utf8_lossy(&[result.stdout, result.stderr].concat()).into_owned();
    ensure!(result.status.success(), "{command:?} failed ({}):\n{text}", result.status);
    Ok(text)
}
