//! Checks the CRDs and the type configs.

use anyhow::Result;
use federation_crds::{core::FederatedTypeConfig, federated::FederatedType, fixed_definitions};
use federation_manager::reading::repair;
use federation_runtime::controller::conditions::some_of;
use futures::future::try_join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{finding::Finding, input::CheckInput};
use crate::{
    client::{discovery::Discovery, if_allowed},
    fleet::{
        conditions,
        types::configs::{self, crd_ref, is_in_use},
    },
};

const INSTALL: &str =
    "run this release's `federation install --no-workload`, or `federation enable` for a type of your own";

pub(super) async fn crds(CheckInput { host, installation, .. }: &CheckInput<'_>) -> Result<Vec<Finding>> {
    let of_types = installation.types.iter().map(|each| {
        let mut federated = FederatedType::for_target(each.target.clone());
        federated.config.spec.federated_type = each.federated.clone();
        federated.definition()
    });
    let discovery = Discovery::read(host).await?;
    let is_served = |ours: &CustomResourceDefinition| {
        discovery.preferred().any(|it| it.resource.qualified_name() == ours.name_any())
    };
    let (served, missing): (Vec<_>, Vec<_>) = fixed_definitions().chain(of_types).partition(is_served);
    let read = async |ours: &CustomResourceDefinition| if_allowed(host.get::<Value>(&crd_ref(&ours.name_any())).await);
    let stored = try_join_all(served.iter().map(read)).await?;
    let mut findings = Vec::new();
    if !missing.is_empty() {
        findings.push(Finding::failure(
            format!("not served: {}", some_of(missing.iter().map(ResourceExt::name_any))),
            INSTALL,
        ));
    }
    if stored.contains(&None) {
        findings.push(Finding::skipped("you may not read the CRDs, so their fields are not checked"));
    }
    let is_outdated = |(ours, stored): (&CustomResourceDefinition, Option<Option<Value>>)| {
        repair(&mut stored.flatten()?, &json!(ours)).then(|| ours.name_any())
    };
    let outdated: Vec<_> = served.iter().zip(stored).filter_map(is_outdated).collect();
    if !outdated.is_empty() {
        findings.push(Finding::failure(format!("these lack fields of this release: {}", some_of(&outdated)), INSTALL));
    }
    Ok(findings)
}

pub(super) async fn type_configs(CheckInput { host, installation, .. }: &CheckInput<'_>) -> Result<Vec<Finding>> {
    let mut unreported = Vec::new();
    let failure_of = |config: &FederatedTypeConfig| {
        let Some(ready) = config.status.as_ref().and_then(|status| conditions::find(&status.conditions, "Ready"))
        else {
            unreported.push(config.name_any());
            return None;
        };
        let ready = Some(ready).filter(|it| it.status == "False")?;
        let remedy = format!("mend that, or stop federating it with `federation disable {}`", config.name_any());
        Some(Finding::failure(format!("{}: {}", config.name_any(), ready.message), remedy))
    };
    let is_used = |config: &&FederatedTypeConfig| is_in_use(&config.spec, installation.settings.scope);
    let configs = configs::configs(host, Some(&installation.namespace)).await?;
    let mut findings: Vec<_> = configs.iter().filter(is_used).filter_map(failure_of).collect();
    if !unreported.is_empty() {
        findings.push(Finding::skipped(format!("no manager has reported on {}", some_of(&unreported))));
    }
    Ok(findings)
}
