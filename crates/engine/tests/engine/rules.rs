//! ACL rules against a table that has a category of its own.

use proptest::prelude::*;
use ruddle_config::ChannelDefault;
use ruddle_engine::acl::rules::{Denial, User, Vocabulary, words};

use crate::table::COMMANDS;

const RULES: &str = "on off nopass >a >b <a reset resetkeys resetchannels allkeys ~a* %R~a* %W~a* %R~* %W~* ~b) &* &c \
    +@all -@all +@read -@slow +@admin +@text -@text +get -get +client -client +client|reply -client|pause +select|1 \
    -select +select -module ( ) (+set ~k) clearselectors";

fn user(rules: &[impl AsRef<[u8]>], channels: ChannelDefault) -> Option<User> {
    let vocabulary = Vocabulary { table: &COMMANDS.table, channels };
    User::new(vocabulary).with_rules(rules, vocabulary).ok()
}

fn check(user: &User, request: &str) -> Result<(), Denial> {
    let args: Vec<_> = request.split(' ').map(str::as_bytes).collect();
    user.check(COMMANDS.table.resolve(&args).unwrap(), &args)
}

#[test]
fn a_family_can_bring_its_own_category() {
    let user = user(&["+@text", "~*"], ChannelDefault::None).unwrap();
    assert_eq!([check(&user, "get k"), check(&user, "dbsize")], [Ok(()), Err(Denial::Command)]);
}

proptest! {
    #[test]
    fn a_description_reads_back_as_a_user_with_the_same_rights(
        rules in prop::collection::vec(prop::sample::select(RULES.split(' ').collect::<Vec<_>>()), 0..10),
    ) {
        let Some(first) = user(&rules, ChannelDefault::None) else { return Ok(()) };
        let line = first.describe();
        let again = user(&words(&line).collect::<Vec<_>>(), ChannelDefault::All).unwrap();
        prop_assert_eq!(&again.describe(), &line);
        for request in ["get a", "set k v", "take a", "client reply on", "client pause 1", "select 1", "publish c m"] {
            prop_assert_eq!(check(&again, request), check(&first, request));
        }
    }
}
