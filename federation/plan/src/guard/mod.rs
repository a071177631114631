//! The deletion guard: which of the deletions that the gate permits wait for a person.

mod approval;
mod blame;
mod cause;
mod purge;
mod tally;

use federation_crds::{core::DeletionGuard, marks::PROTECT_ANNOTATION};

pub use self::{
    approval::{APPROVAL_FORMAT, Answer, Approvals, Precedent, approval_selector, ticket},
    blame::{Choice, Placer, Surroundings, indirect_cause},
    cause::{Action, Cause, Causes},
    purge::{Claimant, reason_to_spare},
    tally::{Batch, Counted, Size, Tally},
};
use crate::{Member, Problem, Reason, Target};

/// One copy that the gate would delete.
#[derive(Clone, Copy, Debug)]
pub struct Case<'a> {
    pub settings: &'a DeletionGuard,
    pub target: &'a Target,
    pub member: &'a Member,
    pub action: Action,
    pub protected: bool,
    /// That of the federated object, which for a Namespace is its own name.
    pub namespace: Option<&'a str>,
    pub around: &'a Surroundings,
    /// `None` if the object is being deleted.
    pub choice: Option<&'a Choice>,
    pub precedent: Precedent,
}

/// What a case asked to be looked up.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub batch: Size,
    /// An object in a Namespace whose own removal is not done.
    pub inside: Option<String>,
    /// Once there is none, some of the copies that are there all the same: kept, orphaned, strays, or of a disabled type.
    pub leftovers: Vec<String>,
    /// Some of what would be lost with a Namespace or a CRD.
    pub occupants: Vec<String>,
}

impl Case<'_> {
    /// The batch to count. One that has been held stays held however it shrinks, or it would go piece by piece.
    pub fn batch(&self) -> Option<Batch> {
        let cause = self.batch_cause().filter(|_| !self.stays_in_batch())?;
        Some(Batch::new(self.member, cause, self.namespace))
    }

    pub fn needs_occupants(&self) -> bool {
        self.settings.is_enabled() && (self.target.is_namespace() || self.target.is_definition())
    }

    /// Whether to look for copies in a Namespace, which is dear. `so_far` has all the other findings.
    pub fn needs_contents(&self, so_far: &Findings) -> bool {
        self.target.is_namespace()
            && !self.precedent.approved().has(Cause::KeptContents)
            && (self.precedent.held_for.has(Cause::KeptContents) || self.review(so_far).is_ok())
    }

    /// Whether a hold can end without a change to anything that a plan depends on.
    pub fn may_clear_unnoticed(&self) -> bool {
        self.target.is_namespace() || self.target.is_definition() || self.around.type_lost
    }

    /// Lets the deletion through, or says what it waits for.
    pub fn review(&self, findings: &Findings) -> Result<(), Problem> {
        let grounds = self.grounds(findings);
        let causes: Causes = grounds.iter().map(|(cause, _)| *cause).collect();
        if !self.precedent.approved().covers(causes) {
            let fate = match self.action {
                _ if self.target.is_namespace() => "the Namespace would be deleted with all that is in it",
                _ if self.target.is_definition() => "the CRD would be deleted with all its instances",
                Action::Replace => "the copy would be deleted and created again",
                _ => "the copy would be deleted",
            };
            let grounds: Vec<String> = grounds.into_iter().map(|(_, words)| words).collect();
            return Err(Problem::held(Reason::RemovalHeld, causes, &format!("{fate}, but {}", grounds.join(", and "))));
        }
        if causes.among(Causes::BULK).is_empty() && findings.batch.may_exceed(self.settings) {
            return Err(Problem::passing(
                Reason::WaitingForRemoval,
                "the copy stays until other objects' statuses say how many would go with it",
            ));
        }
        // A Namespace goes last, so that it cannot take along what is paused or held.
        findings.inside.as_ref().map_or(Ok(()), |object| {
            Err(Problem::passing(
                Reason::WaitingForRemoval,
                format!("the Namespace stays until the copy of {object} is gone"),
            ))
        })
    }

    fn grounds(&self, findings: &Findings) -> Vec<(Cause, String)> {
        let indirect = self.indirect_cause().is_some();
        let follows_namespace = indirect && !self.target.is_namespace() && self.around.departure(self.member).is_some();
        let mut grounds = Vec::new();
        if self.protected {
            grounds.push((Cause::Protected, format!("the federated object has the annotation {PROTECT_ANNOTATION}")));
        }
        if follows_namespace && self.around.protected {
            grounds.push((Cause::NamespaceProtected, format!("its namespace has the annotation {PROTECT_ANNOTATION}")));
        }
        if !findings.leftovers.is_empty() {
            grounds.push((
                Cause::KeptContents,
                format!("it holds copies that were to stay: {}", findings.leftovers.join(", ")),
            ));
        }
        if !findings.occupants.is_empty() {
            grounds.push((Cause::InUse, format!("it holds {}", findings.occupants.join(", "))));
        }
        // With the claims gone, their Namespace would look unused.
        if follows_namespace && self.settings.is_enabled() && self.target.is_volume_claim() {
            grounds.push((Cause::InUse, "it is a volume claim that would only go with its namespace".into()));
        }
        if let Some(cause) = self.batch_cause()
            && (self.stays_in_batch() || findings.batch.exceeds(self.settings))
        {
            let what = match cause {
                Cause::MemberLabels => "the member's labels",
                Cause::NamespaceSelector => "the member's namespaceSelector",
                Cause::NamespaceDeletion => "the deletion of the host's namespace",
                _ => "the namespace's placement",
            };
            grounds.push((cause, format!("{what} would take more copies from the member than bulkLimit allows")));
        }
        if follows_namespace && self.around.type_lost && !self.around.deleting {
            grounds.push((Cause::NamespaceTypeLost, "its FederatedNamespace was only lost with its CRD".into()));
        }
        grounds
    }

    fn indirect_cause(&self) -> Option<Cause> {
        indirect_cause(self.choice, self.around, self.member).filter(|_| self.action == Action::Remove)
    }

    /// A Namespace that its owner removes is not in the batch that follows, but would take all of it along.
    fn batch_cause(&self) -> Option<Cause> {
        let own_contents = self.target.is_namespace().then_some(Cause::NamespacePlacement);
        self.indirect_cause().or(own_contents).filter(|_| self.settings.is_enabled())
    }

    fn stays_in_batch(&self) -> bool {
        self.indirect_cause().is_some() && !self.precedent.held_for.among(Causes::BULK).is_empty()
    }
}

#[cfg(test)]
mod tests;
