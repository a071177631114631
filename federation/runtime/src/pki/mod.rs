//! A signer, its bundle and a serving certificate that renew themselves. Storing them is the caller's part.

mod certificate;
mod provided;
mod rotation;
mod served;

pub use certificate::{Certificate, Error, Identity, Seconds};
pub use provided::{Files, Provided};
pub use rotation::{Policy, State, Step};
pub use served::Served;
