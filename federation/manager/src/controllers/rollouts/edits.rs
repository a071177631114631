//! Collects edits: waits until they are all there, and makes one revision of them.

use std::{collections::BTreeSet, time::Duration};

use federation_crds::{
    marks::SYNC_FINALIZER,
    rollout::{RolloutPolicyStatus as Status, SelectedType},
};
use federation_plan::{
    ReadyCondition, Selector,
    rollout::{Selected, account_for, fingerprint, oldest, record},
};
use federation_runtime::{
    ApiError, Meta, Resource,
    controller::watch::{Query, list},
    simulation,
};
use futures::future::try_join_all;
use tokio::time::Instant;

use super::{
    Controller,
    state::{LoadedRevision, PolicyState},
};
use crate::{
    host::{ignore_missing, now},
    shared::rollouts::{IndexEntry, LARGEST_REVISION, PackedRevision, PlannedObject},
};

/// Edits with less than this between them make one revision.
pub(super) const QUIET: Duration = Duration::from_secs(2);
/// The wait after a change that makes no revision, so that a burst of them is checked against the host once.
const BRIEF_QUIET: Duration = Duration::from_millis(100);
/// Edits that never cease make a revision this often.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const RECHECK: Duration = Duration::from_secs(1);

pub(super) enum Collection {
    /// Status accounts for every object as it is declared.
    Complete,
    /// Edits are still being collected. `ready` is the condition that says so, unless the wait is too brief to mention.
    Waiting { ready: Option<ReadyCondition>, pause: Duration },
}

/// What a policy selects, according to the rollout index.
pub(super) struct Selection<'a> {
    pub selector: &'a Selector,
    /// The selector as JSON.
    pub selected_by: String,
    pub entries: &'a [IndexEntry],
    /// The objects of those entries that no older policy selects.
    pub objects: &'a [&'a Selected],
}

/// What the host has of one type under a policy's selector.
struct Listed {
    living: SelectedType,
    /// The UIDs of the objects that are being deleted, and that still wait for their sync controller.
    terminating: Vec<String>,
}

impl Controller {
    /// Whether the index has every deleted object that the policy selects. No list of federated objects shows those, so
    /// the tombstones tell.
    fn has_indexed_tombstones(
        &self,
        policy: &Meta,
        selector: &Selector,
        types: &[Resource],
        entries: &[IndexEntry],
    ) -> bool {
        let Some(mut expected) = self.rollouts.tombstones_in(policy.namespace.as_deref()) else { return false };
        expected.retain(|it| {
            selector.matches(&it.object.labels) && types.iter().any(|type_| type_.qualified_name() == it.data.resource)
        });
        let indexed: BTreeSet<_> = entries.iter().map(|entry| &entry.planned.object.uid).collect();
        expected.iter().all(|it| indexed.contains(&it.object.uid))
    }

    pub(super) async fn collect_edits(
        &self,
        policy: &Meta,
        Selection { selector, selected_by, entries, objects }: Selection<'_>,
        status: &mut Status,
        policy_state: &mut PolicyState,
    ) -> Collection {
        let Some(types) = self.rollouts.types.lock().clone() else {
            return Collection::Waiting { ready: None, pause: RECHECK };
        };
        if !self.has_indexed_tombstones(policy, selector, &types, entries) {
            return Collection::Waiting { ready: None, pause: RECHECK };
        }
        let in_index: Vec<_> =
            types.iter().map(|resource| in_index(resource, entries, |planned| planned.generation)).collect();
        let revisions = policy_state.revisions(status);
        let changes = revisions.changes(objects);
        // An edit that an older policy releases makes no revision here, so no list has to confirm it.
        let extent = extent(policy, &types, entries);
        let is_accounted_for = (in_index == status.selected || policy_state.confirmed_extent.as_ref() == Some(&extent))
            && status.selected_by.as_ref() == Some(&selected_by);
        if changes.is_some() || !is_accounted_for || revisions.has_new_absences(objects) {
            let collecting = changes
                .as_ref()
                .map(|names| ReadyCondition::waiting("Collecting", format!("collecting edits of {names}")));
            let latest = *policy_state.behind_since.get_or_insert_with(Instant::now) + LONGEST_WAIT;
            let edited = self.rollouts.index.lock().edited.get(&policy.key()).copied();
            let rest = if changes.is_some() { QUIET } else { BRIEF_QUIET };
            let pause = edited.map_or(Duration::ZERO, |edited| latest.min(edited + rest) - Instant::now());
            if !pause.is_zero() {
                return Collection::Waiting { ready: collecting, pause };
            }
            // The index is filled from several watches, any of which may lag. Half an edit must not become a revision.
            let listed = try_join_all(types.iter().map(|resource| self.listed(resource, policy, selector))).await;
            let obstacle = listed.map_or_else(
                |error| Some(format!("cannot list the selected objects: {error}")),
                |listed| {
                    let indexed: BTreeSet<_> = entries.iter().map(|entry| &entry.planned.object.uid).collect();
                    let (_, lagging) = listed.iter().zip(&in_index).find(|(listed, in_index)| {
                        listed.living != **in_index || listed.terminating.iter().any(|uid| !indexed.contains(uid))
                    })?;
                    Some(format!("waiting for the controller of {}; see its FederatedTypeConfig", lagging.resource))
                },
            );
            if let Some(message) = obstacle {
                let stuck = (latest < Instant::now()).then(|| ReadyCondition::waiting("Collecting", message));
                return Collection::Waiting { ready: stuck.or(collecting), pause: RECHECK };
            }
        }
        let collection = self.create_revision(policy, objects, status, policy_state).await;
        if matches!(collection, Collection::Complete) {
            (status.selected, status.selected_by, policy_state.behind_since) = (in_index, Some(selected_by), None);
            policy_state.confirmed_extent = Some(extent);
        }
        collection
    }

    /// Makes a revision of `objects` if they call for one. They must be all that the policy has.
    pub(super) async fn create_revision(
        &self,
        policy: &Meta,
        objects: &[&Selected],
        status: &mut Status,
        policy_state: &mut PolicyState,
    ) -> Collection {
        let revisions = policy_state.revisions(status);
        let reverted = || revisions.is_reverted(objects, status.stable_revision).then(|| "objects were removed".into());
        let Some(changes) = revisions.changes(objects).or_else(reverted) else {
            account_for(status, &revisions, objects);
            return Collection::Complete;
        };
        let stalled = |reason, message| Collection::Waiting {
            ready: Some(ReadyCondition::stalled(reason, message)),
            pause: LONGEST_WAIT,
        };
        let revision = revisions.next(objects, oldest(status));
        let Some(mut packed) = PackedRevision::of(status.latest_revision + 1, &revision) else {
            let limit = LARGEST_REVISION >> 20;
            let message =
                format!("the objects make a revision of over {limit} MiB; divide them among several policies");
            return stalled("LimitExceeded", message);
        };
        if let Err(error) = self.store(policy, &packed).await {
            let message = format!("cannot store a Secret in the system namespace: {}", error.without_values());
            return match error.code() {
                Some(400 | 403 | 422) => stalled("RevisionRefused", message),
                _ => {
                    Collection::Waiting { ready: Some(ReadyCondition::waiting("Collecting", message)), pause: RECHECK }
                }
            };
        }
        (packed.record.changes, packed.record.creation_time) = (changes, Some(now()));
        policy_state.revisions.insert(
            packed.record.number,
            LoadedRevision { digest: packed.record.digest.clone(), revision: revision.into() },
        );
        let is_proven = revisions.is_proven(objects, status.stable_revision);
        record(status, packed.record, is_proven, simulation::now());
        account_for(status, &policy_state.revisions(status), objects);
        Collection::Complete
    }

    async fn listed(&self, resource: &Resource, policy: &Meta, selector: &Selector) -> Result<Listed, ApiError> {
        let all = Query::all(resource.clone(), policy.namespace.as_deref());
        let query = Query { label_selector: Some(selector.to_string()), metadata_only: true, ..all };
        let (mut found, mut terminating) = (Vec::new(), Vec::new());
        let keep = |json: &[u8]| match <Meta>::of(json) {
            Ok(meta) if !meta.is_deleting() => found.push((meta.uid, meta.generation)),
            Ok(meta) if meta.finalizers.iter().any(|name| name == SYNC_FINALIZER) => terminating.push(meta.uid),
            _ => {}
        };
        // A type without a CRD has no objects.
        ignore_missing(list(&self.host.api, &query, keep).await)?;
        let living = selected_type(resource, found.iter().map(|(uid, generation)| (&**uid, *generation)));
        Ok(Listed { living, terminating })
    }
}

/// The selected objects of each type, with the generations of only those that the policy releases itself.
fn extent(policy: &Meta, types: &[Resource], entries: &[IndexEntry]) -> Vec<SelectedType> {
    let generation =
        |planned: &PlannedObject| if *planned.policies[0].uid == policy.uid { planned.generation } else { 0 };
    types.iter().map(|resource| in_index(resource, entries, generation)).collect()
}

fn in_index(resource: &Resource, entries: &[IndexEntry], generation: impl Fn(&PlannedObject) -> i64) -> SelectedType {
    let name = resource.qualified_name();
    let planned = entries.iter().filter(|entry| *entry.type_name == name).map(|entry| &entry.planned);
    let living = planned.filter(|planned| !planned.object.is_deleted);
    selected_type(resource, living.map(|planned| (&*planned.object.uid, generation(planned))))
}

fn selected_type<'a>(resource: &Resource, objects: impl Iterator<Item = (&'a str, i64)>) -> SelectedType {
    let mut selected = SelectedType::default();
    (selected.api_version, selected.resource) = (resource.api_version(), resource.plural.clone());
    selected.digest = fingerprint(objects);
    selected
}
