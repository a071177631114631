//! One type's channels: one to each ready member.

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::core::ApiResource;
use federation_deliver::{Notify, TypeSync, TypeSyncSpec};
use federation_plan::{copy::AdoptionPolicy, kinds::Target};
use federation_runtime::{Key, cooperative};
use futures::{
    StreamExt,
    future::{AbortHandle, Abortable, BoxFuture, abortable},
    stream::FuturesUnordered,
};

use super::fleet::{Fleet, Link, Registered};
use crate::host::{Host, resource_of};

pub(crate) type Seats = BTreeMap<Arc<str>, Seat>;
pub(crate) type Members = BTreeMap<Key, Arc<Registered>>;
/// What drives a channel until it is closed.
type Work = Abortable<BoxFuture<'static, ()>>;

/// A registered member and, while it is ready, the channel to it.
pub(crate) struct Seat {
    pub registered: Arc<Registered>,
    channel: Option<(Arc<dyn TypeSync>, AbortHandle)>,
}

impl Seat {
    pub fn channel(&self) -> Option<&dyn TypeSync> {
        self.channel.as_ref().map(|(channel, _)| &**channel)
    }
}

/// A channel that delivers and collects no status.
pub(crate) fn channel_spec(host: &Host, target: &ApiResource) -> TypeSyncSpec {
    TypeSyncSpec {
        target: Target::new(&target.group, &target.version, &target.kind),
        resource: resource_of(target),
        namespace: host.confined_to().map(Into::into),
        federation_id: host.federation_id.clone(),
        policy: AdoptionPolicy {
            adopt: host.config.sync_controller.adopts_resources(),
            overwrite: host.config.sync_controller.overwrites_resources(),
            host_namespaces: false,
            marked_only: false,
        },
        collects_status: false,
        observes_only: false,
    }
}

/// Tells `changed` of each state of the fleet, or of why it is unknown, and drives the channels that it opens.
pub(crate) async fn follow(mut fleet: Fleet, changed: impl Fn(Result<Members, Option<String>>) -> Vec<Work>) {
    let mut channels = FuturesUnordered::new();
    loop {
        let known = fleet.borrow_and_update().known();
        channels.extend(changed(known).into_iter().map(cooperative));
        loop {
            tokio::select! {
                biased;
                // First, because busy channels use up the task's turn, and a pause must not wait for their rest.
                changed = fleet.changed() => if changed.is_ok() { break } else { return },
                Some(_closed) = channels.next() => {}
            }
        }
    }
}

/// Opens and closes channels to match the members, and keeps those whose link is the same.
pub(crate) fn reseat(seats: &mut Seats, members: Members, spec: &TypeSyncSpec, notify: &Notify) -> Vec<Work> {
    let mut before = std::mem::take(seats);
    let mut opened = Vec::new();
    for registered in members.into_values() {
        let name = registered.member.name.clone();
        let channel = match (before.get_mut(&name), &registered.link) {
            (Some(seat), link) if seat.registered.link == *link => seat.channel.take(),
            (_, Link::Up { member, is_host }) => {
                let policy = AdoptionPolicy { host_namespaces: *is_host && spec.target.is_namespace(), ..spec.policy };
                let (channel, work) = member.open(Arc::new(TypeSyncSpec { policy, ..spec.clone() }), notify.clone());
                let (work, close) = abortable(work);
                opened.push(work);
                Some((channel, close))
            }
            _ => None,
        };
        seats.insert(name, Seat { registered, channel });
    }
    before.into_values().filter_map(|seat| seat.channel).for_each(|(_, close)| close.abort());
    opened
}
