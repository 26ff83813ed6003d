//! `ruddle restore` of a whole file. The crate's own tests break each step of it.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown, symlink};

use super::{AOF, Home, RULES, logged, names_in, run, shut_down, side_files};

/// A folder with `backup-1.rdb`, which has the key `backup`.
fn with_backup() -> Home {
    let home = Home::new();
    run(&home.start("--dbfilename backup-1.rdb"), "SET backup v ; SAVE");
    home
}

fn kept_folders(home: &Home) -> Vec<String> {
    names_in(&home.path("")).into_iter().filter(|name| name.starts_with("before-restore-")).collect()
}

#[track_caller]
fn assert_keys(home: &Home, arguments: &str, keys: &str) {
    home.start(arguments).client().check("KEYS *", keys);
}

#[test]
fn a_backup_takes_the_place_of_the_data_and_that_can_be_undone() {
    for arguments in [RULES, AOF, &format!("{AOF} {RULES}")] {
        let home = with_backup();
        let server = home.start(arguments);
        run(&server, "SET old v");
        shut_down(server, "SHUTDOWN");
        assert!(home.succeeds("restore backup-1.rdb --dir .").contains("Restored 1 key from"));
        ["", AOF].iter().for_each(|either| assert_keys(&home, either, r#"["backup"]"#));
        let server = home.start(arguments);
        assert!(arguments == RULES || !server.log().contains("not loaded"), "{}", server.log());
        run(&server, "SET new v ; SAVE");
        assert_eq!(side_files(server.dir()).len(), 0);
        drop(server);

        home.succeeds(&format!("restore {} --dir .", kept_folders(&home)[0]));
        assert_keys(&home, arguments, r#"["old"]"#);
        assert_eq!(kept_folders(&home).len(), 2);
    }
}

#[test]
fn a_folder_in_use_is_refused_whatever_its_server_saves() {
    let home = with_backup();
    for arguments in [RULES, "", AOF] {
        let server = home.start(arguments);
        let names = names_in(server.dir());
        home.fails("restore backup-1.rdb --dir .", "Stop it first, or give --output");
        assert_eq!(names_in(server.dir()), names);
    }
}

#[test]
fn a_source_that_cannot_be_loaded_changes_nothing() {
    let home = with_backup();
    run(&home.start(&format!("{AOF} --databases 32")), "SET old v ; SAVE");
    run(&home.start("--databases 32 --dbfilename backup-wide.rdb"), "SELECT 20 ; SET k v ; SAVE");
    let whole = fs::read(home.path("backup-1.rdb")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 10] ^= 1;
    fs::create_dir(home.path("empty")).unwrap();
    fs::write(home.path("bad"), "").unwrap();
    let names = || [names_in(&home.path("")), names_in(&home.path("appendonlydir"))];
    let before = names();
    for (bytes, message) in [
        (&whole[..whole.len() - 3], "ends too early"),
        (&whole[..3], "neither an RDB file nor an AOF"),
        (&flipped, "checksum"),
        (&[&whole[..], b"*1"].concat(), "ends too early"),
        (b"", "is empty"),
        (b"\x1f\x8b\x08\0\0\0", "unpack it first"),
        (b"# a config file\nport 6379\n", "not a well-formed command"),
        (b"# only a comment\n", "holds neither a snapshot nor a write"),
        (logged("GRAPH.QUERY g q").as_bytes(), "does not know the command"),
    ] {
        fs::write(home.path("bad"), bytes).unwrap();
        home.fails("restore bad --dir .", message);
    }
    home.fails("restore missing.rdb --dir .", "No such file");
    home.fails("restore empty --dir .", "holds no");
    home.fails("restore appendonlydir/appendonly.aof.1.incr.aof --dir .", "only a part of an AOF");
    home.fails("restore backup-wide.rdb --dir .", "`databases` is 16");
    home.fails("restore backup-1.rdb --dir . --dbfilename ", "has no RDB file");
    home.fails("restore backup-1.rdb", "--dir or --config");
    home.fails("restore backup-1.rdb --dir mistyped", "mistyped");
    home.fails("restore backup-1.rdb --output dump.rdb", "exists");
    assert_eq!(names(), before);
    assert_keys(&home, AOF, r#"["old"]"#);
    home.succeeds("restore backup-wide.rdb --dir . --databases 32");
}

#[test]
fn files_of_other_names_need_the_servers_settings() {
    for (setting, flag) in
        [("dbfilename main.rdb", "--dbfilename"), ("appendonly yes\nappenddirname log", "--appenddirname")]
    {
        let home = with_backup();
        fs::write(home.path("own.conf"), setting).unwrap();
        let start = || ruddle_testkit::Server::start_in(crate::RUDDLE, &home.path(""), &["own.conf"]).unwrap();
        run(&start(), "SET old v ; SAVE");
        home.fails("restore backup-1.rdb --dir .", flag);
        home.succeeds("restore backup-1.rdb --config own.conf");
        start().client().check("KEYS *", r#"["backup"]"#);
    }
}

#[test]
fn an_aof_is_replaced_in_whatever_state_it_is() {
    const MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";
    let harms: [fn(&Home); 5] = [
        |home| fs::write(home.path(MANIFEST), "nonsense\n").unwrap(),
        |home| fs::remove_file(home.path(MANIFEST)).unwrap(),
        |home| fs::remove_file(home.path("appendonlydir/appendonly.aof.1.base.rdb")).unwrap(),
        |home| {
            fs::rename(home.path("appendonlydir/appendonly.aof.1.incr.aof"), home.path("appendonly.aof")).unwrap();
            fs::remove_dir_all(home.path("appendonlydir")).unwrap();
        },
        |home| {
            fs::create_dir(home.path("disk")).unwrap();
            fs::rename(home.path("appendonlydir"), home.path("disk/aof")).unwrap();
            symlink("disk/aof", home.path("appendonlydir")).unwrap();
        },
    ];
    for harm in harms {
        let home = with_backup();
        run(&home.start(AOF), "SET precious v");
        harm(&home);
        home.succeeds("restore backup-1.rdb --dir .");
        assert_keys(&home, AOF, r#"["backup"]"#);
        let kept = home.path(&kept_folders(&home)[0]);
        let logs =
            ["appendonlydir/appendonly.aof.1.incr.aof", "appendonly.aof"].map(|it| fs::read_to_string(kept.join(it)));
        assert!(logs.iter().flatten().any(|log| log.contains("precious")));
    }
}

#[test]
fn what_root_restores_belongs_to_the_servers_user() {
    let home = with_backup();
    run(&home.start(AOF), "SET old v");
    // Only root can do this, and any other user restores as the owner.
    _ = chown(home.path(""), Some(4321), Some(4321));
    home.succeeds("restore backup-1.rdb --dir .");
    let owner = |name: &str| home.path(name).metadata().unwrap().uid();
    for name in ["dump.rdb", "appendonlydir/appendonly.aof.2.incr.aof", ".dump.rdb.restored", &kept_folders(&home)[0]] {
        assert_eq!(owner(name), owner(""), "{name}");
    }
}

#[test]
fn fencing_tokens_do_not_go_back_even_if_the_clock_has() {
    const AHEAD_US: i64 = 4_000_000_000_000_000;
    let note = format!("1 1 {AHEAD_US}000 1 1 -");
    let assert_ahead = |home: &Home| {
        let reply = home.start("").client().run("LOCK.ACQUIRE lock me 1000");
        assert!(reply.as_integer().unwrap() > AHEAD_US, "{reply:?}");
    };
    let (old, new) = (with_backup(), Home::new());
    fs::write(old.path("ruddle.clocks"), &note).unwrap();
    old.succeeds("restore backup-1.rdb --dir .");
    assert_ahead(&old);
    new.succeeds(&format!("restore {} --dir .", old.path("backup-1.rdb").display()));
    assert_ahead(&new);

    // Here only the part of the log that is left out knows.
    let (home, message) = (Home::new(), format!("ruddle-clocks {note}"));
    let ping = format!("*2\r\n$4\r\nPING\r\n${}\r\n{message}\r\n", message.len());
    fs::write(home.path("log.aof"), [logged("SET k v"), logged("FLUSHALL"), ping].concat()).unwrap();
    home.succeeds("restore log.aof --before FLUSHALL --dir .");
    assert_ahead(&home);
}
