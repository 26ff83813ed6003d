//! The definitions in files of Redis, which are put together here field by field.

use std::{fs, io};

use ruddle_testkit::Server;
use tempfile::TempDir;

use crate::RUDDLE;

/// Numbers, doubles with a point, strings in quotes, and strings that end in NUL without them.
const BOOKS: &str = "books 17883 4 \
    name 1 title 1 3 0 0 2.5  tags 0 8 512 -1 6 ';'  year 0 2 33 1  at 0 4 0 -1 \
    HASH 1 book: 1 @year>1900 0 1 rank 0 0.5 22 0 1 'one' 2 odd 1 group strange 1 group -1000 1 library";
const SHAPES: &str = "shapes 32851 2 \
    graph 1 $.v 16 0 -1 8 2 1 0 0 2 0 0 1000 8 100 10  flat 1 $.v 16 0 -1 8 0 0 2 0 0 1000 1024 \
    JSON 1 s 0 0 0 0 1.0 0 0 -1000 0";

fn start_on(version: u8, fields: &str) -> io::Result<(Server, TempDir)> {
    let mut file = [b"REDIS0012\xf7\x81\x7e\xdf\xe2\x9d\xd7\xb1\xd0", &[version][..], b"\x02\x01"].concat();
    for field in fields.split_whitespace() {
        let string = |text: &str| [&[5, text.len() as u8], text.as_bytes()].concat();
        file.extend(match (field.parse::<i64>(), field.parse::<f64>(), field.strip_prefix('\'')) {
            (Ok(number), ..) => [&[2, 0x81][..], &number.to_be_bytes()].concat(),
            (_, Ok(double), _) => [&[4][..], &double.to_le_bytes()].concat(),
            (.., Some(quoted)) => string(quoted.trim_end_matches('\'')),
            _ => string(&format!("{field}\0")),
        });
    }
    file.extend(b"\0\x04\x06book:1\x03\x05title\x07the odd\x04year\x041999\x04tags\x05a,b;c\xff\0\0\0\0\0\0\0\0");
    let folder = TempDir::new()?;
    fs::write(folder.path().join("dump.rdb"), file)?;
    Ok((Server::start_in(RUDDLE, folder.path(), &["--search-timeout", "0"])?, folder))
}

#[test]
fn the_definitions_are_loaded() {
    let (server, _folder) = start_on(24, &format!("2 {BOOKS} {SHAPES}")).unwrap();
    let mut client = server.client();
    client.check("FT._LIST", r#"["books", "shapes"]"#);
    client.check(
        r#"FT.SEARCH library "@name:(the strange one) @tags:{a\\,b} -ismissing(@tags)" NOCONTENT WITHSCORES SCORER DOCSCORE DIALECT 2"#,
        r#"[1, "book:1", "0.5"]"#,
    );
    client.check(
        "FT.INFO books",
        r#"[*, *, *, ["MAXTEXTFIELDS"], *,
            [*, "HASH", *, ["book:"], *, "@year>1900", *, "spanish", *, "0.5", +score_field, "rank", *, "false"], *,
            [[*, "title", *, "name", *, "TEXT", *, "2.5", +SORTABLE, +NOSTEM], [*, *, *, *, *, "TAG", *, ";", +INDEXMISSING],
             [*, *, *, *, *, "NUMERIC", +SORTABLE, +UNF], [*, "at", *, "at", *, "GEO"]], ...]"#,
    );
    client.check(
        "FT.INFO shapes",
        r#"[*, *, *, [], *, [*, "JSON", ...], *,
            [[*, "$.v", *, "graph", *, *, *, "HNSW", *, "FLOAT32", *, 2, *, "L2", *, 8, *, 100],
             [*, "$.v", *, "flat", *, *, *, "FLAT", *, "FLOAT32", *, 2, *, "L2"]], ...]"#,
    );
}

#[test]
fn a_file_without_indexes_loads_whatever_its_version() {
    let (server, _folder) = start_on(99, "0").unwrap();
    server.client().check("EXISTS book:1", "1");
}

#[test]
fn a_definition_that_cannot_be_read_stops_the_start_and_is_named() {
    for (version, second, expected) in [
        (99, SHAPES.into(), r#""books", which has version 99"#),
        (24, SHAPES.replace("0 2 0 0 1000 8", "0 2 2 0 1000 8"), r#""shapes", which has a DISTANCE_METRIC"#),
        (24, SHAPES.replace("$.v 16", "$.v 32"), r#""shapes", which has a GEOSHAPE field"#),
        (24, SHAPES.replace("$.v 16 0", "$.v 1 8"), r#""shapes", which has a PHONETIC field"#),
        (24, format!("{SHAPES} 7"), r#""shapes", which has a layout"#),
    ] {
        let error = start_on(version, &format!("2 {BOOKS} {second}")).map(drop).unwrap_err().to_string();
        assert!(error.contains(expected) && error.contains("FT.DROPINDEX"), "{error}");
    }
}
