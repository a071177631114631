//! What the managers' Lease says about their leader.

use federation_runtime::pki::Seconds;
use k8s_openapi::api::coordination::v1::Lease;

/// The margin for rounding, and for the difference between the clocks of several API servers.
pub const CLOCK_SECONDS: Seconds = 5;

/// Whether a manager leads at `server_time`. That is the API server's time, so that a wrong clock elsewhere does not
/// pass for a missing leader.
pub fn is_held(lease: &Lease, server_time: Seconds) -> bool {
    let duration = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(0);
    Renewal::of(lease).is_some_and(|renewal| server_time - renewal.by_server <= i64::from(duration) + CLOCK_SECONDS)
}

/// When a Lease that is held was last renewed, by two clocks.
pub struct Renewal {
    pub by_leader: Seconds,
    pub by_server: Seconds,
}

impl Renewal {
    /// Returns `None` if nobody holds the Lease. The server's time is that of the entry of `managedFields` that owns
    /// `renewTime`.
    pub fn of(lease: &Lease) -> Option<Self> {
        let spec = lease.spec.as_ref()?;
        spec.holder_identity.as_ref().filter(|holder| !holder.is_empty())?;
        let by_leader = spec.renew_time.as_ref()?.0.as_second();
        let mut entries = lease.metadata.managed_fields.iter().flatten();
        let owner = entries
            .find(|entry| entry.fields_v1.as_ref().is_some_and(|set| set.0["f:spec"]["f:renewTime"].is_object()));
        let by_server = owner.and_then(|entry| entry.time.as_ref()).map_or(by_leader, |time| time.0.as_second());
        Some(Self { by_leader, by_server })
    }
}
