//! Takes edits in: waits until they are all there, and makes one revision of them.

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

use super::{Controller, reconcile::Memory};
use crate::{
    host::{ignore_missing, now},
    shared::rollouts::{Entry, LARGEST_REVISION, Parcel},
};

/// Edits with less than this between them make one revision.
pub(super) const QUIET: Duration = Duration::from_secs(2);
/// For a change that makes no revision, so that a burst of them is checked against the host once.
const CALM: Duration = Duration::from_millis(100);
/// Edits that never cease are taken in this often.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const RECHECK: Duration = Duration::from_secs(1);

pub(super) enum Intake {
    /// Status accounts for every object as it is declared.
    Whole,
    /// `verdict` is what to say of it, unless it is too brief to mention.
    Waiting { verdict: Option<ReadyCondition>, pause: Duration },
}

/// What a policy selects, going by the board.
pub(super) struct Selection<'a> {
    pub selector: &'a Selector,
    /// The same as JSON.
    pub selected_by: String,
    pub entries: &'a [Entry],
    /// Those that no older policy has.
    pub objects: &'a [&'a Selected],
}

/// What the host has of one type under a policy's selector.
struct Listed {
    living: SelectedType,
    /// The UIDs of the objects that are being deleted, and that still wait for their sync controller.
    terminating: Vec<String>,
}

impl Controller {
    /// No list of federated objects shows a deleted one, so the tombstones tell whether the board has them all.
    fn has_posted_tombstones(&self, policy: &Meta, selector: &Selector, types: &[Resource], entries: &[Entry]) -> bool {
        let Some(mut expected) = self.releases.tombstones_in(policy.namespace.as_deref()) else { return false };
        expected.retain(|it| {
            selector.matches(&it.object.labels) && types.iter().any(|type_| type_.qualified_name() == it.data.resource)
        });
        let on_board: BTreeSet<_> = entries.iter().map(|entry| &entry.posting.object.uid).collect();
        expected.iter().all(|it| on_board.contains(&it.object.uid))
    }

    pub(super) async fn take_in(
        &self,
        policy: &Meta,
        Selection { selector, selected_by, entries, objects }: Selection<'_>,
        status: &mut Status,
        memory: &mut Memory,
    ) -> Intake {
        let Some(types) = self.releases.types.lock().clone() else {
            return Intake::Waiting { verdict: None, pause: RECHECK };
        };
        if !self.has_posted_tombstones(policy, selector, &types, entries) {
            return Intake::Waiting { verdict: None, pause: RECHECK };
        }
        let posted: Vec<_> = types.iter().map(|resource| posted(resource, entries)).collect();
        let library = memory.library(status);
        let changes = library.changes(objects);
        let is_accounted_for = posted == status.selected && status.selected_by.as_ref() == Some(&selected_by);
        if changes.is_some() || !is_accounted_for || library.has_new_absences(objects) {
            let collecting = changes
                .as_ref()
                .map(|names| ReadyCondition::waiting("Collecting", format!("collecting edits of {names}")));
            let latest = *memory.behind_since.get_or_insert_with(Instant::now) + LONGEST_WAIT;
            let edited = self.releases.board.lock().edited.get(&policy.key()).copied();
            let rest = if changes.is_some() { QUIET } else { CALM };
            let pause = edited.map_or(Duration::ZERO, |edited| latest.min(edited + rest) - Instant::now());
            if !pause.is_zero() {
                return Intake::Waiting { verdict: collecting, pause };
            }
            // The board is of several watches, any of which may lag. Half an edit must not become a revision.
            let listed = try_join_all(types.iter().map(|resource| self.listed(resource, policy, selector))).await;
            let obstacle = listed.map_or_else(
                |error| Some(format!("cannot list the selected objects: {error}")),
                |listed| {
                    let on_board: BTreeSet<_> = entries.iter().map(|entry| &entry.posting.object.uid).collect();
                    let (_, lagging) = listed.iter().zip(&posted).find(|(listed, posted)| {
                        listed.living != **posted || listed.terminating.iter().any(|uid| !on_board.contains(uid))
                    })?;
                    Some(format!("waiting for the controller of {}; see its FederatedTypeConfig", lagging.resource))
                },
            );
            if let Some(message) = obstacle {
                let stuck = (latest < Instant::now()).then(|| ReadyCondition::waiting("Collecting", message));
                return Intake::Waiting { verdict: stuck.or(collecting), pause: RECHECK };
            }
        }
        let intake = self.cut(policy, objects, status, memory).await;
        if matches!(intake, Intake::Whole) {
            (status.selected, status.selected_by, memory.behind_since) = (posted, Some(selected_by), None);
        }
        intake
    }

    /// Makes a revision of `objects` if they call for one. They must be all that the policy has.
    pub(super) async fn cut(
        &self,
        policy: &Meta,
        objects: &[&Selected],
        status: &mut Status,
        memory: &mut Memory,
    ) -> Intake {
        let library = memory.library(status);
        let reverted = || library.is_reverted(objects, status.stable_revision).then(|| "objects were removed".into());
        let Some(changes) = library.changes(objects).or_else(reverted) else {
            account_for(status, &library, objects);
            return Intake::Whole;
        };
        let stalled = |reason, message| Intake::Waiting {
            verdict: Some(ReadyCondition::stalled(reason, message)),
            pause: LONGEST_WAIT,
        };
        let revision = library.next(objects, oldest(status));
        let Some(mut parcel) = Parcel::of(status.latest_revision + 1, &revision) else {
            let limit = LARGEST_REVISION >> 20;
            let message =
                format!("the objects make a revision of over {limit} MiB; divide them among several policies");
            return stalled("LimitExceeded", message);
        };
        if let Err(error) = self.store(policy, &parcel).await {
            let message = format!("cannot store a Secret in the system namespace: {}", error.without_values());
            return match error.code() {
                Some(400 | 403 | 422) => stalled("RevisionRefused", message),
                _ => Intake::Waiting { verdict: Some(ReadyCondition::waiting("Collecting", message)), pause: RECHECK },
            };
        }
        (parcel.record.changes, parcel.record.creation_time) = (changes, Some(now()));
        memory.revisions.insert(parcel.record.number, (parcel.record.digest.clone(), revision.into()));
        let is_proven = library.is_proven(objects, status.stable_revision);
        record(status, parcel.record, is_proven, simulation::now());
        account_for(status, &memory.library(status), objects);
        Intake::Whole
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

fn posted(resource: &Resource, entries: &[Entry]) -> SelectedType {
    let name = resource.qualified_name();
    let postings = entries.iter().filter(|entry| *entry.type_name == name).map(|entry| &entry.posting);
    let living = postings.filter(|posting| !posting.object.is_deleted);
    selected_type(resource, living.map(|posting| (&*posting.object.uid, posting.generation)))
}

fn selected_type<'a>(resource: &Resource, objects: impl Iterator<Item = (&'a str, i64)>) -> SelectedType {
    let mut selected = SelectedType::default();
    (selected.api_version, selected.resource) = (resource.api_version(), resource.plural.clone());
    selected.digest = fingerprint(objects);
    selected
}
