//! Primaries and replicas as real processes. The replies of a lone server are in the transcript `replication`.

mod due_fields;
mod failover;
mod identical;
mod link;
mod mock;
mod peers;
mod rebirth;
mod replica;
mod results;
mod resync;
mod stream;
mod sync;
mod wait;

use ruddle_testkit::dataset::{self, COMMON, Contents, EXPIRING_FIELDS, NEW_STREAMS};
use ruddle_testkit::{Server, poll};

const READ_ONLY: &str = "-READONLY You can't write against a read only replica.";

#[track_caller]
fn start(arguments: &str) -> Server {
    let arguments = format!("--enable-debug-command yes --repl-diskless-sync-delay 0 --threads 2 {arguments}");
    crate::start(&arguments.split_whitespace().collect::<Vec<_>>())
}

/// Starts a replica, and waits until it has caught up.
#[track_caller]
fn replica_of(primary: &Server, arguments: &str) -> Server {
    let replica = start(&format!("--replicaof 127.0.0.1 {} {arguments}", primary.port()));
    await_step(primary, &replica);
    replica
}

#[track_caller]
fn follow(replica: &Server, port: u16) {
    replica.client().check(&format!("REPLICAOF 127.0.0.1 {port}"), "+OK");
}

#[track_caller]
fn info(server: &Server, field: &str) -> String {
    server.client().info(field).unwrap_or_else(|| panic!("INFO has no {field}"))
}

#[track_caller]
fn await_info(server: &Server, field: &str, part: &str) {
    let mut client = server.client();
    let matches = |value: &String| if part.len() > 4 { value.contains(part) } else { value == part };
    if poll(|| client.info(field).filter(matches)).is_none() {
        panic!("{field} is {:?} and never {part}:\n{}", client.info(field), server.log());
    }
}

/// Waits until the replica has all that the primary has.
#[track_caller]
fn await_step(primary: &Server, replica: &Server) {
    let (mut ahead, mut behind) = (primary.client(), replica.client());
    let is_in_step = || {
        let is_up = behind.info("master_link_status").is_some_and(|status| status == "up");
        (is_up && ["master_replid", "master_repl_offset"].iter().all(|it| ahead.info(it) == behind.info(it)))
            .then_some(())
    };
    assert!(poll(is_in_step).is_some(), "the replica stays behind:\n{}\n{}", primary.log(), replica.log());
}

#[track_caller]
fn assert_same(primary: &Server, replica: &Server) {
    await_step(primary, replica);
    Contents::of(primary.client()).check(replica.client());
}

/// How many full and partial syncs a server has granted.
#[track_caller]
fn syncs(server: &Server) -> [u32; 2] {
    ["sync_full", "sync_partial_ok"].map(|field| info(server, field).parse().unwrap())
}

fn fill(server: &Server) {
    [COMMON, EXPIRING_FIELDS, NEW_STREAMS].iter().for_each(|script| dataset::fill(&mut server.client(), script));
}

/// Runs commands, one to a line, that must not fail.
#[track_caller]
fn run(server: &Server, script: &str) {
    dataset::fill(&mut server.client(), &script.replace(" ; ", "\n"));
}
