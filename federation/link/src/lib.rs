//! The protocol between manager and agent, both ends.

mod convert;
mod deputy;
mod inquirer;
pub mod joining;
mod line;
mod outbox;
mod pipe;
pub mod transport;
pub mod wire;

pub use deputy::{Deputy, Unsaved};
pub use inquirer::{INQUIRER, Inquirer};
pub use line::{Agent, Contact, Delivery, Line, Lines};
pub use outbox::SILENCE;
pub use pipe::Pipe;
