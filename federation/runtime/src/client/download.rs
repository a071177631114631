//! Reads a large answer without holding it.

use http_body_util::BodyExt;

use super::{
    api::{Api, REQUEST_DEADLINE, open, within},
    error::{ApiError, describe},
    request::Request,
};

impl Api {
    /// Hands over the body at `path` piece by piece, as it arrives.
    pub async fn download(&self, path: String, mut take: impl FnMut(&[u8])) -> Result<(), ApiError> {
        within(REQUEST_DEADLINE, async {
            let mut body = open(&self.watch_client(), Request::get(path)).await?.into_body();
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|error| ApiError::Transport(describe(&error)))?;
                frame.data_ref().into_iter().for_each(|piece| take(piece));
            }
            Ok(())
        })
        .await
    }
}
