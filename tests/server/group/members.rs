//! Adding, removing and replacing members.

use std::fs;

use ruddle_testkit::dataset::{self, COMMON};

use super::*;

#[test]
fn a_lone_server_grows_into_a_group_and_shrinks_again() {
    let mut group = Group(vec![Member::lone("--appendonly yes"), Member::lone(""), Member::lone("")]);
    let mut client = group[0].client();
    dataset::fill(&mut client, COMMON);
    client.check("GROUP CREATE", "+OK");
    client.check("GROUP CREATE", "like -ERR*in a group already");
    client.check("SET after create", "+OK");
    let contents = Contents::of(group[0].client());
    client.check(&format!("GROUP ADD {}", group[1].address()), "+OK");
    group[1].client().check(&format!("GROUP ADD {}", group[2].address()), "+OK");
    group.check_everywhere(&contents);

    // The folder says that it is a member.
    group[2].server.restart();
    group.check_everywhere(&contents);

    group[1].client().check(&format!("GROUP REMOVE {}", group[0].address()), "+OK");
    let removed = group.0.remove(0);
    removed.await_field("group_state", "removed");
    removed.client().check("CONFIG SET group-leader-wait 1", "+OK");
    removed.client().check("SET k v", "like -MASTERDOWN*removed*");
    group.check_everywhere(&contents);
}

#[test]
fn changes_that_would_lose_data_or_the_majority_are_refused() {
    let mut group = Group::start("");
    let [leader, follower, other] = group.roles();
    let (mut client, full, stranger) = (group[leader].client(), Member::lone(""), Group::start_each(&[""]));
    full.client().check("SET mine v", "+OK");
    client.check(&format!("GROUP ADD {}", full.address()), "like -ERR*has data of its own*");
    full.client().check("GET mine", "\"v\"");
    client.check(&format!("GROUP ADD {}", stranger[0].address()), "like -ERR*another group*");
    client.check(&format!("GROUP ADD {}", address(free_port().unwrap())), "like -ERR*cannot join*");
    client.check("GROUP ADD nonsense", "like -ERR*");
    client.check("GROUP REMOVE 127.0.0.1:1", "like -ERR*is no member*");
    client.check("GROUP RECOVER", "like -ERR*needs no recovery");
    stranger[0].client().check(&format!("GROUP REMOVE {}", stranger[0].address()), "like -ERR*last voter*");

    group[other].server.kill();
    let is_missed = |number| group[leader].field(&format!("group_member{number}")).unwrap().contains("unreachable");
    poll(|| (0..3).any(is_missed).then_some(())).unwrap();
    client.check(&format!("GROUP REMOVE {}", group[follower].address()), "like -ERR*no majority");
    client.check(&format!("GROUP TRANSFER {}", group[other].address()), "like -ERR no member can take over*");
    client.check(&format!("GROUP REMOVE {}", group[other].address()), "+OK");
    client.check("SET k v", "+OK");
}

#[test]
fn a_member_that_was_away_catches_up_from_a_snapshot() {
    let mut group = Group::start("");
    let [leader, follower, _] = group.roles();
    group[follower].server.kill();
    let mut client = group[leader].client();
    // The log is dropped in whole segments of 16 MB.
    let megabyte = "v".repeat(1 << 20);
    for _ in 0..17 {
        client.call(&["SET", "text", &megabyte]);
    }
    dataset::fill(&mut client, COMMON);
    group[leader].take_snapshot();
    client.check("SET between snapshots", "+OK");
    group[leader].take_snapshot();
    client.check("SET after snapshots", "+OK");
    let node = group[leader].dir.path().join("group").join(group[leader].field("group_node_id").unwrap());
    poll(|| (!node.join("log-1").exists()).then_some(())).expect("the first segment is dropped");
    group[follower].server.restart();
    group.check_everywhere(&Contents::of(client));
    assert!(group[follower].number("group_snapshot_index") > 1);
}

fn lose_disk(member: &mut Member) {
    member.server.kill();
    fs::remove_dir_all(member.dir.path().join("group")).unwrap();
}

#[test]
fn a_member_that_has_lost_its_disk_comes_back_as_a_new_node() {
    let mut group = Group::start("");
    let [leader, follower, _] = group.roles();
    dataset::fill(&mut group[leader].client(), COMMON);
    let old_id = group[follower].field("group_node_id");
    lose_disk(&mut group[follower]);
    group[follower].server.restart();
    group.check_everywhere(&Contents::of(group[leader].client()));
    assert_ne!(group[follower].field("group_node_id"), old_id);
}

#[test]
fn the_last_member_serves_again_only_after_recover() {
    let mut group = Group::start(HASTY);
    let [leader, survivor, other] = group.roles();
    group[leader].client().check("SET k v", "+OK");
    group.await_whole();
    lose_disk(&mut group[leader]);
    lose_disk(&mut group[other]);
    for lost in [leader, other] {
        group[lost].server.restart();
        group[lost].await_field("group_problem", "has been formed before");
    }
    group[survivor].await_field("group_problem", "has lost its files");

    let mut client = group[survivor].client();
    client.check("GROUP RECOVER", "like +OK*are lost*");
    client.check("GET k", "\"v\"");
    for lost in [leader, other] {
        client.check(&format!("GROUP ADD {}", group[lost].address()), "+OK");
    }
    group.check_everywhere(&Contents::of(client));
}

#[test]
fn members_that_return_after_a_recovery_form_no_second_group() {
    let mut group = Group::start(HASTY);
    let [leader, survivor, other] = group.roles();
    group[leader].server.kill();
    group[other].server.kill();
    group[survivor].client().check_eventually("GROUP RECOVER", "like +OK*");
    group[survivor].client().check("SET k new", "+OK");
    for old in [leader, other] {
        group[old].server.restart();
        group[old].await_field("group_problem", "has replaced its group");
    }
    for old in [leader, other] {
        group[survivor].client().check(&format!("GROUP ADD {}", group[old].address()), "+OK");
    }
    group.check_everywhere(&Contents::of(group[survivor].client()));
}
