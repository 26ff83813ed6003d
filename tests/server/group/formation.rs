//! How a group comes to be, and what it says when it cannot.

use ruddle_testkit::dataset::{self, COMMON, EXPIRING_FIELDS, NEW_STREAMS};

use super::*;

#[test]
fn three_servers_with_one_line_of_settings_hold_the_same_data() {
    let group = Group::start("");
    let [leader, follower, _] = group.roles();
    for script in [COMMON, EXPIRING_FIELDS, NEW_STREAMS] {
        dataset::fill(&mut group[follower].client(), script);
    }
    group.check_everywhere(&Contents::of(group[leader].client()));
    assert!(group[leader].number("group_committed_batches") > 0);
    group[follower].client().check("GROUP INFO", &format!("like \"*group_leader:{}\\r*\"", group[leader].address()));
}

#[test]
fn groups_of_one_and_of_five_take_writes() {
    for count in [1, 5] {
        let group = Group::start_each(&vec![""; count]);
        for (number, member) in group.0.iter().enumerate() {
            member.client().check("INCR n", &(number + 1).to_string());
        }
    }
}

/// A folder with an RDB file that holds `key`.
fn folder_with(key: &str) -> TempDir {
    let Member { server, dir, .. } = Member::lone("");
    server.client().check(&format!("SET {key} v"), "+OK");
    server.client().check("SAVE", "+OK");
    dir
}

fn start_in(folders: [TempDir; 3]) -> Group {
    let ports = ports(3);
    Group(folders.into_iter().zip(&ports).map(|(dir, &port)| Member::start_in(dir, port, &list(&ports))).collect())
}

#[test]
fn the_data_of_one_server_becomes_the_groups() {
    let group = start_in([TempDir::new().unwrap(), TempDir::new().unwrap(), folder_with("old")]);
    group.await_whole();
    group.transfer_to(0);
    group[0].client().check("GET old", "\"v\"");
}

#[test]
fn two_servers_with_data_form_no_group_and_say_so() {
    let group = start_in([folder_with("a"), TempDir::new().unwrap(), folder_with("b")]);
    for member in &group.0 {
        member.await_field("group_problem", "each have data");
    }
    group[0].client().check("CONFIG SET group-leader-wait 1", "+OK");
    group[0].client().check("SET k v", "like -MASTERDOWN*each have data*");
}

#[test]
fn another_list_or_password_is_named() {
    for (odd, complaint) in
        [("--group-members {list} 127.0.0.1:1", "has other group-members"), ("--requirepass x", "NOAUTH")]
    {
        let ports = ports(2);
        let odd = odd.replace("--group-members {list}", &list(&ports));
        let start = |port, more| Member::start_in(TempDir::new().unwrap(), port, &format!("{} {more}", list(&ports)));
        let (plain, _odd) = (start(ports[0], ""), start(ports[1], &odd));
        plain.await_field("group_problem", complaint);
        assert!(plain.server.log().contains(complaint));
    }
}

#[test]
fn settings_that_cannot_go_with_a_group_stop_the_start() {
    let port = free_port().unwrap();
    for (more, complaint) in [
        ("--cluster-enabled yes", "cannot be a node of a cluster"),
        ("--replicaof 127.0.0.1 1", "cannot be a replica"),
        ("--group-members 127.0.0.1:1 127.0.0.1:2 127.0.0.1:3", "no member has this server's port"),
        ("--group-members nonsense", "group-members"),
    ] {
        let error = try_start(&TempDir::new().unwrap(), port, &format!("{} {more}", list(&[port]))).err().unwrap();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}

#[test]
fn members_use_their_password_between_them() {
    let group = Group::start("--requirepass secret --masterauth secret");
    let [_, follower, _] = group.roles();
    group[follower].server.client().check("SET k v", "like -NOAUTH*");
    group[follower].server.client().check("GROUP PEER 1", "like -NOAUTH*");
    group[follower].client().check("SET k v", "+OK");
}

#[test]
fn members_use_tls_between_them() {
    let (certificates, tls_ports) = (TempDir::new().unwrap(), ports(3));
    ruddle_testkit::write_certificates(certificates.path(), "good").unwrap();
    let start = |tls_port| {
        let (list, path) = (list(&tls_ports), certificates.path().join("good"));
        let files =
            format!("--tls-cert-file {0}.crt --tls-key-file {0}.key --tls-ca-cert-file {0}-ca.crt", path.display());
        Member::lone(&format!("{list} --tls-port {tls_port} --tls-replication yes {files}"))
    };
    let group = Group(tls_ports.iter().map(start).collect());
    for (number, member) in group.0.iter().enumerate() {
        member.client().check("INCR n", &(number + 1).to_string());
    }
}

#[test]
fn a_server_outside_a_group_says_so() {
    let lone = Member::lone("");
    for command in ["GROUP INFO", "GROUP ADD 127.0.0.1:1", "GROUP TRANSFER", "GROUP RECOVER"] {
        lone.client().check(command, "like -ERR This server is in no group*");
    }
    assert!(!lone.dir.path().join("group").exists());
}
