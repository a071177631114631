//! Reads PEM as Go does, which passes over whatever is not a whole block.

use pem::Pem;
use rustls::pki_types::CertificateDer;

pub(super) fn blocks(text: &[u8]) -> Vec<Pem> {
    const BEGIN: &str = "-----BEGIN ";
    let text = String::from_utf8_lossy(text);
    text.split(BEGIN).skip(1).filter_map(|rest| pem::parse(format!("{BEGIN}{rest}")).ok()).collect()
}

/// Returns the certificates that can be parsed.
pub(crate) fn certificates(text: &[u8]) -> Vec<CertificateDer<'static>> {
    let ders = blocks(text).into_iter().filter(|block| block.tag() == "CERTIFICATE").map(Pem::into_contents);
    ders.filter(|der| x509_parser::parse_x509_certificate(der).is_ok()).map(Into::into).collect()
}
