//! What the container image asks for by environment variables, which also reach a server that a shell starts.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use ruddle_engine::Condition;
use ruddle_server::Server;

/// How long a health check may take to send its request.
const PATIENCE: Duration = Duration::from_secs(1);

/// Without a file the server would stay on the container's loopback, which nothing outside can reach.
pub fn with_default_bind(arguments: &[OsString]) -> Vec<OsString> {
    let has_file = arguments.first().is_some_and(|first| !first.as_encoded_bytes().starts_with(b"--"));
    let is_wanted = !has_file && !arguments.iter().any(|argument| argument == "-");
    let addresses = env::var_os("RUDDLE_DEFAULT_BIND").filter(|addresses| is_wanted && !addresses.is_empty());
    addresses.into_iter().flat_map(|addresses| ["--bind".into(), addresses]).chain(arguments.to_vec()).collect()
}

/// Answers the image's health check, which can know neither the server's port nor its password nor its certificates.
/// The socket takes any request for a `PING`, and runs none.
pub fn answer_health_checks(server: &Server) -> io::Result<()> {
    let Some(path) = env::var_os("RUDDLE_HEALTH_SOCKET").filter(|path| !path.is_empty()).map(PathBuf::from) else {
        return Ok(());
    };
    let listener = match listen(&path) {
        Ok(listener) => listener,
        Err(error) => {
            tracing::warn!("Not answering health checks at {}: {error}", path.display());
            return Ok(());
        }
    };
    let (engine, workers) = (Arc::clone(server.engine()), server.runtime().clone());
    let answer = move |mut check: UnixStream| {
        check.set_read_timeout(Some(PATIENCE))?;
        _ = check.read(&mut [0; 256])?;
        // Workers that are stuck leave the check without an answer.
        workers.block_on(workers.spawn(async {}))?;
        let is_loading = engine.conditions.holds(Condition::Loading);
        check.write_all(if is_loading { b"-LOADING Ruddle is loading the dataset in memory\r\n" } else { b"+PONG\r\n" })
    };
    let serve = move || {
        for check in listener.incoming() {
            if let Err(error) = check.and_then(&answer) {
                tracing::debug!("A health check has failed: {error}");
                // Descriptors may have run out.
                thread::sleep(PATIENCE);
            }
        }
    };
    thread::Builder::new().name("ruddle-health".into()).spawn(serve).map(drop)
}

/// A socket that another server of the container answers on stays that one's.
fn listen(path: &Path) -> io::Result<UnixListener> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    if is_socket && UnixStream::connect(path).is_err() {
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    Ok(listener)
}
