//! Taking over from KubeFed.

mod copies;
mod install;
mod lock;
