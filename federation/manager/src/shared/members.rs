//! A controller's handles to the members, each with a [`TypeSync`] for the controller's type while its member is ready.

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

use super::fleet::{Connectivity, Fleet, RegisteredMember};
use crate::host::{Host, resource_of};

pub(crate) type MemberHandles = BTreeMap<Arc<str>, MemberHandle>;
pub(crate) type FleetSnapshot = BTreeMap<Key, Arc<RegisteredMember>>;
/// The future that drives a [`TypeSync`] until it is closed.
type Work = Abortable<BoxFuture<'static, ()>>;

/// A registered member and, while it is ready, its [`TypeSync`].
pub(crate) struct MemberHandle {
    pub registered: Arc<RegisteredMember>,
    type_sync: Option<(Arc<dyn TypeSync>, AbortHandle)>,
}

impl MemberHandle {
    pub fn type_sync(&self) -> Option<&dyn TypeSync> {
        self.type_sync.as_ref().map(|(type_sync, _)| &**type_sync)
    }
}

/// The spec of a [`TypeSync`] that delivers copies, and does not collect their status.
pub(crate) fn type_sync_spec(host: &Host, target: &ApiResource) -> TypeSyncSpec {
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

/// Tells `changed` of each state of the fleet, or of why it is unknown, and drives the futures that `changed` returns.
pub(crate) async fn follow(mut fleet: Fleet, changed: impl Fn(Result<FleetSnapshot, Option<String>>) -> Vec<Work>) {
    let mut type_syncs = FuturesUnordered::new();
    loop {
        let known = fleet.borrow_and_update().known();
        type_syncs.extend(changed(known).into_iter().map(cooperative));
        loop {
            tokio::select! {
                biased;
                // The fleet comes first: busy members use up the task's turn, and pausing a member must not wait until
                // they rest.
                changed = fleet.changed() => if changed.is_ok() { break } else { return },
                Some(_closed) = type_syncs.next() => {}
            }
        }
    }
}

/// Makes the handles match the members, and returns the futures of each new [`TypeSync`]. A member whose connectivity
/// is the same keeps its own.
pub(crate) fn update_handles(
    handles: &mut MemberHandles,
    members: FleetSnapshot,
    spec: &TypeSyncSpec,
    notify: &Notify,
) -> Vec<Work> {
    let mut before = std::mem::take(handles);
    let mut opened = Vec::new();
    for registered in members.into_values() {
        let name = registered.cluster.name.clone();
        let type_sync = match (before.get_mut(&name), &registered.connectivity) {
            (Some(handle), connectivity) if handle.registered.connectivity == *connectivity => handle.type_sync.take(),
            (_, Connectivity::Up { client, is_host }) => {
                let policy = AdoptionPolicy { host_namespaces: *is_host && spec.target.is_namespace(), ..spec.policy };
                let (type_sync, work) = client.open(Arc::new(TypeSyncSpec { policy, ..spec.clone() }), notify.clone());
                let (work, close) = abortable(work);
                opened.push(work);
                Some((type_sync, close))
            }
            _ => None,
        };
        handles.insert(name, MemberHandle { registered, type_sync });
    }
    before.into_values().filter_map(|handle| handle.type_sync).for_each(|(_, close)| close.abort());
    opened
}
