//! Certificates and keys that other people have made, which are judged as kubectl judges them.
//!
//! kubectl follows Go's `crypto/x509`, and rustls follows the rules of the public web. Each accepts certificates that
//! the other refuses.

mod ecdsa;
mod fault;
mod key_pair;
mod pem;
mod trust;
mod verifiers;

pub(crate) use self::{
    ecdsa::PROVIDER,
    fault::explain,
    key_pair::{KeyPairError, expiry, key_pair},
    pem::certificates,
    verifiers::{AnyOf, Bundle, Unverified, system_verifier},
};
