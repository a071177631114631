//! Reading requests and making responses.

use std::{fmt::Display, time::Duration};

use bytes::Bytes;
use http::{
    HeaderValue, StatusCode, Uri,
    header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
};
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use percent_encoding::percent_decode_str;
use tokio::sync::{Semaphore, SemaphorePermit};

const BODY_DEADLINE: Duration = Duration::from_secs(10);

pub type Request = http::Request<hyper::body::Incoming>;
pub type Response = http::Response<Full<Bytes>>;

pub fn content(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub fn text(status: StatusCode, words: impl Display) -> Response {
    let mut response = content("text/plain; charset=utf-8", words.to_string());
    *response.status_mut() = status;
    response
}

/// Every value of one query parameter. A bare `?name` gives an empty one, and `+` is a space, as browsers send it.
pub fn query<'a>(uri: &'a Uri, name: &'a str) -> impl Iterator<Item = String> + 'a {
    let pairs = uri.query().unwrap_or_default().split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let decode = |value: &str| percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned();
    pairs.filter(move |(key, _)| *key == name).map(move |(_, value)| decode(value))
}

/// Reads request bodies within a limit for each and a budget for all.
pub struct BodyReader {
    largest: usize,
    budget: Semaphore,
}

impl BodyReader {
    pub fn new(largest: usize, in_all: usize) -> Self {
        Self { largest, budget: Semaphore::new(in_all) }
    }

    /// The bytes count against the budget until the permit is dropped. They are counted as they arrive, so that merely
    /// announcing a large body takes nothing from other clients.
    pub async fn read(
        &self,
        mut body: impl Body<Data = Bytes> + Unpin,
    ) -> Result<(Bytes, SemaphorePermit<'_>), (StatusCode, String)> {
        let too_large = || (StatusCode::PAYLOAD_TOO_LARGE, format!("the body exceeds {} bytes\n", self.largest));
        let reserve = |bytes: usize| {
            let permit = u32::try_from(bytes).ok().and_then(|bytes| self.budget.try_acquire_many(bytes).ok());
            permit.ok_or_else(|| (StatusCode::TOO_MANY_REQUESTS, "too much is being sent at once\n".to_owned()))
        };
        if body.size_hint().lower() > self.largest as u64 {
            return Err(too_large());
        }
        let collect = async {
            let (mut bytes, mut permit) = (Vec::new(), reserve(0)?);
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|_| (StatusCode::BAD_REQUEST, "the body broke off\n".to_owned()))?;
                let data = frame.into_data().unwrap_or_default();
                if bytes.len() + data.len() > self.largest {
                    return Err(too_large());
                }
                permit.merge(reserve(data.len())?);
                bytes.extend_from_slice(&data);
            }
            Ok((bytes.into(), permit))
        };
        let late = |_| Err((StatusCode::REQUEST_TIMEOUT, format!("the body took more than {BODY_DEADLINE:?}\n")));
        tokio::time::timeout(BODY_DEADLINE, collect).await.unwrap_or_else(late)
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
        let refusal = async |sizes, ends| bodies.read(chunks(sizes, ends)).await.err().map(|(code, _)| code.as_u16());
        assert_eq!(refusal(&[6, 5], true).await, Some(413));
        assert_eq!(refusal(&[6], false).await, Some(408));
        let held = bodies.read(chunks(&[6, 4], true)).await.unwrap();
        assert_eq!(held.0.len(), 10);
        assert_eq!(refusal(&[6], true).await, Some(429));
        drop(held);
        assert_eq!(refusal(&[6], true).await, None);
    }
}
