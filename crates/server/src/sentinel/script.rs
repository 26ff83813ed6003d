//! Running one of a sentinel's scripts.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use nix::sys::signal::SigSet;
use ruddle_sentinel::Sentinel;
use ruddle_topology::sentinel::{Exit, ScriptId};
use tokio::process::Command;
use tokio::sync::oneshot;

pub async fn run(sentinel: Arc<Sentinel>, id: ScriptId, words: Vec<Vec<u8>>, killed: oneshot::Receiver<()>) {
    let exit = match supervise(&sentinel, id, &words, killed).await {
        Ok(status) => status.signal().map_or(Exit::Code(status.code().unwrap_or_default()), Exit::Signal),
        Err(error) => {
            tracing::warn!("Cannot run {}: {error}", words[0].escape_ascii());
            Exit::Code(2)
        }
    };
    sentinel.tell(|machine, clock_ms| machine.script_ended(id, exit, clock_ms));
}

#[allow(unsafe_code)]
async fn supervise(
    sentinel: &Sentinel,
    id: ScriptId,
    words: &[Vec<u8>],
    killed: oneshot::Receiver<()>,
) -> io::Result<ExitStatus> {
    let dir = sentinel.engine().settings.load().dir.clone();
    let mut command = Command::new(dir.join(OsStr::from_bytes(&words[0])));
    command.args(words[1..].iter().map(|word| OsStr::from_bytes(word))).current_dir(dir).stdin(Stdio::null());
    // The server's threads block the signals that end a process, and a script would inherit that.
    // SAFETY: setting the signal mask allocates nothing and is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
    let mut child = command.spawn()?;
    sentinel.tell(|machine, _| machine.script_started(id, child.id().unwrap_or_default()));
    tokio::select! {
        status = child.wait() => return status,
        Ok(()) = killed => child.start_kill()?,
    }
    child.wait().await
}
