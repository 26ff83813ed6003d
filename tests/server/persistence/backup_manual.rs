//! The `sh` blocks of `docs/backup.md`, run in order in one folder. Only their ports are changed.

use std::process::{Command, Stdio};
use std::{env, fs};

use ruddle_testkit::Client;
use ruddle_testkit::cluster::cluster_port;

use super::Home;
use crate::RUDDLE;

const PRINTED_PORTS: [&str; 5] = ["7000", "7001", "7002", "7003", "7010"];

/// Stops the servers that a failed script has left.
struct Ports([u16; PRINTED_PORTS.len()]);

impl Drop for Ports {
    fn drop(&mut self) {
        for mut client in self.0.iter().filter_map(|&port| Client::connect(port).ok()) {
            _ = client.try_call(&["SHUTDOWN", "NOSAVE", "NOW"]);
        }
    }
}

#[test]
fn the_commands_of_the_page_work_as_printed() {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/backup.md")).unwrap();
    let (home, ports) = (Home::new(), Ports(PRINTED_PORTS.map(|_| cluster_port())));
    let mut script = String::new();
    for line in page.split("```sh\n").skip(1).flat_map(|block| block.split("```").next().unwrap().lines()) {
        script += &match line.split_once("# prints ") {
            Some((command, output)) => format!("test \"$({command})\" = '{output}'\n"),
            None => format!("{line}\n"),
        };
    }
    assert!(script.matches("test ").count() >= 5);
    let with_own_port = |word: &str| {
        let (digits, rest) = word.split_at(word.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(word.len()));
        PRINTED_PORTS.iter().position(|port| *port == digits).map_or(word.into(), |it| format!("{}{rest}", ports.0[it]))
    };
    let script: String = script.split_inclusive(|letter: char| !letter.is_ascii_digit()).map(with_own_port).collect();

    let folder = std::path::Path::new(RUDDLE).parent().unwrap().display();
    let log = fs::File::create(home.path("log")).unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-exc", &script]).env("PATH", format!("{folder}:{}", env::var("PATH").unwrap()));
    let shell = shell.current_dir(home.path("")).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
    let mut shell = shell.spawn().unwrap();
    // Each wait has the patience of a test, and starts anew whenever the script has moved on.
    let distinct_lines =
        || fs::read_to_string(home.path("log")).unwrap().lines().collect::<std::collections::BTreeSet<_>>().len();
    let status = loop {
        let before = distinct_lines();
        match ruddle_testkit::poll(|| shell.try_wait().unwrap()) {
            None if distinct_lines() > before => {}
            status => break status,
        }
    };
    _ = shell.kill();
    shell.wait().unwrap();
    assert!(status.is_some_and(|it| it.success()), "{}", fs::read_to_string(home.path("log")).unwrap());
}
