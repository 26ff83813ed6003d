//! The modes that move data in bulk: `--pipe` and `--rdb`.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use ruddle_resp::value::Value;
use tempfile::NamedTempFile;

use crate::cli::Options;
use crate::cli::format::emit;
use crate::client::{Client, Profile, error_text};
use crate::progress;
use crate::snapshot::Download;

#[derive(Default)]
struct Counts {
    replies: u64,
    errors: u64,
}

impl Counts {
    fn add(&mut self, reply: &Value) {
        self.replies += 1;
        if let Some(error) = error_text(reply) {
            self.errors += 1;
            eprintln!("{error}");
        }
    }
}

pub fn pipe(options: &Options, profile: &Profile) -> Result<bool> {
    let (mut client, mut counts) = (Client::connect(profile)?, Counts::default());
    client.timeout = Some(options.modes.pipe_timeout).filter(|limit| !limit.is_zero());
    let outcome = send_input(&mut client, &mut counts);
    if outcome.is_err() {
        // The reply that says why the server has hung up may still be unread.
        std::iter::from_fn(|| client.try_receive().ok()?).for_each(|reply| counts.add(&reply));
    }
    emit(format!("errors: {}, replies: {}\n", counts.errors, counts.replies).as_bytes())?;
    outcome.map(|()| counts.errors == 0)
}

/// The input is not parsed, so its last reply is known by the echo of a random word that is sent after it.
fn send_input(client: &mut Client, counts: &mut Counts) -> Result<()> {
    let mut chunk = vec![0; 64 << 10];
    loop {
        let len = io::stdin().read(&mut chunk).context("cannot read standard input")?;
        if len == 0 {
            break;
        }
        client.send_bytes(&chunk[..len])?;
        while let Some(reply) = client.try_receive()? {
            counts.add(&reply);
        }
    }
    let word: String = std::iter::repeat_with(fastrand::alphanumeric).take(20).collect();
    client.send_bytes(b"\r\n")?;
    client.send(&["ECHO", &word])?;
    emit(b"All data transferred. Waiting for the last reply...\n")?;
    loop {
        match client.receive().context("the last reply did not come")? {
            Value::Bulk(echo) if echo == word.as_bytes() => return Ok(emit(b"Last reply received from server.\n")?),
            reply => counts.add(&reply),
        }
    }
}

/// A file takes its name only when it is complete, so a failed transfer leaves an earlier backup as it was.
pub fn rdb(options: &Options, profile: &Profile) -> Result<bool> {
    let only_functions = options.modes.functions_rdb.as_deref();
    let path = only_functions.or(options.modes.rdb.as_deref()).context("no file is named")?;
    let unwritable = || format!("cannot write {}", path.display());
    let mut client = Client::connect(&Profile { db: 0, ..profile.clone() })?;
    if only_functions.is_some() {
        client.call(&["REPLCONF", "rdb-filter-only", "functions"]).context("the server cannot send only functions")?;
    }
    let size = if path == "-" {
        download(&mut client, &mut io::stdout())?
    } else if path.exists() && !path.is_file() {
        download(&mut client, &mut File::create(path).with_context(unwritable)?)?
    } else {
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(Path::new("/"))).with_context(unwritable)?;
        let size = download(&mut client, &mut draft)?;
        draft.as_file().sync_all().with_context(unwritable)?;
        draft.persist(&path).with_context(unwritable)?;
        size
    };
    eprintln!("Transfer finished with success after {size} bytes");
    Ok(true)
}

fn download(client: &mut Client, out: &mut impl Write) -> Result<u64> {
    let download = Download::begin(client)?;
    let bar = progress::bytes(download.bytes_left());
    let written = io::copy(&mut bar.wrap_read(download), out)?;
    out.flush()?;
    Ok(written)
}
