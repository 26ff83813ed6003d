//! One short use each of redisvl, Redis OM, LangChain and LangGraph.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use ruddle_testkit::Server;

use crate::programs::{output, peers_folder};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/clients/frameworks");

pub fn run(ruddle: &Path) -> Result<()> {
    let (python, server) = (python_with_frameworks()?, Server::start(ruddle, &["--search-timeout", "0"])?);
    output(Command::new(python).arg(Path::new(FOLDER).join("frameworks.py")).arg(server.port().to_string())).map(drop)
}

/// They need an older redis-py than the other checks use, and so an environment of their own.
fn python_with_frameworks() -> Result<PathBuf> {
    let environment = peers_folder().join("frameworks");
    let python = environment.join("bin/python");
    let (wanted, installed) = (Path::new(FOLDER).join("requirements.txt"), environment.join("requirements.txt"));
    if fs::read(&installed).ok() != Some(fs::read(&wanted)?) {
        eprintln!("installing the frameworks into {}", environment.display());
        output(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&environment))?;
        output(
            Command::new(&python)
                .args(["-m", "pip", "install", "--no-compile", "--no-deps", "--requirement"])
                .arg(&wanted),
        )?;
        fs::copy(wanted, installed)?;
    }
    Ok(python)
}
