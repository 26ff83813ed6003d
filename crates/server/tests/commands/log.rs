//! Commands whose effect depends on the time or on waiting are logged in a form that does not.

use ruddle_config::Settings;
use ruddle_resp::Reply;
use ruddle_resp::value::{Decoder, encode_request};
use ruddle_server::node::Node;

struct Logged(Node);

impl Logged {
    fn new() -> Self {
        let node = crate::node(Settings::default());
        node.engine.keyspace.log().set_enabled(true);
        Self(node)
    }

    /// Runs a command, and returns what it logged, separated by semicolons and without `SELECT`.
    fn run(&self, command: &str) -> String {
        let (mut request, mut bytes, mut log) = (Vec::new(), Vec::new(), Decoder::default());
        encode_request(&command.split(' ').collect::<Vec<_>>(), &mut request);
        self.0.engine.run(&mut self.0.engine.internal_session(), &request, &mut Reply::default(), None);
        self.0.engine.keyspace.log().take(&mut bytes);
        log.feed(&bytes);
        let lines = std::iter::from_fn(|| log.decode().unwrap()).map(|entry| {
            entry.as_items().unwrap().iter().map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
        });
        lines.filter(|line| !line.starts_with("SELECT")).collect::<Vec<_>>().join("; ")
    }

    fn check(&self, steps: &[(&str, &str)]) {
        steps.iter().for_each(|(command, logged)| assert_eq!(self.run(command), *logged, "for {command}"));
    }
}

#[test]
fn list_commands() {
    Logged::new().check(&[
        ("RPUSH l a b c d e f", "RPUSH l a b c d e f"),
        ("LPOP l 0", ""),
        ("LTRIM l 0 -1", ""),
        ("BLPOP missing l 0", "LPOP l"),
        ("BRPOPLPUSH l m 0", "RPOPLPUSH l m"),
        ("BLMOVE l l LEFT RIGHT 0", "LMOVE l l LEFT RIGHT"),
        ("LMPOP 2 missing l LEFT", "LPOP l 1"),
        ("BLMPOP 0 1 l RIGHT COUNT 9", "RPOP l 3"),
        ("BRPOP l 0", ""),
        ("LPUSH l a", "LPUSH l a; RPOP l"),
    ]);
}

#[test]
fn hash_commands() {
    Logged::new().check(&[
        ("HSETEX h FNX FIELDS 3 a 1 b 2 c 3", "HSET h a 1 b 2 c 3"),
        ("HSETEX h FNX FIELDS 1 a 1", ""),
        ("HINCRBYFLOAT h a 0.5", "HSET h a 1.5"),
        ("HEXPIREAT h 5000000000 NX FIELDS 2 a missing", "HPEXPIREAT h 5000000000000 FIELDS 1 a"),
        ("HEXPIREAT h 5000000000 NX FIELDS 1 a", ""),
        ("HINCRBYFLOAT h a 0.5", "MULTI; HSET h a 2; HPEXPIREAT h 5000000000000 FIELDS 1 a; EXEC"),
        ("HGETEX h PERSIST FIELDS 2 a b", "HPERSIST h FIELDS 1 a"),
        ("HGETEX h EXAT 5000000000 FIELDS 1 b", "HPEXPIREAT h 5000000000000 FIELDS 1 b"),
        ("HSETEX h FIELDS 1 d 4 EXAT 5000000000", "MULTI; HSET h d 4; HPEXPIREAT h 5000000000000 FIELDS 1 d; EXEC"),
        ("HEXPIRE h 0 FIELDS 2 a missing", "HDEL h a"),
        ("HGETEX h EX 0 FIELDS 1 b", "HDEL h b"),
        ("HSETEX h PXAT 1 FIELDS 1 c 1", "HDEL h c"),
        ("HGETDEL h FIELDS 2 d missing", "HDEL h d"),
    ]);
}

#[test]
fn what_peers_would_compute_differently_is_logged_as_its_result() {
    Logged::new().check(&[
        ("RPUSH l b a", "RPUSH l b a"),
        ("SORT l BY w_* ALPHA STORE d", "MULTI; DEL d; RPUSH d a b; EXEC"),
        ("SORT missing BY w_* ALPHA STORE d", "DEL d"),
        ("SORT missing STORE d", ""),
        ("SORT l ALPHA STORE d", "SORT l ALPHA STORE d"),
        ("ZADD z CH 0x10 a 2 0xb", "ZADD z CH 16 a 2 0xb"),
        ("ZUNIONSTORE u 2 z z", "ZUNIONSTORE u 2 z z"),
        ("ZUNIONSTORE u 3 z z z", "ZUNIONSTORE u 3 z z z"),
        ("ZADD tenth 0.1 a", "ZADD tenth 0.1 a"),
        ("ZUNIONSTORE u 3 tenth tenth tenth", "MULTI; DEL u; ZADD u 0.30000000000000004 a; EXEC"),
        ("ZRANGESTORE r z +inf (0x2 BYSCORE REV", "ZRANGESTORE r z 1 1"),
        ("ZRANGESTORE r z 5 6", "DEL r"),
        ("ZREMRANGEBYSCORE z 0 0x2", "ZREMRANGEBYRANK z 0 0"),
    ]);
}

#[test]
fn deleting_with_regard_to_groups_is_logged_in_older_commands() {
    let logged = Logged::new();
    (1..=7).for_each(|seq| _ = logged.run(&format!("XADD s 1-{seq} f v")));
    logged.run("XGROUP CREATE s g 0");
    logged.run("XREADGROUP GROUP g c STREAMS s >");
    logged.check(&[
        ("XACKDEL s g IDS 2 1-1 9-9", "MULTI; XACK s g 1-1; XDEL s 1-1; EXEC"),
        ("XDELEX s ACKED IDS 1 1-2", ""),
        ("XDELEX s DELREF IDS 1 1-2", "MULTI; XACK s g 1-2; XDEL s 1-2; EXEC"),
        ("XTRIM s MAXLEN 4 DELREF", "MULTI; XTRIM s MAXLEN = 4; XACK s g 1-3; EXEC"),
        ("XACK s g 1-4 1-6", "XACK s g 1-4 1-6"),
        ("XTRIM s MINID 1-5 ACKED", "XTRIM s MAXLEN = 3"),
        ("XTRIM s MAXLEN 0 ACKED", "XTRIM s MINID = 1-7 ACKED"),
    ]);
}

#[test]
fn an_expired_field_is_logged_as_deleted() {
    let logged = Logged::new();
    logged.run("HSETEX h PX 1 FIELDS 1 a 1");
    let first = std::iter::repeat_with(|| logged.run("HLEN h")).take(10_000_000).find(|log| !log.is_empty());
    assert_eq!(first.as_deref(), Some("HDEL h a"));
}

#[test]
fn an_eviction_is_logged_as_a_deletion_of_its_own() {
    Logged::new().check(&[
        ("SET k v", "SET k v"),
        ("CONFIG SET maxmemory 1 maxmemory-policy allkeys-lru", ""),
        ("DEL other", "DEL k"),
    ]);
}
