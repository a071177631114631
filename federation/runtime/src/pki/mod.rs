//! A signer, its bundle and a serving certificate that renew themselves. Storing them is the caller's part.

mod certificate;
pub mod mutual;
mod provided;
mod rotation;
mod served;

pub use certificate::{Certificate, Error, Identity, NewKey, Seconds, now};
pub use provided::{Files, Provided};
pub use rotation::{Policy, State, Step};
pub use served::Served;
