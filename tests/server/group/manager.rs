//! `ruddle cli --group`.

use ruddle_testkit::{free_port, poll};

use super::{Group, HASTY, Member, address};
use crate::cli::{assert_has, command, outcome};

fn manage(arguments: &str, input: &str) -> Result<String, String> {
    outcome(&mut command(0, &format!("--group {arguments}")), input.as_bytes())
}

/// The words of a member's line in the table, less its id.
fn row(table: &str, member: &str) -> String {
    let mut words = table.lines().find_map(|line| line.strip_prefix(member)).unwrap_or_default().split_whitespace();
    words.next();
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_group_is_made_changed_and_checked() {
    let mut members = [(); 3].map(|()| Member::lone("--requirepass secret --masterauth secret"));
    let [a, b, c] = members.each_ref().map(Member::address);
    let run = |arguments: String| manage(&format!("{arguments} -a secret"), "");
    members[0].client().check("SET k v", "+OK");
    assert_has(&manage(&format!("info {a}"), "").unwrap_err(), "NOAUTH");
    assert_has(&run(format!("create {a} {}", address(free_port().unwrap()))).unwrap_err(), "nothing was changed");
    assert_has(&run(format!("info {a}")).unwrap_err(), "This server is in no group");
    assert_has(&run(format!("add {a}")).unwrap_err(), "the wrong number of arguments");

    assert_has(&run(format!("create {a} {b}")).unwrap(), &format!("[OK] {b} votes."));
    members[2].client().check("SET own data", "+OK");
    assert_has(&run(format!("add {c} {b}")).unwrap_err(), "it has data of its own");
    members[2].client().check("FLUSHALL", "+OK");
    run(format!("add {c} {b}")).unwrap();
    let table = run(format!("info {b}")).unwrap();
    assert!(row(&table, &a).starts_with("leader ok") && row(&table, &c).starts_with("follower ok"), "{table}");
    assert_has(&table, "bears the loss of 1 of its 3");
    assert_has(&run(format!("recover {b} --group-yes")).unwrap_err(), "needs no recovery");

    assert_eq!(run(format!("transfer {c}")).unwrap(), format!("[OK] {c} leads.\n"));
    members[2].client().check("ROLE", r#"["master", ...]"#);
    members[1].server.kill();
    let report = poll(|| run(format!("info {a}")).err().filter(|text| text.contains("unreachable"))).unwrap();
    assert_has(&report, &format!("[ERR] {b} is unreachable."));
    assert_eq!(run(format!("transfer any {c}")).unwrap(), format!("[OK] {a} leads.\n"));
    run(format!("remove {b} {c}")).unwrap();
    assert_has(&run(format!("info {a}")).unwrap(), "bears the loss of 0 of its 2");
    members[2].client().check("GET k", r#""v""#);
}

#[test]
fn recovery_says_what_may_be_lost_and_asks() {
    let mut group = Group::start(HASTY);
    group[0].client().check("SET k v", "+OK");
    group.await_whole();
    [1, 2].into_iter().for_each(|lost| group[lost].server.kill());
    let survivor = group[0].address();
    let is_alone = |text: &String| text.contains("no leader") && text.matches("is unreachable").count() == 2;
    poll(|| manage(&format!("info {survivor}"), "").err().filter(is_alone)).unwrap();

    for (answer, error) in [("no\n", "nothing was changed"), ("", "--group-yes")] {
        let refusal = manage(&format!("recover {survivor}"), answer).unwrap_err();
        assert_has(&refusal, "writes that only the other members had will be lost");
        assert_has(&refusal, error);
    }
    assert_eq!(group[0].number("group_members"), 3);
    assert_has(&manage(&format!("recover {survivor}"), "yes\n").unwrap(), "[OK] This server is a group of one");
    group[0].client().check("GET k", r#""v""#);
    manage(&format!("info {survivor}"), "").unwrap();
}
