//! Federates the objects in files, without asking any cluster.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use federation_crds::{
    core::{ApiResource, FederatedTypeConfigSpec, Scope},
    federated::{FederatedType, default_types},
};
use serde_json::Value;

use super::{Draft, is_ours, name_of};
use crate::{
    input::Document,
    output::{self, inert},
};

/// The built-in kinds that live in no namespace, by API group.
const CLUSTER_SCOPED: &[(&str, &[&str])] = &[
    ("", &["Namespace", "Node", "PersistentVolume"]),
    (
        "admissionregistration.k8s.io",
        &[
            "MutatingAdmissionPolicy",
            "MutatingAdmissionPolicyBinding",
            "MutatingWebhookConfiguration",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
            "ValidatingWebhookConfiguration",
        ],
    ),
    ("apiextensions.k8s.io", &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", &["APIService"]),
    ("certificates.k8s.io", &["CertificateSigningRequest", "ClusterTrustBundle"]),
    ("flowcontrol.apiserver.k8s.io", &["FlowSchema", "PriorityLevelConfiguration"]),
    ("networking.k8s.io", &["IPAddress", "IngressClass", "ServiceCIDR"]),
    ("node.k8s.io", &["RuntimeClass"]),
    ("policy", &["PodSecurityPolicy"]),
    ("rbac.authorization.k8s.io", &["ClusterRole", "ClusterRoleBinding"]),
    ("resource.k8s.io", &["DeviceClass", "DeviceTaintRule", "ResourceSlice"]),
    ("scheduling.k8s.io", &["PriorityClass"]),
    ("storage.k8s.io", &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"]),
];

pub struct Conversion<'a> {
    /// For objects that name none.
    pub namespace: Option<&'a str>,
    /// The federated group of custom kinds.
    pub custom_group: Option<&'a str>,
    pub placement: &'a Value,
}

impl Conversion<'_> {
    pub fn run(&self, documents: Vec<Document>) -> Result<Vec<Value>> {
        let defaults: Vec<_> = default_types().into_iter().map(|default| default.config.spec.target_type).collect();
        let definitions = documents.iter().filter(|document| document.value["kind"] == "CustomResourceDefinition");
        let definitions: Vec<_> = definitions.map(|document| &document.value["spec"]).collect();
        let targets: Vec<_> = documents.iter().map(|document| target_of(&document.value, &definitions)).collect();

        let (mut manifests, mut to_enable) = (Vec::new(), BTreeSet::new());
        for (Document { mut value, origin }, target) in documents.into_iter().zip(targets) {
            let subject = inert(&format!("{} {}", target.kind, name_of(&value)));
            if is_helm_test(&value) {
                output::note(format_args!("Skipped {subject}, which is a Helm test"));
                continue;
            }
            let names_none = value["metadata"]["namespace"].as_str().is_none_or(str::is_empty);
            if let Some(namespace) = self.namespace.filter(|_| names_none) {
                value["metadata"]["namespace"] = namespace.into();
            }
            if is_ours(&target) {
                manifests.push(value);
                continue;
            }
            for loss in losses(&value, &target) {
                output::note(format_args!("warning: {origin}: {subject} {loss}"));
            }
            if !defaults.iter().any(|default| (&default.group, &default.kind) == (&target.group, &target.kind)) {
                to_enable.insert(format!("{}.{}", target.kind, target.group).trim_end_matches('.').to_lowercase());
            }
            let draft = self.types_for(target, &defaults).and_then(|types| Draft::new(value, &types, self.placement));
            manifests.push(draft.with_context(|| origin.to_string())?.manifest());
        }
        if !to_enable.is_empty() {
            let names = inert(&Vec::from_iter(to_enable).join(" "));
            output::note(format_args!("Beyond the default types, this needs: federation enable {names}"));
        }
        Ok(manifests)
    }

    fn types_for(&self, target: ApiResource, defaults: &[ApiResource]) -> Result<FederatedTypeConfigSpec> {
        let is_custom = target.group.contains('.') && !target.group.ends_with(".k8s.io");
        let has_namesake = defaults.iter().any(|default| default.kind == target.kind);
        let mut types = FederatedType::for_target(target).config.spec;
        match self.custom_group {
            Some(group) if is_custom => types.federated_type.group = group.to_owned(),
            None if is_custom && has_namesake => bail!(
                "{} stands for Kubernetes's own kind, not for that of {}\nName the group that this type was enabled \
                 in with --federated-group.",
                types.federated_type.kind,
                inert(&types.target_type.group)
            ),
            _ => {}
        }
        Ok(types)
    }
}

/// An unknown kind counts as namespaced. That does no harm: a server drops a namespace that a kind does not take.
fn target_of(object: &Value, definitions: &[&Value]) -> ApiResource {
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let spans_cluster = CLUSTER_SCOPED.iter().any(|known| known.0 == group && known.1.contains(&kind))
        || definitions
            .iter()
            .any(|spec| spec["group"] == group && spec["names"]["kind"] == kind && spec["scope"] == "Cluster");
    ApiResource::new(group, version, kind, if spans_cluster { Scope::Cluster } else { Scope::Namespaced })
}

fn helm_hooks(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"]["helm.sh/hook"].as_str()
}

fn is_helm_test(object: &Value) -> bool {
    let is_test = |hook: &str| matches!(hook.trim(), "test" | "test-success" | "test-failure");
    helm_hooks(object).is_some_and(|hooks| hooks.split(',').all(is_test))
}

/// What the author asked for, and the federated object will not do.
fn losses(object: &Value, target: &ApiResource) -> Vec<String> {
    let hook = helm_hooks(object).map(inert);
    let mut losses =
        Vec::from_iter(hook.map(|hook| format!("is a Helm hook ({hook}): it will be created at once, and kept")));
    if target.group.is_empty() && target.kind == "Service" && object["metadata"]["uid"].is_null() {
        let spec = &object["spec"];
        let has_address = spec["clusterIP"].as_str().is_some_and(|address| !["", "None"].contains(&address));
        let mut ports = spec["ports"].as_array().into_iter().flatten();
        if has_address || ports.any(|port| port["nodePort"].as_u64().is_some_and(|number| number > 0)) {
            losses.push(
                "loses its clusterIP and nodePorts: to fix them in every member, add them to the template".into(),
            );
        }
    }
    losses
}
