//! What keeps a join from starting. All of it is checked before the first write.

use anyhow::{Result, bail};
use kube::ResourceExt;
use serde_json::Value;

use super::settings::JoinOptions;
use crate::{
    client::{Client, ObjectRef, PartialObject},
    operations::membership::registration::{Maker, Membership, has_endpoint},
};

pub(super) fn refuse_clashes(
    membership: &Membership<'_>,
    member: &Client,
    id: Option<&str>,
    settings: &JoinOptions,
) -> Result<()> {
    let (name, context) = (membership.name(), member.name());
    let twin = membership.others.iter().find(|other| match other.cluster_id() {
        Some(other_id) => id == Some(other_id),
        None => has_endpoint(other, &member.endpoint()),
    });
    if let Some(twin) = twin.map(ResourceExt::name_any) {
        bail!(
            "the cluster of context {context:?} is already joined as {twin:?}\nA cluster can have one name only: keep \
             that one, or unjoin {twin} first."
        );
    }
    if let Some(secret) = settings.secret_name.as_ref().filter(|secret| membership.is_shared(secret)) {
        bail!("the Secret {secret:?} holds another member's token\nChoose another --secret-name.");
    }
    refuse_departing(membership)?;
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

pub(super) fn refuse_departing(membership: &Membership<'_>) -> Result<()> {
    if membership.registered.as_ref().is_some_and(|registered| registered.metadata.deletion_timestamp.is_some()) {
        let name = membership.name();
        bail!("the KubeFedCluster {name:?} is being deleted\nWait until it has gone, and run the command again.");
    }
    Ok(())
}

/// `member` has the objects that the join would make there, if it can be reached.
pub(super) async fn refuse_foreign_objects(
    membership: &Membership<'_>,
    member: Option<(&Client, &[(ObjectRef, Value)])>,
    settings: &JoinOptions,
) -> Result<()> {
    if !settings.error_on_existing {
        return Ok(());
    }
    let host = membership.host;
    let mut objects: Vec<(&Client, ObjectRef)> = vec![(&host.cluster, host.member_ref(membership.name()))];
    objects.extend(settings.secret_name.iter().map(|name| (&host.cluster, membership.secret_ref(name))));
    if let Some((member, made)) = member {
        objects.extend(made.iter().map(|(object, _)| (member, object.clone())));
    }
    for (cluster, object) in objects {
        let maker = match cluster.get::<PartialObject>(&object).await?.map(|found| membership.maker(&found)) {
            None | Some(Maker::ThisJoin) => continue,
            Some(Maker::AnotherJoin) => "belongs to another join (another --host-cluster-name would avoid it)",
            Some(Maker::Unknown) => "was not made by this join",
        };
        bail!(
            "{object} already exists in context {:?}, and {maker}\nTo take it over, pass --error-on-existing=false.",
            cluster.name()
        );
    }
    Ok(())
}
