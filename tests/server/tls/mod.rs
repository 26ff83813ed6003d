//! TLS, with certificates made for each test. `good` and `other` come from different authorities.

mod certificates;
mod settings;
mod users;

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::Path;
use std::time::Duration;

use ruddle_config::{ClientAuth, Settings};
use ruddle_server::link::{Link, dial_blocking};
use ruddle_testkit::{Client, PATIENCE, Server, free_port, poll, write_certificates};
use ruddle_tls::{Connector, SslStream, Trust};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::RUDDLE;
use crate::process::shell;

type Stream = SslStream<TcpStream>;

struct Secured {
    server: Server,
    /// On the plain port.
    admin: Client,
    port: u16,
    dir: TempDir,
}

impl Secured {
    fn start(arguments: &str) -> Self {
        let dir = TempDir::new().unwrap();
        ["good", "other"].iter().for_each(|name| write_certificates(dir.path(), name).unwrap());
        let files = "--tls-cert-file good.crt --tls-key-file good.key --tls-ca-cert-file good-ca.crt";
        let port = free_port().unwrap();
        let arguments = format!("--tls-port {port} {files} {arguments}");
        let server = Server::start_in(RUDDLE, dir.path(), &arguments.split_whitespace().collect::<Vec<_>>()).unwrap();
        Self { admin: server.client(), server, port, dir }
    }

    fn settings(&self, trusted: &str, identity: Option<&str>) -> Settings {
        Settings {
            dir: self.dir.path().into(),
            tls_ca_cert_file: Some(format!("{trusted}-ca.crt").into()),
            tls_cert_file: identity.map(|name| format!("{name}.crt").into()),
            tls_key_file: identity.map(|name| format!("{name}.key").into()),
            ..Settings::default()
        }
    }

    fn socket(&self) -> TcpStream {
        let socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    }

    fn open(&self, settings: &Settings) -> io::Result<Stream> {
        Connector::new(settings, Trust::Configured).unwrap().connect("127.0.0.1", self.socket())
    }

    /// A connection that has answered a `PING`.
    fn connect_with(&self, settings: &Settings) -> io::Result<Stream> {
        let mut stream = self.open(settings)?;
        exchange(&mut stream, "PING\r\n", "+PONG\r\n")?;
        Ok(stream)
    }

    fn connect(&self, trusted: &str, identity: Option<&str>) -> io::Result<Stream> {
        self.connect_with(&self.settings(trusted, identity))
    }

    #[track_caller]
    fn set(&mut self, changes: &str) {
        self.admin.check(&format!("CONFIG SET {changes}"), "+OK");
    }

    #[track_caller]
    fn await_clients(&mut self, count: &str) {
        assert!(poll(|| self.admin.info("connected_clients").filter(|found| found == count)).is_some());
    }
}

/// Runs lines of `openssl` commands, each without that word.
#[track_caller]
fn openssl(dir: &Path, lines: &str) {
    for line in lines.lines() {
        let (code, output) = shell(dir, &format!("openssl {line}"));
        assert_eq!(code, Some(0), "{line}: {output}");
    }
}

/// The arguments of `openssl req` for a key that is quickly made.
const NEW_KEY: &str = "-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";

fn exchange(stream: &mut Stream, request: &str, expected: &str) -> io::Result<()> {
    stream.write_all(request.as_bytes())?;
    let mut reply = vec![0; expected.len()];
    stream.read_exact(&mut reply)?;
    assert!(reply == expected.as_bytes(), "{:.100}", String::from_utf8_lossy(&reply));
    Ok(())
}

#[test]
fn large_values_pushes_and_the_last_reply_arrive_whole() {
    let mut tls = Secured::start("");
    let mut stream = tls.connect("good", Some("good")).unwrap();
    let bulk = format!("$8000000\r\n{}\r\n", "0123456789".repeat(800_000));
    exchange(&mut stream, &format!("*2\r\n$4\r\nECHO\r\n{bulk}"), &bulk).unwrap();
    exchange(&mut stream, "SUBSCRIBE c\r\n", "*3\r\n$9\r\nsubscribe\r\n$1\r\nc\r\n:1\r\n").unwrap();
    tls.admin.check("PUBLISH c m", "1");
    exchange(&mut stream, "", "*3\r\n$7\r\nmessage\r\n$1\r\nc\r\n$1\r\nm\r\n").unwrap();
    exchange(&mut stream, "QUIT\r\n", "+OK\r\n").unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_slow_reader_is_held_and_then_gets_all_its_replies() {
    let mut tls = Secured::start("");
    let (mut stream, value) = (tls.connect("good", Some("good")).unwrap(), "0123456789".repeat(10_000));
    tls.admin.call(&["SET", "k", &value]);
    stream.write_all(("GET k\r\n".repeat(200) + "INCR n\r\n").as_bytes()).unwrap();
    tls.admin.check_eventually("CLIENT LIST", r#"like "*events=rw*""#);
    tls.admin.check("GET n", "nil");
    exchange(&mut stream, "", &(format!("$100000\r\n{value}\r\n").repeat(200) + ":1\r\n")).unwrap();
}

#[test]
fn a_client_that_stops_sending_without_a_farewell_gets_its_replies() {
    let tls = Secured::start("");
    let mut stream = tls.connect("good", Some("good")).unwrap();
    stream.write_all(b"INCR n\r\nINCR n\r\nINCR n").unwrap();
    stream.get_ref().shutdown(Shutdown::Write).unwrap();
    let mut replies = String::new();
    stream.read_to_string(&mut replies).unwrap();
    assert_eq!(replies, ":1\r\n:2\r\n");
}

#[test]
fn client_certificates_are_required_checked_or_not_asked_for() {
    let mut tls = Secured::start("");
    for (mode, admitted) in [("yes", [true, false, false]), ("optional", [true, true, false]), ("no", [true; 3])] {
        tls.set(&format!("tls-auth-clients {mode}"));
        assert_eq!([Some("good"), None, Some("other")].map(|name| tls.connect("good", name).is_ok()), admitted);
    }
    let plain = Client::connect(tls.port).unwrap().try_call(&["SET", "k", "v"]);
    assert!(plain.is_err());
    tls.admin.check("EXISTS k", "0");
}

#[test]
fn tls_can_take_the_place_of_the_plain_port() {
    let mut tls = Secured::start("");
    tls.port = tls.server.port();
    tls.set(&format!("port 0 tls-port {}", tls.port));
    tls.connect("good", Some("good")).unwrap();
    tls.set(&format!("tls-port 0 port {}", tls.port));
    tls.server.client().check("PING", "+PONG");
}

#[test]
fn a_handshake_counts_as_a_client_until_it_is_killed_or_runs_out_of_time() {
    let mut tls = Secured::start("--tls-handshake-timeout 600000");
    let settings = tls.settings("good", Some("good"));
    tls.await_clients("1");
    let mut silent = tls.socket();
    tls.await_clients("2");
    tls.set("maxclients 2");
    exchange(&mut tls.open(&settings).unwrap(), "", "-ERR max number of clients reached\r\n").unwrap();
    tls.admin.check("CLIENT KILL TYPE normal", "1");
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);

    tls.set("maxclients 9 tls-handshake-timeout 20");
    assert_eq!(tls.socket().read(&mut [0]).unwrap(), 0);
    tls.await_clients("1");
}

#[test]
fn a_link_checks_the_authority_but_not_the_name() {
    // The certificate does not list the second address.
    let tls = Secured::start("--bind 127.0.0.1 127.0.0.3");
    let ping = |settings: &Settings, port, use_tls| {
        let mut link = dial_blocking(settings, "127.0.0.3", port, use_tls, PATIENCE)?;
        link.send(b"PING\r\n")?;
        link.read_exact(&mut [0; 7])
    };
    ping(&Settings::default(), tls.server.port(), false).unwrap();
    ping(&tls.settings("good", Some("good")), tls.port, true).unwrap();
    assert!(ping(&tls.settings("other", Some("good")), tls.port, true).is_err());
    let mut settings = tls.settings("good", Some("other"));
    assert!(ping(&settings, tls.port, true).is_err());
    (settings.tls_client_cert_file, settings.tls_client_key_file) = (Some("good.crt".into()), Some("good.key".into()));
    ping(&settings, tls.port, true).unwrap();
    // Each link reads the files.
    fs::copy(tls.dir.path().join("other-ca.crt"), tls.dir.path().join("good-ca.crt")).unwrap();
    assert!(ping(&settings, tls.port, true).unwrap_err().to_string().contains("invalid peer certificate"));
}

#[tokio::test]
async fn a_link_comes_from_its_source_address_and_must_show_a_certificate() {
    let tls = Secured::start("");
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let listening = Settings { tls_auth_clients: ClientAuth::No, ..tls.settings("good", Some("good")) };
    for (use_tls, identity, admitted) in [(false, None, true), (true, Some("good"), true), (true, None, false)] {
        let dialing = Settings { bind_source_addr: "127.0.0.2".into(), ..tls.settings("good", identity) };
        let accept = async { Link::accept(&listening, listener.accept().await?.0, use_tls).await };
        let (near, far) = tokio::join!(Link::dial(&dialing, "localhost", port, use_tls, PATIENCE), accept);
        assert_eq!(far.is_ok(), admitted);
        let (Ok(mut near), Ok(mut far)) = (near, far) else { continue };
        assert_eq!(far.socket().peer_addr().unwrap().ip().to_string(), "127.0.0.2");
        near.write_u8(7).await.unwrap();
        near.flush().await.unwrap();
        assert_eq!(far.read_u8().await.unwrap(), 7);
    }
    let unanswered = Link::dial(&listening, "127.0.0.1", port, true, Duration::from_millis(20)).await;
    assert_eq!(unanswered.err().unwrap().kind(), io::ErrorKind::TimedOut);
}

#[test]
fn the_http_port_can_ask_for_certificates_too() {
    let port = free_port().unwrap();
    let mut secured = Secured { port, ..Secured::start(&format!("--http-port {port} --tls-http yes")) };
    let earlier = secured.socket();
    let check = |identity| {
        let mut stream = secured.open(&secured.settings("good", identity))?;
        exchange(&mut stream, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", "HTTP/1.1 200 OK\r\n")
    };
    check(Some("good")).unwrap();
    assert!(check(None).is_err() && check(Some("other")).is_err());

    // A shorter limit closes a later handshake first.
    secured.set("tls-handshake-timeout 20");
    assert_eq!(secured.socket().read(&mut [0]).unwrap(), 0);
    let connector = Connector::new(&secured.settings("good", Some("good")), Trust::Configured).unwrap();
    connector.connect("127.0.0.1", earlier).unwrap();
}

#[test]
fn plain_http_shows_no_data_once_clients_need_tls() {
    let port = free_port().unwrap();
    let mut secured = Secured::start(&format!("--http-port {port}"));
    let request = |path: &str| format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let check = |path: &str, status: u16| {
        let (mut socket, mut head) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), [0; 12]);
        socket.write_all(request(path).as_bytes()).and_then(|()| socket.read_exact(&mut head)).unwrap();
        assert_eq!(String::from_utf8_lossy(&head), format!("HTTP/1.1 {status}"), "{path}");
    };
    check("/api/keys", 200);
    secured.set("port 0");
    for path in ["/metrics", "/api/overview", "/api/clients", "/api/keys", "/api/key?id=6b"] {
        check(path, 403);
    }
    check("/healthz", 200);

    secured.set("tls-http yes");
    secured.port = port;
    let mut stream = secured.open(&secured.settings("good", Some("good"))).unwrap();
    exchange(&mut stream, &request("/api/keys"), "HTTP/1.1 200 OK\r\n").unwrap();
}
