//! Reads request bodies within limits on size and time.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::routing::text;

const BODY_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the body exceeds {limit} bytes")]
    TooLarge { limit: usize },
    #[error("too much is being sent at once")]
    OverBudget,
    #[error("the body broke off")]
    Interrupted,
    #[error("the body took more than {BODY_DEADLINE:?}")]
    TimedOut,
}

impl IntoResponse for BodyError {
    fn into_response(self) -> Response {
        let status = match self {
            Self::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            Self::OverBudget => StatusCode::TOO_MANY_REQUESTS,
            Self::Interrupted => StatusCode::BAD_REQUEST,
            Self::TimedOut => StatusCode::REQUEST_TIMEOUT,
        };
        text(status, format_args!("{self}\n"))
    }
}

/// A whole request body, which counts against its reader's budget until it is dropped.
pub struct BufferedBody<'a> {
    pub bytes: Bytes,
    _budget: SemaphorePermit<'a>,
}

/// Reads request bodies within a limit for each and a budget for all.
pub struct BodyReader {
    limit: usize,
    budget: Semaphore,
}

impl BodyReader {
    pub fn new(limit: usize, budget: usize) -> Self {
        Self { limit, budget: Semaphore::new(budget) }
    }

    /// Reads a body to its end. Bytes count against the budget as they arrive, so a client that merely announces a large
    /// body takes nothing from the others.
    pub async fn read(&self, mut body: impl Body<Data = Bytes> + Unpin) -> Result<BufferedBody<'_>, BodyError> {
        let reserve = |bytes: usize| {
            let permit = u32::try_from(bytes).ok().and_then(|bytes| self.budget.try_acquire_many(bytes).ok());
            permit.ok_or(BodyError::OverBudget)
        };
        if body.size_hint().lower() > self.limit as u64 {
            return Err(BodyError::TooLarge { limit: self.limit });
        }
        let collect = async {
            let (mut bytes, mut permit) = (Vec::new(), reserve(0)?);
            while let Some(frame) = body.frame().await {
                let data = frame.map_err(|_| BodyError::Interrupted)?.into_data().unwrap_or_default();
                if bytes.len() + data.len() > self.limit {
                    return Err(BodyError::TooLarge { limit: self.limit });
                }
                permit.merge(reserve(data.len())?);
                bytes.extend_from_slice(&data);
            }
            Ok(BufferedBody { bytes: bytes.into(), _budget: permit })
        };
        tokio::time::timeout(BODY_DEADLINE, collect).await.unwrap_or(Err(BodyError::TimedOut))
    }
}

#[cfg(test)]
mod tests {
    use futures::{StreamExt, stream};
    use http_body_util::StreamBody;
    use hyper::body::Frame;

    use super::*;

    /// A body of unannounced length.
    fn chunks(sizes: &[usize], ends: bool) -> impl Body<Data = Bytes> + Unpin {
        let frames = sizes.iter().map(|size| Ok::<_, ()>(Frame::data(Bytes::from(vec![0; *size]))));
        StreamBody::new(stream::iter(frames).chain(stream::pending().take(usize::from(!ends))))
    }

    #[tokio::test(start_paused = true)]
    async fn bodies_are_bounded_in_size_in_sum_and_in_time() {
        let bodies = BodyReader::new(10, 15);
        let refusal = async |sizes, ends| {
            bodies.read(chunks(sizes, ends)).await.err().map(|error| error.into_response().status().as_u16())
        };
        assert_eq!(refusal(&[6, 5], true).await, Some(413));
        assert_eq!(refusal(&[6], false).await, Some(408));
        let held = bodies.read(chunks(&[6, 4], true)).await.unwrap();
        assert_eq!(held.bytes.len(), 10);
        assert_eq!(refusal(&[6], true).await, Some(429));
        drop(held);
        assert_eq!(refusal(&[6], true).await, None);
    }
}
