//! The end that opens connections.

use std::io::{self, Read, Write};
use std::net::IpAddr;

use openssl::ssl::{Ssl, SslContext, SslMethod, SslStream, SslVerifyMode};
use openssl::x509::verify::X509CheckFlags;
use ruddle_config::Settings;

use crate::files::{self, Identity};
use crate::{TlsError, context, forget_errors, handshake_error, reason};

/// The server chooses, and may have been given a narrow list. With RSA's key exchange, though, whoever gets its key can read
/// all traffic that was ever recorded.
const CIPHERS: &str = "DEFAULT:!kRSA";

/// Whose certificate a server may show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// Any from `tls-ca-cert-file` or `tls-ca-cert-dir`, whatever name it carries, as in Redis: servers learn of each
    /// other by IP addresses, which certificates seldom list.
    Configured,
    /// One from the system's authorities that carries the server's name. They sign for anybody, so the name matters.
    System,
    Anyone,
}

#[derive(Clone)]
pub struct Connector {
    context: SslContext,
    trust: Trust,
}

impl Connector {
    /// This end shows `tls-client-cert-file`, or else the server's own certificate, if there is one.
    pub fn new(settings: &Settings, trust: Trust) -> Result<Self, TlsError> {
        let mut context = context::builder(SslMethod::tls_client(), settings, CIPHERS)?;
        files::load_authorities(&mut context, settings, trust == Trust::Configured)?;
        if trust == Trust::System {
            context.set_default_verify_paths().map_err(|errors| TlsError::new("tls-ca-cert-file", reason(&errors)))?;
        }
        context.set_verify(if trust == Trust::Anyone { SslVerifyMode::NONE } else { SslVerifyMode::PEER });
        if let Some(identity) = Identity::of_client(settings) {
            identity.load(&mut context)?;
        } else if settings.tls_cert_file.is_some() {
            Identity::of_server(settings)?.load(&mut context)?;
        }
        forget_errors();
        Ok(Self { context: context.build(), trust })
    }

    /// The state of one more connection, before its handshake. `host` is an address, or a name that has been resolved.
    pub fn session(&self, host: &str) -> io::Result<Ssl> {
        let (mut session, address) = (Ssl::new(&self.context)?, host.parse::<IpAddr>());
        session.set_connect_state();
        if address.is_err() {
            // For the sake of proxies that route by it.
            session.set_hostname(host)?;
        }
        if self.trust == Trust::System {
            let expected = session.param_mut();
            expected.set_hostflags(X509CheckFlags::NO_PARTIAL_WILDCARDS);
            match address {
                Ok(address) => expected.set_ip(address)?,
                Err(_) => expected.set_host(host)?,
            }
        }
        Ok(session)
    }

    /// Shakes hands over a stream that blocks.
    pub fn connect<S: Read + Write>(&self, host: &str, stream: S) -> io::Result<SslStream<S>> {
        let mut stream = SslStream::new(self.session(host)?, stream)?;
        loop {
            match stream.do_handshake().map_err(|error| handshake_error(stream.ssl(), error)) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => {
                    forget_errors();
                    return outcome.map(|()| stream);
                }
            }
        }
    }
}
