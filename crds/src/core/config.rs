//! KubeFedConfig: the settings of an installation.
//!
//! The API server fills in defaults, but objects stored under KubeFed's CRD may lack any field, so each has an
//! accessor that gives its effective value. Schema and accessor read the same constant.

use std::time::Duration;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{GoDuration, KubeFedConfigStatus, Scope, Toggle};
use crate::schema::positive_duration;

const AVAILABLE_DELAY: Duration = Duration::from_secs(20);
const UNAVAILABLE_DELAY: Duration = Duration::from_secs(60);
const CACHE_SYNC_TIMEOUT: Duration = Duration::from_secs(300);
const LEASE_DURATION: Duration = Duration::from_secs(15);
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(5);
const PROBE_PERIOD: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const FAILURE_THRESHOLD: u32 = 3;
const SUCCESS_THRESHOLD: u32 = 1;
const CONCURRENT_RECONCILES: u32 = 1;

/// The settings.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "core.kubefed.io",
    version = "v1beta1",
    kind = "KubeFedConfig",
    namespaced,
    status = "KubeFedConfigStatus",
    derive = "Default",
    derive = "PartialEq",
    doc = "The settings of an installation. Only the one named `kubefed` in the system namespace is read.",
    printcolumn(name = "Scope", type_ = "string", json_path = ".spec.scope"),
    printcolumn(name = "Federation-ID", type_ = "string", json_path = ".spec.federationID"),
    printcolumn(name = "Available", type_ = "string", json_path = ".status.conditions[?(@.type=='Available')].status"),
    printcolumn(name = "Degraded", type_ = "string", json_path = ".status.conditions[?(@.type=='Degraded')].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct KubeFedConfigSpec {
    /// `Cluster` federates every namespace; `Namespaced` only the system namespace. It cannot be changed.
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "scope is immutable"}]))]
    pub scope: Scope,
    /// Marks this federation's copies, so that another federation leaves them alone. The manager fills it in when it
    /// is absent. A host that is rebuilt needs the same value to take its copies back.
    #[serde(rename = "federationID", default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub federation_id: Option<String>,
    /// Delays and limits of the controllers.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = {}))]
    pub controller_duration: ControllerDuration,
    /// How the manager's replicas choose the one that acts.
    #[serde(default, skip_serializing_if = "is_default")]
    // Spelled out, because the server checks a default against the rules before it defaults the fields inside.
    #[schemars(extend("default" = {
        "leaseDuration": GoDuration::from(LEASE_DURATION),
        "renewDeadline": GoDuration::from(RENEW_DEADLINE),
        "retryPeriod": GoDuration::from(RETRY_PERIOD),
    }))]
    pub leader_elect: LeaderElect,
    /// Optional features. One that is not listed has its default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), extend("default" = Feature::ALL.map(FeatureGate::from)))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.all(gate, self.exists_one(other, other.name == gate.name))",
        "message": "a feature gate may be listed only once",
    }]))]
    pub feature_gates: Vec<FeatureGate>,
    /// How members are probed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = {}))]
    pub cluster_health_check: ClusterHealthCheck,
    /// How objects are sent to members.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = {}))]
    pub sync_controller: SyncController,
    /// How status is collected from members.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = {}))]
    pub status_controller: StatusController,
    /// Which removals wait for `federation approve`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = {}))]
    pub deletion_guard: super::DeletionGuard,
    /// ConfigMaps and Secrets of the system namespace to keep copied elsewhere. No copy is ever deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub resource_sync: Vec<super::SyncedResource>,
}

impl KubeFedConfig {
    /// The name of the only KubeFedConfig that is read.
    pub const NAME: &'static str = "kubefed";
}

impl KubeFedConfigSpec {
    /// The default settings for a scope.
    pub fn new(scope: Scope) -> Self {
        Self { scope, ..Self::default() }
    }

    /// Whether `feature` is on, as listed or by default.
    pub fn is_enabled(&self, feature: Feature) -> bool {
        let listed = self.feature_gates.iter().find(|gate| gate.name == feature.name());
        listed.map_or(feature.default_setting(), |gate| gate.configuration).is_enabled()
    }
}

/// Delays and limits of the controllers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ControllerDuration {
    /// How long replica scheduling waits before it counts on a member that became ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "positive_duration", extend("default" = GoDuration::from(AVAILABLE_DELAY)))]
    pub available_delay: Option<GoDuration>,
    /// How long replica scheduling waits before it gives up on a member that is no longer ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "positive_duration", extend("default" = GoDuration::from(UNAVAILABLE_DELAY)))]
    pub unavailable_delay: Option<GoDuration>,
    /// How long the first listing of a type may keep a replica from being ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "positive_duration", extend("default" = GoDuration::from(CACHE_SYNC_TIMEOUT)))]
    pub cache_sync_timeout: Option<GoDuration>,
}

impl ControllerDuration {
    /// The effective `availableDelay`.
    pub fn available_delay(&self) -> Duration {
        duration_or(self.available_delay, AVAILABLE_DELAY)
    }

    /// The effective `unavailableDelay`.
    pub fn unavailable_delay(&self) -> Duration {
        duration_or(self.unavailable_delay, UNAVAILABLE_DELAY)
    }

    /// The effective `cacheSyncTimeout`.
    pub fn cache_sync_timeout(&self) -> Duration {
        duration_or(self.cache_sync_timeout, CACHE_SYNC_TIMEOUT)
    }
}

/// How the manager's replicas choose the one that acts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "duration(self.leaseDuration) > duration(self.renewDeadline)",
        "message": "leaseDuration must be greater than renewDeadline",
    },
    {
        "rule": "double(int(duration(self.renewDeadline))) > 1.2 * double(int(duration(self.retryPeriod)))",
        "message": "renewDeadline must be greater than 1.2 times retryPeriod",
    },
]))]
#[non_exhaustive]
pub struct LeaderElect {
    /// How long a standby waits after the leader's last renewal before it takes over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "positive_duration", extend("default" = GoDuration::from(LEASE_DURATION)))]
    pub lease_duration: Option<GoDuration>,
    /// How long a leader that cannot renew keeps acting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "positive_duration", extend("default" = GoDuration::from(RENEW_DEADLINE)))]
    pub renew_deadline: Option<GoDuration>,
    /// The time between attempts to take or renew the lead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "positive_duration", extend("default" = GoDuration::from(RETRY_PERIOD)))]
    pub retry_period: Option<GoDuration>,
    /// The type of object in which KubeFed keeps its lock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = ResourceLock::default()))]
    pub resource_lock: Option<ResourceLock>,
}

impl LeaderElect {
    /// The effective `leaseDuration`.
    pub fn lease_duration(&self) -> Duration {
        duration_or(self.lease_duration, LEASE_DURATION)
    }

    /// The effective `renewDeadline`.
    pub fn renew_deadline(&self) -> Duration {
        duration_or(self.renew_deadline, RENEW_DEADLINE)
    }

    /// The effective `retryPeriod`.
    pub fn retry_period(&self) -> Duration {
        duration_or(self.retry_period, RETRY_PERIOD)
    }

    /// The effective `resourceLock`.
    pub fn resource_lock(&self) -> ResourceLock {
        self.resource_lock.unwrap_or_default()
    }
}

/// The type of object in which KubeFed keeps its leader lock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ResourceLock {
    /// A ConfigMap.
    #[default]
    ConfigMaps,
    /// An Endpoints object.
    Endpoints,
}

/// An optional feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Feature {
    /// Sending objects to members at all. On by default.
    PushReconciler,
    /// Copying each copy's status into its federated object. Off by default.
    RawResourceStatusCollection,
    /// Acting on ReplicaSchedulingPreferences. On by default.
    SchedulerPreferences,
}

impl Feature {
    const ALL: [Self; 3] = [Self::PushReconciler, Self::RawResourceStatusCollection, Self::SchedulerPreferences];

    /// Its name in `featureGates`.
    pub fn name(self) -> &'static str {
        match self {
            Self::PushReconciler => "PushReconciler",
            Self::RawResourceStatusCollection => "RawResourceStatusCollection",
            Self::SchedulerPreferences => "SchedulerPreferences",
        }
    }

    fn default_setting(self) -> Toggle {
        match self {
            Self::PushReconciler | Self::SchedulerPreferences => Toggle::Enabled,
            Self::RawResourceStatusCollection => Toggle::Disabled,
        }
    }
}

/// The setting of one optional feature.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FeatureGate {
    /// The feature.
    // A string, since configs from early KubeFed releases list features that no longer exist.
    #[schemars(length(max = 63), extend("enum" = Feature::ALL.map(Feature::name)))]
    pub name: String,
    /// Whether it is on.
    pub configuration: Toggle,
}

impl From<Feature> for FeatureGate {
    /// The feature at its default setting.
    fn from(feature: Feature) -> Self {
        Self { name: feature.name().into(), configuration: feature.default_setting() }
    }
}

/// How members are probed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterHealthCheck {
    /// The time between probes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "positive_duration", extend("default" = GoDuration::from(PROBE_PERIOD)))]
    pub period: Option<GoDuration>,
    /// How long a probe may take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "positive_duration", extend("default" = GoDuration::from(PROBE_TIMEOUT)))]
    pub timeout: Option<GoDuration>,
    /// How many probes in a row must fail before a ready member is no longer ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1), extend("default" = FAILURE_THRESHOLD))]
    pub failure_threshold: Option<i64>,
    /// How many probes in a row must succeed before a member is ready again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1), extend("default" = SUCCESS_THRESHOLD))]
    pub success_threshold: Option<i64>,
}

impl ClusterHealthCheck {
    /// The effective `period`.
    pub fn period(&self) -> Duration {
        duration_or(self.period, PROBE_PERIOD)
    }

    /// The effective `timeout`.
    pub fn timeout(&self) -> Duration {
        duration_or(self.timeout, PROBE_TIMEOUT)
    }

    /// The effective `failureThreshold`.
    pub fn failure_threshold(&self) -> u32 {
        count_or(self.failure_threshold, FAILURE_THRESHOLD)
    }

    /// The effective `successThreshold`.
    pub fn success_threshold(&self) -> u32 {
        count_or(self.success_threshold, SUCCESS_THRESHOLD)
    }
}

/// How objects are sent to members.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SyncController {
    /// KubeFed's number of workers for each type. Accepted so that its manifests stay valid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1), extend("default" = CONCURRENT_RECONCILES))]
    pub max_concurrent_reconciles: Option<i64>,
    /// Whether an object that already exists in a member is taken over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = Adoption::Enabled))]
    pub adopt_resources: Option<Adoption>,
}

/// What becomes of a member's own object that has the name of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Adoption {
    /// It is adopted. If that would change one of its values, the adoption waits for an approval.
    Enabled,
    /// It is left alone, and reported as `AlreadyExists`.
    Disabled,
    /// It is adopted, and its values are overwritten.
    Overwrite,
}

impl SyncController {
    /// The effective `maxConcurrentReconciles`.
    pub fn max_concurrent_reconciles(&self) -> u32 {
        count_or(self.max_concurrent_reconciles, CONCURRENT_RECONCILES)
    }

    /// Whether `adoptResources` allows adoption.
    pub fn adopts_resources(&self) -> bool {
        self.adopt_resources != Some(Adoption::Disabled)
    }

    /// Whether `adoptResources` lets an adoption change values without an approval.
    pub fn overwrites_resources(&self) -> bool {
        self.adopt_resources == Some(Adoption::Overwrite)
    }
}

/// How status is collected from members.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StatusController {
    /// KubeFed's number of workers for each type. Accepted so that its manifests stay valid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1), extend("default" = CONCURRENT_RECONCILES))]
    pub max_concurrent_reconciles: Option<i64>,
}

impl StatusController {
    /// The effective `maxConcurrentReconciles`.
    pub fn max_concurrent_reconciles(&self) -> u32 {
        count_or(self.max_concurrent_reconciles, CONCURRENT_RECONCILES)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// KubeFed's clients store zero for "not set", so only a value above zero counts.
fn duration_or(set: Option<GoDuration>, default: Duration) -> Duration {
    set.filter(|duration| *duration > Duration::ZERO).map_or(default, Duration::from)
}

fn count_or(set: Option<i64>, default: u32) -> u32 {
    set.filter(|count| *count > 0).map_or(default, |count| u32::try_from(count).unwrap_or(u32::MAX))
}
