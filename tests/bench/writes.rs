//! Write requests, as the API servers count them: by any client, to any resource, refused or not.

use std::time::Duration;

use federation_testkit::{Federation, WriteCounts, WriteKind};
use futures::future::join_all;

const WINDOWS_TO_GO_QUIET: usize = 20;

/// The host's counts, then each member's. Heartbeats are left out.
#[derive(PartialEq, Eq)]
pub struct Writes(Vec<WriteCounts>);

impl Writes {
    pub async fn read(federation: &Federation) -> Self {
        let mut counts = join_all(federation.sites().map(|site| site.write_counts())).await;
        counts.iter_mut().for_each(|counts| counts.0.retain(|kind, _| !is_heartbeat(kind)));
        Self(counts)
    }

    /// The counts once they have stood still for `window`, so that late writes are in them.
    pub async fn when_quiet(federation: &Federation, window: Duration) -> Self {
        let mut earlier = Self::read(federation).await;
        for _ in 0..WINDOWS_TO_GO_QUIET {
            tokio::time::sleep(window).await;
            let now = Self::read(federation).await;
            if now == earlier {
                return now;
            }
            earlier = now;
        }
        panic!("the writes never stop: {earlier}");
    }

    pub fn since(&self, earlier: &Self) -> Self {
        Self(self.0.iter().zip(&earlier.0).map(|(now, earlier)| now.since(earlier)).collect())
    }

    pub fn on_host(&self) -> f64 {
        total(&self.0[..1])
    }

    pub fn on_members(&self) -> f64 {
        total(&self.0[1..])
    }
}

fn total(counts: &[WriteCounts]) -> f64 {
    counts.iter().flat_map(|counts| counts.0.values()).sum::<u64>() as f64
}

/// Every API server renews a Lease of its own, too.
fn is_heartbeat(kind: &WriteKind) -> bool {
    kind.resource == "leases" || (kind.resource == "kubefedclusters" && kind.subresource == "status")
}

impl std::fmt::Display for Writes {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let describe = |(WriteKind { verb, resource, subresource }, count): (&WriteKind, &u64)| {
            format!("{count} {verb} {resource}/{subresource}").trim_end_matches('/').to_owned()
        };
        let sites = ["host", "a", "b", "c"].into_iter().zip(&self.0);
        let sites =
            sites.map(|(name, counts)| format!("{name}: {}", Vec::from_iter(counts.0.iter().map(describe)).join(", ")));
        formatter.write_str(&Vec::from_iter(sites).join("; "))
    }
}
