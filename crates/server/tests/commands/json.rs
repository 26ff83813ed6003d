//! The usual JSON commands build no tree and keep no list, so they allocate no more than a command on a string.

use ruddle_config::Settings;

use crate::{node, run, sessions};

#[test]
fn simple_paths_allocate_nothing() {
    let node = node(Settings { latency_tracking: false, slowlog_log_slower_than: -1, ..Settings::default() });
    let [mut session] = sessions(&node.engine);
    let mut allocations = |words: &[&str]| {
        let bulks: String = words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
        // The harness ends the last line.
        let request = format!("*{}\r\n{}", words.len(), &bulks[..bulks.len() - 1]);
        assert!(!run(&node.engine, &mut session, &request).starts_with('-'), "{words:?}");
        allocation_counter::measure(|| _ = run(&node.engine, &mut session, &request)).count_total
    };
    let document = r#"{"name":"Ann","visits":7,"tags":["a","b"],"home":{"city":"Oslo","floor":2.5}}"#;
    let of_set = allocations(&["SET", "string", document]);
    assert_eq!(allocations(&["JSON.SET", "key", "$", document]), of_set);
    assert_eq!(allocations(&["JSON.SET", "key", "$.home.city", "\"Bergen\""]), of_set);
    let of_get = allocations(&["GET", "string"]);
    for path in [".", "$", "$.home.city", "tags[1]", "$['name']"] {
        assert!(allocations(&["JSON.GET", "key", path]) <= of_get, "{path}");
    }
    assert!(allocations(&["JSON.NUMINCRBY", "key", "$.visits", "1"]) <= of_get);
}
