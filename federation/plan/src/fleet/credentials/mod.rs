//! When a member's token is renewed, and how near its credentials are to expiring. Times count from the Unix epoch.

mod expiry;
#[cfg(test)]
mod tests;
mod token;

pub use self::{
    expiry::{Expiry, ExpiryState, Validity},
    token::{Lifetime, TokenClaims, digest},
};
