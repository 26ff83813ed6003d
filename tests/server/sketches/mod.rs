//! Sketches across files, replicas and limits. Their replies are in the transcripts.

mod bloom;
mod kinds;

use std::path::Path;

use fastrand::Rng;
use ruddle_testkit::transcript::{self, Target};
use ruddle_testkit::{Client, Server, dataset};

use crate::start;

const DEBUG: [&str; 2] = ["--enable-debug-command", "yes"];

/// Every write is in the AOF before its reply, so the server may be killed at any time.
fn start_logging(dir: &Path, arguments: &[&str]) -> Server {
    let arguments = [&["--appendonly", "yes", "--appendfsync", "no"], &DEBUG[..], arguments].concat();
    Server::start_in(crate::RUDDLE, dir, &arguments).unwrap()
}

/// Returns once the replica has its snapshot.
fn follow(primary: &Server, arguments: &[&str]) -> Server {
    primary.client().check("CONFIG SET repl-diskless-sync-delay 0", "+OK");
    let replica = start(&[&DEBUG, arguments].concat());
    replica.client().check(&format!("REPLICAOF 127.0.0.1 {}", primary.port()), "+OK");
    replica.client().check_eventually("ROLE", r#"["slave", *, *, "connected", *]"#);
    replica
}

fn await_replicas(client: &mut Client, count: usize) {
    client.check("SET mark 1", "+OK");
    client.check(&format!("WAIT {count} 0"), &count.to_string());
}

/// Tiny sketches, so that fingerprints move, counts decay and digests compress all the time. Errors are expected.
fn churn(client: &mut Client, rng: &mut Rng, rounds: usize) {
    for _ in 0..rounds {
        let [a, b, c] = [(); 3].map(|()| rng.u8(..60));
        for command in [
            format!("BF.MADD bloom {a} {b}"),
            format!("CF.INSERT cuckoo ITEMS {a} {b}"),
            format!("CF.DEL cuckoo {c}"),
            format!("CF.ADDNX fixed {a}"),
            format!("CF.DEL fixed {b}"),
            format!("CMS.INCRBY counts {a} {b}"),
            format!("TOPK.INCRBY top {a} {b} {c} 1"),
            format!("TDIGEST.ADD digest {a} {b} {c}.5"),
            match a % 8 {
                0 | 1 => "TDIGEST.QUANTILE digest 0.5".into(),
                2 => "TDIGEST.MERGE merged 1 digest".into(),
                3 => "CF.COMPACT cuckoo".into(),
                _ => format!("TOPK.ADD top {a} {b}"),
            },
        ] {
            client.run(&command);
        }
    }
}

#[test]
fn replicas_and_the_log_arrive_at_the_same_data_whatever_their_settings_and_reads() {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(1));
    let primary = start_logging(dir.path(), &["--cf-initial-size", "8", "--bf-initial-size", "3"]);
    let mut client = primary.client();
    let early = follow(&primary, &["--cf-max-expansions", "1", "--cf-bucket-size", "7", "--bf-error-rate", "0.2"]);
    dataset::fill(
        &mut client,
        "CF.RESERVE fixed 8 EXPANSION 0\nCMS.INITBYPROB counts 0.1 0.1\nTOPK.RESERVE top 4 3 2 0.9\n\
         TDIGEST.CREATE digest COMPRESSION 10",
    );
    churn(&mut client, &mut rng, 60);
    let late = follow(&primary, &[]);
    for _ in 0..6 {
        churn(&mut client, &mut rng, 10);
        late.client().run("TDIGEST.CDF digest 5");
    }
    await_replicas(&mut client, 2);
    let digest = client.run("DEBUG DIGEST");
    drop(primary);
    for (name, server) in [("early", early), ("late", late), ("restarted", start_logging(dir.path(), &[]))] {
        assert_eq!(server.client().run("DEBUG DIGEST"), digest, "{name}");
    }
}

#[test]
fn a_digest_is_compressed_in_a_payload_and_in_a_file_that_no_log_goes_on_from() {
    let server = start(&DEBUG);
    let mut client = server.client();
    dataset::fill(&mut client, "TDIGEST.CREATE d COMPRESSION 20\nTDIGEST.ADD d ${1..100: $i}");
    let (digest, payload) = (client.run("DEBUG DIGEST-VALUE d"), client.run("DUMP d"));
    client.call(&[b"RESTORE", &b"restored"[..], b"0", payload.as_bytes().unwrap()]);
    client.check("DEBUG RELOAD", "+OK");
    for key in ["d", "restored"] {
        client.check(
            &format!("TDIGEST.INFO {key}"),
            r#"[*, *, *, *, +"Merged nodes", 5..20, +"Unmerged nodes", 0, ...]"#,
        );
        assert_eq!(client.run(&format!("DEBUG DIGEST-VALUE {key}")), digest);
    }
}

#[test]
fn what_would_pass_maxmemory_is_refused_before_it_is_allocated() {
    let server = start(&["--maxmemory", "20mb"]);
    let mut client = server.client();
    for command in [
        "BF.RESERVE k 0.01 100000000",
        "BF.INSERT k CAPACITY 100000000 ITEMS a",
        "CF.RESERVE k 100000000",
        "CF.INSERT k CAPACITY 100000000 ITEMS a",
        "CMS.INITBYDIM k 10000000 5",
        "CMS.INITBYPROB k 0.0000001 0.1",
        "TOPK.RESERVE k 5000000",
        "TOPK.RESERVE k 1 5000000 5 0.9",
    ] {
        client.check(command, "like -OOM*");
    }
    client.check("DBSIZE", "0");
    client.check("CF.RESERVE k 2048 EXPANSION 32768 BUCKETSIZE 1", "+OK");
    client.check("CF.INSERT k ITEMS a a a", "[1, 1, -1]");
    client.check("CF.ADD k a", "like -OOM*");
    client.check("CF.COUNT k a", "2");

    // Under a policy that evicts, only what can never fit is refused.
    client.check("CMS.INITBYDIM first 3000000 1", "+OK");
    client.check("CMS.INITBYDIM second 3000000 1", "like -OOM*");
    client.check("CONFIG SET maxmemory-policy allkeys-lru", "+OK");
    client.check("CMS.INITBYDIM second 3000000 1", "+OK");
    client.check("CMS.INITBYDIM third 6000000 1", "like -OOM*");
}

#[test]
fn the_examples_of_the_manual_run() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("sketches.md");
    std::fs::write(&file, transcript::from_markdown(include_str!("../../../docs/sketches.md"))).unwrap();
    let report = transcript::replay(&[file], Target::Ruddle(Path::new(crate::RUDDLE)));
    assert!(report.failures.is_empty() && report.cases == 5, "\n{report}");
}
