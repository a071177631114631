//! People's answers to holds.
//!
//! An administrator's are lines in ConfigMaps of the system namespace, each for one hold on one copy. An editor's are
//! IDs in an annotation of the object. A hold that ends takes its ID along, so an old answer approves nothing.

use std::collections::BTreeMap;

use federation_crds::{
    federated::{FederatedStatus, Hold},
    marks::APPROVAL_LABEL,
};

use crate::{
    common::{Cause, Causes, Digest, without_copies},
    inventory::stored_entry,
    schedule::DeclaredNamespace,
};

/// The value of the approval label.
pub const APPROVAL_FORMAT: &str = "v1";

/// The label selector for the ConfigMaps with approvals. It leaves out copies, which could pose as one where the host
/// is a member.
pub fn approval_selector() -> String {
    without_copies(&format!("{APPROVAL_LABEL}={APPROVAL_FORMAT}"))
}

/// A person's answer to a hold. Where both are given, `Keep` wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApprovalAnswer {
    /// Carry out the held action.
    Proceed,
    /// Orphan the copy, so that it stays in the member.
    Keep,
}

impl ApprovalAnswer {
    /// The key in the ConfigMap under which the holds with this answer are listed.
    pub fn key(self) -> &'static str {
        match self {
            Self::Proceed => "proceed",
            Self::Keep => "keep",
        }
    }
}

/// The line that stands for one hold on one copy in a ConfigMap of approvals.
pub fn approval_key(uid: &str, generation: i64, member: &str, hold: &Hold) -> String {
    format!("{uid}/{generation}/{member}/{}", hold.id)
}

/// The ID of the holds that an object's own edit has caused. All members share it, so one annotation answers for all.
pub fn edit_id(uid: &str, generation: i64, causes: Causes) -> String {
    Digest::of(format!("{uid}/{generation}/{}", causes.names().join(",")).as_bytes()).short()
}

/// A federated object, as far as the answers to its holds depend on it.
#[derive(Clone, Copy, Debug)]
pub struct HeldObject<'a> {
    pub uid: &'a str,
    /// The object's own generation, which its status may be behind.
    pub generation: i64,
    pub status: &'a FederatedStatus,
    /// Its annotation `kubefed.io/approve`.
    pub approve: Option<&'a str>,
}

impl HeldObject<'_> {
    /// Whether the object's editor may answer the hold.
    pub fn is_own(&self, hold: &Hold) -> bool {
        let causes = Causes::of(hold);
        // Each adoption has an ID of its own, so that no approval covers the object of a member that joins later.
        causes == Cause::Adoption.into()
            || (Causes::OWN_EDIT.covers(causes) && hold.id == edit_id(self.uid, self.generation, causes))
    }

    /// Whether the editor has approved what this generation takes for this cause. Status need not have the hold yet, so
    /// the approval can come with the edit.
    pub(crate) fn approves_edit(&self, cause: Cause) -> bool {
        self.approve.is_some()
            && Causes::OWN_EDIT.has(cause)
            && self.has_id(&edit_id(self.uid, self.generation, cause.into()))
    }

    /// Whether the editor has approved the hold. The annotation may have the ID in status, or the one that `federation
    /// holds` gives to this copy by itself.
    fn approves(&self, hold: &Hold, line: &str) -> bool {
        self.approve.is_some()
            && self.is_own(hold)
            && (self.has_id(&hold.id) || self.has_id(&Digest::of(line.as_bytes()).short()))
    }

    fn has_id(&self, id: &str) -> bool {
        let is_separator = |letter: char| letter == ',' || letter.is_whitespace();
        self.approve.is_some_and(|ids| ids.split(is_separator).any(|given| given.eq_ignore_ascii_case(id)))
    }
}

/// The administrators' answers, by [`approval_key`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Approvals(BTreeMap<Box<str>, ApprovalAnswer>);

/// The hold that status has for one copy, and any answer to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HoldState {
    pub held_for: Causes,
    pub answer: Option<ApprovalAnswer>,
}

impl HoldState {
    /// The causes that a person has approved.
    pub fn approved(self) -> Causes {
        if self.answer == Some(ApprovalAnswer::Proceed) { self.held_for } else { Causes::NONE }
    }
}

impl Approvals {
    pub fn none() -> &'static Self {
        static NONE: Approvals = Approvals(BTreeMap::new());
        &NONE
    }

    /// Takes in the `data` of one ConfigMap.
    pub fn add(&mut self, data: &BTreeMap<String, String>) {
        for answer in [ApprovalAnswer::Proceed, ApprovalAnswer::Keep] {
            for line in data.get(answer.key()).into_iter().flat_map(|lines| lines.split_whitespace()) {
                let known = self.0.entry(line.into()).or_insert(answer);
                *known = answer.max(*known);
            }
        }
    }

    pub fn answer(&self, line: &str) -> Option<ApprovalAnswer> {
        self.0.get(line).copied()
    }

    /// Whether any answer is about the object with this UID.
    pub fn concern(&self, uid: &str) -> bool {
        let prefix = format!("{uid}/");
        self.0.keys().any(|line| line.starts_with(&prefix))
    }

    /// The UIDs of the objects for which the two differ.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let only_in = |one: &'a Self, other: &'a Self| {
            one.0.iter().filter(|(line, answer)| other.0.get(*line) != Some(answer)).map(|(line, _)| line)
        };
        only_in(self, other).chain(only_in(other, self)).filter_map(|line| line.split('/').next())
    }

    /// The member's hold on this kind of action, with any answer to it.
    pub fn hold_state(&self, object: HeldObject<'_>, member: &str, action: Action) -> HoldState {
        let hold = stored_entry(object.status, member).and_then(|entry| entry.hold.as_ref());
        // An update that is approved may turn out to need a replacement, and must stay approved then.
        let is_alike = |held: Action| (held == Action::Remove) == (action == Action::Remove);
        hold.filter(|hold| Action::of(hold).is_some_and(is_alike)).map_or_else(HoldState::default, |hold| {
            let line = approval_key(object.uid, object.generation, member, hold);
            let answer = self.answer(&line).or(object.approves(hold, &line).then_some(ApprovalAnswer::Proceed));
            HoldState { held_for: Causes::of(hold), answer }
        })
    }
}

/// The action that a hold delays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Remove,
    /// Delete the copy and create it again.
    Replace,
    Update,
}

impl Action {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Remove => "Remove",
            Self::Replace => "Replace",
            Self::Update => "Update",
        }
    }

    pub fn of(hold: &Hold) -> Option<Self> {
        [Self::Remove, Self::Replace, Self::Update].into_iter().find(|action| action.as_str() == hold.action)
    }
}

impl DeclaredNamespace {
    pub(crate) fn held(&self) -> HeldObject<'_> {
        let Self { uid, generation, status, approve, .. } = self;
        HeldObject { uid, generation: *generation, status, approve: approve.as_deref() }
    }
}
