//! Checks the manager's rights, its leadership and its webhook.

use anyhow::Result;
use federation_crds::{core::ControllerState, rollout::RolloutPolicy};
use federation_manager::{Owned, reading::LOCK_NAME};
use federation_runtime::{ApiError, controller::conditions::some_of};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::{
    admissionregistration::v1::ValidatingWebhookConfiguration, apps::v1::Deployment,
    authorization::v1::SubjectAccessReview,
};
use serde_json::{Value, json};

use super::{etcd, finding::Finding, input::CheckInput};
use crate::{
    client::ObjectRef,
    fleet::leader::Leader,
    operations::deploy::{
        ownership::{Installer, runs_manager},
        rights::needs_of_manager,
    },
};

const REVIEWS_AT_ONCE: usize = 16;

fn logs(namespace: &str) -> String {
    format!("`kubectl -n {namespace} logs deployment/{LOCK_NAME}`")
}

pub(super) async fn rights(CheckInput { host, installation, .. }: &CheckInput<'_>) -> Result<Vec<Finding>> {
    let namespace = &installation.namespace;
    let Some(deployment) = host.get::<Value>(&ObjectRef::namespaced::<Deployment>(namespace, LOCK_NAME)).await? else {
        return Ok(vec![Finding::skipped(format!(
            "there is no Deployment {LOCK_NAME}, so the manager's account is unknown"
        ))]);
    };
    let remedy = match Installer::of(&serde_json::from_value(deployment["metadata"].clone())?, namespace) {
        Installer::Command => "restore its roles with `federation install`",
        Installer::Chart => "restore its roles with `helm upgrade`",
        Installer::Other if runs_manager(&deployment) => "grant it the rights in the chart's base/rights.yaml",
        // KubeFed's Deployment has the same name as ours.
        Installer::Other => {
            return Ok(vec![Finding::skipped(format!(
                "the Deployment {LOCK_NAME} runs another program, such as KubeFed, so the manager's account is unknown"
            ))]);
        }
    };
    let account = deployment["spec"]["template"]["spec"]["serviceAccountName"].as_str().unwrap_or("default");
    let user = &format!("system:serviceaccount:{namespace}:{account}");
    let groups = &[
        "system:serviceaccounts".into(),
        format!("system:serviceaccounts:{namespace}"),
        "system:authenticated".into(),
    ];
    let federated: Vec<_> = installation.types.iter().map(|each| &each.federated).collect();
    let lacks = async |need: Value| {
        let spec = json!({"user": user, "groups": groups, "resourceAttributes": need});
        let is_allowed = host.is_allowed::<SubjectAccessReview>(spec).await?;
        let [verb, resource, part] =
            ["verb", "resource", "subresource"].map(|field| need[field].as_str().unwrap_or_default());
        anyhow::Ok((!is_allowed).then(|| format!("{verb} {}", format!("{resource}/{part}").trim_end_matches('/'))))
    };
    let needs = stream::iter(needs_of_manager(namespace, installation.settings.scope, &federated)?);
    let lacking: Vec<_> = needs.map(lacks).buffered(REVIEWS_AT_ONCE).try_collect().await?;
    let lacking: Vec<_> = lacking.into_iter().flatten().collect();
    let finding = Finding::failure(format!("the account {account} may not {}", some_of(&lacking)), remedy);
    Ok(Vec::from_iter((!lacking.is_empty()).then_some(finding)))
}

pub(super) async fn leader(
    input @ CheckInput { host, installation, status, .. }: &CheckInput<'_>,
) -> Result<Vec<Finding>> {
    let namespace = &installation.namespace;
    match Leader::read(host, namespace).await? {
        Leader::Manager => {}
        Leader::KubeFed => {
            return Ok(vec![Finding::warning(
                "KubeFed leads, so it delivers the objects and writes their statuses, and any manager stands by",
                format!("to go on with the takeover, start a manager, and scale KubeFed's deployment/{LOCK_NAME} to 0"),
            )]);
        }
        Leader::Nobody { silent_for } => {
            let since =
                silent_for.map(|age| format!(", and its Lease was last renewed {age} s ago")).unwrap_or_default();
            let message = format!("no manager leads{since}; nothing is delivered, and every status may be out of date");
            let remedy =
                format!("start one, or read {}. One with --leader-elect=false holds no Lease", logs(namespace));
            return Ok(vec![etcd::check_quota(input).await.unwrap_or_else(|| Finding::failure(message, remedy))]);
        }
    }
    if status.conditions.is_empty() {
        return Ok(vec![Finding::skipped(
            "a manager leads, but the KubeFedConfig has no report, or you may not read it",
        )]);
    }
    // Other checks look at members, types and garbage directly, so these conditions would only repeat them.
    let is_covered =
        |type_: &str| ["Degraded", "ClustersDegraded", "TypesDegraded", "GarbageDegraded"].contains(&type_);
    let findings = status.conditions.iter().filter_map(|condition| {
        let (message, remedy) = (
            format!("{}: {}", condition.reason, condition.message),
            format!("mend that; {} says more", logs(namespace)),
        );
        match (&*condition.type_, condition.status == "True") {
            ("Available", false) => Some(Finding::failure(message, remedy)),
            ("Upgradeable", false) => Some(Finding::warning(message, remedy)),
            (type_, true) if type_.ends_with("Degraded") && !is_covered(type_) => {
                Some(Finding::warning(message, remedy))
            }
            _ => None,
        }
    });
    Ok(findings.collect())
}

/// Checks that the API server reaches the webhook, by a dry run of an invalid object. The webhook's failure policy is
/// `Ignore`, so only a refusal proves that.
pub(super) async fn webhook(CheckInput { host, installation, status, .. }: &CheckInput<'_>) -> Result<Vec<Finding>> {
    let switched_off =
        status.controllers.iter().find(|it| it.name == "webhook" && it.state == ControllerState::NotRunning);
    if let Some(controller) = switched_off {
        return Ok(vec![Finding::skipped(format!(
            "it is off, as {}",
            controller.message.as_deref().unwrap_or("configured")
        ))]);
    }
    let configuration = ObjectRef::from(Owned::webhooks(&installation.namespace));
    let Some(stored) = host.get::<ValidatingWebhookConfiguration>(&configuration).await? else {
        let remedy = format!("a leader with --listen makes it; read {}", logs(&installation.namespace));
        return Ok(vec![Finding::warning(
            format!("there is no {configuration}, so mistakes show only in status"),
            remedy,
        )]);
    };
    let names_our_webhook =
        |refusal: &ApiError| stored.webhooks.iter().flatten().any(|it| refusal.to_string().contains(&it.name));
    let trial = ObjectRef::namespaced::<RolloutPolicy>(&installation.namespace, "doctor-trial");
    let faulty = json!({"spec": {"selector": {"matchLabels": {"not a key": ""}}}});
    match host.send::<Value>(trial.create_request("federation-doctor", faulty).dry_run()).await {
        Err(refusal) if names_our_webhook(&refusal) => Ok(Vec::new()),
        Err(error) => Err(host.error("try it with a dry run", &error)),
        Ok(_) => Ok(vec![Finding::failure(
            "the API server does not reach it: a faulty object passed a dry run",
            "check that a manager is ready, and that the API server may connect to the Service federation-webhook or to --webhook-url; if its firewall admits only some ports, set --secure-port or controller.securePort to one of them",
        )]),
    }
}
