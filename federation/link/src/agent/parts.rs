//! Puts a large message together from its parts.

use bytes::Bytes;
use prost::Message;

use crate::{
    error::LinkError,
    wire::{Down, LARGEST_MESSAGE, Part},
};

/// The parts that have arrived of one message.
#[derive(Default)]
pub(super) struct Parts(Vec<u8>);

impl Parts {
    /// Adds a part, and returns the message once it is whole. A first part discards what the manager has given up on.
    pub fn add(&mut self, Part { is_first, is_last, bytes }: Part) -> Result<Option<Down>, LinkError> {
        if is_first {
            self.0.clear();
        }
        if self.0.len() + bytes.len() > LARGEST_MESSAGE {
            return Err(LinkError::UnreadableParts);
        }
        self.0.extend_from_slice(&bytes);
        let whole = is_last.then(|| Down::decode(Bytes::from(std::mem::take(&mut self.0))));
        whole.transpose().or(Err(LinkError::UnreadableParts))
    }
}
