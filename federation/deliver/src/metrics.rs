//! How long writes to members take, under KubeFed's name.

use std::sync::{Arc, LazyLock};

use federation_plan::copy::Step;
use federation_runtime::telemetry::metrics::{Family, Histogram, Timer};

/// The bounds of KubeFed's histograms. Users' queries may name a bound, so they must not change.
pub const KUBEFED_BUCKETS: &[f64] = &[
    0.01, 0.05, 0.1, 0.5, 1.0, 2.5, 5.0, 7.5, 10.0, 12.5, 15.0, 17.5, 20.0, 22.5, 25.0, 27.5, 30.0, 50.0, 75.0, 100.0,
    1000.0,
];

static DISPATCH: Family<Histogram, 1> =
    Family::new("dispatch_operation_duration_seconds", "How long a write to a member took.", ["action"])
        .buckets(KUBEFED_BUCKETS);
static ACTIONS: LazyLock<[Arc<Histogram>; 3]> =
    LazyLock::new(|| ["create", "update", "delete"].map(|action| DISPATCH.with([action])));

/// Times a step if it writes.
pub(crate) fn time(step: &Step) -> Option<Timer<'static>> {
    let [create, update, delete] = &*ACTIONS;
    match step {
        Step::Create => Some(create.time()),
        Step::Update | Step::Orphan => Some(update.time()),
        Step::Delete => Some(delete.time()),
        _ => None,
    }
}
