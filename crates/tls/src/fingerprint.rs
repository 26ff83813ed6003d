//! Telling whether a context is out of date, at far less cost than that of making it again.

use std::hash::{DefaultHasher, Hash, Hasher};

use ruddle_config::Settings;

use crate::files::Source;

/// A hash of the files that the settings name, and of the settings that a link depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(u64);

impl Fingerprint {
    /// Take it before making the context, so that a change in between is noticed the next time.
    pub fn of(settings: &Settings) -> Self {
        let mut hasher = DefaultHasher::new();
        let files = [
            ("tls-cert-file", &settings.tls_cert_file),
            ("tls-key-file", &settings.tls_key_file),
            ("tls-client-cert-file", &settings.tls_client_cert_file),
            ("tls-client-key-file", &settings.tls_client_key_file),
            ("tls-ca-cert-file", &settings.tls_ca_cert_file),
            ("tls-dh-params-file", &settings.tls_dh_params_file),
        ];
        let files = files.into_iter().filter_map(|(directive, path)| Source::named(directive, path, settings));
        let folder = Source::named("tls-ca-cert-dir", &settings.tls_ca_cert_dir, settings);
        for file in files.chain(folder.iter().flat_map(Source::hashed_files)) {
            (file.directive, &file.path, file.read().ok()).hash(&mut hasher);
        }
        folder.map(|folder| folder.path).hash(&mut hasher);
        (&settings.tls_key_file_pass, &settings.tls_client_key_file_pass).hash(&mut hasher);
        (&settings.tls_protocols, &settings.tls_ciphers, &settings.tls_ciphersuites).hash(&mut hasher);
        (settings.tls_prefer_server_ciphers, settings.tls_session_caching).hash(&mut hasher);
        (settings.tls_session_cache_size, settings.tls_session_cache_timeout).hash(&mut hasher);
        Self(hasher.finish())
    }
}
