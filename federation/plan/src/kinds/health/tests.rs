//! Statuses as controllers write them, and their health. Every copy is at generation 2.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::{Health::*, assessment::Health, input::UNOBSERVED};
use crate::{
    copy::{Contents, Observed, VolumeBinding},
    json::{Value, json},
    kinds::target::Target,
    testing::target,
};

const GENERATION: i64 = 2;

/// A status with conditions that are written as `Type=Status`, each with any `/Reason` and `@observedGeneration`.
fn conditions(list: &str) -> Value {
    let parse = |item: &str| {
        let (item, generation) = item.split_once('@').map_or((item, None), |(it, at)| (it, at.parse::<i64>().ok()));
        let (item, reason) = item.split_once('/').unwrap_or((item, ""));
        let (type_, status) = item.split_once('=').unwrap();
        json!({"type": type_, "status": status, "reason": reason, "observedGeneration": generation})
    };
    json!({"conditions": list.split_whitespace().map(parse).collect::<Vec<_>>()})
}

fn with(mut status: Value, field: &str, value: impl Into<Value>) -> Value {
    status[field] = value.into();
    status
}

fn seen_at(generation: impl Into<Value>, list: &str) -> Value {
    with(conditions(list), "observedGeneration", generation)
}

fn observe(target: &Target, spec: &Value, status: &Value) -> Observed {
    let (spec, status, annotations) = (&spec.to_string(), &status.to_string(), &BTreeMap::new());
    let copy = Contents {
        generation: GENERATION,
        digest: None,
        annotations,
        spec,
        status: Some(status),
        collects_status: false,
    };
    Observed::of(target, &copy)
}

/// `kind` is written as `Kind.group`.
#[track_caller]
fn check<const N: usize>(kind: &str, spec: Value, rows: [(Value, Health); N]) {
    let (name, group) = kind.split_once('.').unwrap_or((kind, ""));
    for (status, expected) in rows {
        let observed = observe(&target(group, name), &spec, &status);
        assert_eq!(observed.health, Some(expected), "{kind} {spec} {status}: {:?}", observed.message);
        assert_eq!(observed.message.is_none(), expected == Healthy, "{kind} {status}");
    }
}

fn counts(all: u32, updated: u32, available: u32) -> Value {
    json!({"observedGeneration": 2, "replicas": all, "updatedReplicas": updated, "availableReplicas": available})
}

#[test]
#[rustfmt::skip]
fn a_workload_is_healthy_once_the_replicas_of_this_generation_are_available() {
    let timed_out = "Progressing=False/ProgressDeadlineExceeded";
    check("Deployment.apps", json!({"replicas": 2}), [
        (counts(2, 2, 2), Healthy),
        (counts(2, 1, 2), Progressing),
        (counts(3, 2, 2), Progressing),
        (counts(2, 2, 1), Progressing),
        (with(counts(2, 2, 2), "observedGeneration", 1), Progressing),
        (seen_at(2, timed_out), Failed),
        (seen_at(1, timed_out), Progressing),
    ]);
    check("Deployment.apps", json!({"replicas": 0}), [(counts(0, 0, 0), Healthy), (json!({}), Progressing)]);
    check("Deployment.apps", json!({"replicas": 2, "paused": true}), [
        (counts(2, 2, 2), Healthy),
        (counts(2, 0, 2), NotJudged),
        (counts(0, 0, 0), NotJudged),
        (json!({}), Progressing),
    ]);
    check("ReplicaSet.apps", json!({"replicas": 2}), [(counts(2, 0, 2), Healthy), (counts(2, 0, 1), Progressing)]);
    check("StatefulSet.apps", json!({"replicas": 2}), [(counts(2, 2, 2), Healthy), (counts(2, 1, 2), Progressing)]);
    check("StatefulSet.apps", json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}}), [
        (counts(2, 1, 2), Healthy),
        (counts(2, 0, 2), Progressing),
    ]);
    check("StatefulSet.apps", json!({"replicas": 2, "updateStrategy": {"type": "OnDelete"}}), [
        (counts(2, 2, 2), Healthy),
        (counts(2, 0, 2), NotJudged),
        (counts(2, 0, 1), Progressing),
    ]);
    let daemons = |updated: u32| {
        json!({"observedGeneration": 2, "desiredNumberScheduled": 2, "updatedNumberScheduled": updated, "numberAvailable": 2})
    };
    check("DaemonSet.apps", json!({}), [(daemons(2), Healthy), (daemons(1), Progressing), (json!({}), Progressing)]);
    check("DaemonSet.apps", json!({"updateStrategy": {"type": "OnDelete"}}), [(daemons(0), NotJudged)]);
}

#[test]
#[rustfmt::skip]
fn each_other_built_in_kind_is_judged_by_its_own_signs() {
    let (none, address) = (json!({}), json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}));
    check("Job.batch", json!({}), [
        (conditions("Complete=True"), Healthy),
        (conditions("Failed=True"), Failed),
        (json!({"active": 1}), Progressing),
    ]);
    check("Job.batch", json!({"suspend": true}), [(none.clone(), NotJudged), (conditions("Failed=True"), Failed)]);
    check("Job.batch", json!({"parallelism": 0}), [(none.clone(), NotJudged)]);
    check("Pod", json!({}), [
        (conditions("Ready=True"), Healthy),
        (seen_at(1, "Ready=True"), Progressing),
        (json!({"phase": "Running"}), Progressing),
        (json!({"phase": "Failed"}), Failed),
    ]);
    check("Service", json!({}), [(none.clone(), Healthy)]);
    check("Service", json!({"type": "LoadBalancer"}), [(none.clone(), Progressing), (address.clone(), Healthy)]);
    check("Ingress.networking.k8s.io", json!({}), [(none.clone(), NotJudged), (address, Healthy)]);
    check("HorizontalPodAutoscaler.autoscaling", json!({}), [
        (conditions("AbleToScale=True ScalingActive=True"), Healthy),
        (conditions("AbleToScale=True ScalingActive=False"), NotJudged),
    ]);
    check("PersistentVolumeClaim", json!({}), [
        (json!({"phase": "Bound"}), Healthy),
        (json!({"phase": "Pending"}), Progressing),
        (json!({"phase": "Lost"}), Failed),
    ]);
    check("CustomResourceDefinition.apiextensions.k8s.io", json!({}), [
        (conditions("Established=True"), Healthy),
        (conditions("NamesAccepted=False"), Failed),
    ]);
    check("APIService.apiregistration.k8s.io", json!({}), [
        (conditions("Available=True"), Healthy),
        (conditions("Available=False/MissingEndpoints"), Progressing),
    ]);
    assert_eq!(observe(&target("", "ConfigMap"), &none, &none), Observed::default());
}

#[test]
fn only_a_claim_whose_class_waits_for_a_consumer_is_excused() {
    let (claims, pending) = (target("", "PersistentVolumeClaim"), json!({"phase": "Pending"}));
    let observed = observe(&claims, &json!({"storageClassName": "zonal"}), &pending);
    assert_eq!(observed.storage_class.as_deref(), Some("zonal"));
    for (binding, expected) in [
        (VolumeBinding::WaitsForConsumer, NotJudged),
        (VolumeBinding::Forbidden, NotJudged),
        (VolumeBinding::Immediate, Progressing),
        (VolumeBinding::NoSuchClass, Progressing),
    ] {
        assert_eq!(observed.with_binding(binding).health, Some(expected), "{binding:?}");
    }

    for spec in [json!({"storageClassName": ""}), json!({"storageClassName": "zonal", "volumeName": "disk"})] {
        assert_eq!(observe(&claims, &spec, &pending).storage_class, None, "{spec}");
    }
    let annotations = &[("volume.kubernetes.io/selected-node".into(), "node".into())].into();
    let (spec, status) = (r#"{"storageClassName":"zonal"}"#, Some(r#"{"phase":"Pending"}"#));
    let consumed = Observed::of(
        &claims,
        &Contents { generation: 0, digest: None, annotations, spec, status, collects_status: false },
    );
    assert_eq!((consumed.health, consumed.storage_class), (Some(Progressing), None));
}

#[test]
#[rustfmt::skip]
fn an_unknown_kind_is_healthy_only_on_a_current_condition_that_says_so() {
    check("Widget.example.com", json!({}), [
        (Value::Null, NotJudged),
        (json!({"conditions": "odd"}), NotJudged),
        (json!({"observedGeneration": 2}), NotJudged),
        (json!({"phase": "Running"}), NotJudged),
        (conditions("Accepted=True"), NotJudged),
        (conditions("Ready=True"), Healthy),
        (seen_at("2", "Available=True"), Healthy),
        (seen_at(2, "Reconciling=False Stalled=False"), Healthy),
        (conditions("Ready=True@2 Stalled=False@1 Other=False@1"), Healthy),
        (json!({"conditions": [{"type": "Ready", "status": true}]}), Healthy),
        (conditions("Ready=False"), Progressing),
        (conditions("Ready=Unknown"), Progressing),
        (seen_at(2, "Available=False"), Progressing),
        (seen_at(2, "Programmed=False"), Progressing),
        (conditions("Ready=True Available=False"), Progressing),
        (conditions("Ready=True Degraded=True"), Progressing),
        (conditions("Ready=True Reconciling=True"), Progressing),
        (conditions("Ready=True@1"), Progressing),
        (seen_at(1, "Ready=True"), Progressing),
        (seen_at("1", "Ready=True"), Progressing),
        (seen_at(7, "Ready=True"), Progressing),
        (json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": "1"}]}), Progressing),
        (conditions("Stalled=True@1"), Progressing),
        (conditions("Stalled=True"), Failed),
        (conditions("Available=True Progressing=False/ProgressDeadlineExceeded"), Failed),
        (json!({"observedGeneration": 2, "phase": "Failed"}), Failed),
    ]);
}

#[test]
#[rustfmt::skip]
fn real_operators_are_read_as_they_mean_it() {
    let any = || json!({});
    check("Certificate.cert-manager.io", any(), [
        (Value::Null, Progressing),
        (conditions("Ready=False/DoesNotExist@2 Issuing=True@2"), Progressing),
        (conditions("Ready=True@1"), Progressing),
        // The old certificate serves while it is renewed.
        (conditions("Ready=True@2 Issuing=True/Renewing@2"), Healthy),
    ]);

    let programmed = || conditions("Accepted=True@2 Programmed=True@2");
    check("Gateway.gateway.networking.k8s.io", any(), [
        (conditions("Accepted=Unknown/Pending Programmed=Unknown/Pending"), Progressing),
        (conditions("Accepted=True@2 Programmed=False/AddressNotAssigned@2"), Progressing),
        (with(programmed(), "listeners", vec![conditions("Programmed=True@2 ResolvedRefs=False@2")]), Progressing),
        (with(programmed(), "listeners", vec![conditions("Programmed=True@2 Conflicted=False@2")]), Healthy),
    ]);
    check("GatewayClass.gateway.networking.k8s.io", any(), [(conditions("Accepted=True@2"), Healthy)]);
    let parents = |lists: &[&str]| json!({"parents": lists.iter().map(|list| conditions(list)).collect::<Vec<_>>()});
    check("HTTPRoute.gateway.networking.k8s.io", any(), [
        (parents(&[]), Progressing),
        (parents(&["Accepted=True@2 ResolvedRefs=False/BackendNotFound@2"]), Progressing),
        (parents(&["Accepted=True@2", "Accepted=False/NotAllowedByListeners@2"]), Progressing),
        (parents(&["Accepted=True@1 ResolvedRefs=True@1"]), Progressing),
        (parents(&["Accepted=False@1", "Accepted=True@2 ResolvedRefs=True@2"]), Healthy),
    ]);

    check("HelmRelease.helm.toolkit.fluxcd.io", any(), [
        (json!({"observedGeneration": -1}), Progressing),
        (seen_at(2, "Ready=True@2 Released=True@1"), Healthy),
        (seen_at(2, "Reconciling=True/ProgressingWithRetry@2 Ready=False@2"), Progressing),
        (seen_at(2, "Stalled=True/RetriesExceeded@2 Ready=False@2"), Failed),
    ]);
    check("Kustomization.kustomize.toolkit.fluxcd.io", json!({"suspend": true}), [
        (seen_at(1, "Ready=True@1"), NotJudged),
    ]);
    check("HelmRepository.source.toolkit.fluxcd.io", any(), [(any(), Progressing)]);
    check("HelmRepository.source.toolkit.fluxcd.io", json!({"type": "oci"}), [
        (json!({"observedGeneration": -1}), NotJudged),
    ]);

    let application = |health: &str, sync: &str| json!({"health": {"status": health}, "sync": {"status": sync}});
    let error = json!([{"type": "ComparisonError", "message": "no such revision"}]);
    check("Application.argoproj.io", any(), [(application("Missing", "OutOfSync"), NotJudged)]);
    check("Application.argoproj.io", json!({"syncPolicy": {"automated": {}}}), [
        (application("Healthy", "Synced"), Healthy),
        (application("Healthy", "OutOfSync"), Progressing),
        (application("Degraded", "Synced"), Progressing),
        (application("Suspended", "Synced"), NotJudged),
        (with(application("Healthy", "Synced"), "conditions", error), Progressing),
    ]);
    check("ApplicationSet.argoproj.io", any(), [
        (conditions("ErrorOccurred=False ResourcesUpToDate=True"), Healthy),
        (conditions("ErrorOccurred=True ResourcesUpToDate=False"), Progressing),
    ]);
    let rollout = |generation: &str, phase: &str| with(seen_at(generation, "Available=True"), "phase", phase);
    check("Rollout.argoproj.io", any(), [
        (rollout("2", "Healthy"), Healthy),
        (rollout("1", "Healthy"), Progressing),
        (rollout("2", "Paused"), Progressing),
        (rollout("2", "Degraded"), Failed),
    ]);
    check("Rollout.argoproj.io", json!({"paused": true}), [(rollout("2", "Paused"), NotJudged)]);

    check("Bucket.s3.aws.upbound.io", any(), [
        (conditions("Ready=True/Available Synced=True/ReconcileSuccess"), Healthy),
        (conditions("Ready=False/Creating Synced=True"), Progressing),
        // The bucket works, but the edit has not reached it.
        (conditions("Ready=True/Available Synced=False/ReconcileError"), Progressing),
        (conditions("Ready=True/Available Synced=False/ReconcilePaused"), NotJudged),
    ]);
    check("Provider.pkg.crossplane.io", any(), [
        (conditions("Installed=True Healthy=True"), Healthy),
        (conditions("Installed=False/UnpackingPackage Healthy=True"), Progressing),
    ]);

    check("Prometheus.monitoring.coreos.com", any(), [
        (conditions("Available=True@2 Reconciled=True@2"), Healthy),
        (conditions("Available=Degraded/SomePodsNotReady@2 Reconciled=True@2"), Progressing),
        (conditions("Available=True@2 Reconciled=False@2"), Progressing),
    ]);
    check("ServiceMonitor.monitoring.coreos.com", any(), [(Value::Null, NotJudged)]);

    check("Cluster.postgresql.cnpg.io", any(), [
        (json!({"phase": "Setting up primary"}), Progressing),
        (with(conditions("Ready=False/ClusterIsNotReady"), "phase", "Failing over"), Progressing),
        (conditions("Ready=True/ClusterIsReady LastBackupSucceeded=False"), Healthy),
    ]);

    check("Kafka.kafka.strimzi.io", any(), [
        (with(seen_at(2, "Warning=True Ready=True"), "listeners", vec![json!({"name": "tls"})]), Healthy),
        (seen_at(2, "NotReady=True/TimeoutException"), Progressing),
        (seen_at(2, "ReconciliationPaused=True"), NotJudged),
    ]);

    check("ExternalSecret.external-secrets.io", any(), [
        (conditions("Ready=True/SecretSynced"), Healthy),
        (conditions("Ready=False/SecretSyncedError"), Progressing),
    ]);

    check("ScaledObject.keda.sh", any(), [
        // An inactive scaler is at zero for want of work.
        (conditions("Ready=True Active=False Fallback=False Paused=Unknown"), Healthy),
        (conditions("Ready=False/ScaledObjectCheckFailed Active=Unknown"), Progressing),
    ]);

    check("Service.serving.knative.dev", any(), [
        (seen_at(2, "ConfigurationsReady=True RoutesReady=True Ready=True"), Healthy),
        (seen_at(1, "ConfigurationsReady=True RoutesReady=True Ready=True"), Progressing),
        (seen_at(2, "ConfigurationsReady=False Ready=False/RevisionFailed"), Progressing),
    ]);

    let search = |phase: &str, health: &str| json!({"observedGeneration": 2, "phase": phase, "health": health});
    check("Elasticsearch.elasticsearch.k8s.elastic.co", any(), [
        (search("Ready", "green"), Healthy),
        (search("Ready", "yellow"), Healthy),
        (search("Ready", "red"), Progressing),
        (search("ApplyingChanges", "green"), Progressing),
        (search("Invalid", "green"), Failed),
    ]);

    check("VirtualService.networking.istio.io", any(), [
        (Value::Null, NotJudged),
        (seen_at("2", "Reconciled=True"), NotJudged),
        (seen_at("2", "Reconciled=False"), Progressing),
    ]);

    check("SealedSecret.bitnami.com", any(), [
        (seen_at(2, "Synced=True"), Healthy),
        (seen_at(2, "Synced=False"), Progressing),
    ]);
}

#[test]
fn declared_rules_replace_the_built_in_ones() {
    let widgets = target("example.com", "Widget").with_health(Some(&serde_json::json!({
        "healthy": [{"condition": "Serving"}, {"field": "/status/shards/missing", "values": ["0"]}],
        "failed": [
            {"condition": "Serving", "status": "False", "reason": "BadSpec"},
            {"field": "/status/phase", "values": ["Broken", "Lost"]},
        ],
    })));
    let whole = |status| with(status, "shards", json!({"missing": 0}));
    for (status, health, message) in [
        (whole(conditions("Serving=True Ready=False")), Healthy, None),
        (Value::Null, Progressing, Some("it has no condition Serving")),
        (conditions("Serving=True"), Progressing, Some("/status/shards/missing has no value")),
        (whole(conditions("Serving=False/Starting")), Progressing, Some("Starting")),
        (whole(conditions("Serving=False/BadSpec")), Failed, Some("BadSpec")),
        (with(whole(conditions("Serving=True")), "phase", "Lost"), Failed, Some("/status/phase is Lost")),
        (whole(conditions("Serving=True@1")), Progressing, Some(UNOBSERVED)),
        (whole(conditions("Serving=False/BadSpec@1")), Progressing, Some(UNOBSERVED)),
        (with(seen_at("1", ""), "phase", "Lost"), Progressing, Some(UNOBSERVED)),
    ] {
        let observed = observe(&widgets, &json!({}), &status);
        assert_eq!((observed.health, observed.message.as_deref()), (Some(health), message), "{status}");
    }

    let declaring = |health: Value| target("apps", "Deployment").with_health(Some(&health.decode().unwrap()));
    assert!(!declaring(json!("None")).has_health());
    assert_eq!(observe(&declaring(json!({"cel": "true"})), &json!({}), &counts(1, 1, 1)).health, Some(Progressing));
}

#[test]
fn a_status_that_names_no_generation_may_lag() {
    for (status, may_lag) in [
        (Value::Null, true),
        (conditions("Ready=True"), true),
        (conditions("Ready=True@2"), false),
        (seen_at("2", "Ready=True"), false),
    ] {
        assert_eq!(observe(&target("example.com", "Widget"), &json!({}), &status).may_lag, may_lag, "{status}");
    }
    assert!(!observe(&target("", "Service"), &json!({}), &Value::Null).may_lag);
    let available = json!({"conditions": [{"type": "Available", "status": "True"}]});
    assert!(observe(&target("apiregistration.k8s.io", "APIService"), &json!({}), &available).may_lag);
}

#[test]
fn a_copy_that_is_paused_before_it_has_run_proves_nothing_to_a_rollout() {
    for (suspend, has_replicas) in [(true, Some(false)), (false, None)] {
        assert_eq!(
            observe(&target("batch", "Job"), &json!({"suspend": suspend}), &json!({})).has_replicas,
            has_replicas
        );
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn no_other_condition_makes_up_for_one_that_is_unmet_or_outdated(
        bad in prop::sample::select(&["Ready=False", "Available=Unknown", "Programmed=False", "Healthy=True@1"][..]),
        others in prop::collection::vec("(Ready|Synced|Stalled|Reconciling|Paused|Other)=(True|False)(@[12])?", 0..5),
        position in any::<prop::sample::Index>(),
    ) {
        let mut list: Vec<&str> = others.iter().map(String::as_str).collect();
        list.insert(position.index(list.len() + 1), bad);
        let observed = observe(&target("example.com", "Widget"), &json!({}), &conditions(&list.join(" ")));
        prop_assert_ne!(observed.health, Some(Healthy));
    }
}
