//! Joins a member whose API server the manager calls.

use anyhow::{Result, bail};
use federation_crds::{
    core::KubeFedClusterSpec,
    marks::{ENROLMENT_ANNOTATION, EXPLICIT_ENDPOINT_ANNOTATION, JOIN_TOKEN_ANNOTATION},
};
use federation_deliver::Credentials;
use federation_plan::fleet::credentials::Lifetime;
use federation_runtime::config::kubeconfig::Kubeconfig;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::{
    preflight::{check_conflicts, check_existing_objects, check_version},
    settings::JoinOptions,
};
use crate::{
    client::{Action, NewObject, Operation, PartialObject, PlannedWrite},
    fleet::host::Host,
    operations::membership::{
        account::Account,
        agent, namespace,
        registration::{MemberOptions, Membership},
        token, verify,
    },
};

/// Joins. All checks come before the first write, and the KubeFedCluster is written only after its credentials have
/// been verified.
pub async fn join(host: &Host, kubeconfig: &Kubeconfig, options: &MemberOptions, settings: &JoinOptions) -> Result<()> {
    let membership = Membership::read(host, options).await?;
    let account_name = choose_account(&membership)?;
    let account = Account { namespace: &host.namespace, name: &account_name };
    let member = membership.connect(kubeconfig).await?;
    check_version(&membership, &member).await?;
    let system_namespace = namespace::read_unless_terminating(&membership, &member).await?;
    check_conflicts(&membership, &member, system_namespace.as_ref().map(PartialObject::uid), settings)?;
    let stored = stored_secret(&membership).await?;
    let lifetime = settings.token_lifetime.or(stored.as_ref().and_then(token::recorded_lifetime)).unwrap_or_default();
    let account_objects = account.objects(&member, host.scope, lifetime).await?;
    check_existing_objects(&membership, &member, &account_objects, settings).await?;
    let earlier_secrets = membership.host_secrets().await?;
    let explicit = settings.endpoint.spec(&membership, &member).await?;
    let is_explicit = explicit.is_some();
    let mut spec = explicit.unwrap_or_else(|| verify::spec_from_context(&member, ""));
    // The host's rules may refuse the address, or the user's right to register a member.
    spec.secret_ref.name = choose_secret(&membership, system_namespace.as_ref().map(PartialObject::uid), settings);
    registration(&membership, json!({}), &spec, is_explicit).dry_run(&host.client).await?;

    let system_namespace = namespace::create_if_absent(&membership, &member, system_namespace).await?;
    for NewObject { object, fields } in account_objects {
        member.apply(&object, membership.marked(fields)).await?;
    }

    let cluster_id = system_namespace.as_ref().map(PartialObject::uid);
    let secret = membership.secret_ref(&choose_secret(&membership, cluster_id, settings));
    let record = membership.record(cluster_id, &account_name);
    spec.secret_ref.name.clone_from(&secret.name);
    let kept = token::reusable(&account, &member, stored.as_ref(), lifetime).await?;
    if host.client.report.is_dry_run() {
        let exists = host.client.get::<PartialObject>(&secret).await?.is_some();
        let stays = match lifetime {
            Lifetime::Limited(_) => kept.is_some(),
            Lifetime::Unlimited => stored.as_ref().and_then(token::recorded_lifetime) == Some(lifetime),
        };
        let if_there = if stays { Action::Unchanged } else { Action::Configured };
        host.client.report.record(host.client.name(), &secret, if exists { if_there } else { Action::Created });
    } else if settings.endpoint.is_unchecked() {
        let credentials = match kept {
            Some(kept) => kept,
            None => token::issue(&account, &member, lifetime).await?,
        };
        let credentials = credentials.with_proxy(member.context.own_proxy.as_deref());
        token::warn_if_capped(&member, &credentials);
        host.client.apply(&secret, secret_fields(&credentials, &record)).await?;
    } else {
        let candidates = if is_explicit { vec![spec] } else { verify::candidates(host, &member, spec).await? };
        let verify_with = async |credentials: Credentials| {
            let credentials = credentials.with_proxy(member.context.own_proxy.as_deref());
            let verified =
                verify::first_working(host, &member, cluster_id.unwrap_or_default(), &candidates, &credentials).await;
            verified.map(|spec| (spec, credentials))
        };
        let credentials;
        (spec, credentials) = match kept {
            Some(kept) if let Ok(verified) = verify_with(kept.clone()).await => verified,
            _ => verify_with(token::issue(&account, &member, lifetime).await?).await?,
        };
        token::warn_if_capped(&member, &credentials);
        host.client.apply(&secret, secret_fields(&credentials, &record)).await?;
    }
    registration(&membership, record, &spec, is_explicit).carry_out(&host.client).await?;

    for stale in earlier_secrets.iter().filter(|earlier| earlier.name() != secret.name) {
        host.client.delete(&membership.secret_ref(stale.name()), stale.uid()).await?;
    }
    if lifetime != Lifetime::Unlimited {
        token::revoke_permanent(&membership, &account, &member).await?;
    }
    agent::remove(&membership, &member, &mut Vec::new()).await
}

async fn stored_secret(membership: &Membership<'_>) -> Result<Option<Secret>> {
    let Some(name) = membership.secret_in_use() else { return Ok(None) };
    membership.host.client.get(&membership.secret_ref(name)).await
}

fn secret_fields(credentials: &Credentials, record: &Value) -> Value {
    let mut fields = credentials.secret_fields();
    fields["type"] = json!("Opaque");
    for (name, value) in record["metadata"]["annotations"].as_object().into_iter().flatten() {
        fields["metadata"]["annotations"][name] = value.clone();
    }
    fields
}

/// The name of the member's account. A rerun keeps the recorded one, even from a kubeconfig that has another name for
/// the host.
fn choose_account(membership: &Membership<'_>) -> Result<String> {
    let Some(recorded) = membership.recorded_account() else {
        return Ok(membership.requested_account()?);
    };
    if membership.options.host_cluster_name.is_some() && membership.requested_account()? != recorded {
        let name = membership.name();
        bail!("{name} is joined with the account {recorded:?}\nLeave out --host-cluster-name, or unjoin {name} first.");
    }
    Ok(recorded.to_owned())
}

/// The name of the host's Secret. It is the same for every run of one join, and different for two clusters that race
/// for one name.
fn choose_secret(membership: &Membership<'_>, cluster_id: Option<&str>, settings: &JoinOptions) -> String {
    let in_use = membership.secret_in_use().map(String::from);
    settings.secret_name.clone().or(in_use.filter(|name| !membership.is_shared(name))).unwrap_or_else(|| {
        // A dry run makes no namespace, and so has no id.
        format!("{}-{:.8}", membership.name(), cluster_id.unwrap_or("xxxxxxxx"))
    })
}

/// The write of the KubeFedCluster. `is_explicit` says that its address is not the context's.
fn registration(
    membership: &Membership<'_>,
    mut fields: Value,
    spec: &KubeFedClusterSpec,
    is_explicit: bool,
) -> PlannedWrite {
    let object = membership.host.member_ref(membership.name());
    fields["spec"] = json!(spec);
    if is_explicit || membership.registered.is_some() {
        fields["metadata"]["annotations"][EXPLICIT_ENDPOINT_ANNOTATION] = json!(is_explicit.then_some("true"));
    }
    if membership.registered.is_none() {
        return object.planned(Operation::Create(fields));
    }
    // A null removes a setting that the context no longer has.
    for optional in ["caBundle", "disabledTLSValidations", "mode", "proxyURL", "tlsServerName"] {
        if fields["spec"].get(optional).is_none() {
            fields["spec"][optional] = Value::Null;
        }
    }
    // Without these annotations, the manager accepts no certificate of an earlier agent.
    for mark in [JOIN_TOKEN_ANNOTATION, ENROLMENT_ANNOTATION] {
        fields["metadata"]["annotations"][mark] = Value::Null;
    }
    object.planned(Operation::Merge(fields))
}
