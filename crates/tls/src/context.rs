//! What both ends have in common: versions, ciphers, and how records are read and written.

use openssl::ssl::{SslContextBuilder, SslMethod, SslMode, SslOptions};
use ruddle_config::Settings;

use crate::{TlsError, reason};

const VERSIONS: [(&str, SslOptions); 4] = [
    ("TLSv1", SslOptions::NO_TLSV1),
    ("TLSv1.1", SslOptions::NO_TLSV1_1),
    ("TLSv1.2", SslOptions::NO_TLSV1_2),
    ("TLSv1.3", SslOptions::NO_TLSV1_3),
];

/// `ALL` has ciphers under which no certificate is shown, and so none is checked.
const NEVER: &str = "!aNULL";

/// `usual_ciphers` are those for TLS 1.2 while `tls-ciphers` is empty.
pub fn builder(method: SslMethod, settings: &Settings, usual_ciphers: &str) -> Result<SslContextBuilder, TlsError> {
    let mut context = SslContextBuilder::new(method).map_err(|errors| TlsError::new("OpenSSL", reason(&errors)))?;
    context.set_options(excluded_versions(settings)? | SslOptions::NO_SSLV3);
    // Many programs close without TLS's farewell. RESP shows by itself when something was cut short.
    context.set_options(SslOptions::NO_COMPRESSION | SslOptions::NO_RENEGOTIATION | SslOptions::IGNORE_UNEXPECTED_EOF);
    context.set_mode(SslMode::ENABLE_PARTIAL_WRITE | SslMode::ACCEPT_MOVING_WRITE_BUFFER | SslMode::RELEASE_BUFFERS);
    // Else a record takes one system call for its header and one for the rest.
    context.set_read_ahead(true);

    let ciphers = cipher_list("tls-ciphers", &settings.tls_ciphers)?.unwrap_or(usual_ciphers);
    let chosen = context.set_cipher_list(&format!("{ciphers}:{NEVER}"));
    chosen.map_err(|errors| TlsError::new("tls-ciphers", reason(&errors)))?;
    if let Some(suites) = cipher_list("tls-ciphersuites", &settings.tls_ciphersuites)? {
        context.set_ciphersuites(suites).map_err(|errors| TlsError::new("tls-ciphersuites", reason(&errors)))?;
    }
    Ok(context)
}

fn excluded_versions(settings: &Settings) -> Result<SslOptions, TlsError> {
    let names = String::from_utf8_lossy(&settings.tls_protocols);
    let names = if names.trim().is_empty() { "TLSv1.2 TLSv1.3" } else { &names };
    let mut excluded = VERSIONS.into_iter().map(|(_, option)| option).collect::<SslOptions>();
    for name in names.split_whitespace() {
        let Some((_, option)) = VERSIONS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
            let problem = format_args!("{name:?} is none of TLSv1, TLSv1.1, TLSv1.2 and TLSv1.3");
            return Err(TlsError::new("tls-protocols", problem));
        };
        excluded.remove(option);
    }
    Ok(excluded)
}

fn cipher_list<'a>(directive: &'static str, list: &'a [u8]) -> Result<Option<&'a str>, TlsError> {
    let text = str::from_utf8(list).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| TlsError::new(directive, "it is not text"))?;
    Ok((!text.is_empty()).then_some(text))
}
