//! The `tls-*` settings as OpenSSL contexts, for both ends of a connection. OpenSSL does all checking of certificates.

mod acceptor;
mod connector;
mod context;
mod files;
mod fingerprint;

use std::fmt::Display;
use std::io;

use openssl::error::ErrorStack;
use openssl::ssl::{self, SslVerifyMode};
pub use openssl::ssl::{Ssl, SslRef, SslStream};
use openssl::x509::X509VerifyResult;

pub use acceptor::{Acceptor, user_names};
pub use connector::{Connector, Trust};
pub use fingerprint::Fingerprint;

#[derive(Debug, thiserror::Error)]
#[error("{directive}: {reason}")]
pub struct TlsError {
    pub directive: &'static str,
    pub reason: String,
}

impl TlsError {
    fn new(directive: &'static str, reason: impl Display) -> Self {
        Self { directive, reason: reason.to_string() }
    }
}

/// What went wrong first, without OpenSSL's codes and source lines.
fn reason(errors: &ErrorStack) -> &'static str {
    errors.errors().iter().find_map(|error| error.reason()).unwrap_or("OpenSSL gives no reason")
}

/// Call this before a read or a write. OpenSSL queues errors for each thread, also some of calls that succeed, and
/// takes one that is left over for the failure of whichever connection has to wait next.
pub fn forget_errors() {
    drop(ErrorStack::get());
}

/// Why a handshake has failed, in words for an operator.
pub fn handshake_error(session: &SslRef, error: ssl::Error) -> io::Error {
    let verdict = session.verify_result();
    if verdict != X509VerifyResult::OK && session.verify_mode().contains(SslVerifyMode::PEER) {
        return io::Error::other(format!("invalid peer certificate: {verdict}"));
    }
    error.into_io_error().unwrap_or_else(|error| match error.ssl_error() {
        Some(errors) => io::Error::other(reason(errors)),
        None => io::Error::new(io::ErrorKind::UnexpectedEof, "the other end closed the connection"),
    })
}

/// Puts a failed read or write in such words too.
pub fn plain_error(error: io::Error) -> io::Error {
    let errors = error.get_ref().and_then(|inner| inner.downcast_ref::<ssl::Error>()?.ssl_error());
    errors.map(|errors| io::Error::other(reason(errors))).unwrap_or(error)
}
