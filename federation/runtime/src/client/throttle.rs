//! Keeps a request from being sent again before the time that a 429 has named.
//!
//! Every caller has a backoff of its own, and not all of them read the error. So the request fails here at once, as it
//! would at the server, and holds up no other.

use std::{collections::HashMap, time::Duration};

use http::{Method, Response, StatusCode, request::Parts};
use kube::core::Status;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::error::{retry_after_header, with_retry_after};

/// The most requests that are remembered. Further ones are left to their callers' backoff.
const MOST_REQUESTS: usize = 256;

#[derive(Default)]
pub(super) struct Throttle(Mutex<HashMap<(Method, String), Instant>>);

impl Throttle {
    /// Fails with a 429 if the server has asked for this request to wait.
    pub fn admit(&self, request: &Parts) -> Result<(), kube::Error> {
        let (mut waiting, now) = (self.0.lock(), Instant::now());
        waiting.retain(|_, until| *until > now);
        if waiting.is_empty() {
            *waiting = HashMap::new();
            return Ok(());
        }
        let Some(until) = waiting.get(&key(request)) else { return Ok(()) };
        let code = StatusCode::TOO_MANY_REQUESTS;
        let mut status = Status::failure(&format!("the server answered {code}"), "TooManyRequests").with_code(429);
        with_retry_after(&mut status, (*until - now).as_secs_f64().ceil() as u32);
        Err(kube::Error::Api(status.boxed()))
    }

    pub fn note<B>(&self, request: &Parts, response: &Response<B>) {
        if response.status() == StatusCode::TOO_MANY_REQUESTS
            && let Some(seconds) = retry_after_header(response.headers())
            && let mut waiting = self.0.lock()
            && waiting.len() < MOST_REQUESTS
        {
            waiting.insert(key(request), Instant::now() + Duration::from_secs(seconds.into()));
        }
    }
}

fn key(request: &Parts) -> (Method, String) {
    (request.method.clone(), request.uri.path().into())
}
