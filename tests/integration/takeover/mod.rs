//! Taking over from KubeFed.

mod install;
mod lock;
