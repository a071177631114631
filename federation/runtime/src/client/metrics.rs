//! Counts the requests to one API server, as client-go does.

use std::{collections::HashMap, sync::Arc};

use futures::TryFutureExt;
use http::{Method, Request, Response, StatusCode, Uri};
use parking_lot::Mutex;
use tower::{Service, ServiceExt};

use crate::telemetry::metrics::{Counter, Family};

static REQUESTS: Family<Counter, 3> =
    Family::new("rest_client_requests_total", "Requests to API servers.", ["code", "host", "method"]);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Outcome {
    method: Method,
    /// `None` if there was no response.
    code: Option<StatusCode>,
}

pub(crate) struct RequestCounters {
    host: String,
    counters: Mutex<HashMap<Outcome, Arc<Counter>>>,
}

/// A request that is counted when this is dropped, so that one which is abandoned at its deadline shows as an error.
struct InFlight {
    requests: Arc<RequestCounters>,
    outcome: Outcome,
}

impl RequestCounters {
    pub fn to(server: &Uri) -> Arc<Self> {
        // The label is not the whole authority, which may hold a password.
        let port = server.port_u16().map(|port| format!(":{port}")).unwrap_or_default();
        Arc::new(Self { host: format!("{}{port}", server.host().unwrap_or_default()), counters: Mutex::default() })
    }

    pub fn count<In, Out, S>(
        self: Arc<Self>,
        service: S,
    ) -> impl Service<Request<In>, Response = Response<Out>, Error = S::Error, Future: Send> + Clone + Send + Sync
    where
        In: Send,
        S: Service<Request<In>, Response = Response<Out>, Future: Send> + Clone + Send + Sync,
    {
        tower::service_fn(move |request: Request<In>| {
            let outcome = Outcome { method: request.method().clone(), code: None };
            let in_flight = InFlight { requests: self.clone(), outcome };
            service.clone().oneshot(request).inspect_ok(|response| in_flight.answered(response.status()))
        })
    }
}

impl InFlight {
    fn answered(mut self, code: StatusCode) {
        self.outcome.code = Some(code);
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let Self { requests, outcome } = self;
        let first = |Outcome { method, code }: &Outcome| {
            REQUESTS.with([code.as_ref().map_or("<error>", StatusCode::as_str), &requests.host, method.as_str()])
        };
        requests.counters.lock().entry(outcome.clone()).or_insert_with_key(first).increment();
    }
}
