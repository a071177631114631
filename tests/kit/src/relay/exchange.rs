//! Records one request, applies the rules to it and forwards it.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE, HOST, RETRY_AFTER, TRANSFER_ENCODING};
use http::request::Parts;
use http::{Response, StatusCode, Version};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Incoming;
use serde_json::json;

use super::rule::Effect;
use super::{Request, Shared};

type Answer = Response<Either<Incoming, Full<Bytes>>>;

pub(super) async fn answer(shared: Arc<Shared>, request: http::Request<Incoming>) -> hyper::Result<Answer> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let request = Request::new(&head, body.clone());
    if request.is_bookkeeping() {
        shared.record.lock().bookkeeping.push(request);
        return Ok(forward(&shared, head, body).await);
    }
    let rule = shared.rules.lock().iter().find(|rule| rule.claims(&request)).cloned();
    let index = {
        let requests = &mut shared.record.lock().requests;
        requests.push(request);
        requests.len() - 1
    };
    let record = |answer: Answer| {
        shared.record.lock().requests[index].code = Some(answer.status().as_u16());
        answer
    };

    let Some(rule) = rule else { return Ok(record(forward(&shared, head, body).await)) };
    Ok(match rule.effect() {
        Effect::Fail { code, message } => {
            let answer = record(failure(*code, message));
            rule.count_hit();
            answer
        }
        Effect::Answer(reply) => {
            rule.count_hit();
            let mut answer = Response::new(Either::Right(Full::from(reply(&Request::new(&head, body)).to_string())));
            answer.headers_mut().insert(CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
            record(answer)
        }
        Effect::Stall => {
            rule.count_hit();
            rule.lifted().await;
            record(forward(&shared, head, body).await)
        }
        Effect::WithholdReply => {
            let answer = record(forward(&shared, head, body).await);
            rule.count_hit();
            rule.lifted().await;
            answer
        }
    })
}

async fn forward(shared: &Shared, mut head: Parts, body: Bytes) -> Answer {
    let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
    head.uri = format!("{}{path}", shared.upstream_url).parse().expect("a URL and a path make a URL");
    head.version = Version::HTTP_11;
    for hop_by_hop in [CONNECTION, HOST, TRANSFER_ENCODING] {
        head.headers.remove(hop_by_hop);
    }
    match shared.upstream.request(http::Request::from_parts(head, Full::new(body))).await {
        Ok(mut answer) => {
            for hop_by_hop in [CONNECTION, TRANSFER_ENCODING] {
                answer.headers_mut().remove(hop_by_hop);
            }
            answer.map(Either::Left)
        }
        Err(cause) => failure(StatusCode::BAD_GATEWAY, &format!("the relay cannot reach its API server: {cause}")),
    }
}

/// An error in the form that an API server would give it.
fn failure(code: StatusCode, message: &str) -> Answer {
    let reason = match code.as_u16() {
        410 => "Expired".into(),
        422 => "Invalid".into(),
        500 => "InternalError".into(),
        504 => "Timeout".into(),
        _ => code.canonical_reason().unwrap_or_default().replace(' ', ""),
    };
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {},
        "status": "Failure", "code": code.as_u16(), "reason": reason, "message": message,
    });
    let mut answer = Response::builder().status(code).header(CONTENT_TYPE, "application/json");
    if code == StatusCode::TOO_MANY_REQUESTS {
        answer = answer.header(RETRY_AFTER, "1");
    }
    answer.body(Either::Right(Full::from(status.to_string()))).expect("the headers are valid")
}
