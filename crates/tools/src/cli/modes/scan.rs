//! Going through a server's keys.

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use ruddle_resp::value::Value;

use crate::cli::format::emit;
use crate::cli::{Options, unquote};
use crate::client::Client;
use crate::progress;

/// The surveys pause by `-i` after this many steps.
pub const STEPS_BETWEEN_PAUSES: u64 = 100;

pub fn pattern(options: &Options) -> Result<Vec<u8>> {
    match (&options.modes.pattern, &options.modes.quoted_pattern) {
        (Some(pattern), _) => Ok(pattern.as_encoded_bytes().to_vec()),
        (None, Some(quoted)) => unquote(quoted.as_encoded_bytes()),
        (None, None) => Ok(b"*".to_vec()),
    }
}

/// It goes on until the last key, or until `visit` returns false.
pub fn scan(
    client: &mut Client,
    options: &Options,
    steps_between_pauses: u64,
    mut visit: impl FnMut(&mut Client, &[&[u8]]) -> Result<bool>,
) -> Result<()> {
    let pattern = pattern(options)?;
    let (mut cursor, count) = (options.modes.cursor.to_string().into_bytes(), options.modes.count.to_string());
    for step in 1.. {
        let reply = client.call(&[&b"SCAN"[..], &cursor, b"MATCH", &pattern, b"COUNT", count.as_bytes()])?;
        let Some([Value::Bulk(next), Value::Array(keys)]) = reply.as_items() else {
            bail!("SCAN gave no page of keys")
        };
        if !visit(client, &keys.iter().filter_map(Value::as_bytes).collect::<Vec<_>>())? || next == b"0" {
            break;
        }
        cursor.clone_from(next);
        if let Some(pause) = options.interval.filter(|_| step % steps_between_pauses == 0) {
            std::thread::sleep(pause);
        }
    }
    Ok(())
}

pub fn count_keys(client: &mut Client) -> Result<u64> {
    // A replica in a cluster needs this, and other servers refuse it harmlessly.
    client.pipeline(&[vec!["READONLY"]])?;
    Ok(client.call(&["DBSIZE"])?.as_integer().context("DBSIZE gave no number")? as u64)
}

/// A scan that reports its findings as it goes, above a progress bar.
pub struct Survey {
    bar: ProgressBar,
    total: u64,
    pub sampled: u64,
}

impl Survey {
    pub fn begin(client: &mut Client, goal: &str) -> Result<Self> {
        let total = count_keys(client)?;
        let heading = format!(
            "\n# Scanning the entire keyspace to find {goal} keys as well as\n\
             # average sizes per key type.  You can use -i 0.1 to sleep 0.1 sec\n\
             # per 100 SCAN commands (not usually needed).\n\n"
        );
        emit(heading.as_bytes())?;
        Ok(Self { bar: progress::bar(total, "keys"), total, sampled: 0 })
    }

    pub fn report(&self, finding: &str) -> Result<()> {
        let line = format!("[{:05.2}%] {finding}\n", 100.0 * ratio(self.sampled, self.total).min(1.0));
        Ok(self.bar.suspend(|| emit(line.as_bytes()))?)
    }

    pub fn advance(&mut self, keys: usize) {
        self.sampled += keys as u64;
        self.bar.set_position(self.sampled);
    }

    pub fn summary(&self) -> String {
        self.bar.finish_and_clear();
        format!("\n-------- summary -------\n\nSampled {} keys in the keyspace!\n", self.sampled)
    }
}

pub fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}
