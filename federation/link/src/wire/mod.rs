//! The messages, which are generated from `link.proto`, and the constants of the protocol.

mod handshake;
#[cfg(test)]
mod tests;

mod messages {
    include!(concat!(env!("OUT_DIR"), "/federation.link.v1.rs"));
}

pub(crate) use handshake::PACED_VERSION;
pub use handshake::VERSIONS;
pub use messages::{
    desired_copy::State as DesiredState, down::Message as ToAgent, permit::Removal, question::Query, reply::Answer,
    up::Message as ToManager, *,
};

/// The one gRPC method, which streams both ways.
pub const METHOD: &str = "/federation.link.v1.Link/Connect";
/// The largest manifest, and ample room for the rest of its message.
pub const LARGEST_MESSAGE: usize = federation_plan::limits::MANIFEST.most + (1 << 20);
/// The text of [`Answer::Failed`] with which an agent answers a question of a later release. It is part of the protocol.
pub const UNKNOWN_QUESTION: &str = "the agent does not know this question; upgrade it";

impl From<ToAgent> for Down {
    fn from(message: ToAgent) -> Self {
        Self { message: Some(message) }
    }
}

impl From<ToManager> for Up {
    fn from(message: ToManager) -> Self {
        Self { message: Some(message) }
    }
}
