//! The checks that a join makes before its first write.

use anyhow::{Result, bail};
use kube::ResourceExt;

use super::settings::JoinOptions;
use crate::{
    client::{Client, NewObject, ObjectRef, PartialObject},
    operations::membership::registration::{Creator, Membership, has_endpoint},
};

/// Fails if a new member's Kubernetes is too old. One that has joined already may still need new credentials.
pub(super) async fn check_version(membership: &Membership<'_>, member: &Client) -> Result<()> {
    match membership.registered {
        None => member.require_supported_version("member").await,
        Some(_) => Ok(()),
    }
}

/// Fails if the cluster is joined under another name, the name is another cluster's, or the Secret is another member's.
pub(super) fn check_conflicts(
    membership: &Membership<'_>,
    member: &Client,
    id: Option<&str>,
    settings: &JoinOptions,
) -> Result<()> {
    let (name, context) = (membership.name(), member.name());
    let duplicate = membership.others.iter().find(|other| match other.cluster_id() {
        Some(other_id) => id == Some(other_id),
        None => has_endpoint(other, &member.endpoint()),
    });
    if let Some(duplicate) = duplicate.map(ResourceExt::name_any) {
        bail!(
            "the cluster of context {context:?} is already joined as {duplicate:?}\nA cluster can have one name only: keep \
             that one, or unjoin {duplicate} first."
        );
    }
    if let Some(secret) = settings.secret_name.as_ref().filter(|secret| membership.is_shared(secret)) {
        bail!("the Secret {secret:?} holds another member's token\nChoose another --secret-name.");
    }
    check_not_deleting(membership)?;
    let Some(registered) = &membership.registered else { return Ok(()) };
    if let Some(holder) = registered.cluster_id().filter(|holder| id != Some(holder)) {
        let place = if registered.spec.is_pull() {
            "in pull mode".into()
        } else {
            format!("at {}", registered.spec.api_endpoint)
        };
        bail!(
            "the name {name:?} is taken by another cluster, {place} with the id {holder}\nChoose another name for \
             context {context:?}. If that cluster is gone or rebuilt, run `federation unjoin {name} --force` first."
        );
    }
    Ok(())
}

pub(super) fn check_not_deleting(membership: &Membership<'_>) -> Result<()> {
    if membership.registered.as_ref().is_some_and(|registered| registered.metadata.deletion_timestamp.is_some()) {
        let name = membership.name();
        bail!("the KubeFedCluster {name:?} is being deleted\nWait until it has gone, and run the command again.");
    }
    Ok(())
}

/// Refuses to take over an object that this join did not create: on the host, or among `objects` in the member.
pub(super) async fn check_existing_objects(
    membership: &Membership<'_>,
    member: &Client,
    objects: &[NewObject],
    settings: &JoinOptions,
) -> Result<()> {
    check_existing_on_host(membership, settings).await?;
    check_creators(membership, member, objects.iter().map(|new| new.object.clone()), settings).await
}

/// Like [`check_existing_objects`], for a member that is not contacted.
pub(super) async fn check_existing_on_host(membership: &Membership<'_>, settings: &JoinOptions) -> Result<()> {
    let secret = settings.secret_name.iter().map(|name| membership.secret_ref(name));
    let objects = [membership.host.member_ref(membership.name())].into_iter().chain(secret);
    check_creators(membership, &membership.host.client, objects, settings).await
}

async fn check_creators(
    membership: &Membership<'_>,
    cluster: &Client,
    objects: impl Iterator<Item = ObjectRef>,
    settings: &JoinOptions,
) -> Result<()> {
    if !settings.error_on_existing {
        return Ok(());
    }
    for object in objects {
        let creator = match cluster.get::<PartialObject>(&object).await?.map(|found| membership.creator(&found)) {
            None | Some(Creator::ThisJoin) => continue,
            Some(Creator::AnotherJoin) => "belongs to another join (another --host-cluster-name would avoid it)",
            Some(Creator::Unknown) => "was not made by this join",
        };
        bail!(
            "{object} already exists in context {:?}, and {creator}\nTo take it over, pass --error-on-existing=false.",
            cluster.name()
        );
    }
    Ok(())
}
