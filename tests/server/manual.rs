//! The generated pages of the manual, and the other generated files, are current. What its pages point at exists.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages() -> impl Iterator<Item = PathBuf> {
    let files = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|extension| extension == "md"))
}

/// The fragments that GitHub makes of a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap().to_lowercase();
    let headings = text.lines().filter_map(|line| line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' '));
    let is_dropped = |letter: char| !letter.is_alphanumeric() && !"-_".contains(letter);
    headings.map(|heading| heading.replace(' ', "-").replace(is_dropped, "")).collect()
}

fn assert_current(name: &str, current: &[u8]) {
    let file = root().join(name);
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&file, current).unwrap();
    }
    let advice = "run UPDATE_DOCS=1 cargo test -p ruddle --test server manual";
    assert!(fs::read(file).unwrap() == current, "{name} is out of date: {advice}");
}

#[test]
fn the_command_reference_matches_the_table() {
    assert_current("docs/commands.md", ruddle_admin::reference(&ruddle_server::node::COMMANDS.table).as_bytes());
}

#[test]
fn the_packaged_completions_match_the_flags() {
    for (shell, name) in [("bash", "ruddle.bash"), ("zsh", "_ruddle"), ("fish", "ruddle.fish")] {
        let printed = Command::new(crate::RUDDLE).args(["completions", shell]).output().unwrap();
        assert!(printed.status.success());
        assert_current(&format!("packaging/completions/{name}"), &printed.stdout);
    }
}

#[test]
fn the_readme_lists_every_page() {
    let readme = fs::read_to_string(root().join("README.md")).unwrap();
    for page in pages() {
        let cell = format!("](docs/{}) |", page.file_name().unwrap().display());
        assert!(readme.contains(&cell), "the README's table lacks {}", page.display());
    }
}

#[test]
fn every_link_leads_somewhere() {
    for page in pages().chain([root().join("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_there = target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor));
            assert!(is_there, "{} has a dead link to {link}", page.display());
        }
    }
}

#[test]
fn the_paths_in_the_architecture_exist() {
    let text = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let paths: Vec<_> = text.split('`').skip(1).step_by(2).filter(|code| code.contains('/')).collect();
    assert!(paths.len() > 20);
    for path in paths {
        assert!(root().join(path).exists() || root().join("crates").join(path).exists(), "there is no {path}");
    }
}
