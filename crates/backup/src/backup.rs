//! `ruddle backup`.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;
use ruddle_persist::rdb::{self, Record};
use ruddle_persist::storage::{Counted, Disk, Storage};
use ruddle_persist::{Input, Problem};
use ruddle_tools::client::{Access, Client, Profile, info_field};
use ruddle_tools::snapshot::Download;
use ruddle_tools::{read_options, say};
use ruddle_types::UnixMs;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::new_file::NewFile;
use crate::progress::{Unit, watch};
use crate::{count, time};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Take a snapshot from a running server or group, check it, and save it as an RDB file
#[derive(clap::Parser)]
#[command(disable_help_flag = true)]
pub struct Options {
    /// The file to write, or a folder in which it is named by the time
    target: PathBuf,
    /// Replace the file if it exists, once the new one is checked
    #[arg(long)]
    force: bool,
    /// Give up if the server is silent for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: Option<bool>,
    #[command(flatten)]
    access: Access,
}

pub fn connect(access: &Access, timeout: Duration) -> Result<(Client, Profile)> {
    let profile = Profile { connect_timeout: Some(CONNECT_TIMEOUT.min(timeout)), ..access.profile(Some(0))? };
    let mut client = Client::connect(&profile)?;
    client.timeout = Some(timeout);
    Ok((client, profile))
}

pub fn run(Options { target, force, timeout, access, .. }: &Options) -> Result<()> {
    let dated = || target.join(format!("backup-{}.rdb", time::for_name(UnixMs::now())));
    let path = if target.is_dir() { dated() } else { target.clone() };
    ensure!(!path.as_os_str().as_encoded_bytes().ends_with(b"/"), "there is no folder {path:?}");
    let (mut client, profile) = connect(access, Duration::from_secs(*timeout))?;
    let is_interrupted = Arc::clone(&client.interrupt);
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&is_interrupted))?;
    }
    let file = NewFile::begin(&path, *force)?;
    // A user who may do nothing but SYNC gets a backup all the same.
    let info = client.call_for_text(&["INFO"]).unwrap_or_default();

    let len = download(&mut client, &file.draft()).with_context(|| format!("{path:?} was not written"))?;
    drop(client);
    let Contents { keys, foreign } = check(&file.draft(), len, &is_interrupted)
        .with_context(|| format!("{path:?} was not written, since the snapshot did not pass its check"))?;
    file.finish()?;

    say!("Saved {} of {} to {path:?}: {}, checked", count(keys, "key"), profile.address, HumanBytes(len));
    if foreign > 0 {
        say!(
            "Ruddle cannot load {} of modules in it. `ruddle preflight {path:?}` names them",
            count(foreign, "record")
        );
    }
    if info_field(&info, "cluster_enabled") == Some("1") {
        say!("This is one node of a cluster, so the file has only the keys of its slots");
    }
    Ok(())
}

fn download(client: &mut Client, draft: &Path) -> Result<u64> {
    struct Counting<'a>(Download<'a>, &'a AtomicU64);

    impl Read for Counting<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(buffer).inspect(|&len| _ = self.1.fetch_add(len as u64, Relaxed))
        }
    }

    let waiting = ruddle_tools::progress::spinner("Waiting for the server to begin its snapshot".into());
    let download = Download::begin(client)?;
    drop(waiting);
    let (received, total) = (AtomicU64::new(0), download.bytes_left());
    let mut source = BufReader::with_capacity(256 << 10, Counting(download, &received));
    let copy = || io::copy(&mut source, &mut File::create(draft)?);
    Ok(watch("Receiving", (Unit::Bytes, total), || received.load(Relaxed), copy)?)
}

#[derive(Default)]
struct Contents {
    keys: u64,
    /// Records of modules that Ruddle lacks, as a backup of Redis may have.
    foreign: u64,
}

/// Reads the file back: every value, and the checksum.
fn check(draft: &Path, len: u64, is_interrupted: &AtomicBool) -> Result<Contents> {
    let (read, mut keys, mut others) = (AtomicU64::new(0), 0, Contents::default());
    let mut source = Counted { source: Disk.read(draft)?, count: &read };
    let mut input = Input::from_stream(&mut source);
    let visit = |record| {
        keys += u64::from(matches!(record, Record::Key(_)));
        if is_interrupted.load(Relaxed) { Err("interrupted".into()) } else { Ok(()) }
    };
    let mut malformed = None;
    let mut note = |damage: ruddle_persist::Damage| match damage.problem {
        Problem::Unsupported(_) => {
            (others.keys, others.foreign) = (others.keys + u64::from(damage.key.is_some()), others.foreign + 1);
        }
        _ => _ = malformed.get_or_insert(damage),
    };
    let options = read_options(ruddle_server::node::extensions());
    let survey = || rdb::survey_file(&mut input, &options, visit, &mut note);
    watch("Checking", (Unit::Bytes, Some(len)), || read.load(Relaxed), survey)?;
    malformed.map_or(Ok(()), Err)?;
    ensure!(input.offset() == len, "there are bytes behind its end");
    Ok(Contents { keys: keys + others.keys, ..others })
}
