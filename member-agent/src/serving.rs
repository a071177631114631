//! The agent's ports: health checks and metrics.

use std::sync::Arc;

use axum::{Router, routing::any};
use federation_runtime::{
    server::{
        self, Address, Binding, Port,
        health::{self, Check, Reasons},
    },
    telemetry::metrics,
};
use http::Uri;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{agent::Agent, health::AgentHealth};

/// Serves both ports. It never returns.
pub async fn run(agent: &Agent) {
    tokio::join!(
        serve("health checks", agent.options.healthz_addr, health_routes(&agent.health)),
        serve("metrics", agent.options.metrics_addr, Router::new().route("/metrics", any(server::metrics))),
        metrics::watch_process(),
    );
}

async fn serve(name: &'static str, address: Address, routes: Router) {
    // The port itself logs an address that is taken, and tries it again.
    let port = Port { name, certificates: None, report_trouble: Box::new(drop) };
    let binding = watch::channel(Binding { address, http2: false }).1;
    let router = routes.fallback(server::not_found);
    port.serve(binding, |binding| *binding, |_| router.clone(), &CancellationToken::new()).await;
}

fn health_routes(agent: &Arc<AgentHealth>) -> Router {
    let probe = |name, checks: fn(&AgentHealth) -> Vec<Check>| {
        let agent = agent.clone();
        // Anyone can reach this port, so the reasons for a failure are only in the log.
        let report = any(async move |uri: Uri| health::report(&uri, &checks(&agent), Reasons::Withheld));
        health::paths(name).iter().fold(Router::new(), |router, path| router.route(path, report.clone()))
    };
    probe("healthz", AgentHealth::liveness)
        .merge(probe("livez", AgentHealth::liveness))
        .merge(probe("readyz", AgentHealth::readiness))
}
