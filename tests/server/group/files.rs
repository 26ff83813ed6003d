//! A member's folder: damaged, misplaced, and as an earlier version has left it.

use std::fs;
use std::path::{Path, PathBuf};

use ruddle_testkit::dataset::{self, COMMON};

use super::*;

/// The files of the member's node whose names start with `prefix`.
pub fn files(member: &Member, prefix: &str) -> Vec<PathBuf> {
    let folder = member.dir.path().join("group").join(member.field("group_node_id").unwrap());
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with(prefix)).collect()
}

fn flip_a_bit(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let used = bytes.iter().rposition(|&byte| byte != 0).unwrap();
    bytes[used / 2] ^= 4;
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_member_with_a_damaged_file_rebuilds_and_keeps_the_old_files() {
    let mut group = Group::start("");
    let [leader, follower, _] = group.roles();
    dataset::fill(&mut group[leader].client(), COMMON);
    let contents = Contents::of(group[leader].client());
    for prefix in ["log-", "snapshot-"] {
        for _ in 0..20 {
            group[leader].client().check("EVAL \"redis.call('SET', 'x', 1) return redis.call('DEL', 'x')\" 0", "1");
        }
        group.await_whole();
        let damaged = files(&group[follower], prefix).remove(0);
        group[follower].server.kill();
        flip_a_bit(&damaged);
        group[follower].server.restart();
        poll(|| group[follower].server.log().contains("rebuilds from the others").then_some(())).expect(prefix);
        group.check_everywhere(&contents);
        assert!(damaged.exists());
    }
}

#[test]
fn a_group_of_one_with_a_damaged_log_does_not_start() {
    let mut group = Group::start_each(&[""]);
    dataset::fill(&mut group[0].client(), COMMON);
    let (damaged, port) = (files(&group[0], "log-").remove(0), group[0].server.port());
    group[0].server.kill();
    flip_a_bit(&damaged);
    let before = fs::read(&damaged).unwrap();
    let error = try_start(&group[0].dir, port, &list(&[port])).err().unwrap().to_string();
    assert!(error.contains("Nothing was changed") && error.contains("log-"), "{error}");
    assert!(fs::read(&damaged).unwrap() == before);
}

#[test]
fn a_folder_serves_one_process_at_its_own_address() {
    let mut group = Group::start("");
    let [_, follower, other] = group.roles();
    let all: Vec<_> = group.0.iter().map(|member| member.server.port()).collect();
    group[other].server.kill();
    let error = try_start(&group[follower].dir, all[other], &list(&all)).err().unwrap().to_string();
    assert!(error.contains("another server is using"), "{error}");
    group[follower].server.kill();
    let error = try_start(&group[follower].dir, all[other], &list(&all)).err().unwrap().to_string();
    assert!(error.contains(&format!("belongs to the member {}", group[follower].address())), "{error}");
}

#[test]
fn the_log_is_cut_as_it_grows() {
    let group = Group::start("--auto-aof-rewrite-min-size 256kb");
    let (mut client, value) = (group[group.leader()].client(), "v".repeat(50_000));
    let is_cut =
        |member: &Member| member.number("group_snapshot_index") > 30 && member.number("group_log_bytes") < 1 << 20;
    poll(|| {
        for _ in 0..4 {
            client.call(&["SET", "k", &value]);
        }
        group.0.iter().all(is_cut).then_some(())
    })
    .expect("every member cuts its log");
    let has_one_snapshot = |member| files(member, "snapshot-").len() == 1;
    poll(|| group.0.iter().all(has_one_snapshot).then_some(())).expect("the old snapshots are removed");
}

#[test]
fn a_members_dump_opens_in_a_lone_server() {
    let group = Group::start("");
    let [leader, follower, _] = group.roles();
    dataset::fill(&mut group[leader].client(), COMMON);
    group.await_whole();
    for member in [leader, follower] {
        group[member].client().check("SAVE", "+OK");
        let dir = TempDir::new().unwrap();
        fs::copy(group[member].dir.path().join("dump.rdb"), dir.path().join("dump.rdb")).unwrap();
        Contents::of(group[leader].client()).check(Member::start_in(dir, free_port().unwrap(), "").client());
    }
}

/// A group of one, killed with entries behind its snapshot, one of them in two pieces.
#[test]
fn a_folder_of_the_first_format_opens() {
    let dir = TempDir::new().unwrap();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/group");
    crate::persistence::fixtures::copy_folder(&fixture, dir.path());
    let restored = crate::persistence::succeeds_in(dir.path(), "restore --dir . --output restored.rdb");
    assert!(restored.contains("Restored 5 keys"), "{restored}");
    let member = Member::start_in(dir, ports(1)[0], "--group-address member.invalid:7001");
    let mut client = member.client();
    client.check("MGET before n", r#"["create", "2"]"#);
    client.check("LRANGE list 0 -1", r#"["a", "b", "c"]"#);
    client.check("STRLEN long", "300000");
    client.check("SELECT 3", "+OK");
    client.check("GETSET elsewhere w", r#""v""#);
}
