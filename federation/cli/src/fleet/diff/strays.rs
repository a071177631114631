//! What the manager would do to copies that have no federated object.

use std::{collections::BTreeMap, sync::Arc};

use federation_deliver::Effect;
use federation_plan::copy::Desired;
use futures::future::join_all;

use super::outcome::{Change, Unasked};
use crate::fleet::{
    connection::{Ways, channel_spec},
    copies::{self, Stock},
    installation::Installation,
    snapshot::Declared,
};

/// They are never deleted, but those that KubeFed left lose their label.
pub async fn released(
    installation: &Installation,
    declared: &Declared,
    (ways, stock): (&Ways, &Stock),
) -> (Vec<Change>, Vec<Unasked>) {
    let of_member = async |member: &Arc<str>| {
        let mut released = Vec::new();
        let Some(Ok(way)) = ways.get(&**member) else { return Ok(released) };
        for type_ in &installation.types {
            for key in copies::copies(stock, member, type_).iter().filter(|key| declared.object(type_, key).is_none()) {
                let copy = type_.copy_key(key);
                match way.rehearse(channel_spec(installation, type_, false), copy.clone(), Desired::Disown).await {
                    Ok(forecast) if forecast.effect == Effect::Unchanged => {}
                    Ok(_) => released.push(((type_.target.kind.clone(), copy.to_string()), member.clone())),
                    Err(error) => return Err(Unasked { cluster: member.clone(), copies: 1, cause: error.to_string() }),
                }
            }
        }
        Ok(released)
    };
    let (mut alike, mut unasked) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    let members = declared.members.values().filter(|member| !member.paused);
    for outcome in join_all(members.map(|member| of_member(&member.name))).await {
        match outcome {
            Ok(released) => released.into_iter().for_each(|(copy, member)| alike.entry(copy).or_default().push(member)),
            Err(member) => unasked.push(member),
        }
    }
    let change = |((kind, object), clusters)| {
        let message = Some("it has no federated object".into());
        Change { kind, object, clusters, effect: Effect::Orphan, causes: Vec::new(), message, diff: None }
    };
    (alike.into_iter().map(change).collect(), unasked)
}
