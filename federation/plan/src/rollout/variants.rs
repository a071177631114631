//! One object under a policy, as each of its members is to have it.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    common::{Problem, ReadyCondition, Reason},
    fleet::Cluster,
    render::{Manifest, Renderer},
    source::Spec,
};

/// The specs that the members get of one object.
pub struct Variants {
    /// The spec at each revision where that is not the declared one. `None` leaves any copy as it is.
    pub(super) earlier: BTreeMap<i64, Option<Spec>>,
    pub release: Arc<Release>,
}

/// How one object stands in its rollout.
#[derive(Clone, Debug)]
pub struct Release {
    pub policy: String,
    /// The revision that each member is given.
    pub members: BTreeMap<Arc<str>, MemberRevision>,
    /// The stable revision has the declared spec.
    pub(super) is_proven: bool,
    /// The revision on trial, if it changes the object.
    pub(super) changed_in: Option<i64>,
    /// How far the deletion has got, for an object that is deleted.
    pub deletion: Option<DeletionProgress>,
    /// The object is back under the policy that it had left, and the policy has yet to take note.
    pub(crate) is_returning: bool,
    /// What the rollout adds to the object's `Ready` condition. `None` once it is over and has left no member behind.
    pub condition: Option<ReadyCondition>,
}

/// The revision of one member, as it concerns one object.
#[derive(Clone, Copy, Debug)]
pub struct MemberRevision {
    pub revision: i64,
    /// The revision does not have the object as it is declared.
    pub is_behind: bool,
}

/// How far the deletion of an object has got in its policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletionProgress {
    /// No revision has it yet, so the object has to stay on the host.
    Unrecorded,
    /// A rollback or an undo could bring the object back.
    Recorded,
    /// No stored revision has the object.
    Final,
}

/// Renders each member's own revision.
pub struct StagedRenderer<'a> {
    pub declared: Renderer<'a>,
    earlier: BTreeMap<i64, Renderer<'a>>,
    release: Option<&'a Release>,
}

impl Release {
    /// The state of an object of which no member has been given anything yet.
    pub fn unplanned(policy: &str) -> Self {
        Self {
            policy: policy.into(),
            members: BTreeMap::new(),
            is_proven: false,
            changed_in: None,
            deletion: None,
            is_returning: false,
            condition: None,
        }
    }

    /// Whether the member's revision deletes the object.
    pub fn deletes_from(&self, member: &str) -> bool {
        self.deletion.is_some() && self.members.get(member).is_some_and(|given| !given.is_behind)
    }

    /// Whether the member is being given an edit of the object, and is not being returned to an earlier one.
    pub fn brings_edit_to(&self, member: &str) -> bool {
        self.members.get(member).is_some_and(|given| Some(given.revision) == self.changed_in)
    }

    /// Whether every member has the declared spec, and any other would get it.
    pub fn is_whole(&self) -> bool {
        self.is_proven && self.members.values().all(|given| !given.is_behind)
    }

    /// Why the member's copy is not the declared one, if it is not.
    pub fn delay(&self, member: &str) -> Option<String> {
        let revision = self.members.get(member).filter(|given| given.is_behind)?.revision;
        Some(format!("RolloutPolicy {:?} keeps this member at revision {revision}", self.policy))
    }
}

impl Variants {
    /// The spec that the member is served from, if any. `declared` is the one that these were made for.
    pub fn spec_of<'a>(&'a self, member: &str, declared: &'a Spec) -> Option<&'a Spec> {
        match self.release.members.get(member) {
            Some(MemberRevision { revision, is_behind: true }) => self.earlier.get(revision)?.as_ref(),
            _ => Some(declared),
        }
    }
}

impl<'a> StagedRenderer<'a> {
    /// Makes one renderer for each revision. Without `variants`, every member gets the declared spec.
    pub fn new(
        declared: &'a Spec,
        variants: Option<&'a Variants>,
        renderer: impl Fn(&'a Spec) -> Renderer<'a>,
    ) -> Self {
        let specs = variants.into_iter().flat_map(|variants| &variants.earlier);
        let earlier = specs.filter_map(|(revision, spec)| Some((*revision, renderer(spec.as_ref()?)))).collect();
        Self { declared: renderer(declared), earlier, release: variants.map(|variants| &*variants.release) }
    }

    pub fn render(&mut self, member: &Cluster) -> Result<Arc<Manifest>, Problem> {
        let Some((release, MemberRevision { revision, is_behind: true })) =
            self.release.and_then(|it| Some((it, it.members.get(&member.name)?)))
        else {
            return self.declared.render(member);
        };
        self.earlier.get_mut(revision).map(|renderer| renderer.render(member)).unwrap_or_else(|| {
            let delay = release.delay(&member.name).unwrap_or_default();
            let message = format!("{delay}, which lacks this object; any copy stays as it is");
            Err(Problem::transient(Reason::RolloutPending, message))
        })
    }
}
