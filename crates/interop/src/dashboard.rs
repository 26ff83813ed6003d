//! The dashboard's page in headless Chromium, and the metrics in `promtool`. The tests are in `crates/http/tests`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::programs::{self, REDIS, output};

/// The program that a variable names, or else the first of `names` that is on the path.
fn find(variable: &str, names: &[&str]) -> Option<PathBuf> {
    let folders = env::var_os("PATH").unwrap_or_default();
    let on_path = |name| env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file());
    env::var_os(variable).map(PathBuf::from).or_else(|| names.iter().find_map(on_path))
}

pub fn run(ruddle: &Path) -> Result<()> {
    let browser = find("CHROMIUM", &["chromium", "google-chrome"]);
    let browser = browser.context("cannot find Chromium: install it, or set CHROMIUM")?;
    // That is where `.ci/run` unpacks it.
    let unpacked = Some(programs::repository().join("target/prometheus/usr/bin/promtool")).filter(|it| it.is_file());
    let promtool = find("PROMTOOL", &["promtool"]).or(unpacked);
    let promtool = promtool.context("cannot find promtool: install Prometheus, or set PROMTOOL")?;
    let folder = programs::repository().join("crates/http");
    if !folder.join("node_modules").exists() {
        output(Command::new("npm").args(["ci", "--no-audit", "--no-fund"]).current_dir(&folder))?;
    }
    let paths = [
        ("RUDDLE", ruddle.to_owned()),
        ("REDIS_CLI", REDIS.program("cli")?),
        ("CHROMIUM", browser),
        ("PROMTOOL", promtool),
    ];
    print!("{}", output(Command::new("npm").args(["test", "--silent"]).envs(paths).current_dir(&folder))?);
    Ok(())
}
