//! The HTTP port. The page itself is tested in a browser, by the interop suite.

mod load;
mod probes;

use std::io::{Read, Write};
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use ruddle_testkit::dataset::{self, COMMON};
use ruddle_testkit::{Client, PATIENCE, Server, free_port, poll};
use serde_json::{Value, json};

struct Site {
    server: Server,
    client: Client,
    port: u16,
    /// The header lines of each request.
    headers: String,
}

struct Response {
    status: u16,
    head: String,
    body: String,
}

impl Site {
    fn start(arguments: &[&str]) -> Self {
        let port = free_port().unwrap();
        let server = crate::start(&[&["--http-port", &port.to_string()], arguments].concat());
        Self { client: server.client(), server, port, headers: "Host: localhost\r\n".into() }
    }

    fn sign_in(&mut self, credentials: &str) {
        self.headers = format!("Host: localhost\r\nAuthorization: Basic {}\r\n", BASE64_STANDARD.encode(credentials));
    }

    fn request(&self, line: &str, headers: &str) -> Response {
        let (mut socket, mut bytes) = (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), Vec::new());
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(format!("{line} HTTP/1.1\r\n{headers}Connection: close\r\n\r\n").as_bytes()).unwrap();
        // A refused request may be cut off with a reset, after its answer.
        let _ = socket.read_to_end(&mut bytes);
        let text = String::from_utf8(bytes).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").expect("there is a response");
        Response { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    fn get(&self, path: &str) -> Response {
        self.request(&format!("GET {path}"), &self.headers)
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        let Response { status, body, .. } = self.get(path);
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    fn key(&self, name: &[u8]) -> Response {
        self.get(&format!("/api/key?id={}", name.iter().map(|byte| format!("{byte:02x}")).collect::<String>()))
    }

    /// The names that a search finds, to its end.
    fn search(&self, query: &str) -> Vec<String> {
        let (mut names, mut cursor) = (Vec::new(), 0);
        loop {
            let step = self.json(&format!("/api/keys?{query}&cursor={cursor}"));
            names.extend(
                step["keys"].as_array().unwrap().iter().map(|key| key["name"]["text"].as_str().unwrap().to_owned()),
            );
            cursor = step["cursor"].as_u64().unwrap();
            if cursor == 0 {
                names.sort();
                return names;
            }
        }
    }

    #[track_caller]
    fn assert_metrics(&self, lines: &[&str]) {
        let Response { body, .. } = self.get("/metrics");
        lines.iter().for_each(|line| assert!(body.lines().any(|found| found.starts_with(line)), "{line}:\n{body}"));
    }
}

const DATA_ROUTES: [&str; 9] = [
    "/metrics",
    "/api/overview",
    "/api/clients",
    "/api/hot-keys",
    "/api/keys",
    "/api/key?id=6b",
    "/api/facts?ids=6b",
    "/api/survey",
    "/api/locks",
];

#[test]
fn metrics_count_what_clients_did() {
    let mut site = Site::start(&["--maxmemory", "10mb"]);
    for command in
        ["SET k v EX 100", "GET k", "GET k", "GET missing", "LPUSH k x", r#"EVAL "return {err='A\"\\\\ b'}" 0"#]
    {
        site.client.run(command);
    }
    site.assert_metrics(&[
        "# TYPE redis_keyspace_hits_total counter",
        "redis_keyspace_hits_total 2",
        "redis_keyspace_misses_total 1",
        "redis_memory_max_bytes 10485760",
        "redis_rdb_last_bgsave_status 1",
        r#"redis_instance_info{role="master","#,
        r#"redis_db_keys_expiring{db="db0"} 1"#,
        r#"redis_db_keys{db="db15"} 0"#,
        "redis_config_maxclients 10000",
        "redis_total_system_memory_bytes ",
        r#"redis_commands_total{cmd="get"} 3"#,
        r#"redis_commands_failed_calls_total{cmd="lpush"} 1"#,
        r#"redis_command_latency_seconds_bucket{cmd="get",le="+Inf"} 3"#,
        r#"redis_errors_total{err="A\"\\"} 1"#,
    ]);
}

#[test]
fn metrics_show_both_ends_of_replication() {
    let mut primary = Site::start(&["--repl-diskless-sync-delay", "0"]);
    let mut replica = Site::start(&["--replicaof", "127.0.0.1", &primary.server.port().to_string()]);
    primary.client.check("SET k v", "+OK");
    replica.client.check_eventually("GET k", r#""v""#);
    primary.client.check_eventually("INFO replication", r#"like "*state=online*""#);
    let lag =
        format!(r#"redis_connected_slave_lag_bytes{{slave_ip="127.0.0.1",slave_port="{}","#, replica.server.port());
    primary.assert_metrics(&["redis_connected_slaves 1", &lag]);
    let link = format!(r#"redis_master_link_up{{master_host="127.0.0.1",master_port="{}"}}"#, primary.server.port());
    replica.assert_metrics(&[&format!("{link} 1")]);
    assert_eq!(replica.search(""), ["k"]);

    drop(primary);
    replica.client.check_eventually("INFO replication", r#"like "*master_link_status:down*""#);
    replica.assert_metrics(&[&format!("{link} 0")]);
    assert_eq!(replica.get("/healthz").status, 200);
    replica.client.check("CONFIG SET replica-serve-stale-data no", "+OK");
    poll(|| (replica.get("/healthz").body == "MASTERDOWN\n").then_some(())).unwrap();
    assert_eq!(replica.get("/api/keys").status, 503);
}

#[test]
fn a_busy_server_is_unhealthy_and_can_still_be_watched() {
    let mut site = Site::start(&["--threads", "1", "--busy-reply-threshold", "1"]);
    assert_eq!((site.get("/healthz").status, &*site.get("/healthz").body), (200, "OK\n"));
    let mut spinner = site.server.client();
    spinner.send(&["EVAL", "while true do end", "0"]).unwrap();
    poll(|| (site.get("/healthz").status == 503).then_some(())).unwrap();
    assert_eq!(
        ["/livez", "/healthz", "/readyz", "/writez"].map(|path| site.get(path).body).concat(),
        "OK\nBUSY\nBUSY\nBUSY\n"
    );
    assert_eq!(DATA_ROUTES.map(|path| site.get(path).status), [200, 200, 200, 200, 503, 503, 503, 503, 503]);
    site.client.check("SCRIPT KILL", "+OK");
    poll(|| (site.get("/healthz").status == 200).then_some(())).unwrap();
}

#[test]
fn data_needs_the_password() {
    let mut site = Site::start(&["--requirepass", "se:cret"]);
    site.client.check("AUTH se:cret", "+OK");
    site.client.check("SET k v", "+OK");
    assert_eq!(["/", "/main.js", "/healthz"].map(|path| site.get(path).status), [200; 3]);
    assert!(site.get("/metrics").head.contains("www-authenticate: Basic"));
    assert_eq!(DATA_ROUTES.map(|path| site.get(path).status), [401; 9]);
    for (credentials, status) in
        [(":wrong", 401), ("nobody:se:cret", 401), ("", 401), (":se:cret", 200), ("default:se:cret", 200)]
    {
        site.sign_in(credentials);
        assert_eq!(DATA_ROUTES.map(|path| site.get(path).status), [status; 9], "{credentials}");
    }
    site.client.check(
        "ACL LOG 1",
        r#"[["count", 9, "reason", "auth", "context", *, "object", "HTTP", "username", "nobody", ...]]"#,
    );
    site.client.check("ACL SETUSER default off", "+OK");
    assert_eq!(site.get("/metrics").status, 401);
}

#[test]
fn a_user_sees_what_the_rules_allow() {
    let mut site = Site::start(&["--rename-command", "SLOWLOG", ""]);
    dataset::fill(
        &mut site.client,
        "MSET shop:a 1 log:a 2 secret 3\nHSET shop:h f v\nACL SETUSER metrics on >p +info\n\
         ACL SETUSER shop on >p ~shop:* %W~log:* +@read -hgetall -memory",
    );
    assert_eq!(site.json("/api/overview")["slowlog"], Value::Null);

    site.sign_in("metrics:p");
    assert_eq!(DATA_ROUTES.map(|path| site.get(path).status), [200, 200, 403, 403, 403, 403, 403, 403, 403]);

    site.sign_in("shop:p");
    let overview = site.json("/api/overview");
    assert_eq!(
        [&overview["user"], &overview["info"], &overview["history"]],
        [&json!("shop"), &Value::Null, &Value::Null]
    );
    assert_eq!(site.search(""), ["log:a", "shop:a", "shop:h"]);
    let shown = |name: &str| serde_json::from_str::<Value>(&site.key(name.as_bytes()).body).unwrap();
    assert_eq!(
        ["shop:a", "shop:h", "log:a"].map(|name| shown(name)["value"]["text"].clone()),
        [json!("1"), json!(null), json!(null)]
    );
    assert_eq!(
        [&shown("shop:a")["key"]["bytes"], &shown("log:a")["key"]["length"], &shown("shop:h")["value"]],
        [&Value::Null; 3]
    );
    assert_eq!(
        [
            site.key(b"secret"),
            site.key(b"absent"),
            site.get("/api/keys?db=1"),
            site.get("/metrics"),
            site.get("/api/facts?ids=6b")
        ]
        .map(|it| it.status),
        [403; 5]
    );
}

#[test]
fn only_known_names_and_methods_are_answered() {
    let mut site = Site::start(&["--http-hosts", "cache.example", "other.example"]);
    let status = |site: &Site, host: &str| site.request("GET /metrics", &format!("Host: {host}\r\n")).status;
    for host in ["localhost:1", "LOCALHOST.", "127.0.0.1:80", "[::1]:80", "Cache.Example:9121", "other.example"] {
        assert_eq!(status(&site, host), 200, "{host}");
    }
    for host in ["rebound.example", "localhost.rebound.example", "127.0.0.1.example", "localhost@rebound.example"] {
        assert_eq!(status(&site, host), 403, "{host}");
    }
    for headers in ["", "Host: \r\n", "Host: a b\r\n", "Host: localhost\r\nHost: rebound.example\r\n"] {
        assert_eq!(site.request("GET /", headers).status, 400, "{headers}");
    }
    site.client.check("CONFIG SET http-hosts *", "+OK");
    assert_eq!(status(&site, "rebound.example"), 200);

    let other_site = "Host: localhost\r\nSec-Fetch-Site: cross-site\r\n";
    assert_eq!(["GET /", "GET /api/keys"].map(|line| site.request(line, other_site).status), [200, 403]);
    assert_eq!(site.request("POST /api/keys", &site.headers).status, 405);
    assert_eq!(site.request("HEAD /metrics", &site.headers).body, "");
    assert_eq!(["/../Cargo.toml", "/api", "/api/key?id=00"].map(|path| site.get(path).status), [404; 3]);
    assert_eq!(["/api/keys?db=16", "/api/keys?cursor=-1", "/api/key?id=x"].map(|path| site.get(path).status), [400; 3]);
    assert_eq!(site.get(&format!("/{}", "x".repeat(17_000))).status, 431);
}

#[test]
fn looking_leaves_no_trace_and_large_values_are_cut() {
    let mut site =
        Site::start(&["--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", "0", "--lfu-decay-time", "0"]);
    dataset::fill(&mut site.client, COMMON);
    dataset::fill(
        &mut site.client,
        "MSET ${1..500: n:$i v}\nSETRANGE \"\\xff中\" 999999 x\nRPUSH rows ${1..300: $i}\nBF.ADD filter a",
    );
    let (keys, frequency) = (site.client.run("KEYS *"), site.client.run("OBJECT FREQ rows"));
    site.client.check("CONFIG RESETSTAT", "+OK");

    assert_eq!(site.search("").len(), keys.as_items().unwrap().len());
    assert_eq!(site.search("pattern=n:49%3F&type=string").len(), 10);
    assert_eq!(
        (site.search("pattern=*%E4%B8%AD"), site.search("type=MBbloom--")),
        (vec![r"\xff中".into()], vec!["filter".into()])
    );
    for key in keys.as_items().unwrap().iter().filter_map(|key| key.as_bytes()).filter(|key| !key.starts_with(b"n:")) {
        assert_eq!(site.key(key).status, 200);
    }
    let shown = |name: &[u8]| serde_json::from_str::<Value>(&site.key(name).body).unwrap();
    assert_eq!(shown(b"\xff\xe4\xb8\xad")["value"]["more"], 1_000_000 - 65_536);
    let list = shown(b"rows");
    assert_eq!((list["value"]["rows"].as_array().unwrap().len(), &list["key"]["length"]), (200, &json!(300)));
    assert_eq!(site.json("/api/clients")["total"], 1);

    let info = &site.json("/api/overview")["info"];
    assert_eq!([&info["keyspace_hits"], &info["total_commands_processed"]], [&json!(0), &json!(1)]);
    assert_eq!(site.client.run("OBJECT FREQ rows"), frequency);
}

#[test]
fn the_port_is_off_until_it_is_set_and_a_full_server_answers_on_it() {
    let (server, port) = (crate::start(&[]), free_port().unwrap());
    let mut site = Site { client: server.client(), server, port, headers: "Host: localhost\r\n".into() };
    site.client.check("CONFIG GET http-port", r#"["http-port", "0"]"#);
    site.client.check(&format!("CONFIG SET http-port {}", site.server.port()), "like -ERR*http-port*Unable to listen*");
    site.client.check(&format!("CONFIG SET http-port {port} maxclients 1"), "+OK");
    site.client.check("SET k v", "+OK");
    poll(|| {
        (site.json("/api/overview")["history"]["keys"].as_array().unwrap().last() == Some(&json!(1.0))).then_some(())
    })
    .unwrap();
    site.client.check("CONFIG SET http-port 0", "+OK");
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn silent_connections_are_bounded_and_give_their_places_back() {
    let mut site = Site::start(&[]);
    let connect = || TcpStream::connect(("127.0.0.1", site.port)).unwrap();
    let silent: Vec<_> = (0..200).map(|_| connect()).collect();
    poll(|| site.client.info("rejected_connections").filter(|count| count != "0")).unwrap();
    drop(silent);
    let is_served = || {
        let (mut socket, mut start) = (connect(), [0; 12]);
        socket.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n").ok()?;
        socket.read_exact(&mut start).ok().filter(|()| start == *b"HTTP/1.1 200")
    };
    poll(is_served).unwrap();
}

#[test]
fn idle_connections_keep_no_probe_out() {
    let site = Site::start(&["--threads", "1"]);
    let probe_and_stay = |_| {
        let (mut socket, mut start) = (TcpStream::connect(("127.0.0.1", site.port)).unwrap(), [0; 12]);
        socket.write_all(b"GET /livez HTTP/1.1\r\n\r\n").unwrap();
        socket.read_exact(&mut start).unwrap();
        assert_eq!(&start, b"HTTP/1.1 200");
        socket
    };
    let _idle = Vec::from_iter((0..200).map(probe_and_stay));
}

#[test]
fn a_server_behind_a_unix_socket_shows_no_data_on_a_port() {
    let mut site = Site::start(&["--unixsocket", "socket"]);
    site.client.check("CONFIG SET port 0", "+OK");
    for path in DATA_ROUTES {
        assert_eq!(site.get(path).status, 403, "{path}");
    }
    assert_eq!(site.get("/healthz").status, 200);
}

#[test]
fn a_proxy_on_this_machine_does_not_get_round_protected_mode() {
    let mut site = Site::start(&[]);
    let proxied = ["Forwarded: for=192.0.2.1", "X-Forwarded-For: 192.0.2.1", "X-Real-IP: 192.0.2.1", "Via: 1.1 proxy"];
    for (protected_mode, status) in [("yes", 403), ("no", 200)] {
        site.client.check(&format!("CONFIG SET protected-mode {protected_mode}"), "+OK");
        for header in proxied {
            assert_eq!(site.request("GET /api/keys", &format!("Host: localhost\r\n{header}\r\n")).status, status);
        }
    }
}
