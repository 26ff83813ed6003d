//! Building each library's package, and running programs that have only that package of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::Language;
use crate::programs::{self, output, repository};

const MAVEN_PROJECT: &str = "crates/interop/clients/spring";

pub struct Package {
    pub language: Language,
    /// Where it is installed.
    folder: PathBuf,
}

impl Package {
    pub fn build(language: Language, scratch: &Path) -> Result<Self> {
        let folder = match language {
            Language::Java => build_jars(),
            Language::Python => install_wheel(scratch),
            Language::Node => install_tarball(),
        };
        Ok(Self { language, folder: folder.with_context(|| format!("cannot build the package for {language:?}"))? })
    }

    /// Of the two workers for Java, one runs on Spring Boot 4 and the other on 3.
    pub fn worker(&self, which: usize) -> Result<Command> {
        if self.language != Language::Java {
            return self.script("worker");
        }
        let project = repository().join(MAVEN_PROJECT).join(["worker", "worker-boot3"][which]);
        let libraries = fs::read_to_string(project.join("target/classpath"))?;
        let mut command = java();
        command.args(["-cp", &format!("{}:{libraries}", self.folder.join("classes").display())]);
        command.arg("ruddle.interop.Worker");
        Ok(command)
    }

    /// One of the programs beside the library for Python or Node.
    pub fn script(&self, name: &str) -> Result<Command> {
        if self.language == Language::Node {
            let mut command = Command::new("node");
            command.arg(self.folder.join(format!("{name}.mjs")));
            return Ok(command);
        }
        let mut command = Command::new(programs::python_with_redis_py()?);
        command.arg(repository().join(format!("clients/python/tests/library_{name}.py")));
        command.env("PYTHONPATH", &self.folder);
        Ok(command)
    }
}

pub fn java() -> Command {
    let mut command = Command::new("java");
    // These runs are too short for the optimising compiler to pay.
    command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]);
    command
}

fn build_jars() -> Result<PathBuf> {
    let project = repository().join(MAVEN_PROJECT);
    output(Command::new("mvn").args(["--batch-mode", "--quiet", "package"]).current_dir(&project))?;
    Ok(project.join("worker/target"))
}

fn install_wheel(scratch: &Path) -> Result<PathBuf> {
    let (python, wheels, site) = (programs::python_with_redis_py()?, scratch.join("wheels"), scratch.join("site"));
    let pip = |verb| {
        let mut command = Command::new(&python);
        command.args(["-m", "pip", verb, "--quiet", "--no-deps", "--disable-pip-version-check"]);
        command
    };
    output(pip("wheel").arg("--wheel-dir").arg(&wheels).arg(repository().join("clients/python")))?;
    output(pip("install").args(["--no-index", "ruddle", "--find-links"]).arg(&wheels).arg("--target").arg(&site))?;
    Ok(site)
}

/// The test programs are compiled into a project of their own, which finds the two clients in the folder above it.
fn install_tarball() -> Result<PathBuf> {
    let source = repository().join("clients/node");
    let project = source.join("build");
    let npm = |folder: &Path, arguments: &[&str]| output(Command::new("npm").args(arguments).current_dir(folder));
    if !source.join("node_modules").exists() {
        npm(&source, &["ci", "--no-audit", "--no-fund"])?;
    }
    if project.exists() {
        fs::remove_dir_all(&project)?;
    }
    fs::create_dir(&project)?;
    fs::write(project.join("package.json"), "{}")?;
    let tarball = npm(&source, &["pack", "--silent", "--pack-destination", "build"])?;
    npm(&project, &["install", "--offline", "--no-audit", "--no-fund", &format!("./{}", tarball.trim())])?;
    npm(&source, &["run", "--silent", "build:test"])?;
    Ok(project)
}
