//! Joins a member whose agent calls the manager.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use federation_crds::{
    core::{KubeFedCluster, KubeFedClusterSpec, Scope},
    marks::{
        ACCOUNT_ANNOTATION, CLUSTER_ID_ANNOTATION, ENROLMENT_ANNOTATION, JOIN_TOKEN_ANNOTATION,
        MANAGER_ADDRESS_ANNOTATION,
    },
};
use federation_link::joining::{AGENT_AUTHORITIES_KEY, JoinSettings};
use federation_manager::Owned;
use federation_plan::fleet::{credentials::Lifetime, enrolment::Invitation};
use federation_runtime::{
    config::kubeconfig::Kubeconfig,
    pki::{now, random_token},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    preflight::{check_conflicts, check_existing_objects, check_existing_on_host, check_not_deleting, check_version},
    settings::JoinOptions,
};
use crate::{
    client::{Client, NewObject, ObjectRef, PartialObject, wait_for},
    fleet::host::Host,
    operations::{
        deploy::{
            agent::{agent_deployment, deploy_agent, manager_container},
            options::DeployOptions,
        },
        membership::{
            account::{Account, Unmarked},
            agent, namespace,
            registration::{MemberOptions, Membership},
        },
    },
    terminal::output::inert,
};

const TOKEN_LIFETIME: Duration = Duration::from_hours(24);
/// How long to wait for a manager that has only just been started.
const MANAGER_TIMEOUT: Duration = Duration::from_secs(20);
/// The fields of a KubeFedCluster's spec that say how to reach its API server.
const PUSH_FIELDS: [&str; 6] =
    ["apiEndpoint", "caBundle", "disabledTLSValidations", "proxyURL", "secretRef", "tlsServerName"];

/// How the agent is to run.
pub struct PullSettings {
    pub manager_address: String,
    pub proxy_url: Option<String>,
    pub workload: Option<DeployOptions>,
}

/// Joins, and returns a sentence on the state of the agent. Each run has a new token, whose use replaces the agent's
/// key. A push member stays one until its agent has called.
pub async fn join(
    host: &Host,
    kubeconfig: &Kubeconfig,
    options: &MemberOptions,
    settings: &JoinOptions,
    pull: &PullSettings,
) -> Result<&'static str> {
    let membership = Membership::read(host, options).await?;
    let member = membership.connect(kubeconfig).await?;
    check_version(&membership, &member).await?;
    let system_namespace = namespace::read_unless_terminating(&membership, &member).await?;
    check_conflicts(&membership, &member, system_namespace.as_ref().map(PartialObject::uid), settings)?;
    let mut join_settings = join_settings_for(&membership, pull).await?;
    let invitation = invitation_for(&join_settings, settings);
    if pull.proxy_url.is_none() {
        join_settings.proxy_url =
            agent::settings(&member, &host.namespace).await?.and_then(|earlier| earlier.proxy_url);
    }
    let mut objects = agent::objects(host, &join_settings);
    Account::leave_out_forbidden(&member, host.scope, &mut objects).await?;
    check_existing_objects(&membership, &member, &objects, settings).await?;
    let manager = manager_container(&host.client, &host.namespace).await?;

    let system_namespace = namespace::create_if_absent(&membership, &member, system_namespace).await?;
    let limit = pull.workload.as_ref().map(|workload| *workload.timeout);
    let limit = limit.filter(|limit| !limit.is_zero() && !member.report.is_dry_run());
    // Other commands reach the member through the recorded address, so a new one is recorded once it has worked.
    let recorded =
        membership.registered.as_ref().and_then(|cluster| cluster.annotations().get(MANAGER_ADDRESS_ANNOTATION));
    let address = recorded.filter(|_| limit.is_some()).unwrap_or(&pull.manager_address);
    register(&membership, address, system_namespace.as_ref().map(PartialObject::uid), &invitation).await?;
    for NewObject { object, fields } in objects {
        member.apply(&object, membership.marked(fields)).await?;
    }
    if let Some(workload) = &pull.workload {
        deploy_agent(&member, &host.namespace, workload, &manager).await?;
    }
    let has_enrolled = |cluster: &KubeFedCluster| {
        cluster.annotations().get(ENROLMENT_ANNOTATION).is_some_and(|used| used.starts_with(&invitation.token_digest))
    };
    await_agent(&membership, &member, limit, "has not called the manager", has_enrolled).await?;
    if *address != pull.manager_address {
        let fields = json!({"metadata": {"annotations": {MANAGER_ADDRESS_ANNOTATION: pull.manager_address}}});
        host.client.merge_unreported(&host.member_ref(membership.name()), fields).await?;
    }
    leave_push_mode(&membership, Some(&member)).await?;
    await_agent(&membership, &member, limit, "has called, but the member is not ready", is_ready).await?;
    Ok(match (&pull.workload, limit) {
        (None, _) => "Run member-agent with that cluster's kubeconfig before the join token expires.",
        (_, None) => "Its agent has not been waited for.",
        (_, Some(_)) => "Its agent is connected.",
    })
}

/// Registers the member on the host, and returns the manifests for somebody to apply in it.
pub async fn register_and_render(
    host: &Host,
    options: &MemberOptions,
    settings: &JoinOptions,
    pull: &PullSettings,
) -> Result<Vec<Value>> {
    let membership = Membership::read(host, options).await?;
    check_not_deleting(&membership)?;
    check_existing_on_host(&membership, settings).await?;
    let join_settings = join_settings_for(&membership, pull).await?;
    let invitation = invitation_for(&join_settings, settings);
    let marked = agent::objects(host, &join_settings)
        .into_iter()
        .map(|NewObject { object, fields }| object.with(membership.marked(fields)));
    // The Namespace is not marked, because it may be there already, and `unjoin` deletes a namespace that a join made.
    let mut objects: Vec<_> = [host.namespace_ref().with(json!({}))].into_iter().chain(marked).collect();
    // In scope Namespaced the cluster-scoped objects are left out, since a team with one namespace could not apply
    // them.
    objects.retain(|NewObject { object, .. }| host.scope == Scope::Cluster || object.namespace.is_some());
    let mut manifests: Vec<_> =
        objects.into_iter().map(|NewObject { object, fields }| object.manifest(fields)).collect();
    if let Some(workload) = &pull.workload {
        let manager = manager_container(&host.client, &host.namespace).await?;
        manifests.push(agent_deployment(&host.namespace, workload, &manager, &Value::Null)?);
    }
    register(&membership, &pull.manager_address, None, &invitation).await?;
    leave_push_mode(&membership, None).await?;
    Ok(manifests)
}

/// What the agent needs to enrol, with a new join token.
async fn join_settings_for(membership: &Membership<'_>, pull: &PullSettings) -> Result<JoinSettings> {
    Ok(JoinSettings {
        member: membership.name().into(),
        manager_address: pull.manager_address.clone(),
        token: random_token()?,
        authorities: authorities(membership.host).await?,
        proxy_url: pull.proxy_url.clone(),
    })
}

/// What the host stores of the join token: its hash, and when it expires.
fn invitation_for(join_settings: &JoinSettings, settings: &JoinOptions) -> Invitation {
    let lifetime = match settings.token_lifetime {
        Some(Lifetime::Limited(lifetime)) => lifetime,
        _ => TOKEN_LIFETIME,
    };
    Invitation::new(&join_settings.token, now().saturating_add_unsigned(lifetime.as_secs()))
}

/// The CA certificates that an agent must trust. A manager publishes them only while it accepts agents.
async fn authorities(host: &Host) -> Result<String> {
    let bundle = ObjectRef::namespaced::<ConfigMap>(&host.namespace, &Owned::bundle(&host.namespace).name);
    let read =
        async || Ok(host.client.get::<ConfigMap>(&bundle).await?.and_then(|it| it.data?.remove(AGENT_AUTHORITIES_KEY)));
    if let Some(authorities) = read().await? {
        return Ok(authorities);
    }
    host.client.report.note(format!("{}: waiting for a manager that takes agents", host.client.name()));
    wait_for(MANAGER_TIMEOUT, read).await?.with_context(|| {
        format!(
            "no manager in context {:?} takes agents: {bundle} has no key {AGENT_AUTHORITIES_KEY}\nStart the manager \
             with --agent-listen (in the chart, controllermanager.agents.enabled), and run the command again.",
            host.client.name()
        )
    })
}

async fn register(
    membership: &Membership<'_>,
    manager_address: &str,
    cluster_id: Option<&str>,
    invitation: &Invitation,
) -> Result<()> {
    let (host, object) = (&membership.host.client, membership.host.member_ref(membership.name()));
    let mut fields =
        membership.marked(json!({"metadata": {"annotations": {JOIN_TOKEN_ANNOTATION: invitation.to_string(), MANAGER_ADDRESS_ANNOTATION: manager_address}}}));
    if let Some(id) = cluster_id {
        fields["metadata"]["annotations"][CLUSTER_ID_ANNOTATION] = json!(id);
    }
    if membership.registered.is_some() {
        return host.merge(&object, fields).await;
    }
    fields["spec"] = json!(KubeFedClusterSpec::pull());
    host.create(&object, fields).await.map(drop)
}

/// Removes what a push member had. The mode changes first, so that the manager disconnects before its credentials fail.
/// The fields that name the credentials are removed last, so that a rerun finds them.
async fn leave_push_mode(membership: &Membership<'_>, member: Option<&Client>) -> Result<()> {
    if membership.secret_in_use().is_none() {
        return Ok(());
    }
    let (host, object) = (membership.host, membership.host.member_ref(membership.name()));
    host.client.merge_unreported(&object, json!({"spec": KubeFedClusterSpec::pull()})).await?;
    let name = membership.recorded_account().map(String::from).or_else(|| membership.requested_account().ok());
    match (member, &name) {
        (Some(member), Some(name)) => {
            Account { namespace: &host.namespace, name }
                .remove(membership, member, Unmarked::Delete, &mut Vec::new())
                .await?;
        }
        _ => host.client.report.note(format!(
            "warning: {} keeps the ServiceAccount {} of push mode and its roles; delete them there",
            membership.name(),
            name.unwrap_or_default()
        )),
    }
    for secret in membership.host_secrets().await? {
        host.client.delete(&membership.secret_ref(secret.name()), secret.uid()).await?;
    }
    let mut spec = json!(KubeFedClusterSpec::pull());
    PUSH_FIELDS.into_iter().for_each(|field| spec[field] = Value::Null);
    host.client.merge(&object, json!({"metadata": {"annotations": {ACCOUNT_ANNOTATION: null}}, "spec": spec})).await
}

fn is_ready(cluster: &KubeFedCluster) -> bool {
    cluster.status.as_ref().is_some_and(|status| {
        cluster.is_ready() && status.agent.is_some() && status.observed_generation == cluster.metadata.generation
    })
}

/// Waits until the KubeFedCluster `is_done`, or fails with `failure` and the agent's last warning. Without a limit it
/// does not wait.
async fn await_agent(
    membership: &Membership<'_>,
    member: &Client,
    limit: Option<Duration>,
    failure: &str,
    is_done: impl Fn(&KubeFedCluster) -> bool,
) -> Result<()> {
    let (Some(limit), host) = (limit, membership.host) else { return Ok(()) };
    let (object, mut last) = (host.member_ref(membership.name()), None);
    let check = async || {
        last = host.client.get::<KubeFedCluster>(&object).await?;
        Ok(last.as_ref().is_some_and(&is_done).then_some(()))
    };
    if wait_for(limit, check).await?.is_some() {
        return Ok(());
    }
    let conditions = last.filter(|cluster| !cluster.is_ready()).and_then(|cluster| cluster.status);
    let on_host = conditions.into_iter().flat_map(|status| status.conditions).find_map(|condition| condition.message);
    let on_host = on_host.unwrap_or_else(|| "nothing".into());
    let in_log = agent::last_warning(member, &host.namespace).await.unwrap_or_else(|| "nothing".into());
    bail!(
        "after {limit:?}, the agent in context {:?} {failure}\nIts log says: {}\nThe host says: {}\nCheck that \
         --manager-address leads from that cluster's pods to the manager, and run the command again. Until then, an \
         agent that was connected keeps to the address that worked.",
        member.name(),
        inert(&in_log),
        inert(&on_host),
    )
}
