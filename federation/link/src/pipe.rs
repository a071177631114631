//! One end of an open stream.

use std::time::Duration;

use futures::{Stream, StreamExt, stream::BoxStream};
use tokio::{sync::mpsc, time::timeout};

use crate::error::LinkError;

/// How long a last message may take to be read.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// The messages of a stream. An error says why it broke.
pub trait Incoming<Message>: Stream<Item = Result<Message, LinkError>> + Unpin {}

impl<Message, Messages: Stream<Item = Result<Message, LinkError>> + Unpin> Incoming<Message> for Messages {}

/// Both directions of a stream. Dropping it closes the connection.
pub struct Pipe<In, Out> {
    pub incoming: BoxStream<'static, Result<In, LinkError>>,
    /// The sender has room for a few messages only, so a peer that does not read makes a send wait.
    pub outgoing: mpsc::Sender<Out>,
}

impl<In, Out> Pipe<In, Out> {
    /// Sends a last message, and gives the other end a moment to read it and hang up.
    pub async fn close_with(self, last: Out) {
        let Self { mut incoming, outgoing } = self;
        let close = async move {
            let _ = outgoing.send(last).await;
            drop(outgoing);
            while incoming.next().await.is_some() {
                tokio::task::coop::consume_budget().await;
            }
        };
        let _ = timeout(CLOSE_TIMEOUT, close).await;
    }
}
