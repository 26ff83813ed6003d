//! TLS in a running server: its streams, and keeping its certificates current.

mod certificates;
mod stream;

pub use certificates::{Certificates, CurrentCertificates, link_acceptor, link_connector, watch};
pub use stream::TlsStream;
