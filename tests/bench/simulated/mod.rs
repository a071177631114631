//! Fleets larger than one machine could run: light stand-ins for API servers, in another process, with a real host.

mod agent;
mod fleet;
mod member;
mod plot;
mod process;
mod protocol;
mod pull;
mod push;
mod server;

pub use self::{process::serve, pull::measure as measure_pull, push::measure as measure_push};
