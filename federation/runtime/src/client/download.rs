//! Streams a large response without buffering it.

use http_body_util::BodyExt;

use super::{
    api::{Api, REQUEST_DEADLINE, open, within},
    error::{ApiError, describe},
    request::Request,
};

impl Api {
    /// Passes the body at `path` to `take` in chunks, as they arrive.
    pub async fn download(&self, path: String, mut take: impl FnMut(&[u8])) -> Result<(), ApiError> {
        within(REQUEST_DEADLINE, async {
            let mut body = open(&self.watch_client(), Request::get(path)).await?.into_body();
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|error| ApiError::Transport(describe(&error)))?;
                if let Some(chunk) = frame.data_ref() {
                    take(chunk);
                }
            }
            Ok(())
        })
        .await
    }
}
