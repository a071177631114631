//! People's answers to holds, as ConfigMaps in the system namespace store them.
//!
//! Each line names one hold on one copy. A hold that ends takes its id along, so an old line approves nothing.

use std::collections::{BTreeMap, HashMap};

use federation_crds::{
    federated::{FederatedStatus, Hold},
    marks::APPROVAL_LABEL,
};

use super::{Action, Causes};
use crate::{ledger, without_copies};

/// The value of the approval label.
pub const APPROVAL_FORMAT: &str = "v1";

/// Where the host is a member, a copy could pose as an approval.
pub fn approval_selector() -> String {
    without_copies(&format!("{APPROVAL_LABEL}={APPROVAL_FORMAT}"))
}

/// Where both are given, the later wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    Proceed,
    /// Leave the copy in the member, and let go of it.
    Keep,
}

impl Answer {
    /// The key of its lines in the ConfigMap.
    pub fn key(self) -> &'static str {
        match self {
            Self::Proceed => "proceed",
            Self::Keep => "keep",
        }
    }
}

/// The line that stands for a hold.
pub fn ticket(uid: &str, generation: i64, member: &str, hold: &Hold) -> String {
    format!("{uid}/{generation}/{member}/{}", hold.id)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Approvals(HashMap<Box<str>, Answer>);

/// What has become of the hold that status has for one copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Precedent {
    pub held_for: Causes,
    pub answer: Option<Answer>,
}

impl Precedent {
    pub fn approved(self) -> Causes {
        if self.answer == Some(Answer::Proceed) { self.held_for } else { Causes::NONE }
    }
}

impl Approvals {
    /// Takes in the `data` of one ConfigMap.
    pub fn add(&mut self, data: &BTreeMap<String, String>) {
        for answer in [Answer::Proceed, Answer::Keep] {
            for line in data.get(answer.key()).into_iter().flat_map(|lines| lines.split_whitespace()) {
                let known = self.0.entry(line.into()).or_insert(answer);
                *known = answer.max(*known);
            }
        }
    }

    pub fn answer(&self, ticket: &str) -> Option<Answer> {
        self.0.get(ticket).copied()
    }

    /// The UIDs of the objects for which the two differ.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let only_in = |one: &'a Self, other: &'a Self| {
            one.0.iter().filter(|(line, answer)| other.0.get(*line) != Some(answer)).map(|(line, _)| line)
        };
        only_in(self, other).chain(only_in(other, self)).filter_map(|line| line.split('/').next())
    }

    /// `generation` is the object's, which its status may be behind.
    pub fn precedent(
        &self,
        (uid, generation): (&str, i64),
        status: &FederatedStatus,
        member: &str,
        action: Action,
    ) -> Precedent {
        let hold = ledger::entry(status, member).and_then(|entry| entry.hold.as_ref());
        // An update that is approved may turn out to need a replacement, and must stay approved then.
        let is_alike = |held: Action| (held == Action::Remove) == (action == Action::Remove);
        hold.filter(|hold| Action::of(hold).is_some_and(is_alike)).map_or_else(Precedent::default, |hold| Precedent {
            held_for: Causes::of(hold),
            answer: self.answer(&ticket(uid, generation, member, hold)),
        })
    }
}
