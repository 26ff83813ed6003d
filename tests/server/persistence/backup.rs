//! `ruddle backup`.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ruddle_testkit::dataset::{self, Contents};
use ruddle_testkit::free_port;
use ruddle_testkit::write_certificates;

use super::{Home, await_info, run};
use crate::{RUDDLE, start};

/// With the hidden ones.
fn entries(home: &Home) -> usize {
    home.path("").read_dir().unwrap().count()
}

#[test]
fn every_type_comes_back_from_a_backup_that_needed_a_password_and_tls() {
    let (home, port) = (Home::new(), free_port().unwrap());
    write_certificates(&home.path(""), "own").unwrap();
    let tls = format!("--tls-port {port} --tls-cert-file own.crt --tls-key-file own.key --tls-ca-cert-file own-ca.crt");
    let server = home.start(&format!("{tls} --user copier on >secret +sync +replconf"));
    dataset::types_known_to(&[&server]).iter().for_each(|script| dataset::fill(&mut server.client(), script));
    let contents = Contents::of(server.client());
    run(&server, "CONFIG SET requirepass other");

    let backup = format!("backup backup-1.rdb -p {port} --tls --cacert own-ca.crt --cert own.crt --key own.key");
    home.fails(&backup, "NOAUTH");
    assert!(home.succeeds(&format!("{backup} --user copier -a secret")).contains("checked"));
    assert_eq!(home.path("backup-1.rdb").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    drop(server);
    home.succeeds("restore backup-1.rdb --dir .");
    contents.check(home.start("").client());
}

#[test]
fn a_url_in_the_place_of_a_file_is_not_repeated() {
    for tool in ["backup file.rdb", "preflight", "history", "restore --dir .", "check-rdb"] {
        let printed = Home::new().fails(&format!("{tool} redis://:secret@127.0.0.1:1"), "belongs behind -u");
        assert!(!printed.contains("secret"), "{printed}");
    }
}

#[test]
fn a_file_is_replaced_only_on_request() {
    let (home, server) = (Home::new(), start(&[]));
    let backup = |target: &str| format!("backup {target} -p {}", server.port());
    fs::write(home.path("old.rdb"), "precious").unwrap();
    home.fails(&backup("old.rdb"), "exists. Choose another name, or give --force");
    assert_eq!(fs::read(home.path("old.rdb")).unwrap(), b"precious");
    home.fails(&backup("missing/new.rdb"), "cannot write into");
    home.fails(&backup("missing/"), "there is no folder");
    home.succeeds(&backup("old.rdb --force"));
    home.succeeds("check-rdb old.rdb");
    (0..2).for_each(|_| _ = home.succeeds(&backup(".")));
    assert_eq!(entries(&home), 3);
}

#[test]
fn a_snapshot_that_is_cut_short_or_damaged_leaves_nothing() {
    let (home, server) = (Home::new(), start(&[]));
    run(&server, "SET key value ; SAVE");
    let whole = fs::read(server.dir().join("dump.rdb")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 10] ^= 1;
    let with_length = |bytes: &[u8], len: usize| [format!("${len}\r\n").as_bytes(), bytes].concat();
    fs::write(home.path("old.rdb"), "precious").unwrap();
    for (answer, message) in [
        (with_length(&whole[..50], whole.len()), "the snapshot is incomplete"),
        ([format!("$EOF:{}\r\n", "m".repeat(40)).as_bytes(), &whole].concat(), "the snapshot is incomplete"),
        (with_length(&whole[..50], 50), "ends too early"),
        (with_length(&flipped, whole.len()), "checksum"),
        (b"-LOADING wait\r\n".to_vec(), "LOADING"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let mock = std::thread::spawn(move || {
            let (mut link, _) = listener.accept().unwrap();
            for reply in [&b"+\r\n"[..], b"+OK\r\n+OK\r\n", &answer] {
                assert!(link.read(&mut [0; 1000]).unwrap() > 0);
                link.write_all(reply).unwrap();
            }
        });
        home.fails(&format!("backup old.rdb --force -p {port}"), message);
        mock.join().unwrap();
        assert_eq!((entries(&home), fs::read(home.path("old.rdb")).unwrap()), (1, b"precious".to_vec()));
    }
}

#[test]
fn a_backup_that_is_interrupted_leaves_no_file_under_its_name() {
    for (signal, left) in [(Signal::SIGINT, 0), (Signal::SIGKILL, 1)] {
        let (home, server) = (Home::new(), start(&["--rdb-key-save-delay", "100000000"]));
        run(&server, "SET k v");
        let arguments = ["backup", "new.rdb", "-p", &server.port().to_string()];
        let mut tool =
            Command::new(RUDDLE).args(arguments).current_dir(home.path("")).stderr(Stdio::null()).spawn().unwrap();
        await_info(&mut server.client(), "connected_slaves", "1");
        kill(Pid::from_raw(tool.id() as i32), signal).unwrap();
        assert!(!tool.wait().unwrap().success());
        assert_eq!((home.path("new.rdb").exists(), entries(&home)), (false, left));
    }
}
