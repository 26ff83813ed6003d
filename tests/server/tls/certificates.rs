//! Certificates and keys as people make them, with the `openssl` program.

use std::fs;

use ruddle_config::Settings;
use ruddle_testkit::{poll, write_self_signed};

use super::{NEW_KEY, Secured, exchange, openssl};

/// Has the server show `<name>.crt` and trust `<name>-ca.crt`, and connects with the same files.
#[track_caller]
fn check_at_both_ends(tls: &mut Secured, name: &str) {
    tls.set(&format!("tls-cert-file {name}.crt tls-key-file {name}.key tls-ca-cert-file {name}-ca.crt"));
    for version in ["TLSv1.2", "TLSv1.3"] {
        let settings = Settings { tls_protocols: version.into(), ..tls.settings(name, Some(name)) };
        tls.connect_with(&settings).unwrap_or_else(|error| panic!("{name} over {version}: {error}"));
    }
}

fn join(tls: &Secured, whole: &str, parts: &[&str]) {
    let text: String = parts.iter().map(|part| fs::read_to_string(tls.dir.path().join(part)).unwrap()).collect();
    fs::write(tls.dir.path().join(whole), text).unwrap();
}

#[test]
fn every_usual_kind_of_key_and_signature_does() {
    let mut tls = Secured::start("");
    for (name, key, signature) in [
        ("p521", "ec -pkeyopt ec_paramgen_curve:P-521", "-sha512"),
        ("p256", "ec -pkeyopt ec_paramgen_curve:P-256", "-sha512"),
        ("ed25519", "ed25519", ""),
        ("rsa", "rsa:2048", "-sigopt rsa_padding_mode:pss"),
        ("pss", "rsa-pss -pkeyopt rsa_keygen_bits:2048", ""),
    ] {
        // Given no extensions, `x509` makes version 1 until OpenSSL 3.2.
        let lines = format!(
            "req -x509 -nodes -newkey {key} -keyout {name}.key -out {name}-ca.crt -subj /CN=authority
             req -new -key {name}.key -out request -subj /CN=holder
             x509 -req -in request -CA {name}-ca.crt -CAkey {name}.key -set_serial 1 {signature} -out {name}.crt"
        );
        openssl(tls.dir.path(), &lines);
        check_at_both_ends(&mut tls, name);
    }
}

#[test]
fn a_chain_may_lie_with_the_certificate_or_with_the_authorities() {
    let mut tls = Secured::start("");
    // `req -x509` marks each of these as an authority's.
    let lines = format!(
        "req -x509 {NEW_KEY} -keyout root.key -out root-ca.crt -subj /CN=root
         req -x509 {NEW_KEY} -keyout upper.key -out upper.crt -subj /CN=upper -CA root-ca.crt -CAkey root.key
         req -x509 {NEW_KEY} -keyout lower.key -out lower.crt -subj /CN=lower -CA upper.crt -CAkey upper.key
         req -x509 {NEW_KEY} -keyout leaf.key -out leaf.crt -subj /CN=leaf -CA lower.crt -CAkey lower.key"
    );
    openssl(tls.dir.path(), &lines);
    join(&tls, "all.crt", &["root-ca.crt", "lower.crt", "upper.crt"]);
    tls.set("tls-cert-file leaf.crt tls-key-file leaf.key tls-ca-cert-file all.crt");
    tls.connect("root", Some("leaf")).unwrap();

    // An intermediate that is there for the server's chain lets no client in.
    join(&tls, "all.crt", &["good-ca.crt", "lower.crt", "upper.crt"]);
    tls.set("tls-ca-cert-file all.crt");
    assert_eq!(["good", "leaf"].map(|name| tls.connect("root", Some(name)).is_ok()), [true, false]);

    join(&tls, "one.pem", &["leaf.key", "leaf.crt", "lower.crt", "upper.crt"]);
    tls.set(r#"tls-cert-file one.pem tls-key-file one.pem tls-ca-cert-file "" tls-auth-clients no"#);
    tls.connect("root", None).unwrap();
}

#[test]
fn files_from_windows_and_with_text_around_them_do() {
    let mut tls = Secured::start("");
    openssl(tls.dir.path(), "x509 -in other-ca.crt -text -trustout -out other-ca.crt");
    check_at_both_ends(&mut tls, "other");
    for file in ["good.crt", "good.key", "good-ca.crt"].map(|name| tls.dir.path().join(name)) {
        fs::write(&file, format!("\u{feff}{}", fs::read_to_string(&file).unwrap().replace('\n', "\r\n"))).unwrap();
    }
    check_at_both_ends(&mut tls, "good");
}

#[test]
fn an_encrypted_key_takes_its_passphrase() {
    let mut tls = Secured::start("");
    for form in ["", "-traditional"] {
        openssl(tls.dir.path(), &format!("pkey -in good.key -aes256 {form} -passout pass:secret -out locked.key"));
        let change = "CONFIG SET tls-key-file locked.key tls-key-file-pass";
        tls.admin.check(&format!(r#"{change} """#), "like -ERR*no passphrase is given");
        tls.admin.check(&format!("{change} wrong"), "like -ERR*does not open the key");
        tls.admin.check(&format!("{change} secret"), "+OK");
        let settings = Settings {
            tls_client_cert_file: Some("good.crt".into()),
            tls_client_key_file: Some("locked.key".into()),
            tls_client_key_file_pass: "secret".into(),
            ..tls.settings("good", None)
        };
        tls.connect_with(&settings).unwrap();
    }
}

#[test]
fn a_folder_of_authorities_counts_by_its_hashed_names() {
    let mut tls = Secured::start("");
    let folder = tls.dir.path().join("trusted");
    tls.set(r#"tls-ca-cert-dir trusted tls-ca-cert-file """#);
    assert!(tls.server.log().contains("no certificate named by 'openssl rehash'"));
    fs::create_dir(&folder).unwrap();
    fs::copy(tls.dir.path().join("other-ca.crt"), folder.join("other.crt")).unwrap();
    openssl(&folder, "rehash .");
    fs::copy(tls.dir.path().join("good-ca.crt"), folder.join("good.crt")).unwrap();
    assert_eq!(["other", "good"].map(|name| tls.connect("good", Some(name)).is_ok()), [true, false]);
}

#[test]
fn a_self_signed_certificate_that_is_trusted_does_for_both_ends_until_it_expires() {
    let mut tls = Secured::start("");
    for (name, last_year) in [("own", 4000), ("stranger", 4000), ("expired", 2001)] {
        write_self_signed(tls.dir.path(), name, last_year).unwrap();
    }
    check_at_both_ends(&mut tls, "own");
    assert!(tls.connect("own", Some("stranger")).is_err() && tls.connect("stranger", Some("own")).is_err());
    tls.set("tls-ca-cert-file expired-ca.crt");
    assert!(tls.connect("own", Some("expired")).is_err());
    tls.set("tls-cert-file expired.crt tls-key-file expired.key");
    assert!(tls.server.log().contains("expired on Dec 31 00:00:00 2001"));
}

#[test]
fn naming_a_file_again_reloads_it_and_open_connections_stay() {
    let mut tls = Secured::start("--tls-auth-clients no");
    let mut earlier = tls.connect("good", None).unwrap();
    join(&tls, "good.crt", &["other.crt"]);
    join(&tls, "good.key", &["other.key"]);
    tls.set("tls-cert-file good.crt");
    assert_eq!(["other", "good"].map(|name| tls.connect(name, None).is_ok()), [true, false]);
    exchange(&mut earlier, "PING\r\n", "+PONG\r\n").unwrap();
}

#[test]
fn changed_files_are_loaded_by_themselves_once_they_fit_together() {
    let tls = Secured::start("--tls-auth-clients no --tls-auto-reload-interval 1");
    join(&tls, "good.crt", &["other.crt"]);
    poll(|| tls.server.log().contains("Keeping the old certificates: tls-key-file").then_some(())).unwrap();
    tls.connect("good", None).unwrap();
    join(&tls, "good.key", &["other.key"]);
    poll(|| tls.connect("other", None).ok()).unwrap();
}
