//! A signer, its bundle and a serving certificate that renew themselves. Storing them is the caller's part.
//!
//! The folder `foreign` judges the certificates of other people's clusters.

mod certificate;
mod delegation;
mod early;
pub(crate) mod foreign;
mod lineage;
pub mod mutual;
mod provided;
mod relaxed;
mod rotation;
mod serving;

pub use certificate::{Certificate, Error, Identity, NewKey, Seconds, now};
pub use provided::{FileError, Files, Provided};
pub(crate) use relaxed::Relaxed;
pub use relaxed::SkippedChecks;
pub use rotation::{Policy, State, Step};
pub use serving::ServingCertificate;

/// Returns 256 random bits, as text for a URL or a YAML file.
pub fn random_token() -> Result<String, Error> {
    let mut bytes = [0; 32];
    let filled = ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut bytes);
    filled.map_err(|_| Error::Issue("the system gives no random numbers".into()))?;
    Ok(base64::Engine::encode(&base64::engine::general_purpose::URL_SAFE_NO_PAD, bytes))
}
