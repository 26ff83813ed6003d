//! Certificates, keys and parameters, from PEM files. No error repeats what a file holds.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use openssl::dh::Dh;
use openssl::error::ErrorStack;
use openssl::pkey::{PKey, Private};
use openssl::ssl::SslContextBuilder;
use ruddle_config::Settings;

use crate::{TlsError, reason};

/// Far more than all public authorities take together.
const LARGEST_FILE: u64 = 16 << 20;

/// A file, and the directive that led to it.
pub struct Source {
    pub directive: &'static str,
    pub path: PathBuf,
}

impl Source {
    pub fn named(directive: &'static str, path: &Option<PathBuf>, settings: &Settings) -> Option<Self> {
        Some(Self { directive, path: settings.dir.join(path.as_ref()?) })
    }

    fn required(directive: &'static str, path: &Option<PathBuf>, settings: &Settings) -> Result<Self, TlsError> {
        Self::named(directive, path, settings).ok_or_else(|| TlsError::new(directive, "it is not set"))
    }

    fn error(&self, problem: impl Display) -> TlsError {
        TlsError::new(self.directive, format_args!("{}: {problem}", self.path.display()))
    }

    pub fn read(&self) -> Result<Vec<u8>, TlsError> {
        let metadata = fs::metadata(&self.path).map_err(|error| self.error(error))?;
        // Reading a pipe or a device might never end.
        if !metadata.is_file() || metadata.len() > LARGEST_FILE {
            return Err(self.error("not a regular file of at most 16 MB"));
        }
        fs::read(&self.path).map_err(|error| self.error(error))
    }

    /// The binding to OpenSSL panics at any other path.
    fn text_path(&self) -> Result<&Path, TlsError> {
        let text = self.path.to_str().filter(|text| !text.contains('\0'));
        text.map(Path::new).ok_or_else(|| self.error("the path is not text in UTF-8"))
    }

    /// Has OpenSSL read the file, which takes more forms of certificates from a path than from memory.
    fn load_certificates(&self, load: impl FnOnce(&Path) -> Result<(), ErrorStack>) -> Result<(), TlsError> {
        self.read()?;
        load(self.text_path()?).map_err(|errors| match reason(&errors) {
            "no start line" | "no certificate or crl found" => self.error("no certificate in PEM format"),
            problem => self.error(problem),
        })
    }

    fn private_key(&self, passphrase: &[u8]) -> Result<PKey<Private>, TlsError> {
        let mut is_encrypted = false;
        // Without a callback, OpenSSL would ask at the terminal.
        let key = PKey::private_key_from_pem_callback(&self.read()?, |room| {
            is_encrypted = true;
            let len = passphrase.len().min(room.len());
            room[..len].copy_from_slice(&passphrase[..len]);
            Ok(len)
        });
        key.map_err(|_| match (is_encrypted, passphrase) {
            (false, _) => self.error("no private key in PEM format"),
            (true, []) => self.error("the key is encrypted, and no passphrase is given"),
            (true, _) => self.error("the passphrase does not open the key"),
        })
    }

    /// The files of a folder that OpenSSL looks at: those named by `openssl rehash`, as in `5ed36f99.0`.
    pub fn hashed_files(&self) -> Vec<Self> {
        let is_hashed = |name: &str| {
            let is_hash = |hash: &str| hash.len() == 8 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
            name.split_once('.').is_some_and(|(hash, number)| is_hash(hash) && number.parse::<u32>().is_ok())
        };
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let hashed = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_hashed));
        hashed.map(|entry| Self { directive: self.directive, path: entry.path() }).collect()
    }
}

/// A certificate with its chain, and its key.
pub struct Identity<'a> {
    chain: Source,
    key: Source,
    passphrase: &'a [u8],
}

impl<'a> Identity<'a> {
    pub fn of_server(settings: &'a Settings) -> Result<Self, TlsError> {
        Ok(Self {
            chain: Source::required("tls-cert-file", &settings.tls_cert_file, settings)?,
            key: Source::required("tls-key-file", &settings.tls_key_file, settings)?,
            passphrase: &settings.tls_key_file_pass,
        })
    }

    /// It counts once both files are set, so that `CONFIG SET` can take them one at a time.
    pub fn of_client(settings: &'a Settings) -> Option<Self> {
        Some(Self {
            chain: Source::named("tls-client-cert-file", &settings.tls_client_cert_file, settings)?,
            key: Source::named("tls-client-key-file", &settings.tls_client_key_file, settings)?,
            passphrase: &settings.tls_client_key_file_pass,
        })
    }

    /// If the file has no chain, OpenSSL makes one from the context's authorities.
    pub fn load(&self, context: &mut SslContextBuilder) -> Result<(), TlsError> {
        self.chain.load_certificates(|path| context.set_certificate_chain_file(path))?;
        let key = self.key.private_key(self.passphrase)?;
        let fitted = context.set_private_key(&key).and_then(|()| context.check_private_key());
        fitted.map_err(|_| self.key.error("not the key of the certificate"))
    }
}

/// Loads the authorities whose certificates the other end may show.
pub fn load_authorities(context: &mut SslContextBuilder, settings: &Settings, required: bool) -> Result<(), TlsError> {
    let file = Source::named("tls-ca-cert-file", &settings.tls_ca_cert_file, settings);
    let folder = Source::named("tls-ca-cert-dir", &settings.tls_ca_cert_dir, settings);
    if required && file.is_none() && folder.is_none() {
        let advice = "set it or tls-ca-cert-dir; only tls-auth-clients no needs neither";
        return Err(TlsError::new("tls-ca-cert-file", advice));
    }
    if let Some(file) = file {
        file.load_certificates(|path| context.set_ca_file(path))?;
    }
    if let Some(folder) = folder {
        // OpenSSL looks there at each handshake, so the folder may be filled later.
        if folder.hashed_files().is_empty() {
            tracing::warn!("{}", folder.error("no certificate named by 'openssl rehash'"));
        }
        let added = context.load_verify_locations(None, Some(folder.text_path()?));
        added.map_err(|errors| folder.error(reason(&errors)))?;
    }
    Ok(())
}

pub fn load_dh_parameters(context: &mut SslContextBuilder, file: &Source) -> Result<(), TlsError> {
    let parameters = Dh::params_from_pem(&file.read()?).map_err(|_| file.error("no DH parameters in PEM format"))?;
    context.set_tmp_dh(&parameters).map_err(|errors| file.error(reason(&errors)))
}
