//! Backups of a group, and taking a group back.

use std::fs;

use ruddle_testkit::dataset::{self, COMMON, Contents};

use super::{Group, Member};
use crate::persistence::{mark_time, succeeds_in};

#[test]
fn a_flush_is_undone_after_a_snapshot_and_the_old_members_do_not_bring_it_back() {
    let mut group = Group::start("");
    let [leader, follower, other] = group.roles();
    dataset::fill(&mut group[leader].client(), COMMON);
    group[leader].client().check("SETRANGE long 600000 x", "600001");
    let (contents, time) = (Contents::of(group[leader].client()), mark_time());
    let backup = format!("backup backup-1.rdb -p {}", group[follower].server.port());
    succeeds_in(group[follower].dir.path(), &backup);
    dataset::fill(&mut group[leader].client(), "MULTI\nSET half v\nFLUSHALL\nEXEC\nSET later v");
    group.await_whole();
    group[follower].take_snapshot();
    assert_eq!(group[follower].field("side_files").unwrap(), "1");

    for point in ["backup-1.rdb", &format!("--dir . --to {time}")] {
        let trial = tempfile::TempDir::new().unwrap();
        succeeds_in(
            group[follower].dir.path(),
            &format!("restore {point} --output {}/dump.rdb", trial.path().display()),
        );
        contents.check(Member::start_in(trial, super::ports(1)[0], "").client());
    }

    let old_id = group[leader].field("group_id");
    group.0.iter_mut().for_each(|member| member.server.kill());
    let advice = succeeds_in(group[follower].dir.path(), "restore --dir . --before FLUSHALL");
    // A second restore still takes the place of the first group.
    succeeds_in(group[follower].dir.path(), "restore --dir . backup-1.rdb");
    // So does one on another member, against the advice.
    succeeds_in(group[other].dir.path(), "restore --dir . .");
    [follower, leader, other].into_iter().for_each(|number| group[number].server.restart());
    group[leader].await_field("group_problem", "has replaced its group");
    for command in advice.lines().filter_map(|line| line.strip_prefix("    ruddle ")) {
        succeeds_in(group[follower].dir.path(), command);
    }
    group.check_everywhere(&contents);
    assert_ne!(group[leader].field("group_id"), old_id);
}

#[test]
fn a_member_whose_files_are_damaged_starts_from_a_backup_as_a_lone_server() {
    let mut member = Member::lone("");
    member.client().check("GROUP CREATE", "+OK");
    member.client().check("SET k v", "+OK");
    succeeds_in(member.dir.path(), &format!("backup backup-1.rdb -p {}", member.server.port()));
    member.server.kill();
    fs::write(member.dir.path().join("group/member"), "nonsense").unwrap();
    assert!(succeeds_in(member.dir.path(), "restore backup-1.rdb --dir .").contains("in no group now"));
    member.server.restart();
    member.client().check("GET k", r#""v""#);
}
