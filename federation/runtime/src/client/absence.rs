//! Decides what a 404 proves.
//!
//! Any proxy can answer 404, so the code alone proves nothing. An object is absent only if the API server's `Status`
//! names that very object, and a type is not served only if a discovery document lacks it.

use std::time::Duration;

use kube::core::Status;
use percent_encoding::percent_decode_str;
use tokio::time::sleep;

use super::{api::Api, error::ApiError, request::Resource};

/// Discovery lists a type for a moment after its CRD has gone, so it is asked several times.
const DISCOVERY_TRIES: u32 = 4;
const DISCOVERY_PAUSE: Duration = Duration::from_millis(250);

impl Api {
    /// Turns the 404 of a request for `path` into [`ApiError::Absent`] or [`ApiError::NotServed`], if there is proof of
    /// either. Any other error is returned as it is. [`Api::send`], lists and watches call this themselves.
    pub async fn diagnose(&self, path: &str, error: ApiError) -> ApiError {
        let error = error.with_absence_of(path);
        let (ApiError::Refused(status), Some(target)) = (&error, Target::of(path)) else { return error };
        if status.code != 404 || error.missing_object().is_some() {
            return error;
        }
        for tries in 1..=DISCOVERY_TRIES {
            // The future is boxed, or that of every call would hold room for it.
            match Box::pin(self.lacks(&target.resource)).await {
                Ok(true) => return ApiError::NotServed(status.clone()),
                Ok(false) if tries < DISCOVERY_TRIES => sleep(DISCOVERY_PAUSE).await,
                Ok(false) | Err(_) => break,
            }
        }
        error
    }
}

impl ApiError {
    /// Turns a 404 whose `Status` names the object at `path` into [`ApiError::Absent`]. This is the part of
    /// [`Api::diagnose`] that needs no further request.
    pub(crate) fn with_absence_of(self, path: &str) -> Self {
        match self {
            Self::Refused(status) if Target::of(path).is_some_and(|target| target.is_absent_in(&status)) => {
                Self::Absent(status)
            }
            other => other,
        }
    }

    /// The plural and name of the object that a 404 says is missing. It need not be the object of the request: a
    /// create is refused in this way for its Namespace or ServiceAccount.
    pub fn missing_object(&self) -> Option<(&str, &str)> {
        missing_object(self.status()?)
    }
}

fn missing_object(status: &Status) -> Option<(&str, &str)> {
    let details = status.details.as_ref().filter(|_| status.code == 404 && status.reason == "NotFound")?;
    // A proxy that is built on client-go wraps another proxy's page in a Status that names the requested object.
    let is_relayed = details.causes.iter().any(|cause| cause.reason == "UnexpectedServerResponse");
    (!details.name.is_empty() && !is_relayed).then_some((details.kind.as_str(), details.name.as_str()))
}

/// What the path of a request addresses.
struct Target {
    resource: Resource,
    /// The name of the object, or `None` for a collection.
    name: Option<String>,
}

impl Target {
    /// Returns `None` for a path that addresses no resource, such as that of a discovery document.
    fn of(path: &str) -> Option<Self> {
        let segments = path.split('?').next()?.split('/').skip(1);
        let segments: Vec<_> = segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
        let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
        let (group, version, within) = match &segments[..] {
            ["api", version, within @ ..] => ("", version, within),
            ["apis", group, version, within @ ..] => (*group, version, within),
            _ => return None,
        };
        let within = match within {
            ["namespaces", _, "status" | "finalize"] => within,
            ["namespaces", _, rest @ ..] if !rest.is_empty() => rest,
            _ => within,
        };
        Some(Self {
            resource: Resource::new(group, version, within.first()?),
            name: within.get(1).map(ToString::to_string),
        })
    }

    /// Whether the status says that this object does not exist.
    fn is_absent_in(&self, status: &Status) -> bool {
        let group = status.details.as_ref().map_or("", |details| &details.group);
        (group.is_empty() || group == self.resource.group)
            && self.name.as_deref().is_some_and(|name| missing_object(status) == Some((&self.resource.plural, name)))
    }
}

#[cfg(test)]
mod tests {
    use http::StatusCode;
    use serde_json::{Value, json};

    use super::*;

    const WEB: &str = "/apis/apps/v1/namespaces/shop/deployments/web";

    fn not_found(details: Value) -> String {
        json!({"kind": "Status", "reason": "NotFound", "message": "not found", "details": details}).to_string()
    }

    #[test]
    fn an_object_is_absent_only_if_the_status_names_that_very_object() {
        let web = not_found(json!({"group": "apps", "kind": "deployments", "name": "web"}));
        let shop = not_found(json!({"kind": "namespaces", "name": "shop"}));
        let role = not_found(json!({"kind": "clusterroles", "name": "a:b"}));
        let other_group = not_found(json!({"group": "example.com", "kind": "deployments", "name": "web"}));
        let causes = json!([{"reason": "UnexpectedServerResponse"}]);
        let relayed = not_found(json!({"group": "apps", "kind": "deployments", "name": "web", "causes": causes}));
        let cases: [(&str, &str, bool); 13] = [
            (WEB, &web, true),
            ("/apis/apps/v1/namespaces/shop/deployments/web/status?timeout=19s", &web, true),
            ("/api/v1/namespaces/shop", &shop, true),
            ("/api/v1/namespaces/shop/status", &shop, true),
            ("/apis/rbac.authorization.k8s.io/v1/clusterroles/a%3Ab", &role, true),
            ("/apis/apps/v1/namespaces/shop/deployments/api", &web, false),
            ("/apis/apps/v1/namespaces/shop/deployments", &web, false),
            (WEB, &shop, false),
            (WEB, &other_group, false),
            (WEB, &relayed, false),
            (WEB, &not_found(json!({})), false),
            (WEB, "404 page not found", false),
            (WEB, "<html><h1>404 Not Found</h1></html>", false),
        ];
        for (path, body, is_absent) in cases {
            let error = ApiError::refusal(StatusCode::NOT_FOUND, body.as_bytes()).with_absence_of(path);
            assert_eq!(error.is_missing(), is_absent, "{path} {body}");
        }
        assert!(!ApiError::refusal(StatusCode::FORBIDDEN, web.as_bytes()).with_absence_of(WEB).is_missing());
    }
}
