//! Write counts, as an API server reports them itself.

use std::collections::BTreeMap;

const WRITE_VERBS: [&str; 6] = ["APPLY", "DELETE", "DELETECOLLECTION", "PATCH", "POST", "PUT"];

/// What `apiserver_request_total` tells writes apart by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WriteKind {
    /// The plural, such as `configmaps`.
    pub resource: String,
    /// Empty for the object itself.
    pub subresource: String,
    /// `APPLY`, `DELETE`, `DELETECOLLECTION`, `PATCH`, `POST` or `PUT`.
    pub verb: String,
}

/// Write requests, refused ones included and dry runs excluded.
///
/// A server counts a request just after answering it, and starts from zero when it is restarted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WriteCounts(pub BTreeMap<WriteKind, u64>);

impl WriteCounts {
    pub(crate) fn parse(metrics: &str) -> Self {
        let mut counts = BTreeMap::new();
        let samples =
            metrics.lines().filter_map(|line| line.strip_prefix("apiserver_request_total{")?.split_once("} "));
        for (labels, count) in samples {
            let label = |name| {
                let value = labels.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
                value.unwrap_or_default().trim_matches('"').to_owned()
            };
            let kind =
                WriteKind { resource: label("resource"), subresource: label("subresource"), verb: label("verb") };
            if WRITE_VERBS.contains(&kind.verb.as_str()) && label("dry_run").is_empty() {
                // Large counts come in exponent form.
                *counts.entry(kind).or_default() += count.parse::<f64>().expect("a sample is a number") as u64;
            }
        }
        Self(counts)
    }

    /// What has been added since `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        let added = self.0.iter().map(|(kind, count)| {
            let before = earlier.0.get(kind).copied().unwrap_or_default();
            (kind.clone(), count.checked_sub(before).expect("the server was not restarted in between"))
        });
        Self(added.filter(|&(_, count)| count > 0).collect())
    }

    /// The writes to a resource, its subresources included.
    pub fn to(&self, resource: &str) -> u64 {
        self.matching(|kind| kind.resource == resource)
    }

    pub fn matching(&self, counts: impl Fn(&WriteKind) -> bool) -> u64 {
        self.0.iter().filter(|(kind, _)| counts(kind)).map(|(_, count)| count).sum()
    }
}
