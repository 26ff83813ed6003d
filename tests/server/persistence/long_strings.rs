//! What a long string costs while it is saved or loaded.

use ruddle_testkit::{Client, Server};

use crate::start;

const MB: usize = 1 << 20;

fn figure(client: &mut Client, field: &str) -> usize {
    client.info(field).unwrap().parse().unwrap()
}

#[cfg(target_os = "linux")]
fn peak_resident_bytes(server: &Server) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

/// Makes a string in which noise and zeros alternate, so that it compresses to about half.
fn fill(client: &mut Client, key: &str, megabytes: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let part: Vec<u8> = (0..MB).map(|index| if index & 512 == 0 { random.u8(..) } else { 0 }).collect();
    for number in (0..megabytes).rev() {
        client.call(&[b"SETRANGE", key.as_bytes(), (number * MB).to_string().as_bytes(), &part]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_long_string_is_saved_and_loaded_without_a_second_copy() {
    for compression in ["yes", "no"] {
        let mut server = start(&["--rdbcompression", compression]);
        let mut client = server.client();
        fill(&mut client, "long", 40);
        let (digest, before) = (client.run("DIGEST long"), peak_resident_bytes(&server));
        client.check("SAVE", "+OK");
        assert!(peak_resident_bytes(&server) < before + 14 * MB, "saving, {compression}");

        server.restart();
        assert_eq!(server.client().run("DIGEST long"), digest);
        assert!(peak_resident_bytes(&server) < before + 14 * MB, "loading, {compression}");
    }
}

#[test]
fn a_change_during_a_save_copies_only_its_pages() {
    let mut server = start(&["--save", ""]);
    let mut client = server.client();
    for key in ["long", "other"] {
        fill(&mut client, key, 4);
    }
    let digest = client.run("DIGEST long");
    // The save holds still after the first key that it meets, and still shares both.
    client.check("CONFIG SET rdb-key-save-delay 1000000000", "+OK");
    client.check("BGSAVE", "+Background saving started");
    let before = figure(&mut client, "used_memory_dataset");
    for key in ["long", "other"] {
        for (command, reply) in [
            ("SETBIT KEY 4103 1", "0"),
            ("SETRANGE KEY 1048574 abcd", "4194304"),
            ("BITFIELD KEY SET u16 65528 0 INCRBY u16 65528 65535", "[0..65535, 65535]"),
            ("APPEND KEY end", "4194307"),
            ("GETBIT KEY 4103", "1"),
            ("GETRANGE KEY 1048574 1048577", "\"abcd\""),
            ("BITFIELD_RO KEY GET u8 65536", "[255]"),
            ("BITCOUNT KEY 512 1023", "1"),
            ("BITPOS KEY 1 512", "4103"),
            ("STRLEN KEY", "4194307"),
        ] {
            client.check(&command.replace("KEY", key), reply);
        }
    }
    let count = client.run("BITCOUNT long");
    assert!(figure(&mut client, "used_memory_dataset") < before + MB / 8);

    client.check("CONFIG SET rdb-key-save-delay 0", "+OK");
    client.check_eventually("INFO persistence", r#"like "*rdb_bgsave_in_progress:0*""#);
    assert_eq!(client.run("DIGEST long"), client.run("DIGEST other"));
    assert_eq!(client.run("BITCOUNT long"), count);
    client.check("GETRANGE long -3 -1", "\"end\"");
    server.restart();
    assert_eq!(server.client().run("DIGEST long"), digest);
}
