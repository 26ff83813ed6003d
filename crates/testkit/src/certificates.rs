//! Certificates for tests of TLS, made afresh so that none can expire or leak.

use std::fs;
use std::io;
use std::path::Path;

use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};

const FAR_YEAR: i32 = 4000;

/// Writes the authority `<name>-ca.crt`, and `<name>.crt` with `<name>.key`, which it has signed for the loopback
/// address. That certificate does for a server and for a client, and has `name` as its common name.
pub fn write_certificates(folder: &Path, name: &str) -> io::Result<()> {
    let authority = Holder::new(&format!("{name} authority"), None, FAR_YEAR)?;
    Holder::new(name, Some(&authority), FAR_YEAR)?.write(folder, name, &authority)
}

/// Writes `<name>.crt` and `<name>.key` as `openssl req -x509` would, and the same certificate as `<name>-ca.crt`.
pub fn write_self_signed(folder: &Path, name: &str, last_year: i32) -> io::Result<()> {
    let holder = Holder::new(name, None, last_year)?;
    holder.write(folder, name, &holder)
}

struct Holder {
    certificate: X509,
    key: PKey<Private>,
}

impl Holder {
    /// Without an issuer, it is an authority.
    fn new(name: &str, issuer: Option<&Self>, last_year: i32) -> io::Result<Self> {
        let key = PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?)?)?;
        let mut subject = X509Name::builder()?;
        subject.append_entry_by_nid(Nid::COMMONNAME, name)?;
        let (subject, mut draft) = (subject.build(), X509::builder()?);
        // Version 3, counted from 0.
        draft.set_version(2)?;
        draft.set_serial_number(&*BigNum::from_u32(fastrand::u32(1..))?.to_asn1_integer()?)?;
        draft.set_subject_name(&subject)?;
        draft.set_issuer_name(issuer.map_or(&*subject, |issuer| issuer.certificate.subject_name()))?;
        draft.set_not_before(&*Asn1Time::from_unix(0)?)?;
        draft.set_not_after(&*Asn1Time::from_str_x509(&format!("{last_year}1231000000Z"))?)?;
        draft.set_pubkey(&key)?;
        let extension = match issuer {
            Some(_) => SubjectAlternativeName::new().ip("127.0.0.1").build(&draft.x509v3_context(None, None))?,
            None => BasicConstraints::new().critical().ca().build()?,
        };
        draft.append_extension(extension)?;
        draft.sign(issuer.map_or(&key, |issuer| &issuer.key), MessageDigest::sha256())?;
        Ok(Self { certificate: draft.build(), key })
    }

    fn write(&self, folder: &Path, name: &str, authority: &Self) -> io::Result<()> {
        fs::write(folder.join(format!("{name}-ca.crt")), authority.certificate.to_pem()?)?;
        fs::write(folder.join(format!("{name}.crt")), self.certificate.to_pem()?)?;
        fs::write(folder.join(format!("{name}.key")), self.key.private_key_to_pem_pkcs8()?)
    }
}
