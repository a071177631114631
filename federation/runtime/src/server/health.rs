//! Named health checks, reported as Kubernetes' own components report theirs.

use std::fmt::Write;

use axum::response::{IntoResponse, Response};
use http::{StatusCode, Uri};

use super::routing::{query, text};

#[derive(Clone)]
pub struct Check {
    pub name: &'static str,
    /// Why the check fails, or `None` if it passes.
    pub failure: Option<String>,
}

impl Check {
    /// The check that passes whenever the process answers.
    pub const PING: Self = Self { name: "ping", failure: None };
}

/// The answer to a probe.
pub struct Report {
    pub status: StatusCode,
    pub body: String,
}

impl IntoResponse for Report {
    fn into_response(self) -> Response {
        text(self.status, self.body)
    }
}

/// Returns the paths at which [`report`] answers a probe such as `readyz`, as patterns for an axum router.
pub fn paths(probe: &str) -> [String; 3] {
    [format!("/{probe}"), format!("/{probe}/"), format!("/{probe}/{{check}}")]
}

/// Whether a report says why a check fails. A reason may name servers and objects, so not every reader gets it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reasons {
    Shown,
    Withheld,
}

/// Answers `/PROBE`, which takes `?verbose` and `?exclude=NAME`, or `/PROBE/NAME`.
pub fn report(uri: &Uri, checks: &[Check], reasons: Reasons) -> Report {
    let path = uri.path().trim_matches('/');
    let (probe, only) = path.split_once('/').map_or((path, None), |(probe, name)| (probe, Some(name)));
    let is_check = |name: &str| checks.iter().any(|check| check.name == name);
    if only.is_some_and(|name| !is_check(name)) {
        let names: Vec<_> = checks.iter().map(|check| check.name).collect();
        let body = format!("there is no such check; {probe} has {}\n", names.join(", "));
        return Report { status: StatusCode::NOT_FOUND, body };
    }
    let excluded: Vec<String> = query(uri, "exclude").filter(|_| only.is_none()).collect();
    let excluded: Vec<&str> = excluded.iter().flat_map(|names| names.split(',')).map(str::trim).collect();

    let (mut lines, mut passed) = (String::new(), true);
    for Check { name, failure } in checks.iter().filter(|check| only.is_none_or(|only| only == check.name)) {
        // Writing to a string cannot fail.
        let _ = match failure {
            _ if excluded.contains(name) => writeln!(lines, "[+]{name} excluded: ok"),
            None => writeln!(lines, "[+]{name} ok"),
            Some(reason) => {
                passed = false;
                let reason = if reasons == Reasons::Shown { reason } else { "reason withheld" };
                writeln!(lines, "[-]{name} failed: {}", reason.replace(char::is_control, " "))
            }
        };
    }
    for unknown in excluded.iter().filter(|name| !is_check(name)) {
        let _ = writeln!(lines, "warn: there is no check {unknown:?} to exclude");
    }
    let (status, body) = match (passed, query(uri, "verbose").next()) {
        (true, None) => (StatusCode::OK, "ok".into()),
        (true, Some(_)) => (StatusCode::OK, format!("{lines}{probe} check passed\n")),
        (false, _) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{lines}{probe} check failed\n")),
    };
    Report { status, body }
}

#[cfg(test)]
mod tests {
    use super::{Reasons::*, *};

    #[test]
    fn checks_are_reported_together_excluded_or_alone() {
        let checks = [Check::PING, Check { name: "api", failure: Some("no\n[+]route".into()) }];
        let cases = [
            ("/readyz", Shown, 500, "[+]ping ok\n[-]api failed: no [+]route\nreadyz check failed\n"),
            ("/readyz/", Withheld, 500, "[+]ping ok\n[-]api failed: reason withheld\nreadyz check failed\n"),
            ("/readyz?exclude=api", Shown, 200, "ok"),
            ("/readyz?exclude=ping%2Capi", Shown, 200, "ok"),
            (
                "/livez?verbose&exclude=api&exclude=a%0Ab",
                Shown,
                200,
                "[+]ping ok\n[+]api excluded: ok\nwarn: there is no check \"a\\nb\" to exclude\nlivez check passed\n",
            ),
            ("/readyz/ping", Shown, 200, "ok"),
            ("/readyz/api?exclude=api", Withheld, 500, "[-]api failed: reason withheld\nreadyz check failed\n"),
            ("/readyz/apis", Shown, 404, "there is no such check; readyz has ping, api\n"),
        ];
        for (uri, reasons, code, body) in cases {
            let Report { status, body: text } = report(&Uri::from_static(uri), &checks, reasons);
            assert_eq!((status.as_u16(), text.as_str()), (code, body), "{uri}");
        }
    }
}
