//! When a watch resumes and when it lists again, on virtual time.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use bytes::Bytes;
use futures::{future::BoxFuture, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::*;
use crate::{
    client::Dialer,
    simulation::{self, Simulator},
};

/// An API server with no objects, whose version can be set.
struct Server {
    version: Arc<AtomicU64>,
    /// Without it, each watch lasts for as long as was asked.
    ends_watches_after: Option<Duration>,
}

impl Simulator for Server {
    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH
    }

    fn client(&self, _: &http::Uri) -> kube::Client {
        let (version, ends_watches_after) = (self.version.clone(), self.ends_watches_after);
        let answer = move |request: http::Request<kube::client::Body>| {
            let mut parameters = request.uri().query().unwrap_or_default().split('&');
            let timeout = parameters.find_map(|it| it.strip_prefix("timeoutSeconds=")?.parse().ok());
            let (delay, body) = match timeout {
                Some(seconds) => (ends_watches_after.unwrap_or(Duration::from_secs(seconds)), String::new()),
                None => {
                    let version = version.load(Ordering::Relaxed).to_string();
                    (Duration::ZERO, json!({"metadata": {"resourceVersion": version}}).to_string())
                }
            };
            let body = stream::once(async move {
                sleep(delay).await;
                Ok::<_, Infallible>(Frame::data(Bytes::from(body)))
            });
            std::future::ready(Ok::<_, Infallible>(http::Response::new(StreamBody::new(body))))
        };
        kube::Client::new(tower::service_fn(answer), "default")
    }

    fn schedule(&self, task: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        task
    }
}

/// The lists that come before the second watch, if the server goes from version 100 to `later` during the first.
async fn lists_before_second_watch(later: u64, ends_watches_after: Option<Duration>) -> usize {
    let version = Arc::new(AtomicU64::new(100));
    let server: Arc<dyn Simulator> = Arc::new(Server { version: version.clone(), ends_watches_after });
    let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
    let follower = simulation::within(&server, async move {
        let config = kube::Config::new("https://member".parse().unwrap());
        let api = Api::new(Dialer::new(config, Default::default()).unwrap());
        let (query, mut lists) = (Query::all(Resource::new("", "v1", "configmaps"), None), 0);
        follow(&api, &query, |event| match event {
            Event::ListDone => lists += 1,
            Event::Watching => {
                version.store(later, Ordering::Relaxed);
                tell.send(lists).unwrap();
            }
            Event::Failed { error, .. } => panic!("{error}"),
            _ => {}
        })
        .await;
    });
    tokio::select! {
        () = follower => unreachable!("a watch is followed for ever"),
        lists = async { told.recv().await; told.recv().await } => lists.unwrap(),
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_resumes_only_after_its_timeout_and_on_a_server_that_has_its_version() {
    let drained = Some(Duration::from_secs(60));
    for (later, ends_watches_after, lists) in
        [(100, None, 1), (150, None, 1), (99, None, 2), (99, drained, 2), (150, drained, 2)]
    {
        assert_eq!(lists_before_second_watch(later, ends_watches_after).await, lists, "{later} {ends_watches_after:?}");
    }
}
