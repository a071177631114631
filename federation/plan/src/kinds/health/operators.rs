//! The health of well-known operators' kinds, where the conventions alone would misjudge them.
//!
//! The controller of each kind here always reports, so a copy without a status is not there yet. For an unknown kind,
//! the same silence may last for ever.

use super::{
    assessment::{Assessment, Health},
    conventions,
    input::{Condition, HealthInput, Rule},
};

#[rustfmt::skip]
const KINDS: &[(&str, &[&str], Rule)] = &[
    ("argoproj.io", &["Application"], argo_application),
    ("argoproj.io", &["ApplicationSet"], |it| reported(it, Some("ResourcesUpToDate"))),
    ("argoproj.io", &["Rollout"], argo_rollout),
    ("bitnami.com", &["SealedSecret"], |it| reported(it, Some("Synced"))),
    ("cert-manager.io", &["Certificate", "ClusterIssuer", "Issuer"], conventional),
    ("elasticsearch.k8s.elastic.co", &["Elasticsearch"], elasticsearch),
    ("external-secrets.io", &["ClusterSecretStore", "ExternalSecret", "SecretStore"], conventional),
    ("gateway.networking.k8s.io", &["Gateway"], conventional),
    ("gateway.networking.k8s.io", &["GatewayClass", "GRPCRoute", "HTTPRoute", "TCPRoute", "TLSRoute", "UDPRoute"],
        |it| reported(it, Some("Accepted"))),
    ("helm.toolkit.fluxcd.io", &["HelmRelease"], conventional),
    ("kafka.strimzi.io", &["Kafka", "KafkaConnect", "KafkaTopic", "KafkaUser"], conventional),
    ("keda.sh", &["ScaledJob", "ScaledObject"], conventional),
    ("kustomize.toolkit.fluxcd.io", &["Kustomization"], conventional),
    ("monitoring.coreos.com", &["Alertmanager", "Prometheus"], conventional),
    ("pkg.crossplane.io", &["Configuration", "Function", "Provider"], conventional),
    ("postgresql.cnpg.io", &["Cluster"], conventional),
    ("serving.knative.dev", &["Service"], conventional),
    ("source.toolkit.fluxcd.io", &["Bucket", "GitRepository", "HelmChart", "OCIRepository"], conventional),
    ("source.toolkit.fluxcd.io", &["HelmRepository"], helm_repository),
];

const SILENT: &str = "the member's controller has not reported on it";

pub(super) fn rule(group: &str, kind: &str) -> Option<Rule> {
    KINDS.iter().find(|(known, kinds, _)| *known == group && kinds.contains(&kind)).map(|(.., rule)| *rule)
}

fn conventional(it: &HealthInput<'_>) -> Assessment {
    reported(it, None)
}

fn reported(it: &HealthInput<'_>, summary: Option<&str>) -> Assessment {
    conventions::read(it, summary).unwrap_or_else(|| Assessment::progressing(SILENT))
}

/// A HelmRepository goes by its conditions, unless it is of the type `oci`, which Flux does not reconcile.
fn helm_repository(it: &HealthInput<'_>) -> Assessment {
    if it.spec.type_ == "oci" {
        Assessment::not_judged("Flux does not check an OCI repository")
    } else {
        conventional(it)
    }
}

/// An Argo Rollout goes by its phase, since `Available` stays true through an aborted update. A pause at a step is an
/// unfinished update.
fn argo_rollout(it: &HealthInput<'_>) -> Assessment {
    let words = |phase| it.status["message"].as_str().map_or_else(|| format!("its phase is {phase}"), Into::into);
    it.unobserved().unwrap_or_else(|| match it.status["phase"].as_str() {
        Some("Healthy") => Assessment::HEALTHY,
        Some(phase @ "Degraded") => Assessment::failed(words(phase)),
        Some(phase) => Assessment::progressing(words(phase)),
        None => conventional(it),
    })
}

/// An Argo CD Application goes by its health and sync status. Its conditions have no status: each is there only while
/// it is true.
fn argo_application(it: &HealthInput<'_>) -> Assessment {
    if let Some(error) = Condition::all_in(it.status).find(|condition| condition.type_().ends_with("Error")) {
        return error.means(Health::Progressing);
    }
    match (it.status["health"]["status"].as_str(), it.status["sync"]["status"].as_str()) {
        (Some("Healthy"), Some("Synced")) => Assessment::HEALTHY,
        (Some("Suspended"), Some("Synced")) => Assessment::not_judged("Argo CD reports it as suspended"),
        (Some(_), Some("OutOfSync")) if it.spec.sync_policy["automated"].is_null() => {
            Assessment::not_judged("it waits for a person to sync it")
        }
        (Some(health), Some(sync)) => Assessment::progressing(format!("Argo CD reports it as {health} and {sync}")),
        _ => Assessment::progressing(SILENT),
    }
}

/// An Elasticsearch cluster goes by its phase and colour. Yellow counts as healthy: every shard is served, and a
/// cluster of one node has nowhere to put replicas.
fn elasticsearch(it: &HealthInput<'_>) -> Assessment {
    it.unobserved().unwrap_or_else(|| match (it.status["phase"].as_str(), it.status["health"].as_str()) {
        (Some("Ready"), Some("green" | "yellow")) => Assessment::HEALTHY,
        (Some("Invalid"), _) => Assessment::failed("the operator finds its spec invalid"),
        (Some(phase), health) => {
            Assessment::progressing(format!("its phase is {phase}, and its health {}", health.unwrap_or("unknown")))
        }
        (None, _) => Assessment::progressing(SILENT),
    })
}
