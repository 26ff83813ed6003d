//! Hot keys, the survey of memory, and held locks.

use ruddle_testkit::{dataset, poll};
use serde_json::{Value, json};

use super::Site;

fn names(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| item[field]["text"].as_str().unwrap().to_owned()).collect()
}

impl Site {
    /// The first whole pass that has so many keys.
    fn survey_of(&self, keys: u64) -> Value {
        let is_it = |survey: &Value| !survey["age"].is_null() && survey["total"]["keys"] == keys;
        poll(|| Some(self.json("/api/survey")).filter(is_it)).unwrap_or_else(|| panic!("{}", self.json("/api/survey")))
    }
}

#[test]
fn the_survey_adds_up_what_its_user_may_see_and_follows_changes() {
    let mut site = Site::start(&[]);
    dataset::fill(
        &mut site.client,
        "MSET ${1..3000: shop:$i v} ${1..500: secret:$i v}\nSETRANGE secret:0 99999 x\nSETRANGE shop:0 9999 x\n\
         EXPIRE shop:1 600\nACL SETUSER shop on >p ~shop:* +@read +memory|usage",
    );
    let survey = site.survey_of(3502);
    assert_eq!(names(&survey["prefixes"], "prefix"), ["secret:", "shop:"]);
    assert_eq!(names(&survey["biggest"], "name")[..2], ["secret:0", "shop:0"]);
    let shop = &survey["prefixes"][1]["tally"];
    assert_eq!([&shop["keys"], &shop["lasting"], &survey["share"]], [&json!(3001), &json!(3000), &json!(1.0)]);

    site.sign_in("shop:p");
    assert!(!site.survey_of(3001).to_string().contains("secret"));
    assert_eq!(site.get("/api/survey?db=1").status, 403);
    site.client.check("DEL shop:0", "1");
    assert!(!site.survey_of(3000).to_string().contains("shop:0"));

    site.client.check("ACL SETUSER shop resetkeys ~other:*", "+OK");
    assert!(!site.get("/api/survey").body.contains("shop:"));
}

#[test]
fn hot_keys_are_those_that_the_user_may_see() {
    let mut site = Site::start(&[]);
    site.client.check("ACL SETUSER shop on >p ~shop:* +@read +hotkeys|get", "+OK");
    let mut client = site.server.client();
    let mut await_hottest = |site: &Site, expected: &[&str]| {
        let found = poll(|| {
            for key in ["secret", "secret", "secret", "secret", "shop:a", "shop:a", "shop:b"] {
                client.call(&["GET", key]);
            }
            let heat = site.json("/api/hot-keys");
            (!heat.is_null() && names(&heat["keys"], "name") == expected).then_some(())
        });
        assert!(found.is_some(), "{}", site.json("/api/hot-keys"));
    };
    await_hottest(&site, &["secret", "shop:a", "shop:b"]);
    site.sign_in("shop:p");
    await_hottest(&site, &["shop:a", "shop:b"]);
}

#[test]
fn locks_come_with_their_holders_and_waiters() {
    let mut site = Site::start(&[]);
    dataset::fill(
        &mut site.client,
        "LOCK.ACQUIRE secret ann 600000 SHARED\nLOCK.ACQUIRE secret bob 600000 SHARED\nLOCK.ACQUIRE shop:stock cy 600000\n\
         HSET shop:hash f v\nEXPIRE shop:hash 600\nACL SETUSER shop on >p ~shop:* +@read",
    );
    let mut waiter = site.server.client();
    waiter.send(&["LOCK.ACQUIRE", "shop:stock", "di", "600000", "WAIT", "600000"]).unwrap();
    site.client.check_eventually("INFO clients", r#"like "*blocked_clients:1*""#);
    site.client.check("LOCK.ACQUIRE shop:stock ed 600000 NOTIFY turns 600000", "nil");
    site.survey_of(3);
    let locks = &site.json("/api/locks")["locks"];
    assert_eq!(names(locks, "name"), ["shop:stock", "secret"]);
    assert_eq!(locks[0]["waiters"], json!([waiter.stream().local_addr().unwrap().to_string()]));
    assert_eq!([&locks[1]["holderCount"], &locks[1]["holders"][0]["mode"]], [&json!(2), &json!("shared")]);

    site.sign_in("shop:p");
    let locks = &site.json("/api/locks")["locks"];
    assert_eq!(names(locks, "name"), ["shop:stock"]);
    assert_eq!([&locks[0]["waiterCount"], &locks[0]["waiters"]], [&json!(2), &json!([])]);
}
