//! The Redis that Ruddle is compared with. Its modules come from a configuration that the user gives.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ruddle_testkit::{Client, Server, Value};

use crate::programs::REDIS;

pub struct Reference {
    pub program: PathBuf,
    config: Option<String>,
}

impl Reference {
    pub fn new(config: Option<&Path>) -> Result<Self> {
        let config = config.map(PathBuf::from).or_else(|| env::var_os("RUDDLE_REFERENCE_CONFIG").map(PathBuf::from));
        let absolute = |path: PathBuf| {
            let found = path.canonicalize().with_context(|| format!("cannot find {}", path.display()))?;
            found.into_os_string().into_string().ok().context("the path of the configuration must be UTF-8")
        };
        Ok(Self { program: REDIS.server()?, config: config.map(absolute).transpose()? })
    }

    /// The file is included and not named as the server's own, which `CONFIG REWRITE` would change.
    pub fn arguments(&self) -> Vec<&str> {
        self.config.iter().flat_map(|path| ["--include", path]).collect()
    }

    pub fn start(&self, arguments: &[&str]) -> Result<Server> {
        Ok(Server::start(&self.program, &[&self.arguments(), arguments].concat())?)
    }

    /// The commands of Ruddle's built-in modules that this server lacks, in lower case. It says which are skipped.
    pub fn lacking(&self, ruddle: &Path) -> Result<BTreeSet<String>> {
        let servers = [Server::start(ruddle, &[])?, self.start(&[])?];
        let [mut ours, mut theirs] = servers.each_ref().map(Server::client);
        let (known, mut lacking) = (names(&mut theirs, "COMMAND LIST")?, BTreeSet::new());
        for module in ours.run("MODULE LIST").as_items().context("MODULE LIST failed")? {
            let name = module.as_items().and_then(|fields| fields.get(1)?.as_str()).context("a module has no name")?;
            let missing = &names(&mut ours, &format!("COMMAND LIST FILTERBY MODULE {name}"))? - &known;
            if !missing.is_empty() {
                println!(
                    "skipping {} commands of {name}, which the reference lacks; see --reference-config",
                    missing.len()
                );
            }
            lacking.extend(missing);
        }
        Ok(lacking)
    }
}

fn names(client: &mut Client, request: &str) -> Result<BTreeSet<String>> {
    let reply = client.run(request);
    let names = reply.as_items().with_context(|| format!("{request} gave {reply:?}"))?;
    Ok(names.iter().filter_map(Value::as_str).map(str::to_lowercase).collect())
}
