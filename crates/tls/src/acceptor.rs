//! The end that accepts connections.

use std::ffi::c_long;
use std::io;

use openssl::asn1::Asn1Time;
use openssl::error::ErrorStack;
use openssl::nid::Nid;
use openssl::ssl::{
    Ssl, SslContext, SslContextBuilder, SslMethod, SslOptions, SslRef, SslSessionCacheMode, SslVerifyMode,
};
use ruddle_config::{ClientAuth, Settings, UserField};

use crate::files::{self, Identity, Source};
use crate::{TlsError, context, forget_errors, reason};

/// Any client may choose among these. CBC has a history of leaks through timing, and DHE lets a stranger order costly work.
const CIPHERS: &str = "ECDHE+AESGCM:ECDHE+CHACHA20";

/// For an operator who has given parameters for DHE.
const CIPHERS_WITH_DHE: &str = "ECDHE+AESGCM:ECDHE+CHACHA20:DHE+AESGCM:DHE+CHACHA20";

#[derive(Clone)]
pub struct Acceptor(SslContext);

impl Acceptor {
    /// The files are read anew, and no session of an earlier acceptor can be resumed.
    pub fn new(settings: &Settings, clients: ClientAuth) -> Result<Self, TlsError> {
        let ciphers = if settings.tls_dh_params_file.is_some() { CIPHERS_WITH_DHE } else { CIPHERS };
        let mut context = context::builder(SslMethod::tls_server(), settings, ciphers)?;
        Identity::of_server(settings)?.load(&mut context)?;
        files::load_authorities(&mut context, settings, clients != ClientAuth::No)?;
        context.set_verify(match clients {
            ClientAuth::No => SslVerifyMode::NONE,
            ClientAuth::Optional => SslVerifyMode::PEER,
            ClientAuth::Yes => SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT,
        });
        if settings.tls_prefer_server_ciphers {
            context.set_options(SslOptions::CIPHER_SERVER_PREFERENCE);
        }
        match Source::named("tls-dh-params-file", &settings.tls_dh_params_file, settings) {
            Some(file) => files::load_dh_parameters(&mut context, &file)?,
            None => choose_dh_parameters_by_key(&mut context),
        }
        set_sessions(&mut context, settings).map_err(|errors| TlsError::new("tls-session-caching", reason(&errors)))?;
        forget_errors();
        Ok(Self(context.build()))
    }

    /// The state of one more connection, before its handshake.
    pub fn session(&self) -> io::Result<Ssl> {
        let mut session = Ssl::new(&self.0)?;
        session.set_accept_state();
        Ok(session)
    }

    /// When the certificate ran out, if it has.
    pub fn expired_at(&self) -> Option<String> {
        let (end, now) = (self.0.certificate()?.not_after(), Asn1Time::days_from_now(0).ok()?);
        (end < now).then(|| end.to_string())
    }
}

fn set_sessions(context: &mut SslContextBuilder, settings: &Settings) -> Result<(), ErrorStack> {
    if !settings.tls_session_caching {
        context.set_session_cache_mode(SslSessionCacheMode::OFF);
        context.set_options(SslOptions::NO_TICKET);
        return context.set_num_tickets(0);
    }
    context.set_session_cache_mode(SslSessionCacheMode::SERVER);
    context.set_session_cache_size(settings.tls_session_cache_size.try_into().unwrap_or(i32::MAX));
    set_session_lifetime(context, settings.tls_session_cache_timeout.try_into().unwrap_or(c_long::MAX));
    // Each ticket costs a parse of the client's certificate, and a client that uses one gets the next.
    context.set_num_tickets(1)?;
    // OpenSSL resumes a session with a client's certificate only in a context that has a name.
    context.set_session_id_context(b"ruddle")
}

#[allow(unsafe_code, reason = "the openssl crate lacks this call")]
fn set_session_lifetime(context: &mut SslContextBuilder, seconds: c_long) {
    unsafe extern "C" {
        fn SSL_CTX_set_timeout(context: *mut openssl_sys::SSL_CTX, seconds: c_long) -> c_long;
    }
    // SAFETY: the context is valid, and borrowed by nobody else.
    unsafe { SSL_CTX_set_timeout(context.as_ptr(), seconds) };
}

#[allow(unsafe_code, reason = "the openssl crate lacks this call")]
fn choose_dh_parameters_by_key(context: &mut SslContextBuilder) {
    // SAFETY: the context is valid, and borrowed by nobody else.
    unsafe { openssl_sys::SSL_CTX_set_dh_auto(context.as_ptr(), 1) };
}

/// The users that a client's certificate names, in its order. A handshake succeeds only with one that is valid.
pub fn user_names(session: &SslRef, field: UserField) -> Vec<String> {
    let Some(certificate) = session.peer_certificate() else { return Vec::new() };
    match field {
        UserField::Off => Vec::new(),
        UserField::CommonName => {
            let first = certificate.subject_name().entries_by_nid(Nid::COMMONNAME).next();
            first.and_then(|entry| entry.data().to_string().ok()).into_iter().collect()
        }
        UserField::Uri => {
            let names = certificate.subject_alt_names().into_iter().flatten();
            names.filter_map(|name| name.uri().map(String::from)).collect()
        }
    }
}
