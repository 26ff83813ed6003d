//! The flags that say which server to talk to, and how to log in.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use ruddle_config::Settings;
use ruddle_tls::{Connector, Trust};
use url::Url;

const DEFAULT_HOST: &str = "127.0.0.1";
const DEFAULT_PORT: u16 = 6379;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Connection")]
pub struct Access {
    /// Server host [default: 127.0.0.1]
    #[arg(short)]
    host: Option<String>,
    /// Server port [default: 6379]
    #[arg(short)]
    port: Option<u16>,
    /// Unix socket, instead of host and port
    #[arg(short)]
    socket: Option<PathBuf>,
    /// redis://user:password@host:port/db, or rediss:// for TLS
    #[arg(short)]
    url: Option<String>,
    /// Password; the variable REDISCLI_AUTH keeps it out of the process list
    #[arg(short = 'a', long = "pass", allow_hyphen_values = true)]
    password: Option<OsString>,
    /// Ask for the password
    #[arg(long)]
    askpass: bool,
    /// User to log in as
    #[arg(long)]
    user: Option<OsString>,
    /// Connect through TLS
    #[arg(long)]
    tls: bool,
    /// Server name to send and to check, instead of the host
    #[arg(long, value_name = "NAME")]
    sni: Option<String>,
    /// Authorities to trust, instead of the system's
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// A folder of authorities to trust, named by `openssl rehash`
    #[arg(long, value_name = "FOLDER")]
    cacertdir: Option<PathBuf>,
    /// Take any certificate
    #[arg(long)]
    insecure: bool,
    /// Client certificate
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// Private key of the client certificate
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// Cipher suites for TLS 1.2, by OpenSSL's names
    #[arg(long, value_name = "LIST")]
    tls_ciphers: Option<String>,
    /// Cipher suites for TLS 1.3
    #[arg(long, value_name = "LIST")]
    tls_ciphersuites: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

impl Address {
    /// Reads `host:port`. An IPv6 address may stand in brackets or, as servers write it, without.
    pub fn parse(text: &str) -> Result<Self> {
        let parts = text.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = parts.with_context(|| format!("{text:?} is not host:port"))?;
        Ok(Self::Tcp { host: host.trim_matches(['[', ']']).to_owned(), port })
    }

    /// A node that does not know its own host leaves it out, and means the one that it was reached at.
    pub fn or_host_of(self, known: &Self) -> Self {
        match (self, known) {
            (Self::Tcp { host, port }, known) if host.is_empty() => {
                let host = if let Self::Tcp { host, .. } = known { host } else { DEFAULT_HOST };
                Self::Tcp { host: host.to_owned(), port }
            }
            (address, _) => address,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(out, "[{}]:{port}", host.escape_debug()),
            Self::Tcp { host, port } => write!(out, "{}:{port}", host.escape_debug()),
            Self::Unix(path) => path.display().fmt(out),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    V4,
    V6,
}

/// All that it takes to open one more connection.
#[derive(Clone)]
pub struct Profile {
    pub address: Address,
    /// The arguments of `AUTH`, if any.
    pub credentials: Vec<Vec<u8>>,
    pub db: u32,
    pub tls: Option<Connector>,
    pub server_name: Option<String>,
    pub connect_timeout: Option<Duration>,
    pub preferred_family: Option<Family>,
}

impl Profile {
    pub fn at(&self, address: Address) -> Self {
        Self { address, ..self.clone() }
    }
}

impl Access {
    /// Whether other users of the machine can read the password in the process list.
    pub fn shows_password(&self) -> bool {
        self.password.is_some() || self.url.as_ref().is_some_and(|url| url.contains('@'))
    }

    /// Flags win over the parts of a URL.
    pub fn profile(&self, db: Option<u32>) -> Result<Profile> {
        let mut access = self.clone();
        let url_db = self.url.as_ref().map(|url| access.fill_from(url)).transpose()?.flatten();
        let password = match self.askpass {
            true => Some(ask_password()?.into()),
            false => access.password.clone().or_else(|| std::env::var_os("REDISCLI_AUTH")),
        };
        ensure!(password.is_some() || access.user.is_none(), "--user needs a password");
        let host = access.host.clone().unwrap_or_else(|| DEFAULT_HOST.into());
        let tcp = Address::Tcp { host, port: access.port.unwrap_or(DEFAULT_PORT) };
        Ok(Profile {
            address: access.socket.clone().map_or(tcp, Address::Unix),
            tls: access.connector()?,
            credentials: access.user.into_iter().chain(password).map(OsString::into_vec).collect(),
            db: db.or(url_db).unwrap_or(0),
            server_name: access.sni,
            connect_timeout: None,
            preferred_family: None,
        })
    }

    /// Returns the URL's database. No error repeats the URL, which may hold a password.
    fn fill_from(&mut self, url: &str) -> Result<Option<u32>> {
        let url = Url::parse(url).context("-u is not a URL like redis://user:password@host:6379/0")?;
        match url.scheme() {
            "redis" | "valkey" => {}
            "rediss" | "valkeys" => self.tls = true,
            _ => bail!("-u must begin with redis:// or rediss://"),
        }
        let decode = |text| OsString::from_vec(percent_decode_str(text).collect());
        let name = Some(url.username()).filter(|name| !name.is_empty()).map(decode);
        // To redis-cli, a single word before the @ is a password.
        let (user, password) = url.password().map_or((None, name.clone()), |password| (name, Some(decode(password))));
        self.user = self.user.take().or(user);
        self.password = self.password.take().or(password);
        let host = url.host_str().filter(|host| !host.is_empty()).map(|host| host.trim_matches(['[', ']']).to_owned());
        self.host = self.host.take().or(host);
        self.port = self.port.or(url.port());
        let db = Some(url.path().trim_matches('/')).filter(|db| !db.is_empty());
        db.map(|db| db.parse().context("the path of -u must be the number of a database")).transpose()
    }

    fn connector(&self) -> Result<Option<Connector>> {
        let has_authorities = self.cacert.is_some() || self.cacertdir.is_some();
        if !self.tls {
            ensure!(!has_authorities && self.cert.is_none(), "certificates are used only with --tls");
            return Ok(None);
        }
        let mut settings = Settings::default();
        (settings.tls_ca_cert_file, settings.tls_ca_cert_dir) = (self.cacert.clone(), self.cacertdir.clone());
        (settings.tls_client_cert_file, settings.tls_client_key_file) = (self.cert.clone(), self.key.clone());
        settings.tls_ciphers = self.tls_ciphers.clone().unwrap_or_default().into();
        settings.tls_ciphersuites = self.tls_ciphersuites.clone().unwrap_or_default().into();
        let trust = match (self.insecure, has_authorities) {
            (true, _) => Trust::Anyone,
            (false, true) => Trust::Configured,
            (false, false) => Trust::System,
        };
        Connector::new(&settings, trust).map(Some).map_err(|error| {
            let flag = match error.directive {
                "tls-ca-cert-file" => "cacert",
                "tls-ca-cert-dir" => "cacertdir",
                "tls-cert-file" | "tls-client-cert-file" => "cert",
                "tls-client-key-file" => "key",
                same => same,
            };
            anyhow!("--{flag}: {}", error.reason)
        })
    }
}

fn ask_password() -> Result<String> {
    use std::io::{IsTerminal, stdin};
    if stdin().is_terminal() {
        return rpassword::prompt_password("Please input password: ").context("cannot read the password");
    }
    Ok(stdin().lines().next().context("--askpass found no password on standard input")??)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_address_login_and_database() {
        let read = |url: &str| {
            let mut access = Access::default();
            let db = access.fill_from(url).map_err(|error| error.to_string())?;
            Ok::<_, String>(format!("{:?}", (access.host, access.port, access.user, access.password, db, access.tls)))
        };
        let full = r#"(Some("::1"), Some(7), Some("me"), Some("p@ss/"), Some(3), true)"#;
        assert_eq!(read("rediss://me:p%40ss%2F@[::1]:7/3").unwrap(), full);
        for url in ["redis://:secret@db/", "redis://secret@db"] {
            assert_eq!(read(url).unwrap(), r#"(Some("db"), None, None, Some("secret"), None, false)"#);
        }
        for url in ["http://secret@db", "redis://secret@db/x", "redis://secret@db:99999", "secret"] {
            assert!(!read(url).unwrap_err().contains("secret"), "{url}");
        }
    }
}
