//! The settings in force: the flags, and the KubeFedConfig with the last good value in place of any bad one.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use federation_crds::core::{KubeFedConfigSpec, KubeFedConfigStatus, Scope};
use federation_runtime::{
    Key,
    config::flags::Period,
    controller::{election::Timing, reflector::Object},
};

use super::options::Options;

/// The shortest period for probes and retries. Anything shorter is a typing error, and would have the manager call a
/// server in a tight loop.
const SHORTEST_PERIOD: Duration = Duration::from_millis(50);

/// The name of the Lease, and of KubeFed's lock.
pub const LOCK_NAME: &str = "kubefed-controller-manager";

pub(crate) type StoredConfig = Object<KubeFedConfigSpec, KubeFedConfigStatus>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Configuration {
    pub system_namespace: String,
    pub options: Arc<Options>,
    /// The KubeFedConfig's spec. It always has a federation id.
    pub spec: KubeFedConfigSpec,
    pub election: Timing,
    /// Why each controller is switched off, or `None` for one that runs. It follows from the other fields.
    pub controllers: BTreeMap<&'static str, Option<String>>,
}

impl Configuration {
    /// Starts from the spec that was last in force, or from the defaults.
    pub fn new(system_namespace: String, options: Arc<Options>, spec: KubeFedConfigSpec) -> Self {
        let election = timing(&options, &spec).unwrap_or_else(|_| stored_timing(&spec));
        Self { system_namespace, options, spec, election, controllers: BTreeMap::new() }
    }

    pub fn why_off(&self, controller: &str) -> Option<&str> {
        self.controllers.get(controller).map_or(Some("there is no such controller"), Option::as_deref)
    }

    pub fn runs(&self, controller: &str) -> bool {
        self.why_off(controller).is_none()
    }

    /// The leader's Lease, or `None` without leader election.
    pub fn lease_key(&self) -> Option<Key> {
        let Self { options, system_namespace, .. } = self;
        options.leader_elect.then(|| match &options.leader_elect_resource_namespace {
            // Other installations may keep their Leases there too.
            Some(shared) if shared != system_namespace => {
                Key::new(Some(shared), &format!("{LOCK_NAME}.{system_namespace}"))
            }
            _ => Key::new(Some(system_namespace), LOCK_NAME),
        })
    }

    pub fn is_confined(&self) -> bool {
        self.spec.scope == Scope::Namespaced
    }

    /// Takes on every valid value of the new settings, and returns a message for each invalid one.
    pub fn update(&mut self, options: Arc<Options>, spec: Result<&KubeFedConfigSpec, &str>) -> Vec<String> {
        let mut problems = Vec::new();
        let mut next = spec.inspect_err(|cause| problems.push((*cause).into())).unwrap_or(&self.spec).clone();
        if next.scope != self.spec.scope {
            problems.push(format!("spec.scope changes to {} only when the manager restarts", next.scope));
            next.scope = self.spec.scope;
        }
        if next.federation_id.take_if(|id| id.contains('/')).is_some() {
            problems.push("spec.federationID must not contain \"/\"".into());
        }
        next.federation_id = next.federation_id.filter(|id| !id.is_empty()).or(self.spec.federation_id.take());
        let probes = &next.cluster_health_check;
        if probes.period().min(probes.timeout()) < SHORTEST_PERIOD {
            problems.push(format!("spec.clusterHealthCheck: period and timeout must be at least {SHORTEST_PERIOD:?}"));
            next.cluster_health_check = self.spec.cluster_health_check.clone();
        }
        match timing(&options, &next) {
            Ok(timing) => self.election = timing,
            Err(cause) => {
                problems.push(format!("spec.leaderElect, with any --leader-elect flags: {cause}"));
                next.leader_elect = self.spec.leader_elect.clone();
            }
        }
        (self.options, self.spec) = (options, next);
        problems
    }
}

fn stored_timing(spec: &KubeFedConfigSpec) -> Timing {
    let stored = &spec.leader_elect;
    Timing {
        lease_duration: stored.lease_duration(),
        renew_deadline: stored.renew_deadline(),
        retry_period: stored.retry_period(),
    }
}

/// Why the durations of leader election do not fit each other.
#[derive(Debug, thiserror::Error)]
pub enum TimingError {
    #[error("the lease duration ({lease_duration:?}) must exceed the renew deadline ({renew_deadline:?})")]
    LeaseDuration { lease_duration: Duration, renew_deadline: Duration },
    #[error("the renew deadline ({renew_deadline:?}) must exceed 1.2 retry periods ({retry_period:?})")]
    RenewDeadline { renew_deadline: Duration, retry_period: Duration },
    #[error("the retry period must be at least {SHORTEST_PERIOD:?}")]
    RetryPeriod,
}

/// The durations of leader election. A flag wins over the KubeFedConfig.
pub(crate) fn timing(options: &Options, spec: &KubeFedConfigSpec) -> Result<Timing, TimingError> {
    let stored = stored_timing(spec);
    let or = |flag: Option<Period>, stored| flag.map_or(stored, |flag| *flag);
    let lease_duration = or(options.leader_elect_lease_duration, stored.lease_duration);
    let renew_deadline = or(options.leader_elect_renew_deadline, stored.renew_deadline);
    let retry_period = or(options.leader_elect_retry_period, stored.retry_period);
    if lease_duration <= renew_deadline {
        Err(TimingError::LeaseDuration { lease_duration, renew_deadline })
    } else if renew_deadline <= retry_period.mul_f64(1.2) {
        Err(TimingError::RenewDeadline { renew_deadline, retry_period })
    } else if retry_period < SHORTEST_PERIOD {
        Err(TimingError::RetryPeriod)
    } else {
        Ok(Timing { lease_duration, renew_deadline, retry_period })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn spec(mut fields: Value) -> KubeFedConfigSpec {
        fields.as_object_mut().unwrap().entry("scope").or_insert("Cluster".into());
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn a_bad_value_keeps_the_last_good_one_and_stops_no_other_change() {
        let good = json!({"federationID": "one", "clusterHealthCheck": {"period": "7s"}, "leaderElect": {"retryPeriod": "1s"}});
        for (field, bad, flag, named) in [
            ("scope", json!("Namespaced"), "--workers=1", "spec.scope"),
            ("federationID", json!("a/b"), "--workers=1", "spec.federationID"),
            ("clusterHealthCheck", json!({"period": "1ns"}), "--workers=1", "at least 50ms"),
            ("leaderElect", json!({"retryPeriod": "9s"}), "--workers=1", "1.2 retry periods"),
            (
                "leaderElect",
                json!({"renewDeadline": "14s"}),
                "--leader-elect-lease-duration=12s",
                "lease duration (12s)",
            ),
        ] {
            let options = Arc::new(Options::parse([flag]).unwrap());
            let mut configuration = Configuration::new("system".into(), options.clone(), spec(good.clone()));
            let (mut expected, timing) = (good.clone(), configuration.election);
            expected["syncController"] = json!({"adoptResources": "Disabled"});
            let mut edited = expected.clone();
            edited[field] = bad;

            let problems = configuration.update(options, Ok(&spec(edited)));
            assert!(matches!(&problems[..], [only] if only.contains(named)), "{problems:?}");
            assert_eq!((configuration.spec, configuration.election), (spec(expected), timing));
        }
    }

    #[test]
    fn a_wiped_id_and_an_unreadable_spec_change_nothing() {
        let options = Arc::new(Options::parse(["--workers=1"]).unwrap());
        let before = Configuration::new("system".into(), options.clone(), spec(json!({"federationID": "one"})));
        let mut after = before.clone();
        assert!(after.update(options.clone(), Ok(&spec(json!({})))).is_empty());
        assert_eq!(after.update(options, Err("nonsense")), ["nonsense"]);
        assert_eq!(after, before);
    }
}
