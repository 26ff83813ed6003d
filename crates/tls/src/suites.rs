//! Protocol versions and cipher suites, from the names that OpenSSL gives them.

use ruddle_config::Settings;
use rustls::crypto::ring::cipher_suite::*;
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion};

use super::TlsError;

/// A suite, its name, and the groups that it is in, separated by spaces.
type Row = (SupportedCipherSuite, &'static str, &'static str);

/// The groups that hold every suite of TLS 1.2 here.
const COMMON_GROUPS: &str = "ALL DEFAULT HIGH TLSv1.2 ECDH ECDHE EECDH kECDHE kEECDH";

static TLS12_SUITES: &[Row] = &[
    (TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, "ECDHE-ECDSA-AES256-GCM-SHA384", "ECDSA aECDSA AES AESGCM AES256"),
    (TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, "ECDHE-RSA-AES256-GCM-SHA384", "aRSA AES AESGCM AES256"),
    (TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, "ECDHE-ECDSA-CHACHA20-POLY1305", "ECDSA aECDSA CHACHA20"),
    (TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256, "ECDHE-RSA-CHACHA20-POLY1305", "aRSA CHACHA20"),
    (TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, "ECDHE-ECDSA-AES128-GCM-SHA256", "ECDSA aECDSA AES AESGCM AES128"),
    (TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, "ECDHE-RSA-AES128-GCM-SHA256", "aRSA AES AESGCM AES128"),
];

static TLS13_SUITES: &[Row] = &[
    (TLS13_AES_256_GCM_SHA384, "TLS_AES_256_GCM_SHA384", ""),
    (TLS13_CHACHA20_POLY1305_SHA256, "TLS_CHACHA20_POLY1305_SHA256", ""),
    (TLS13_AES_128_GCM_SHA256, "TLS_AES_128_GCM_SHA256", ""),
];

pub fn versions(settings: &Settings) -> Result<Vec<&'static SupportedProtocolVersion>, TlsError> {
    let version = |name: &str| match name.to_ascii_lowercase().as_str() {
        "tlsv1.2" => Ok(&TLS12),
        "tlsv1.3" => Ok(&TLS13),
        _ => Err(TlsError::new("tls-protocols", format_args!("rustls has only TLSv1.2 and TLSv1.3, not {name}"))),
    };
    let names = String::from_utf8_lossy(&settings.tls_protocols);
    let versions: Vec<_> = names.split_whitespace().map(version).collect::<Result<_, _>>()?;
    Ok(if versions.is_empty() { vec![&TLS13, &TLS12] } else { versions })
}

/// The suites of both versions, the preferred first.
pub fn allowed(settings: &Settings) -> Result<Vec<SupportedCipherSuite>, TlsError> {
    let mut rows = choose(TLS13_SUITES, &String::from_utf8_lossy(&settings.tls_ciphersuites))
        .map_err(|reason| TlsError::new("tls-ciphersuites", reason))?;
    let older = choose(TLS12_SUITES, &String::from_utf8_lossy(&settings.tls_ciphers));
    rows.extend(older.map_err(|reason| TlsError::new("tls-ciphers", reason))?);
    Ok(rows.into_iter().map(|row| row.0).collect())
}

/// Whether a suite answers to each of the names that `+` joins in `term`.
fn matches(&(_, name, groups): &Row, term: &str) -> bool {
    let common = if groups.is_empty() { "" } else { COMMON_GROUPS };
    let names = || groups.split_whitespace().chain(common.split_whitespace()).chain([name]);
    term.split('+').all(|word| names().any(|known| known == word))
}

/// Follows a cipher list. A term adds suites; after `-` it removes them, and after `!` it does so for good.
fn choose(rows: &'static [Row], list: &str) -> Result<Vec<&'static Row>, String> {
    if list.is_empty() {
        return Ok(rows.iter().collect());
    }
    let available = || rows.iter().map(|row| row.1).collect::<Vec<_>>().join(", ");
    let (mut chosen, mut banned) = (Vec::<&Row>::new(), Vec::new());
    for term in list.split([':', ',', ' ']).filter(|term| !term.is_empty()) {
        if let Some(term) = term.strip_prefix('!') {
            banned.push(term);
        } else if let Some(term) = term.strip_prefix('-') {
            chosen.retain(|row| !matches(row, term));
        } else if rows.iter().any(|row| matches(row, term)) {
            for row in rows.iter().filter(|row| matches(row, term)) {
                if chosen.iter().all(|earlier| earlier.1 != row.1) {
                    chosen.push(row);
                }
            }
        } else {
            return Err(format!("rustls has nothing for {term}, only {}", available()));
        }
    }
    chosen.retain(|row| !banned.iter().any(|term| matches(row, term)));
    if chosen.is_empty() { Err(format!("it leaves none of {}", available())) } else { Ok(chosen) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(list: &str) -> Result<String, String> {
        Ok(choose(TLS12_SUITES, list)?.iter().map(|row| row.1).collect::<Vec<_>>().join(":"))
    }

    #[test]
    fn cipher_lists_mean_what_they_do_to_openssl() {
        assert_eq!(names("HIGH:!aNULL:!MD5"), names(""));
        for (list, expected) in [
            ("aRSA+AES128,CHACHA20+ECDSA", "ECDHE-RSA-AES128-GCM-SHA256:ECDHE-ECDSA-CHACHA20-POLY1305"),
            ("aRSA:-AES:ECDHE-RSA-AES128-GCM-SHA256", "ECDHE-RSA-CHACHA20-POLY1305:ECDHE-RSA-AES128-GCM-SHA256"),
            ("!AES:aRSA:aRSA", "ECDHE-RSA-CHACHA20-POLY1305"),
        ] {
            assert_eq!(names(list).as_deref(), Ok(expected));
        }
        for list in ["AES128-SHA256", "DEFAULT:@SECLEVEL=3", "ALL:+AES", "ALL:!ECDHE", ":"] {
            assert!(names(list).is_err(), "{list}");
        }
    }
}
