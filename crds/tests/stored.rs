//! Objects as KubeFed's own CRDs, which had neither defaults nor enums, stored them.

use std::time::Duration;

use federation_crds::core::{
    Feature, FederatedServiceStatus, KubeFedCluster, KubeFedConfig, PropagatedVersion, TlsValidation,
};
use serde_json::{from_value, json};

#[test]
fn absent_and_zero_settings_have_their_defaults_and_retired_gates_are_ignored() {
    let config: KubeFedConfig = from_value(json!({"metadata": {}, "spec": {
        "scope": "Namespaced",
        "controllerDuration": {"availableDelay": "1m30s", "unavailableDelay": "0s", "cacheSyncTimeout": "-5m"},
        "clusterHealthCheck": {"failureThreshold": 0, "successThreshold": 2, "timeout": "1.5s"},
        "featureGates": [
            {"name": "FederatedIngress", "configuration": "Enabled"},
            {"name": "SchedulerPreferences", "configuration": "Disabled"},
        ],
    }}))
    .unwrap();
    let (spec, seconds) = (config.spec, Duration::from_secs);

    let delays = &spec.controller_duration;
    assert_eq!(
        [delays.available_delay(), delays.unavailable_delay(), delays.cache_sync_timeout()],
        [90, 60, 300].map(seconds)
    );
    let probes = &spec.cluster_health_check;
    assert_eq!((probes.period(), probes.timeout()), (seconds(10), Duration::from_millis(1500)));
    assert_eq!((probes.failure_threshold(), probes.success_threshold()), (3, 2));
    assert!(spec.sync_controller.adopts_resources());
    let features = [Feature::PushReconciler, Feature::RawResourceStatusCollection, Feature::SchedulerPreferences];
    assert_eq!(features.map(|feature| spec.is_enabled(feature)), [true, false, false]);
}

#[test]
fn an_empty_proxy_is_none_and_a_cluster_without_a_ready_condition_is_not_ready() {
    let cluster: KubeFedCluster = from_value(json!({
        "metadata": {"name": "oslo"},
        "spec": {"apiEndpoint": "oslo", "proxyURL": "", "secretRef": {"name": "t"}, "disabledTLSValidations": ["*"]},
        "status": {"conditions": [{"type": "Offline", "status": "True", "lastProbeTime": "2022-08-01T10:00:00Z"}]},
    }))
    .unwrap();
    assert_eq!((cluster.spec.proxy(), cluster.cluster_id(), cluster.is_ready()), (None, None, false));
    assert!(cluster.spec.skips(TlsValidation::SubjectName));
}

#[test]
fn records_without_a_spec_decode() {
    let status = json!({"templateVersion": "", "overridesVersion": "2979b753"});
    let version: PropagatedVersion = from_value(json!({"metadata": {}, "status": status})).unwrap();
    assert_eq!(version.status.unwrap().overrides_version, "2979b753");

    let service: FederatedServiceStatus =
        from_value(json!({"metadata": {}, "clusterStatus": [{"clusterName": "oslo"}]})).unwrap();
    assert_eq!(service.spec.cluster_status[0].cluster_name, "oslo");
}
