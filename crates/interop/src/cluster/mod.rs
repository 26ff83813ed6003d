//! Clusters that Redis's tools manage and redis-py uses, and clusters of Ruddle's nodes together with its peers'.

mod guarded;
mod mixed;
mod replace;
mod tools;
mod writer;

use std::path::Path;
use std::process::Command;

use anyhow::{Result, anyhow, ensure};

use crate::programs::{self, REDIS, VALKEY, output};

pub fn run(ruddle: &Path) -> Result<()> {
    let (redis, valkey, python) = (REDIS.server()?, VALKEY.server()?, programs::python_with_redis_py()?);
    let checks: [(&str, &(dyn Fn() -> Result<()> + Sync)); 6] = [
        ("redis-cli --cluster and redis-py", &|| tools::run(ruddle, &python)),
        ("replacing Redis node by node", &|| replace::run(ruddle, &redis, &python)),
        ("failovers among Redis's nodes, over TLS", &|| mixed::run(ruddle, &redis, true)),
        ("failovers among Valkey's nodes", &|| mixed::run(ruddle, &valkey, false)),
        ("Redis's nodes in a cluster with a password", &|| guarded::run(ruddle, &redis, false)),
        ("Valkey's nodes in a cluster with a password", &|| guarded::run(ruddle, &valkey, true)),
    ];
    // They wait for timeouts most of the time.
    let outcomes = std::thread::scope(|scope| checks.map(|(_, check)| scope.spawn(check)).map(|thread| thread.join()));
    let mut failures = 0;
    for ((name, _), outcome) in checks.iter().zip(outcomes) {
        match outcome.unwrap_or_else(|_| Err(anyhow!("it panicked"))) {
            Ok(()) => println!("{name}: works"),
            Err(error) => {
                println!("{name}: {error:#}");
                failures += 1;
            }
        }
    }
    ensure!(failures == 0, "{failures} of the checks failed");
    Ok(())
}

/// Runs `redis-cli --cluster`, which colours its output if `TERM` allows.
fn manage(arguments: &str) -> Result<String> {
    let mut command = Command::new(REDIS.program("cli")?);
    output(command.env_remove("TERM").args(["--cluster-yes", "--cluster"]).args(arguments.split(' ')))
}
