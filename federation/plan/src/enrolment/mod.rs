//! Which agent may speak for a pull member.

mod invitation;

pub use invitation::Invitation;
