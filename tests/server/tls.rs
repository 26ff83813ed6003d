//! TLS, with certificates made for each test. `good` and `other` come from different authorities.

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use ruddle_config::{ClientAuth, Settings};
use ruddle_server::link::{Link, dial_blocking};
use ruddle_server::tls::client_config;
use ruddle_testkit::{Client, PATIENCE, Server, free_port, poll, write_certificates, write_self_signed};
use rustls::{CipherSuite, ClientConfig, ClientConnection, HandshakeKind, ProtocolVersion, StreamOwned};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::RUDDLE;

type Stream = StreamOwned<ClientConnection, TcpStream>;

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

    fn open(&self, config: &Arc<ClientConfig>) -> io::Result<Stream> {
        let socket = TcpStream::connect(("127.0.0.1", self.port))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let connection = ClientConnection::new(Arc::clone(config), "127.0.0.1".try_into().unwrap()).unwrap();
        Ok(StreamOwned::new(connection, socket))
    }

    /// A connection that has answered a `PING`.
    fn connect_with(&self, config: &Arc<ClientConfig>) -> io::Result<Stream> {
        let mut stream = self.open(config)?;
        exchange(&mut stream, "PING\r\n", "+PONG\r\n")?;
        Ok(stream)
    }

    fn connect(&self, trusted: &str, identity: Option<&str>) -> io::Result<Stream> {
        self.connect_with(&config(&self.settings(trusted, identity)))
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

fn config(settings: &Settings) -> Arc<ClientConfig> {
    Arc::new(client_config(settings).unwrap())
}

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
fn a_folder_of_authorities_counts_by_its_hashed_names() {
    let mut tls = Secured::start("");
    tls.admin.check("CONFIG SET tls-ca-cert-dir .", "like -ERR*openssl rehash*");
    fs::rename(tls.dir.path().join("other-ca.crt"), tls.dir.path().join("5ed36f99.0")).unwrap();
    tls.set(r#"tls-ca-cert-dir . tls-ca-cert-file """#);
    assert_eq!(["other", "good"].map(|name| tls.connect("good", Some(name)).is_ok()), [true, false]);
}

#[test]
fn naming_a_file_again_reloads_it_and_open_connections_stay() {
    let mut tls = Secured::start("--tls-auth-clients no");
    let mut earlier = tls.connect("good", None).unwrap();
    for kind in ["crt", "key"] {
        fs::copy(tls.dir.path().join(format!("other.{kind}")), tls.dir.path().join(format!("good.{kind}"))).unwrap();
    }
    tls.set("tls-cert-file good.crt");
    assert_eq!(["other", "good"].map(|name| tls.connect(name, None).is_ok()), [true, false]);
    exchange(&mut earlier, "PING\r\n", "+PONG\r\n").unwrap();
}

#[test]
fn a_refused_change_gives_its_reason_and_changes_nothing() {
    let mut tls = Secured::start("");
    let before = tls.admin.run("CONFIG GET tls-*");
    let taken = format!("tls-cert-file other.crt tls-key-file other.key tls-port {}", tls.server.port());
    for (changes, reason) in [
        ("tls-cert-file absent", "No such file"),
        ("tls-cert-file .", "not a regular file"),
        ("tls-cert-file good.key", "no certificate in PEM format"),
        ("tls-key-file good.crt", "no unencrypted private key"),
        ("tls-key-file other.key", "not the key of the certificate"),
        (r#"tls-ca-cert-file """#, "tls-auth-clients no"),
        (r#"tls-protocols "TLSv1.1 TLSv1.2""#, "not TLSv1.1"),
        ("tls-ciphers AES128-SHA", "nothing for AES128-SHA"),
        ("tls-ciphersuites TLS_AES_128_CCM_SHA256", "nothing for TLS_AES_128_CCM_SHA256"),
        ("tls-key-file-pass secret", "not encrypted"),
        ("tls-dh-params-file dh", "elliptic curves"),
        (&taken, "Unable to listen on this port"),
    ] {
        tls.admin.check(&format!("CONFIG SET {changes}"), &format!("like -ERR*{reason}*"));
    }
    assert_eq!(tls.admin.run("CONFIG GET tls-*"), before);
    tls.connect("good", Some("good")).unwrap();

    let error = Server::start(RUDDLE, &["--tls-port", &free_port().unwrap().to_string()]).err().unwrap();
    assert!(error.to_string().contains("cannot set up TLS: tls-cert-file: it is not set"), "{error}");
}

#[test]
fn versions_and_ciphers_follow_the_settings() {
    let mut tls = Secured::start("--tls-auth-clients no");
    let both = "tls-ciphersuites TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384";
    for (changes, suite) in [
        (both, CipherSuite::TLS13_AES_256_GCM_SHA384),
        ("tls-prefer-server-ciphers yes", CipherSuite::TLS13_AES_128_GCM_SHA256),
        ("tls-protocols TLSv1.2 tls-ciphers HIGH:!AES", CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
    ] {
        tls.set(changes);
        assert_eq!(tls.connect("good", None).unwrap().conn.negotiated_cipher_suite().unwrap().suite(), suite);
    }
    let older = config(&Settings { tls_protocols: "TLSv1.2".into(), ..tls.settings("good", None) });
    assert_eq!(tls.connect_with(&older).unwrap().conn.protocol_version(), Some(ProtocolVersion::TLSv1_2));
    tls.set("tls-protocols TLSv1.3");
    assert!(tls.connect_with(&older).is_err());
}

#[test]
fn sessions_resume_while_caching_is_on() {
    let mut tls = Secured::start("");
    let config = config(&tls.settings("good", Some("good")));
    for (caching, second) in [("yes", HandshakeKind::Resumed), ("no", HandshakeKind::Full)] {
        tls.set(&format!("tls-session-caching {caching}"));
        let kinds = [(); 2].map(|()| tls.connect_with(&config).unwrap().conn.handshake_kind().unwrap());
        assert_eq!(kinds, [HandshakeKind::Full, second]);
    }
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
    let config = config(&tls.settings("good", Some("good")));
    tls.await_clients("1");
    let mut silent = tls.open(&config).unwrap().sock;
    tls.await_clients("2");
    tls.set("maxclients 2");
    exchange(&mut tls.open(&config).unwrap(), "", "-ERR max number of clients reached\r\n").unwrap();
    tls.admin.check("CLIENT KILL TYPE normal", "1");
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);

    tls.set("maxclients 9 tls-handshake-timeout 20");
    assert_eq!(tls.open(&config).unwrap().sock.read(&mut [0]).unwrap(), 0);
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
fn a_self_signed_certificate_that_is_trusted_does_for_both_ends_until_it_expires() {
    let mut tls = Secured::start("");
    for (name, last_year) in [("own", 4000), ("stranger", 4000), ("expired", 2001)] {
        write_self_signed(tls.dir.path(), name, last_year).unwrap();
    }
    tls.set("tls-cert-file own.crt tls-key-file own.key tls-ca-cert-file own-ca.crt");
    tls.connect("own", Some("own")).unwrap();
    assert!(tls.connect("own", Some("stranger")).is_err() && tls.connect("stranger", Some("own")).is_err());
    tls.set("tls-ca-cert-file expired-ca.crt");
    assert!(tls.connect("own", Some("expired")).is_err());
}

#[test]
fn the_http_port_can_ask_for_certificates_too() {
    let port = free_port().unwrap();
    let secured = Secured { port, ..Secured::start(&format!("--http-port {port} --tls-http yes")) };
    let check = |identity| {
        let mut stream = secured.open(&config(&secured.settings("good", identity)))?;
        exchange(&mut stream, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", "HTTP/1.1 200 OK\r\n")
    };
    check(Some("good")).unwrap();
    assert!(check(None).is_err() && check(Some("other")).is_err());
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
    let mut stream = secured.open(&config(&secured.settings("good", Some("good")))).unwrap();
    exchange(&mut stream, &request("/api/keys"), "HTTP/1.1 200 OK\r\n").unwrap();
}
