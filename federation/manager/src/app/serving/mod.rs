//! The manager's ports: health checks, metrics, and TLS for the webhook and diagnostics.

mod routes;

use std::sync::Arc;

use federation_runtime::{
    Failure,
    controller::conditions::Aspect,
    server::{Binding, Port},
    telemetry::metrics::watch_process,
};

use self::routes::Routes;
use crate::framework::{
    metrics,
    options::{Options, PortKind},
    process::Process,
};

/// Serves until the process has finished, and then drains.
pub(crate) async fn run(process: Arc<Process>) -> Result<(), Failure> {
    let routes = Arc::new(Routes::new(process.clone()));
    let serve = async |port_kind, name| {
        let conditions = process.findings.reporter("serving");
        let port = Port {
            name,
            certificates: (port_kind == PortKind::Tls).then(|| process.certificates.clone() as _),
            report_trouble: Box::new(move |trouble| conditions.set(Aspect::Degraded, "CannotListen", trouble)),
        };
        let router = |binding: Binding| routes.router(port_kind, binding.address);
        let binding = |options: &Arc<Options>| options.serving.binding(port_kind);
        port.serve(process.options.subscribe(), binding, router, &process.finished).await;
    };
    let _constant = metrics::constants();
    tokio::join!(
        serve(PortKind::Health, "health checks"),
        serve(PortKind::Metrics, "metrics"),
        serve(PortKind::Tls, "HTTPS"),
        process.finished.run_until_cancelled(watch_process()),
    );
    Ok(())
}
