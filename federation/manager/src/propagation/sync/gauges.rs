//! Counts what waits for a person, for the metrics.

use std::{collections::HashMap, sync::Arc};

use federation_crds::federated::FederatedStatus;
use federation_plan::status::{holds, is_stalled};
use federation_runtime::{Key, telemetry::metrics::Gauge};
use parking_lot::Mutex;

use crate::framework::metrics::{HOLDS, STALLED};

pub struct Gauges {
    /// The number of each object's holds, and whether it is stalled. An object with neither has no entry.
    shares: Mutex<HashMap<Key, [usize; 2]>>,
    totals: [Arc<Gauge>; 2],
}

impl Gauges {
    pub fn new(kind: &str) -> Self {
        let totals = [HOLDS.with([kind]), STALLED.with([kind])];
        totals.iter().for_each(|total| total.set(0.0));
        Self { shares: Mutex::default(), totals }
    }

    /// Counts an object by its status, which is `None` once it has gone.
    pub fn set(&self, key: &Key, status: Option<&FederatedStatus>) {
        let now = status.map_or([0; 2], |status| [holds(status).count(), is_stalled(status).into()]);
        let mut shares = self.shares.lock();
        let before = if now == [0; 2] { shares.remove(key) } else { shares.insert(key.clone(), now) };
        for ((total, now), before) in self.totals.iter().zip(now).zip(before.unwrap_or_default()) {
            total.add(now as f64 - before as f64);
        }
    }
}
