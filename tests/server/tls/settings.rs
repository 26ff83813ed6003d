//! Versions, ciphers and sessions, and the changes that are refused.

use ruddle_config::Settings;
use ruddle_testkit::{Server, free_port};
use ruddle_tls::{Connector, Trust};

use super::{Secured, Stream, exchange, openssl};
use crate::RUDDLE;

/// A client without a certificate that has just these versions and ciphers.
fn offer(tls: &Secured, versions: &str, ciphers: &str) -> Option<Stream> {
    let settings =
        Settings { tls_protocols: versions.into(), tls_ciphers: ciphers.into(), ..tls.settings("good", None) };
    tls.connect_with(&settings).ok()
}

#[test]
fn a_refused_change_gives_its_reason_and_changes_nothing() {
    let mut tls = Secured::start("");
    let before = tls.admin.run("CONFIG GET tls-*");
    let taken = format!("tls-cert-file other.crt tls-key-file other.key tls-port {}", tls.server.port());
    openssl(tls.dir.path(), "genpkey -algorithm ed25519 -out unlike.key");
    for (changes, reason) in [
        ("tls-cert-file absent", "No such file"),
        ("tls-cert-file .", "not a regular file"),
        ("tls-cert-file good.key", "no certificate in PEM format"),
        ("tls-ca-cert-file good.key", "no certificate in PEM format"),
        ("tls-key-file good.crt", "no private key"),
        ("tls-key-file other.key", "not the key of the certificate"),
        ("tls-key-file unlike.key", "not the key of the certificate"),
        (r#"tls-ca-cert-file """#, "tls-auth-clients no"),
        (r#"tls-ca-cert-dir "\xff""#, "not text"),
        (r#"tls-protocols "SSLv3 TLSv1.2""#, "is none of"),
        ("tls-ciphers NOTHING", "no cipher match"),
        (r#"tls-ciphers "\xff""#, "not text"),
        ("tls-ciphersuites NOTHING", "no cipher match"),
        ("tls-dh-params-file good.crt", "no DH parameters"),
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
    for (changes, cipher) in [
        ("tls-ciphersuites TLS_AES_128_GCM_SHA256:UNKNOWN:TLS_AES_256_GCM_SHA384", "TLS_AES_256_GCM_SHA384"),
        ("tls-prefer-server-ciphers yes", "TLS_AES_128_GCM_SHA256"),
        ("tls-protocols tlsv1.2 tls-ciphers HIGH:!AES", "ECDHE-ECDSA-CHACHA20-POLY1305"),
        ("tls-ciphers RC4-MD5:DES-CBC3-SHA:ECDHE-ECDSA-AES128-SHA256:@STRENGTH", "ECDHE-ECDSA-AES128-SHA256"),
    ] {
        tls.set(changes);
        assert_eq!(tls.connect("good", None).unwrap().ssl().current_cipher().unwrap().name(), cipher);
    }
    let weak = "DEFAULT:@SECLEVEL=0";
    for (versions, expected) in
        [("", [false, true, true]), ("TLSv1.3", [false, false, true]), ("TLSv1 TLSv1.1 TLSv1.2", [true, true, false])]
    {
        tls.set(&format!(r#"tls-protocols "{versions}" tls-ciphers {weak}"#));
        assert_eq!(["TLSv1.1", "TLSv1.2", "TLSv1.3"].map(|version| offer(&tls, version, weak).is_some()), expected);
    }
}

#[test]
fn only_modern_ciphers_are_taken_unless_others_are_asked_for() {
    let mut tls = Secured::start("--tls-auth-clients no");
    let lines = "req -x509 -nodes -newkey rsa:2048 -keyout rsa.key -out good-ca.crt -subj /CN=rsa
                 genpkey -genparam -algorithm DH -pkeyopt group:ffdhe3072 -out dh.pem";
    openssl(tls.dir.path(), lines);
    tls.set("tls-cert-file good-ca.crt tls-key-file rsa.key");
    let dh_bits = |tls: &Secured| offer(tls, "TLSv1.2", "DHE").unwrap().ssl().peer_tmp_key().unwrap().bits();
    let offers = ["ECDHE+AESGCM", "ECDHE+CHACHA20", "DHE+AESGCM", "ECDHE:DHE:!AESGCM:!CHACHA20", "kRSA"];
    let taken = |tls: &Secured| offers.map(|ciphers| offer(tls, "TLSv1.2", ciphers).is_some());
    assert_eq!(taken(&tls), [true, true, false, false, false]);
    tls.set("tls-ciphers DEFAULT");
    assert_eq!((taken(&tls), dh_bits(&tls)), ([true; 5], 2048));
    tls.set(r#"tls-dh-params-file dh.pem tls-ciphers """#);
    assert_eq!((taken(&tls), dh_bits(&tls)), ([true, true, true, false, false], 3072));
    tls.set("tls-ciphers ECDHE-RSA-AES128-SHA256");
    assert!(offer(&tls, "TLSv1.2", "").is_some(), "the end that dials fits in with the server");
}

#[test]
#[allow(unsafe_code, reason = "the openssl crate has no other way to resume a session")]
fn sessions_resume_while_caching_is_on_and_until_a_reload() {
    let mut tls = Secured::start("--tls-session-cache-timeout 777");
    for version in ["TLSv1.2", "TLSv1.3"] {
        let settings = Settings { tls_protocols: version.into(), ..tls.settings("good", Some("good")) };
        let connector = Connector::new(&settings, Trust::Configured).unwrap();
        let connect = |tls: &Secured, earlier: Option<&Stream>| {
            let mut session = connector.session("127.0.0.1").unwrap();
            if let Some(earlier) = earlier {
                // SAFETY: both come from the same context.
                unsafe { session.set_session(earlier.ssl().session().unwrap()) }.unwrap();
            }
            let mut stream = session.connect(tls.socket()).unwrap();
            exchange(&mut stream, "PING\r\n", "+PONG\r\n").unwrap();
            stream
        };
        let mut earlier = None;
        for (caching, resumes) in [("yes", true), ("yes", true), ("no", false)] {
            tls.set(&format!("tls-session-caching {caching}"));
            let first = connect(&tls, earlier.as_ref());
            let second = connect(&tls, Some(&first));
            assert_eq!([&first, &second].map(|stream| stream.ssl().session_reused()), [false, resumes], "{version}");
            earlier = Some(second);
        }
    }
    tls.set("tls-session-caching yes tls-auth-clients no");
    let line = format!("openssl s_client -tls1_2 -connect 127.0.0.1:{} </dev/null", tls.port);
    assert!(crate::process::shell(tls.dir.path(), &line).1.contains("lifetime hint: 777 (seconds)"));
}
