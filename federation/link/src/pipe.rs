//! One end of an open stream.

use futures::stream::BoxStream;
use tokio::sync::mpsc;

/// Dropping it closes the connection.
pub struct Pipe<In, Out> {
    /// An error says why the stream broke.
    pub incoming: BoxStream<'static, Result<In, String>>,
    /// It has room for a few messages only, so a peer that does not read makes a send wait.
    pub outgoing: mpsc::Sender<Out>,
}
