//! The shape of the workspace, as `docs/architecture.md` draws it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const CRATES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/crates");

const FLOORS: [&str; 6] = [
    "text heap resp",
    "table types fulltext hnsw config keyspace persist topology script tls raft aggregate survey hyperloglog geo",
    "engine",
    "commands scripting search queries recipes arrays json sketches timeseries vectors \
     durability replication sentinel cluster group",
    "admin http tools",
    "server backup",
];

/// They only test the others.
const OUTSIDE: [&str; 2] = ["testkit", "interop"];

/// Families and services know each other only in these ways.
const WITHIN_FLOOR_4: &[(&str, &str)] = &[
    ("search", "json"),
    ("queries", "search"),
    ("recipes", "commands"),
    ("durability", "scripting"),
    ("replication", "durability"),
    ("cluster", "durability"),
    ("cluster", "replication"),
    ("group", "durability"),
    ("group", "replication"),
];

const MOST_LINES: usize = 12_000;

fn crates() -> Vec<String> {
    Path::new(CRATES).read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn floor(name: &str) -> usize {
    let found = FLOORS.iter().position(|floor| floor.split(' ').any(|known| known == name));
    1 + found.unwrap_or_else(|| panic!("{name} is on no floor"))
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

fn sources_of(name: &str) -> Vec<PathBuf> {
    sources(&Path::new(CRATES).join(name).join("src"))
}

#[test]
fn a_crate_uses_no_higher_floor() {
    for name in crates().iter().filter(|name| !OUTSIDE.contains(&name.as_str())) {
        let manifest = fs::read_to_string(Path::new(CRATES).join(name).join("Cargo.toml")).unwrap();
        let dependencies = manifest.lines().skip_while(|line| *line != "[dependencies]").skip(1);
        let own =
            dependencies.take_while(|line| !line.starts_with('[')).filter_map(|line| line.strip_prefix("ruddle-"));
        for used in own.map(|line| line.split(['.', ' ']).next().unwrap()) {
            assert!(floor(used) <= floor(name), "{name} uses {used}");
            assert!(
                floor(used) != 4 || floor(name) != 4 || WITHIN_FLOOR_4.contains(&(name, used)),
                "{name} uses {used}"
            );
        }
    }
}

#[test]
fn no_crate_is_too_large_to_read() {
    let lines = |path: &PathBuf| fs::read_to_string(path).unwrap().lines().count();
    let sizes: BTreeMap<_, usize> =
        crates().into_iter().map(|it| (it.clone(), sources_of(&it).iter().map(lines).sum())).collect();
    assert!(sizes.values().all(|&size| size <= MOST_LINES), "{sizes:?}");
}

#[test]
fn the_engine_starts_no_thread_and_opens_nothing() {
    let forbidden = ["std::fs", "std::net", "thread::spawn", "thread::Builder", "tokio"];
    let mut found = BTreeSet::new();
    for path in sources_of("engine") {
        let text = fs::read_to_string(&path).unwrap();
        found.extend(forbidden.iter().filter(|name| text.contains(**name)).map(|name| (path.clone(), *name)));
    }
    assert_eq!(found, BTreeSet::new());
}
