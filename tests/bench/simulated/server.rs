//! The simulated members' API: HTTP/2 over TLS, on a port each.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::StreamExt;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Frame, Incoming},
    server::conn::http2,
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};
use tokio_rustls::TlsAcceptor;

use super::{
    member::Member,
    protocol::{Counts, Faults, cluster_id, may_hang},
};
use crate::workload::Revision;

/// An API server's default.
const STREAMS: u32 = 100;

type Answer = Response<UnsyncBoxBody<Bytes, Infallible>>;

pub struct World {
    pub members: Vec<Mutex<Member>>,
    pub faults: watch::Sender<Faults>,
    /// By revision, and whether their member may hang: how many copies have been stored.
    pub arrivals: watch::Sender<HashMap<(u64, bool), usize>>,
    pub counts: Mutex<Counts>,
}

impl World {
    pub async fn serve(self: Arc<Self>, number: usize, listener: TcpListener, tls: TlsAcceptor) {
        loop {
            let (socket, _) = listener.accept().await.expect("raise the limit of open files, with `ulimit -n`");
            socket.set_nodelay(true).unwrap();
            let (world, handshake) = (self.clone(), tls.accept(socket));
            tokio::spawn(async move {
                let Ok(socket) = handshake.await else { return };
                let answer = service_fn(move |request| world.clone().answer(number, request));
                let mut server = http2::Builder::new(TokioExecutor::new());
                // A manager that is stopped breaks its connections off.
                let _ = server.max_concurrent_streams(STREAMS).serve_connection(TokioIo::new(socket), answer).await;
            });
        }
    }

    async fn answer(self: Arc<Self>, number: usize, request: Request<Incoming>) -> Result<Answer, hyper::Error> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let is_awake = |faults: &Faults| !(faults.hung && may_hang(number));
        let faults = *self.faults.subscribe().wait_for(is_awake).await.unwrap();
        if faults.latency_millis > 0 {
            tokio::time::sleep(Duration::from_millis(faults.latency_millis)).await;
        }
        let pairs = head.uri.query().unwrap_or_default().split('&');
        let query: HashMap<_, _> = pairs.filter_map(|pair| pair.split_once('=')).collect();
        let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
        let rest = match segments[..] {
            ["healthz"] => return Ok(whole(StatusCode::OK, "ok")),
            ["version"] => return Ok(whole(StatusCode::OK, json!({"gitVersion": "v1.34.0-simulated"}).to_string())),
            ["apis"] => return Ok(whole(StatusCode::OK, "{}")),
            ["api", _, ref rest @ ..] | ["apis", _, _, ref rest @ ..] => rest,
            _ => &[],
        };
        let (plural, namespace, name) = match *rest {
            [plural] => (plural, "", None),
            [plural, name] => (plural, "", Some(name)),
            ["namespaces", namespace, plural, name] => (plural, namespace, Some(name)),
            _ => panic!("{} {} is not simulated", head.method, head.uri),
        };
        let (member, key) = (&self.members[number], format!("{namespace}/{}", name.unwrap_or_default()));
        Ok(match (&head.method, name) {
            (&Method::GET, None) if query.contains_key("watch") => {
                let events = member.lock().watch(plural, query["resourceVersion"].parse().unwrap());
                let lifetime = tokio::time::sleep(Duration::from_secs(query["timeoutSeconds"].parse().unwrap()));
                Response::new(StreamBody::new(events.take_until(lifetime).map(Frame::data).map(Ok)).boxed_unsync())
            }
            (&Method::GET, None) => {
                let page = member.lock().list(plural, query["limit"].parse().unwrap(), query.get("continue").copied());
                whole(StatusCode::OK, page)
            }
            (&Method::GET, Some(name)) if plural == "namespaces" && name.starts_with("federation-system") => {
                whole(StatusCode::OK, json!({"metadata": {"name": name, "uid": cluster_id(number)}}).to_string())
            }
            (&Method::GET, Some(name)) => match member.lock().get(plural, &key) {
                Some(object) => whole(StatusCode::OK, object),
                None => refusal(StatusCode::NOT_FOUND, "NotFound", json!({"kind": plural, "name": name})),
            },
            (&Method::PATCH, Some(_)) => self.write(number, plural, &key, &body, faults.throttled),
            _ => panic!("{} {} is not simulated", head.method, head.uri),
        })
    }

    fn write(&self, number: usize, plural: &str, key: &str, body: &[u8], throttled: f64) -> Answer {
        self.counts.lock().writes += 1;
        if fastrand::f64() < throttled {
            return refusal(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", json!({"retryAfterSeconds": 1}));
        }
        let object: Value = serde_json::from_slice(body).unwrap();
        let revision = Revision::in_data(&object["data"]);
        let Some(stored) = self.members[number].lock().apply(plural, key, object) else {
            return refusal(StatusCode::CONFLICT, "Conflict", json!({}));
        };
        if let Some(Revision(revision)) = revision {
            self.arrivals.send_modify(|arrivals| *arrivals.entry((revision, may_hang(number))).or_default() += 1);
        }
        whole(StatusCode::OK, stored)
    }
}

fn refusal(code: StatusCode, reason: &str, details: Value) -> Answer {
    let status = json!({"status": "Failure", "code": code.as_u16(), "reason": reason, "details": details});
    whole(code, status.to_string())
}

fn whole(code: StatusCode, body: impl Into<Bytes>) -> Answer {
    Response::builder().status(code).body(Full::new(body.into()).boxed_unsync()).unwrap()
}
