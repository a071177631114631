//! The settings of the deletion guard.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const BULK_LIMIT: u32 = 25;

/// Which removals wait for `federation approve`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DeletionGuard {
    /// Whether to hold removals in bulk, and those of Namespaces and CRDs that are in use. The annotation
    /// `kubefed.io/protect` counts either way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = true))]
    pub enabled: Option<bool>,
    /// The most copies that one indirect cause, such as a change of labels, may take from a member unapproved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0), extend("default" = BULK_LIMIT))]
    pub bulk_limit: Option<i64>,
}

impl DeletionGuard {
    /// The effective `enabled`.
    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    /// The effective `bulkLimit`.
    pub fn bulk_limit(&self) -> u32 {
        self.bulk_limit.map_or(BULK_LIMIT, |limit| u32::try_from(limit.max(0)).unwrap_or(u32::MAX))
    }
}
