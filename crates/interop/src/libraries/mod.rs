//! The libraries in `clients`, each from its built package, on each client that it supports.

mod checks;
mod examples;
mod packages;
mod sale;
mod worker;

use std::path::Path;
use std::thread;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use tempfile::TempDir;

use crate::programs::REDIS;
use packages::Package;
use worker::Workers;

#[derive(Args, Default)]
pub struct Options {
    /// The libraries to check (default: all)
    languages: Vec<Language>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Language {
    Java,
    Python,
    Node,
}

impl Language {
    fn clients(self) -> [&'static str; 2] {
        match self {
            Self::Java => ["lettuce", "jedis"],
            Self::Python => ["redis-py", "redis-py-asyncio"],
            Self::Node => ["node-redis", "ioredis"],
        }
    }

    /// The `keyPrefix` that the client is given, if it has that option.
    fn key_prefix(self) -> &'static str {
        if self == Self::Node { "app:" } else { "" }
    }

    fn cache_prefix(self) -> &'static str {
        if self == Self::Java { "c::" } else { self.key_prefix() }
    }
}

pub fn run(options: &Options, ruddle: &Path) -> Result<()> {
    let languages = if options.languages.is_empty() { Language::value_variants() } else { &options.languages };
    let (redis, folder) = (REDIS.server()?, TempDir::new()?);
    let packages = each(languages, |&language| Package::build(language, folder.path()))?;
    let workers = each(&packages, |package| {
        let workers = Workers::start(package)?;
        for client in package.language.clients() {
            checks::run(&workers, client, ruddle, &redis).context(client)?;
            println!("ok {client}");
        }
        examples::run(package, ruddle).with_context(|| format!("the example for {:?}", package.language))?;
        examples::run_edge_cases(package, ruddle).with_context(|| format!("edge cases in {:?}", package.language))?;
        Ok(workers)
    })?;
    sale::run(&workers, ruddle)
}

/// Much of the work is waiting, so it is done side by side.
fn each<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> Result<U> + Sync) -> Result<Vec<U>> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().ok().context("a check has panicked")?).collect()
    })
}
