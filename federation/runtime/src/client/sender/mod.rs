//! Sends a request with the present credential, and sends it again where that is safe and would help at once.

use std::{error::Error, iter, sync::Arc};

use h2::Reason;
use http::{Method, Request, Response, StatusCode, header::AUTHORIZATION};
use hyper_util::client::legacy;
use kube::client::Body;
use parking_lot::Mutex;
use tower::{BoxError, Service, ServiceExt};

use super::{
    auth::{Authenticator, Issued},
    throttle::Throttle,
};

/// The most times that one request is sent. After that, the caller's backoff takes over.
const MOST_TRIES: u32 = 4;

struct Sender<S, F> {
    authenticator: Arc<Authenticator>,
    new_pool: F,
    /// The connections, and a credential with the certificate that they present.
    pool: Mutex<(S, Arc<Issued>)>,
    throttle: Throttle,
}

/// Wraps a pool of connections. `new_pool` is called again whenever the client certificate has changed, since a
/// connection keeps the one that it began with. Requests on the old connections run to their end.
pub(super) fn sender<S, B>(
    authenticator: Arc<Authenticator>,
    new_pool: impl Fn() -> S + Send + Sync,
) -> impl Service<Request<Body>, Response = Response<B>, Error = BoxError, Future: Send> + Clone + Send + Sync
where
    S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>, Future: Send> + Clone + Send,
    B: Send,
{
    let pool = Mutex::new((new_pool(), authenticator.current()));
    let sender = Arc::new(Sender { authenticator, new_pool, pool, throttle: Throttle::default() });
    tower::service_fn(move |request| sender.clone().send(request))
}

impl<S, B, F> Sender<S, F>
where
    S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>> + Clone,
    F: Fn() -> S,
{
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<B>, BoxError> {
        let (head, mut body) = request.into_parts();
        self.throttle.admit(&head)?;
        let (mut tries, mut may_replace) = (0, !head.headers.contains_key(AUTHORIZATION));
        loop {
            tries += 1;
            let issued = self.authenticator.valid().await?;
            let spare = body.try_clone().filter(|_| tries < MOST_TRIES);
            let mut request = Request::from_parts(head.clone(), body);
            if let Some(authorization) = &issued.credential.authorization {
                request.headers_mut().entry(AUTHORIZATION).or_insert_with(|| authorization.clone());
            }
            let outcome: Result<_, BoxError> = self.pool().oneshot(request).await.map_err(Into::into);
            let is_worth_repeating = match outcome.as_ref().map(Response::status) {
                Ok(StatusCode::UNAUTHORIZED) => {
                    std::mem::take(&mut may_replace) && self.authenticator.replace(&issued).await?
                }
                Ok(_) => {
                    issued.note_accepted();
                    false
                }
                Err(error) => may_repeat(&head.method, error.as_ref()),
            };
            match spare {
                Some(spare) if is_worth_repeating => body = spare,
                _ => return outcome.inspect(|response| self.throttle.note(&head, response)),
            }
        }
    }

    fn pool(&self) -> S {
        let mut pool = self.pool.lock();
        let current = self.authenticator.current();
        if pool.1.credential.chain() != current.credential.chain() {
            *pool = ((self.new_pool)(), current);
        }
        pool.0.clone()
    }
}

/// Whether a request that got no answer may be sent again. As in client-go, a read may, and a write only if the server
/// is known not to have begun it.
fn may_repeat(method: &Method, error: &(dyn Error + 'static)) -> bool {
    let causes = || iter::successors(Some(error), |&error| error.source());
    if causes().filter_map(|cause| cause.downcast_ref()).any(legacy::Error::is_connect) {
        return false;
    }
    // A GOAWAY fails only the streams after the last one that the server has accepted.
    let was_turned_away = |error: &h2::Error| {
        let reason = if error.is_go_away() { Reason::NO_ERROR } else { Reason::REFUSED_STREAM };
        error.is_remote() && error.reason() == Some(reason)
    };
    method == Method::GET
        || causes().filter_map(|cause| cause.downcast_ref()).any(was_turned_away)
        || causes().filter_map(|cause| cause.downcast_ref()).any(hyper::Error::is_canceled)
}

#[cfg(test)]
mod tests;
