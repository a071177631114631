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
    options::{Door, Options},
    process::Process,
};

/// Serves until the process has finished, and then drains.
pub(crate) async fn run(process: Arc<Process>) -> Result<(), Failure> {
    let routes = Arc::new(Routes::new(process.clone()));
    let serve = async |door, name| {
        let conditions = process.findings.reporter("serving");
        let port = Port {
            name,
            certificates: (door == Door::Tls).then(|| process.certificates.clone() as _),
            report_trouble: Box::new(move |trouble| conditions.set(Aspect::Degraded, "CannotListen", trouble)),
        };
        let router = |binding: Binding| routes.router(door, binding.address);
        let binding = |options: &Arc<Options>| options.serving.binding(door);
        port.serve(process.options.subscribe(), binding, router, &process.finished).await;
    };
    let _constant = metrics::constants();
    tokio::join!(
        serve(Door::Health, "health checks"),
        serve(Door::Metrics, "metrics"),
        serve(Door::Tls, "HTTPS"),
        process.finished.run_until_cancelled(watch_process()),
    );
    Ok(())
}
