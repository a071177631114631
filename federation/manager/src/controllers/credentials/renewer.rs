//! Renews one member's token.

use std::{sync::Arc, time::Duration};

use federation_deliver::{Connection, Credentials, Joined, RenewalError};
use federation_plan::fleet::credentials::TokenClaims;
use federation_runtime::{ApiError, Backoff, Key, Resource};
use k8s_openapi::api::core::v1::Secret;
use tokio::time::Instant;

use super::{ExpiringMember, Inputs, wall_clock};
use crate::{host::Host, shared::renewals::Renewals};

const RETRY: Backoff = Backoff { longest: Duration::from_secs(60), ..Backoff::DEFAULT };
/// So many renewals must fail in a row before that is reported. There are days to spare, so a brief fault does not
/// matter.
const FAILURES_TO_REPORT: u32 = 5;
/// The longest sleep. Timers stand still while a machine is suspended, and a token ages all the same.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub(super) struct Renewer {
    pub host: Arc<Host>,
    pub renewals: Renewals,
    pub cluster: Key,
    pub renewal_age: Duration,
}

#[derive(Debug, thiserror::Error)]
enum RenewError {
    #[error(transparent)]
    Member(#[from] RenewalError),
    #[error("the host's Secret cannot be written: {}", .0.without_values())]
    Host(ApiError),
}

impl Renewer {
    pub async fn run(self, mut inputs: Inputs) {
        self.host.leading().await;
        let (mut seen, mut failures, mut not_before) = (None, 0, Instant::now());
        let mut last_issued = None::<(Credentials, Duration)>;
        loop {
            let member = inputs.member(&self.cluster);
            if member != seen {
                (seen, failures, not_before) = (member.clone(), 0, Instant::now());
                self.renewals.set_failure(self.name(), None);
            }
            let Some((renewable, member)) = member.and_then(|it| Some((it.stored.credentials.renewable()?, it))) else {
                inputs.changed_within(LONGEST_SLEEP).await;
                continue;
            };
            let issued_at = last_issued.as_ref().filter(|(issued, _)| *issued == member.stored.credentials);
            let held_for = issued_at.map(|(_, at)| wall_clock().saturating_sub(*at));
            let wait = member.stored.expiry.validity.renewal_in(self.renewal_age, wall_clock(), held_for);
            let wait = wait.max(not_before - Instant::now());
            if !wait.is_zero() {
                inputs.changed_within(wait.min(LONGEST_SLEEP)).await;
                continue;
            }
            match self.renew(&member, renewable).await {
                Ok(issued) => {
                    tracing::info!("renewed the member's token");
                    last_issued = Some((issued, wall_clock()));
                    self.renewals.set_failure(self.name(), None);
                    // The watch is about to bring the new Secret, which ends this pause.
                    not_before = Instant::now() + LONGEST_SLEEP;
                }
                Err(failure) => {
                    failures += 1;
                    not_before = Instant::now() + RETRY.after(failures);
                    if failures >= FAILURES_TO_REPORT {
                        tracing::warn!("cannot renew the member's token: {failure}");
                        self.renewals.set_failure(self.name(), Some(failure.to_string()));
                    }
                }
            }
        }
    }

    async fn renew(
        &self,
        member: &ExpiringMember,
        (claims, lifetime): (TokenClaims, Duration),
    ) -> Result<Credentials, RenewError> {
        let ExpiringMember { registration, stored } = member;
        // A new token comes without the login of the proxy, which its trial needs too.
        let with_login = |credentials: &Credentials| credentials.clone().with_proxy(stored.credentials.proxy());
        let open = |with: &Credentials| {
            Connection::open(&registration.spec, &with_login(with), self.host.member_options.clone())
        };
        let joined = Joined {
            system_namespace: &self.host.system_namespace,
            cluster_id: registration.cluster_id.as_deref(),
            confined_to: self.host.confined_to(),
        };
        let current = open(&stored.credentials).map_err(RenewalError::from)?;
        let next = with_login(&current.renew(&claims, lifetime, &joined, open).await?);

        // The write succeeds only at the version that was read, so that a token which somebody has stored meanwhile
        // stays.
        let mut patch = next.secret_fields();
        patch["metadata"]["resourceVersion"] = stored.version.to_string().into();
        self.host.patch(Resource::of::<Secret>().path(&stored.key), &patch).await.map_err(RenewError::Host)?;
        Ok(next)
    }

    fn name(&self) -> &str {
        self.cluster.name()
    }
}

impl Drop for Renewer {
    fn drop(&mut self) {
        self.renewals.set_failure(self.name(), None);
    }
}
