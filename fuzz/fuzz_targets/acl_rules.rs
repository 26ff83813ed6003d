//! No rules panic the parser, and a user's description reads back as the same description.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_config::ChannelDefault;
use ruddle_engine::acl::rules::{User, Vocabulary, words};
use ruddle_server::node::COMMANDS;

fuzz_target!(|text: &[u8]| {
    let [none, all] =
        [ChannelDefault::None, ChannelDefault::All].map(|channels| Vocabulary { table: &COMMANDS.table, channels });
    let rules: Vec<_> = text.split(|&byte| byte == b',').collect();
    let Ok(user) = User::new(none).with_rules(&rules, none) else { return };
    let line = user.describe();
    assert!(!line.contains(&b'\n'));
    let rules: Vec<_> = words(&line).collect();
    let again = User::new(all).with_rules(&rules, all).unwrap();
    assert_eq!(again.describe(), line);
});
