//! The deletion guard: decides whether one deletion waits for a person's approval.

use federation_crds::core::DeletionGuard;

use super::{
    batch::removal_group,
    facts::{Fact, Findings},
};
use crate::{
    common::{Cause, Causes, Problem, Reason, some_of},
    fleet::Cluster,
    guard::{Action, HoldState},
    kinds::Target,
    schedule::{NamespacePlacement, NamespaceState},
};

/// One reason to hold a deletion.
#[derive(Clone, Debug)]
pub(crate) struct Ground {
    pub cause: Cause,
    /// The clause that follows "but" in the hold's message.
    pub words: String,
}

/// One copy that the host asks to delete, with all that the guard considers.
#[derive(Clone, Debug)]
pub(crate) struct Case<'a> {
    pub settings: &'a DeletionGuard,
    pub target: &'a Target,
    pub member: &'a Cluster,
    pub action: Action,
    /// Why the federated object is protected, in words that follow its name.
    pub protection: Option<String>,
    /// The federated object's namespace, which for a Namespace is its own name.
    pub namespace: Option<&'a str>,
    pub namespace_state: &'a NamespaceState,
    /// The federated object is being deleted.
    pub is_deleted: bool,
    /// What takes the copy, if the object's owner did not ask for that.
    pub indirect: Option<Cause>,
    /// The deletion leaves the objects that the copy owns.
    pub orphans_dependents: bool,
    /// The slip behind the removal, if there is one.
    pub slip: Option<Ground>,
    pub hold_state: HoldState,
}

impl Case<'_> {
    /// The next fact to look up. The result of [`Self::review`] counts only once there is none.
    pub fn next_fact(&self, findings: &Findings) -> Option<Fact> {
        // A batch that has been held stays held however it shrinks, or it would go piece by piece.
        if let Some(cause) = self.batch_cause().filter(|_| findings.batch.is_none() && !self.stays_in_batch()) {
            return Some(Fact::Count(removal_group(cause, self.namespace)));
        }
        let is_namespace = self.target.is_namespace();
        // This comes before the occupants, since a claim could go between the two look-ups.
        if findings.inside.is_none() && self.may_go_with_its_contents() {
            return Some(Fact::Inside);
        }
        if findings.occupants.is_none() && self.settings.is_enabled() && (is_namespace || self.target.is_definition()) {
            return Some(if is_namespace && self.indirect.is_some() { Fact::OwnObjects } else { Fact::Occupants });
        }
        if findings.claims.is_none() && self.depends_on_claims() {
            return Some(Fact::VolumeClaims { namespace: self.namespace.map(Into::into) });
        }
        let outcome = self.review(findings);
        let held_for = self.hold_state.held_for;
        let needs_contents = is_namespace
            && !self.hold_state.approved().has(Cause::KeptContents)
            && (held_for.has(Cause::KeptContents) || outcome.is_ok());
        match &findings.inside {
            None if needs_contents => return Some(Fact::Inside),
            Some(inside) if needs_contents && inside.is_empty() && findings.kept_copies.is_none() => {
                return Some(Fact::KeptCopies);
            }
            _ => {}
        }
        // The objects of one application are deleted one after the other, in any order.
        let may_change = match outcome {
            Ok(()) => self.namespace_state.protected && held_for.is_empty(),
            Err(problem) => {
                let is_going = self.namespace_state.is_going() || (is_namespace && self.is_deleted);
                is_going && !problem.held_for.is_empty() && held_for.is_empty()
            }
        };
        (may_change && self.action == Action::Remove && !findings.is_quiet).then_some(Fact::QuietPeriod)
    }

    /// Allows the deletion, or says what it waits for.
    pub fn review(&self, findings: &Findings) -> Result<(), Problem> {
        let grounds = self.grounds(findings);
        let causes: Causes = grounds.iter().map(|ground| ground.cause).collect();
        // The occupants may be copies of claims that are being deleted too, each with a review of its own.
        let awaits_contents = self.may_go_with_its_contents()
            && causes == Cause::InUse.into()
            && findings.inside.as_ref().is_some_and(|inside| !inside.is_empty());
        if !self.hold_state.approved().covers(causes) && !awaits_contents {
            let fate = match self.action {
                _ if self.target.is_namespace() => "the Namespace would be deleted with all that is in it",
                _ if self.target.is_definition() => "the CRD would be deleted with all its instances",
                Action::Replace => "the copy would be deleted and created again",
                _ => "the copy would be deleted",
            };
            let loss = self.lost_data(findings).map_or_else(String::new, |data| format!(", with {data}"));
            let grounds: Vec<String> = grounds.into_iter().map(|ground| ground.words).collect();
            let words = format!("{fate}{loss}, but {}", grounds.join(", and "));
            return Err(Problem::held(Reason::RemovalHeld, causes, &words));
        }
        if causes.among(Causes::BULK).is_empty() && findings.batch.is_some_and(|size| size.may_exceed(self.settings)) {
            let message = "the copy stays until other objects' statuses say how many would go with it";
            return Err(Problem::transient(Reason::WaitingForRemoval, message));
        }
        // A Namespace goes last, so that it cannot take along what is paused or held.
        findings.inside.iter().flatten().next().map_or(Ok(()), |object| {
            let message = format!("the Namespace stays until the copy of {object} is gone");
            Err(Problem::transient(Reason::WaitingForRemoval, message))
        })
    }

    /// Each reason to hold the deletion.
    fn grounds(&self, findings: &Findings) -> Vec<Ground> {
        let listed = |names: &Option<Vec<String>>| names.as_ref().filter(|it| !it.is_empty()).map(|it| it.join(", "));
        let goes_with_namespace = !self.target.is_namespace()
            && self.action == Action::Remove
            && (self.namespace_state.departure(self.member).is_some() || self.indirect == Some(Cause::Purge));
        let takes_volumes = self.lost_data(findings).is_some();
        let mut grounds = Vec::from_iter(self.slip.clone());
        if let Some(words) = &self.protection {
            grounds.push(Ground { cause: Cause::Protected, words: format!("the federated object {words}") });
        }
        if self.namespace_state.protected && (goes_with_namespace || takes_volumes) {
            grounds
                .push(Ground { cause: Cause::NamespaceProtected, words: "its FederatedNamespace is protected".into() });
        }
        if let Some(names) = listed(&findings.kept_copies) {
            grounds.push(Ground {
                cause: Cause::KeptContents,
                words: format!("it holds copies that were to stay: {names}"),
            });
        }
        if let Some(names) = listed(&findings.occupants) {
            grounds.push(Ground { cause: Cause::InUse, words: format!("it holds {names}") });
        }
        if let Some(cause) = self.indirect.filter(|_| takes_volumes && self.settings.is_enabled()) {
            grounds
                .push(Ground { cause: Cause::InUse, words: format!("only {} would take it", describe_cause(cause)) });
        }
        if let Some(cause) = self.batch_cause()
            && (self.stays_in_batch() || findings.batch.is_some_and(|size| size.exceeds(self.settings)))
        {
            grounds.push(Ground { cause, words: format!("{} would take {}", describe_cause(cause), too_many(cause)) });
        }
        // In scope Namespaced a FederatedNamespace has no status. So nothing tells an edit of its placement from a
        // limit that was already there when an earlier version of ours, which ignored it, delivered the copy.
        let is_limited = matches!(self.namespace_state.placement, NamespacePlacement::Limited(_))
            && self.namespace_state.placement.leaves_out(self.member);
        if let Some(cause) =
            self.batch_cause().filter(|cause| is_limited && grounds.iter().all(|other| other.cause != *cause))
        {
            grounds.push(Ground { cause, words: "only the FederatedNamespace leaves the member out".into() });
        }
        if goes_with_namespace
            && self.indirect.is_some()
            && self.namespace_state.type_lost
            && self.namespace_state.deleted_at.is_none()
        {
            grounds.push(Ground {
                cause: Cause::NamespaceTypeLost,
                words: "its FederatedNamespace was only lost with its CRD".into(),
            });
        }
        grounds
    }

    /// Whether this is a deleted FederatedNamespace that has met no hold yet, as when a whole application is deleted.
    fn may_go_with_its_contents(&self) -> bool {
        self.target.is_namespace()
            && self.is_deleted
            && self.settings.is_enabled()
            && self.hold_state.held_for.is_empty()
            && self.hold_state.approved().is_empty()
    }

    /// Whether the result would change if the copy owned volume claims. The member is asked for them only then.
    fn depends_on_claims(&self) -> bool {
        let guards_volumes = self.namespace_state.protected || (self.indirect.is_some() && self.settings.is_enabled());
        guards_volumes && self.target.may_own_durable_claims() && !self.target.is_storage() && !self.orphans_dependents
    }

    /// The stored data that the deletion would take, in words.
    fn lost_data(&self, findings: &Findings) -> Option<String> {
        if self.target.is_storage() {
            return Some("the data that it stores".into());
        }
        let claims = findings.claims.clone().filter(|claims| !claims.is_empty())?;
        Some(format!("the data in {}", some_of(claims)))
    }

    /// The cause whose batch this deletion is counted with. A Namespace that its owner removes is not in the batch that
    /// follows, but would take all of it along. A purge has no batch, since whoever purges a member has been shown
    /// every copy.
    fn batch_cause(&self) -> Option<Cause> {
        let own_contents = self.target.is_namespace().then_some(Cause::NamespacePlacement);
        self.indirect.or(own_contents).filter(|cause| *cause != Cause::Purge && self.settings.is_enabled())
    }

    fn stays_in_batch(&self) -> bool {
        self.indirect.is_some() && !self.hold_state.held_for.among(Causes::BULK).is_empty()
    }
}

fn describe_cause(cause: Cause) -> &'static str {
    match cause {
        Cause::MemberLabels => "the member's labels",
        Cause::NamespaceSelector => "the member's namespaceSelector",
        Cause::NamespaceDeletion => "the deletion of the host's namespace",
        Cause::Purge => "the purge of the member",
        _ => "the namespace's placement",
    }
}

fn too_many(cause: Cause) -> &'static str {
    match cause {
        Cause::MemberLabels | Cause::NamespaceSelector => "most of the member's copies, or more than bulkLimit allows",
        _ => "more copies from the member than bulkLimit allows",
    }
}
