//! A list of large objects over a slow link, on virtual time.

use bytes::Bytes;
use futures::stream;
use http_body_util::StreamBody;
use hyper::body::Frame;

use super::*;

const OBJECTS: usize = 20;

/// A server whose objects have a mebibyte each, and take ten seconds each to arrive.
fn slow_server() -> Pool {
    Pool::new(tower::service_fn(|request: http::Request<kube::client::Body>| {
        let number = |name: &str| {
            let mut parameters = request.uri().query().unwrap_or_default().split('&');
            parameters.find_map(|it| it.strip_prefix(name)?.parse::<usize>().ok()).unwrap_or(0)
        };
        let (start, end) = (number("continue="), (number("continue=") + number("limit=")).min(OBJECTS));
        let next = if end < OBJECTS { end.to_string() } else { String::new() };
        let pieces = stream::iter(start..end).then(move |index| {
            let head = format!(r#"{{"metadata":{{"resourceVersion":"7","continue":"{next}"}},"items":["#);
            let (before, after) =
                (if index == start { head.as_str() } else { "" }, if index + 1 == end { "]}" } else { "," });
            let piece = format!(r#"{before}{{"data":"{}"}}{after}"#, "x".repeat(1 << 20));
            async move {
                sleep(Duration::from_secs(10)).await;
                Ok::<_, kube::Error>(Frame::data(Bytes::from(piece)))
            }
        });
        std::future::ready(Ok::<_, kube::Error>(http::Response::new(StreamBody::new(pieces).boxed_unsync())))
    }))
}

#[tokio::test(start_paused = true)]
async fn a_list_whose_page_cannot_arrive_in_time_begins_again_with_smaller_pages() {
    let (query, mut lists) = (Query::all(Resource::new("", "v1", "configmaps"), None), Vec::<usize>::new());
    let mut count = |event: Event<'_>| match event {
        Event::ListStarted => lists.push(0),
        Event::Listed(_) => *lists.last_mut().unwrap() += 1,
        _ => {}
    };
    assert_eq!(query.list(&slow_server(), &SharedBudget::default(), &mut count).await.unwrap(), "7");
    assert!(matches!(lists[..], [1..OBJECTS, OBJECTS]), "{lists:?}");
}
