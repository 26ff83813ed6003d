//! Files that released versions wrote, which every later one must open. None is ever changed or removed.
//!
//! Each folder of `tests/fixtures` holds `commands.txt` and what running it left behind. To add those of a new
//! version, run this test with `RUDDLE_WRITE_FIXTURES=1`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};
use std::{env, fs};

use ruddle_testkit::dataset::{self, COMMON, Contents, EXPIRING_FIELDS};

use super::{AOF, Home, await_info, names_in};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// The newest stream layout, without an id that depends on the clock.
const RELEASED_ENTRY: &str = "
XADD released 1-1 a 1
XCFGSET released IDMP-DURATION 86400
XGROUP CREATE released g 0
XREADGROUP GROUP g ann STREAMS released >
XNACK released g FAIL IDS 1 1-1
";

/// Each layout of RDB version 9.
const OLDEST_LAYOUTS: &str = "
RPUSH list a 5 -100 1000 -70000 9000000 3000000000 ${300*x} ${300*y}
RPUSH wide ${9000*x} a
HSET hash a 1 b text
ZADD zset 1.5 a inf b
SADD set a 1
XADD stream 1-1 f v
";

/// One document is saved as text, and one as CBOR.
const JSON_DOCUMENTS: &str = r#"
JSON.SET text . '{"name":"a\n","numbers":[1,-300,0.1,1e21,18446744073709551615],"more":[null,true,{}]}'
JSON.SET narrow . '{"vector":[0.1,0.2],"more":[null,-7,"a",2.5]}' FPHA FP16
"#;

const VECTOR_SETS: &str = r#"
VADD q8 VALUES 3 1 2 -3.5 a SETATTR '{"n": 1}'
VADD q8 VALUES 3 0 2 3 b
VADD bits VALUES 70 ${1..69: -$i} 1 a BIN M 4
VADD reduced REDUCE 2 VALUES 4 1 2 3 4 a NOQUANT
VADD reduced REDUCE 2 VALUES 4 4 0 2 1 b NOQUANT
"#;

const ARRAYS: &str = r#"
ARSET mixed 0 7 -2.5 0.1 01 "" short "a longer text" ${2000*x}
ARMSET mixed 70000 far 18446744073709551614 last
ARRING ring 5 ${1..12: $i}
"#;

const BLOOM_FILTERS: &str = "
BF.RESERVE growing 0.001 4 EXPANSION 3
BF.MADD growing ${1..40: item$i}
BF.INSERT fixed CAPACITY 20000 ERROR 0.01 NONSCALING ITEMS ${1..40: item$i}
PEXPIREAT fixed 4102444800000
";

pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for name in names_in(from) {
        let (from, to) = (from.join(&name), to.join(&name));
        if from.is_dir() { copy_folder(&from, &to) } else { _ = fs::copy(from, to).unwrap() }
    }
}

fn write_fixtures() {
    // Claiming pins the one delivery time that would come from the clock.
    let common = [COMMON, "XCLAIM stream readers ann 0 5-0 TIME 1700000000001\nXACK stream readers 1-1\n"].concat();
    for (name, arguments, in_base, in_increment) in [
        ("common", "", &*common, "SET later v\nLPOP list"),
        ("redis", "", &[EXPIRING_FIELDS, RELEASED_ENTRY].concat(), "HPERSIST expiring FIELDS 1 b"),
        ("valkey", "--rdb-dialect valkey", EXPIRING_FIELDS, "HPERSIST expiring FIELDS 1 b"),
        ("json", "", JSON_DOCUMENTS, "JSON.ARRAPPEND narrow .vector 0.5\nJSON.DEL text .name"),
        ("arrays", "", ARRAYS, "ARINSERT mixed first\nARRING ring 5 later"),
        ("version-9", "", OLDEST_LAYOUTS, "LPOP list"),
        ("vectors", "", VECTOR_SETS, "VADD q8 VALUES 3 1 1 1 c\nVREM reduced a"),
        ("stamps", "--aof-timestamp-enabled yes", "SET first v", "SET later v"),
        ("bloom", "", BLOOM_FILTERS, "BF.ADD growing later\nBF.ADD implied item"),
    ] {
        let folder = Path::new(FIXTURES).join(format!("{}-{name}", env!("CARGO_PKG_VERSION")));
        if folder.exists() {
            continue;
        }
        let home = Home::new();
        let server = home.start(&format!("{AOF} {arguments}"));
        dataset::fill(&mut server.client(), &format!("{in_base}\nBGREWRITEAOF"));
        await_info(&mut server.client(), "aof_rewrite_in_progress", "0");
        dataset::fill(&mut server.client(), &format!("{in_increment}\nSAVE"));
        fs::write(home.path("commands.txt"), format!("{}\n{in_increment}\n", in_base.trim())).unwrap();
        copy_folder(&home.path(""), &folder);
    }
}

#[test]
fn the_files_of_every_version_load() {
    if env::var_os("RUDDLE_WRITE_FIXTURES").is_some() {
        write_fixtures();
    }
    let mut fixtures = names_in(Path::new(FIXTURES));
    // Other tests read the rest.
    fixtures.retain(|name| Path::new(FIXTURES).join(name).join("commands.txt").exists());
    assert!(fixtures.len() >= 3);
    for name in fixtures {
        let home = Home::new();
        let fresh = home.start("");
        copy_folder(&Path::new(FIXTURES).join(&name), &home.path(""));
        dataset::fill(&mut fresh.client(), &fs::read_to_string(home.path("commands.txt")).unwrap());
        // Those commands make another kind of filter today. `sketches` checks the items of these.
        let expected = Contents::of(if name == "0.1.0-bloom" { home.start("") } else { fresh }.client());
        expected.check(home.start("").client());
        expected.check(home.start(AOF).client());
        home.succeeds("restore appendonlydir --output restored.rdb");
        expected.check(home.start("--dbfilename restored.rdb").client());
    }
}

const SEAL: &str = "appendonlydir/.appendonly.aof.seal";

/// Gives the parts of a copied AOF the times that its seal names, and the seal their inodes, which no copy can keep.
fn put_back_under_seal(home: &Home) {
    let (folder, path) = (home.path("appendonlydir"), home.path(SEAL));
    let mut seal = fs::read_to_string(&path).unwrap();
    for (line, part) in seal.clone().lines().zip(["appendonly.aof.1.base.rdb", "appendonly.aof.1.incr.aof"]) {
        let [_, len, nanos] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let file = fs::File::open(folder.join(part)).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_nanos(nanos.parse().unwrap())).unwrap();
        seal = seal.replace(line, &format!("{} {len} {nanos}", file.metadata().unwrap().ino()));
    }
    fs::write(path, seal).unwrap();
}

#[test]
fn a_released_seal_vouches_for_its_own_files_and_for_no_copies() {
    for (is_in_place, answer) in [(true, "like +CONTINUE*"), (false, "like +FULLRESYNC *")] {
        let home = Home::new();
        copy_folder(&Path::new(FIXTURES).join("sealed-aof"), &home.path(""));
        fs::copy(Path::new(FIXTURES).join("sealed-aof").join(SEAL), home.path(SEAL)).unwrap();
        if is_in_place {
            put_back_under_seal(&home);
        }
        let server = home.start(&format!("{AOF} --repl-diskless-sync-delay 0"));
        server.client().check("GET a", r#""sealed""#);
        server.client().check("PSYNC 7a4b8e6a0890324eb1b9aabc6443df38fe713265 93", answer);
    }
}
