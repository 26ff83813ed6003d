use crate::{Folder, get, start};

#[test]
fn values_are_read_as_redis_reads_them() {
    for (text, name, expected) in [
        ("PORT 7000", "port", "7000"),
        ("port 1\nport 2", "port", "2"),
        ("\u{feff}port 7000\r\n", "port", "7000"),
        ("\u{feff}# it's a comment\r\n\t port\t\"7000\"  \r\n", "port", "7000"),
        ("port 7000 # it's ours", "port", "7000"),
        ("bind 127.0.0.1 -::1 #local", "bind", "127.0.0.1 -::1"),
        ("bind \"10.0.0.1 ::*\"", "bind", "10.0.0.1 ::*"),
        ("bind ''", "bind", ""),
        ("requirepass #1secret", "requirepass", "#1secret"),
        ("requirepass a#b # c", "requirepass", "a#b"),
        ("requirepass \"a #b\\x41\\n\"", "requirepass", "a #bA\n"),
        ("requirepass 'it\\'s'", "requirepass", "it's"),
        ("proto-max-bulk-len 2Mb", "proto-max-bulk-len", "2097152"),
        ("proto-max-bulk-len 2M", "proto-max-bulk-len", "2000000"),
        ("hash-max-ziplist-entries 7", "hash-max-listpack-entries", "7"),
        ("unixsocketperm 0770", "unixsocketperm", "770"),
        ("loglevel WARNING", "loglevel", "warning"),
        ("hz 9999", "hz", "500"),
        ("slaveof no one", "replicaof", ""),
        ("slaveof primary.internal 6380", "replicaof", "primary.internal 6380"),
        (
            "client-output-buffer-limit pubsub 1kb 1k 3\nclient-output-buffer-limit replica 1 2 3",
            "client-output-buffer-limit",
            "normal 0 0 0 slave 1 2 3 pubsub 1024 1000 3",
        ),
        ("save 60 1\nsave \"\"", "save", ""),
        ("save 60 1\nsave", "save", ""),
        ("save 60 1\nsave \"''\"", "save", ""),
        ("save 0900 +1", "save", "900 1"),
        ("replicaof primary 06379", "replicaof", "primary 6379"),
        ("maxmemory 1\nmaxmemory ''", "maxmemory", "0"),
        ("unixsocketperm ''", "unixsocketperm", "0"),
        ("maxmemory-samples 100", "maxmemory-samples", "64"),
        ("cluster-announce-ip shop_redis_1", "cluster-announce-ip", "shop_redis_1"),
        ("slot-migration-max-failover-repl-bytes -1", "slot-migration-max-failover-repl-bytes", "-1"),
        ("shutdown-on-sigterm failover SAFE", "shutdown-on-sigterm", "safe failover"),
        ("supervised upstart", "supervised", "upstart"),
        ("save 60 1\nsave 10 5", "save", "60 1 10 5"),
    ] {
        assert_eq!(get(&start(&["-"], text).unwrap().settings, name), expected, "{text}");
    }
}

#[test]
fn bad_lines_are_refused_with_the_cause() {
    for (text, expected) in [
        ("port", "wrong number of arguments"),
        ("port 1 2", "wrong number of arguments"),
        ("requirepass # none yet", "wrong number of arguments"),
        ("bind # none yet", "must be addresses"),
        ("port 65536", "between 0 and 65535"),
        ("databases 16777217", "between 1 and 16777216"),
        ("locale-collate no_SUCH.locale", "Invalid locale name"),
        ("save '\"60 1'", "Unbalanced quotes"),
        ("requirepass \"open", "Unbalanced quotes"),
        ("proto-max-bulk-len 1.5gb", "memory value"),
        ("proto-max-bulk-len 99999999999999gb", "memory value"),
        ("appendfsync sometimes", "everysec, always, no"),
        ("save 60", "Invalid save parameters"),
        ("dir /dev/null", "Not a directory"),
        ("# comment\rrequirepass x\r", "carriage return"),
        ("#\0 \0c\0", "UTF-16"),
        ("loadmodule a.so", "not supported"),
        ("loadmodule /lib/json.so", "not supported"),
    ] {
        let error = start(&["-"], text).unwrap_err();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn a_misspelt_directive_is_shown_with_its_place_and_the_nearest_name() {
    let folder = Folder::with(&[("redis.conf", "include $HERE/more.conf"), ("more.conf", "\nrequirpass x\n")]);
    let expected = format!(
        "Reading {}, at line 2\n>>> 'requirpass (redacted)'\n\
         Bad directive or wrong number of arguments: requirpass is unknown; the nearest name is requirepass",
        folder.path("more.conf").display()
    );
    assert_eq!(folder.start().unwrap_err(), expected);
}

#[test]
fn directives_without_effect_are_reported_and_remembered() {
    let loaded = start(&["-"], "io-threads 2\nport 1").unwrap();
    assert_eq!(
        loaded.notices,
        ["No effect, as the 'threads' setting gives the number of workers, and each does its own I/O: io-threads"]
    );
    assert_eq!(get(&loaded.settings, "io-threads"), "2");
}

#[test]
fn includes_are_read_in_place_in_name_order_and_relative_to_dir() {
    let folder = Folder::with(&[
        ("redis.conf", "dir $HERE\nport 1\ninclude conf.d/*.conf\ninclude empty.d/*\ntimeout 4"),
        ("conf.d/b.conf", "port 3\ntimeout 3"),
        ("conf.d/a.conf", "port 2\nhz 2"),
        ("conf.d/.hidden.conf", "nonsense"),
    ]);
    let settings = folder.start().unwrap().settings;
    assert_eq!((settings.port, settings.hz, settings.timeout), (3, 2, 4));
}

#[test]
fn includes_that_are_missing_or_endless_are_refused() {
    for (text, expected) in [
        ("include $HERE/absent.conf", "No such file or directory"),
        ("include $HERE/back.conf", "includes itself"),
        ("include $HERE/*.conf", "includes itself"),
        ("include /dev/zero", "longer than 64 MB"),
    ] {
        let error =
            Folder::with(&[("redis.conf", text), ("back.conf", "include $HERE/redis.conf")]).start().unwrap_err();
        assert!(error.contains(expected) && error.contains("at line 1"), "{error}");
    }
}

#[test]
fn a_sentinels_line_has_a_comment_only_once_it_is_complete() {
    for (line, words) in [
        ("monitor m 127.0.0.1 6379 1 #comment", 5),
        ("MONITOR #m 127.0.0.1 6379 1 # comment", 5),
        ("auth-pass m #secret #comment", 3),
        ("sentinel-pass #secret #comment", 2),
        ("announce-port 1 #comment", 2),
        ("rename-command m CONFIG #other #comment", 4),
    ] {
        let folder = Folder::with(&[("sentinel.conf", &format!("sentinel {line}"))]);
        let loaded = start(&[folder.path("sentinel.conf").to_str().unwrap(), "--sentinel"], "").unwrap();
        assert_eq!(loaded.settings.sentinel.0[0].len(), words, "{line}");
    }
}

#[test]
fn what_a_cluster_lacks_is_refused_only_in_cluster_mode() {
    let text = "cluster-databases 16\ncluster-announce-client-port 7000";
    assert!(start(&["-"], text).is_ok());
    assert!(start(&["-", "--cluster-enabled", "yes"], text).unwrap_err().contains("not supported"));
}
