//! What the manager would do to strays, which are copies that have no federated object.

use std::{collections::BTreeMap, sync::Arc};

use federation_deliver::Effect;
use federation_plan::copy::Desired;
use futures::future::join_all;

use super::outcome::{Change, UnreachableMember};
use crate::fleet::{
    connection::{MemberConnections, sync_spec},
    copies::FleetCopies,
    installation::Installation,
    snapshot::Snapshot,
};

/// The strays that would be orphaned, and the members that failed to say.
#[derive(Default)]
pub struct Strays {
    pub changes: Vec<Change>,
    pub unreachable: Vec<UnreachableMember>,
}

/// Dry-runs each stray. A stray is never deleted, but one that KubeFed left loses its label.
pub async fn dry_run(
    installation: &Installation,
    snapshot: &Snapshot,
    connections: &MemberConnections,
    copies: &FleetCopies,
) -> Strays {
    let of_member = async |member: &Arc<str>| {
        let mut orphaned = Vec::new();
        let Some(Ok(connection)) = connections.get(&**member) else { return Ok(orphaned) };
        for type_ in &installation.types {
            for key in copies.keys(member, type_).iter().filter(|key| snapshot.object(type_, key).is_none()) {
                let copy = type_.copy_key(key);
                match connection.dry_run(sync_spec(installation, type_), copy.clone(), Desired::Disown).await {
                    Ok(result) if result.effect == Effect::Unchanged => {}
                    Ok(_) => orphaned.push(((type_.target.kind.clone(), copy.to_string()), member.clone())),
                    Err(error) => {
                        return Err(UnreachableMember { cluster: member.clone(), copies: 1, cause: error.to_string() });
                    }
                }
            }
        }
        Ok(orphaned)
    };
    let (mut members_by_copy, mut strays) = (BTreeMap::<_, Vec<_>>::new(), Strays::default());
    let members = snapshot.members.values().filter(|member| !member.paused);
    for outcome in join_all(members.map(|member| of_member(&member.name))).await {
        match outcome {
            Ok(orphaned) => {
                for (copy, member) in orphaned {
                    members_by_copy.entry(copy).or_default().push(member);
                }
            }
            Err(member) => strays.unreachable.push(member),
        }
    }
    for ((kind, object), clusters) in members_by_copy {
        let (effect, message) = (Effect::Orphan, Some("it has no federated object".into()));
        strays.changes.push(Change { kind, object, clusters, effect, causes: Vec::new(), message, diff: None });
    }
    strays
}
