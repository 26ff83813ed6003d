//! The transcripts, through a follower.

use std::env;
use std::path::Path;

use ruddle_testkit::transcript::{self, Target};

const REFUSED: &[&str] = &[
    "--cluster-enabled",
    "--sentinel",
    "--appendonly",
    "config set appendonly *",
    "replicaof *",
    "failover*",
    "debug reload*",
    "debug populate *",
    "*redis.set_repl*",
];

/// These are answered by the member that was dialled, and show its figures, logs and files.
const OF_ONE_MEMBER: &[&str] = &[
    "info",
    "info *stats",
    "info keyspace",
    "role",
    "acl log*",
    "slowlog get*",
    "latency histogram*",
    "debug object *",
    "bgsave*",
    "hello switches the protocol",
    // The leader knows nothing of a client before its first request about data, and `PING` is none.
    "monitor hides passwords*",
    "the connections of a deleted user are closed",
    "a runaway * can be killed",
    // Its `CONFIG SET` is queued.
    "no key is evicted inside a transaction",
];

/// These expect a server without followers, or one at which members could not log in.
const OF_LONE_SERVER: &[&str] = &["readonly", "waitaof *", "min-replicas-to-write", "--user"];

/// Those in which a session holds or awaits something. `TRANSCRIPT` names others, or all if it is empty.
const FILES: &str = "transactions,pubsub,tracking,stream-blocking,lock,notify";

#[test]
fn a_follower_answers_as_a_lone_server_does() {
    let names = env::var("TRANSCRIPT").unwrap_or(FILES.into());
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/transcripts");
    let files = transcript::files(&folder, &names.split_terminator(',').collect::<Vec<_>>()).unwrap();
    let left_out = &[REFUSED, OF_ONE_MEMBER, OF_LONE_SERVER].concat();
    let report = transcript::replay(&files, Target::Follower { program: Path::new(crate::RUDDLE), left_out });
    println!("{report}");
    assert!(report.failures.is_empty() && report.cases > 0, "{} failures", report.failures.len());
}
