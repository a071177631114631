//! The agent's ports: health checks and metrics.

use federation_runtime::{
    server::{
        Address, Binding, Port, Request, Response, content,
        health::{self, Reasons},
        text,
    },
    telemetry::metrics,
};
use http::StatusCode;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{Agent, health::AgentHealth};

/// Never returns.
pub async fn run(agent: &Agent) {
    let serve = async |name, address: Address, answer: fn(&AgentHealth, &Request) -> Option<Response>| {
        // A port that is taken is logged, and tried again.
        let port = Port { name, certificates: None, report_trouble: Box::new(drop) };
        let handler = |_| {
            let health = agent.health.clone();
            let not_found = || text(StatusCode::NOT_FOUND, "there is no such page\n");
            move |request| std::future::ready(answer(&health, &request).unwrap_or_else(not_found))
        };
        let binding = watch::channel(Binding { address, http2: false }).1;
        port.serve(binding, |binding| *binding, handler, &CancellationToken::new()).await;
    };
    tokio::join!(
        serve("health checks", agent.options.healthz_addr, health_page),
        serve("metrics", agent.options.metrics_addr, metrics_page),
        metrics::watch_process(),
    );
}

fn health_page(health: &AgentHealth, request: &Request) -> Option<Response> {
    let checks = match request.uri().path().split('/').nth(1)? {
        "healthz" | "livez" => health.liveness(),
        "readyz" => health.readiness(),
        _ => return None,
    };
    // The log has the reasons.
    let (status, words) = health::report(request.uri(), &checks, Reasons::Withheld);
    Some(text(status, words))
}

fn metrics_page(_: &AgentHealth, request: &Request) -> Option<Response> {
    (request.uri().path() == "/metrics").then(|| content(metrics::CONTENT_TYPE, metrics::render()))
}
