//! Which members' tokens cannot be renewed, and the condition that a member's monitor writes from that.

use std::{collections::HashMap, sync::Arc, time::Duration};

use federation_crds::core::ClusterCondition;
use federation_plan::{
    fleet::credentials::{Expiry, ExpiryState, Lifetime},
    shorten,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use parking_lot::Mutex;

/// The cause of each failure, by member.
#[derive(Clone, Default)]
pub(crate) struct Renewals(Arc<Mutex<HashMap<String, String>>>);

impl Renewals {
    pub(crate) fn set_failure(&self, member: &str, cause: Option<String>) {
        let mut failures = self.0.lock();
        match cause {
            Some(cause) => failures.insert(member.into(), cause),
            None => failures.remove(member),
        };
    }

    pub(crate) fn state(&self, member: &str, expiry: Expiry, now: Duration) -> ExpiryState {
        ExpiryState::of(expiry, now, self.0.lock().contains_key(member))
    }

    /// The condition `CredentialsExpiring`. It names the time of expiry and not the time left, which would be a write
    /// at every probe.
    pub fn condition(&self, member: &str, expiry: Expiry, now: &Time) -> ClusterCondition {
        let failure = self.0.lock().get(member).cloned();
        let state = ExpiryState::of(expiry, now.0.as_duration().unsigned_abs(), failure.is_some());
        let end = jiff::Timestamp::UNIX_EPOCH.checked_add(expiry.validity.until).unwrap_or(jiff::Timestamp::MAX);
        let message = match state {
            ExpiryState::RenewedAutomatically => format!("the token lasts until {end}, and is renewed long before"),
            ExpiryState::LifetimeCapped => format!(
                "the token lasts until {end}, and is renewed before; the member limits tokens to {}, so an outage of \
                 three quarters of that can need a new join",
                Lifetime::Limited(expiry.validity.length())
            ),
            ExpiryState::NotRenewed => format!("the credentials last until {end}; the manager does not renew them"),
            ExpiryState::RenewalFailed => {
                format!("the token lasts until {end}, and cannot be renewed: {}", failure.unwrap_or_default())
            }
            ExpiryState::RenewalOverdue => format!(
                "the token lasts until {end}, and has not been renewed; check that the controller credentials runs"
            ),
            ExpiryState::ExpiresSoon => {
                format!("the credentials last until {end}; replace them, or join the member again")
            }
            ExpiryState::Expired => format!("the credentials expired at {end}; replace them, or join the member again"),
        };
        let (type_, reason) = (ClusterCondition::CREDENTIALS_EXPIRING, format!("{state:?}"));
        ClusterCondition::new(type_, state.needs_attention(), reason, shorten(&message, 1024), now.clone())
    }
}
