//! The system namespace in a member. Its UID is the member's identity.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::registration::{Creator, Membership};
use crate::{
    client::{Client, PartialObject, wait_for},
    terminal::output::inert,
};

const TERMINATION_TIMEOUT: Duration = Duration::from_secs(45);

/// Reads the namespace. One that an `unjoin` has just deleted takes no new objects, so this waits until it is gone.
pub async fn read_unless_terminating(membership: &Membership<'_>, member: &Client) -> Result<Option<PartialObject>> {
    let namespace = membership.host.namespace_ref();
    let is_terminating = |found: &Option<PartialObject>| {
        found.as_ref().is_some_and(|partial| partial.metadata.deletion_timestamp.is_some())
    };
    let found = member.get::<PartialObject>(&namespace).await?;
    if !is_terminating(&found) {
        return Ok(found);
    }
    member.report.note(format!("{}: waiting for the deletion of {namespace} to finish", member.name()));
    let outcome = wait_for(TERMINATION_TIMEOUT, async || {
        let found = member.get::<PartialObject>(&namespace).await?;
        Ok((!is_terminating(&found)).then_some(found))
    });
    outcome.await?.with_context(|| {
        format!(
            "{namespace} in context {:?} is still being deleted after {TERMINATION_TIMEOUT:?}\nCheck its status and that \
             the cluster's kube-controller-manager is running, and run the command again.",
            member.name()
        )
    })
}

/// Creates the namespace, unless it was `found`. A dry run then returns `None`.
pub async fn create_if_absent(
    membership: &Membership<'_>,
    member: &Client,
    found: Option<PartialObject>,
) -> Result<Option<PartialObject>> {
    match found {
        None => member.create(&membership.host.namespace_ref(), membership.marked(json!({}))).await,
        found => Ok(found),
    }
}

/// Deletes the namespace if this join made it and it contains nothing but the objects with the UIDs in `leaving`, and
/// what those own.
pub async fn remove_if_unused(membership: &Membership<'_>, member: &Client, leaving: &[String]) -> Result<()> {
    let namespace = membership.host.namespace_ref();
    let Some(found) =
        member.get::<PartialObject>(&namespace).await?.filter(|partial| partial.metadata.deletion_timestamp.is_none())
    else {
        return Ok(());
    };
    let reason = if found.uid() == membership.host.id {
        "it is the host's".to_owned()
    } else if membership.creator(&found) != Creator::ThisJoin {
        "this join did not create it".to_owned()
    } else {
        match first_occupant(member, &namespace.name, leaving).await {
            Ok(None) => return member.delete(&namespace, found.uid()).await,
            Ok(Some(occupant)) => format!("it holds {occupant}"),
            Err(error) => format!("its contents cannot all be seen: {}", inert(&error.to_string())),
        }
    };
    member.report.note(format!("{}: {namespace} is kept, because {reason}", member.name()));
    Ok(())
}

async fn first_occupant(member: &Client, namespace: &str, leaving: &[String]) -> Result<Option<String>> {
    let served = member.api().namespaced_types().await?;
    ensure!(served.unanswered.is_empty(), "the server of {} does not answer", served.unanswered.join(", "));
    for (resource, kind) in served.types {
        let objects = member.list::<PartialObject>(&resource, Some(namespace)).await?;
        let is_built_in = |object: &PartialObject| {
            matches!(
                (resource.group.as_str(), kind.as_str(), object.name()),
                ("", "ServiceAccount", "default")
                    | ("", "ConfigMap", "kube-root-ca.crt")
                    | ("" | "events.k8s.io", "Event", _)
            )
        };
        let is_leaving = |object: &PartialObject| {
            let owners = object.metadata.owner_references.iter().flatten().map(|owner| owner.uid.as_str());
            owners.chain([object.uid()]).any(|uid| leaving.iter().any(|leaving| leaving == uid))
        };
        if let Some(occupant) = objects.iter().find(|object| !is_built_in(object) && !is_leaving(object)) {
            return Ok(Some(inert(&format!("{} {}", kind, occupant.name()))));
        }
    }
    Ok(None)
}
