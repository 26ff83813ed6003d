//! Logging in by certificate.

use std::io::{BufRead, BufReader, Write};

use ruddle_testkit::Value;

use super::{NEW_KEY, Secured, exchange, openssl};

/// The user that a client is with this certificate, or the error that it gets.
fn user(tls: &Secured, identity: Option<&str>) -> String {
    let mut stream = tls.open(&tls.settings("good", identity)).unwrap();
    stream.write_all(b"ACL WHOAMI\r\nQUIT\r\n").unwrap();
    BufReader::new(stream).lines().map(Result::unwrap).find(|line| !line.starts_with('$')).unwrap()
}

#[test]
fn the_common_name_logs_in_a_user_that_is_on() {
    let mut tls = Secured::start("--tls-auth-clients optional");
    tls.admin.check("ACL SETUSER good on >unknown +@all", "+OK");
    assert_eq!(user(&tls, Some("good")), "default");
    tls.set("tls-auth-clients-user CN requirepass secret");
    assert_eq!(user(&tls, Some("good")), "good");
    assert!(user(&tls, None).starts_with("-NOAUTH"));
    exchange(&mut tls.connect("good", Some("good")).unwrap(), "RESET\r\nPING\r\n", "+RESET\r\n-NOAUTH").unwrap();
    tls.admin.check("ACL LOG", "[]");

    for change in ["SETUSER good off", "DELUSER good"] {
        tls.admin.run(&format!("ACL {change}"));
        assert!(user(&tls, Some("good")).starts_with("-NOAUTH"));
    }
    let (log, words) = (tls.admin.run("ACL LOG"), ["tls-cert", "good"].map(|word| Value::Bulk(word.into())));
    let Value::Array(entries) = &log else { panic!("{log:?}") };
    assert!(
        matches!(&entries[..], [Value::Array(fields)] if words.iter().all(|word| fields.contains(word))),
        "{log:?}"
    );
}

#[test]
fn the_first_uri_that_names_such_a_user_counts() {
    let mut tls = Secured::start("--tls-auth-clients-user URI");
    let names = "subjectAltName=URI:spiffe://a/absent,URI:spiffe://a/off,URI:spiffe://a/on";
    openssl(tls.dir.path(), &format!("req -x509 {NEW_KEY} -keyout u.key -out u.crt -subj /CN=u -addext {names}"));
    tls.set("tls-ca-cert-file u.crt");
    for rules in ["u on", "spiffe://a/off off", "spiffe://a/on on"] {
        tls.admin.check(&format!("ACL SETUSER {rules} +@all"), "+OK");
    }
    assert_eq!(user(&tls, Some("u")), "spiffe://a/on");
}

#[test]
fn the_login_goes_with_a_client_to_the_leader_of_a_group() {
    let settings = "--tls-auth-clients-user CN --user good on +@all ~mine --group-leader-wait 15000";
    let mut leader = Secured::start(settings);
    leader.admin.check(&format!("GROUP CREATE 127.0.0.1:{}", leader.server.port()), "+OK");
    let follower = Secured::start(settings);
    leader.admin.check(&format!("GROUP ADD 127.0.0.1:{}", follower.server.port()), "+OK");
    follower.server.client().check_eventually("GROUP INFO", r#"like "*group_state:follower*""#);
    let mut stream = follower.connect("good", Some("good")).unwrap();
    exchange(&mut stream, "SET mine 1\r\nSET other 1\r\n", "+OK\r\n-NOPERM").unwrap();
}
