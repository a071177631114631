//! The parts of the agent that the simulation runs too: what it stores in the member, and what it reports of that.

pub mod health;
pub mod secrets;
pub mod state;
