//! The messages, as Protocol Buffers.
//!
//! A tag is never reused, and a peer skips a field or a message that it does not know. A change that an older peer must
//! not skip takes a new protocol version. The agent also stores [`Remembered`], so those tags are stored format.

mod delivery;
mod handshake;
mod questions;
#[cfg(test)]
mod tests;

pub use delivery::*;
pub use handshake::*;
pub use questions::*;

/// The one gRPC method, which streams both ways.
pub const METHOD: &str = "/federation.link.v1.Link/Connect";
/// The largest manifest, and ample room for the rest of its order.
pub const LARGEST_MESSAGE: usize = federation_plan::limits::MANIFEST.most + (1 << 20);

/// From the manager to an agent.
#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct Down {
    #[prost(oneof = "ToAgent", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13")]
    pub message: Option<ToAgent>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
#[prost(skip_debug)]
pub enum ToAgent {
    #[prost(message, tag = "1")]
    Welcome(Welcome),
    /// The last message of a stream, at its start or later.
    #[prost(message, tag = "2")]
    Refusal(Refusal),
    #[prost(message, tag = "3")]
    Trust(Trust),
    /// Asks for a new [`ToManager::PublicKey`], because the certificate is due for renewal.
    #[prost(message, tag = "4")]
    Rekey(()),
    #[prost(message, tag = "5")]
    Grant(Grant),
    /// Everything is stated anew from here on, and the agent acts only on that.
    #[prost(message, tag = "6")]
    Begin(()),
    /// The manager has stopped delivering, and the agent goes on with what it has.
    #[prost(message, tag = "7")]
    Adjourn(()),
    #[prost(message, tag = "8")]
    Open(Open),
    #[prost(message, tag = "9")]
    Order(Order),
    /// This channel has named every copy that the manager knows of.
    #[prost(uint32, tag = "10")]
    CaughtUp(u32),
    /// This channel's type is no longer delivered. Its copies stay.
    #[prost(uint32, tag = "11")]
    Close(u32),
    #[prost(message, tag = "12")]
    Question(Question),
    /// Only to a command, for its [`Inquiry`].
    #[prost(message, tag = "13")]
    Reply(Reply),
}

/// From an agent to the manager.
#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct Up {
    #[prost(oneof = "ToManager", tags = "1, 2, 3, 4, 5, 6, 7, 8")]
    pub message: Option<ToManager>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
#[prost(skip_debug)]
pub enum ToManager {
    /// The first message of a stream.
    #[prost(message, tag = "1")]
    Hello(Hello),
    /// A DER SubjectPublicKeyInfo.
    #[prost(bytes = "vec", tag = "2")]
    PublicKey(Vec<u8>),
    /// Asks for a [`Grant`] with this number.
    #[prost(uint64, tag = "3")]
    Ping(u64),
    #[prost(message, tag = "4")]
    Sighting(Sighting),
    #[prost(message, tag = "5")]
    Want(Want),
    /// This channel has told of every copy in the member.
    #[prost(uint32, tag = "6")]
    Listed(u32),
    #[prost(message, tag = "7")]
    Reply(Reply),
    /// Only from a command.
    #[prost(message, tag = "8")]
    Inquiry(Inquiry),
}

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
