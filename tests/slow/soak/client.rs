//! A client for a server that may be dead or frozen, where the harness's own would fail the test.

use std::time::Duration;

use federation_testkit::Site;
use http::{Method, Request, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::time::timeout;

const DEADLINE: Duration = Duration::from_secs(10);

/// After a failure other than a refusal, a write may have been stored, or may yet be.
#[derive(Debug)]
pub struct Failure {
    pub code: Option<u16>,
    pub cause: String,
}

pub struct Client(kube::Client);

impl Client {
    pub fn new(site: &Site) -> Self {
        let mut config = site.plane.config();
        config.default_retry = false;
        Self(config.try_into().unwrap())
    }

    pub async fn get(&self, path: &str) -> Result<Value, Failure> {
        self.send(Method::GET, path, &Value::Null).await
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Value>, Failure> {
        Ok(serde_json::from_value(self.get(path).await?["items"].take()).unwrap())
    }

    /// A patch is a merge patch, or a JSON patch if it is an array.
    pub async fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value, Failure> {
        let content_type = match method {
            Method::PATCH if body.is_array() => "application/json-patch+json",
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let bytes = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
        let exchange = async {
            let (head, body) = self.0.send(request.body(bytes.into()).unwrap()).await?.into_parts();
            Ok::<_, kube::Error>((head.status, body.collect().await?.to_bytes()))
        };
        match timeout(DEADLINE, exchange).await {
            Ok(Ok((status, body))) if status.is_success() => Ok(serde_json::from_slice(&body).unwrap()),
            Ok(Ok((status, body))) => {
                Err(Failure { code: Some(status.as_u16()), cause: String::from_utf8_lossy(&body).into() })
            }
            Ok(Err(cause)) => Err(Failure { code: None, cause: cause.to_string() }),
            Err(_) => Err(Failure { code: None, cause: "no answer".into() }),
        }
    }
}
