//! The facts that the review of a removal may need, and that cost requests to look up.

use super::batch::BatchSize;
use crate::index::Group;

/// Something that the review depends on, and that is too costly to look up for every removal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    /// The size of this group in the member, for [`Findings::batch`].
    Count(Group),
    /// The claims and the member's own workloads in a Namespace, or the instances of a CRD, for
    /// [`Findings::occupants`].
    Occupants,
    /// Anything of the member's own in a Namespace, also for [`Findings::occupants`].
    OwnObjects,
    /// The claims that the copy in this namespace owns, directly or through other objects, for [`Findings::claims`].
    VolumeClaims { namespace: Option<String> },
    /// The federated objects that may still have a copy in a Namespace, for [`Findings::inside`].
    Inside,
    /// The copies in a Namespace that are meant to stay, for [`Findings::kept_copies`].
    KeptCopies,
    /// A short wait for related changes on the host, for [`Findings::is_quiet`].
    QuietPeriod,
}

/// The facts that have been looked up. Each list has only the first few names.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// The size of the batch that the removal is part of.
    pub batch: Option<BatchSize>,
    /// What would be lost with a Namespace or a CRD.
    pub occupants: Option<Vec<String>>,
    /// The claims that the member's garbage collector would delete after the copy.
    pub claims: Option<Vec<String>>,
    /// The federated objects that may still have a copy in a Namespace.
    pub inside: Option<Vec<String>>,
    /// The copies that are in a Namespace all the same: kept, orphaned, strays, or of a disabled type.
    pub kept_copies: Option<Vec<String>>,
    /// The removal has been asked for long enough that the rest of the same `kubectl delete` or `apply` has arrived.
    pub is_quiet: bool,
}

impl Findings {
    /// Records the answer to a fact that is a list of names.
    pub fn add_names(&mut self, fact: &Fact, names: Vec<String>) {
        match fact {
            Fact::Occupants | Fact::OwnObjects => self.occupants = Some(names),
            Fact::VolumeClaims { .. } => self.claims = Some(names),
            Fact::Inside => self.inside = Some(names),
            Fact::KeptCopies => self.kept_copies = Some(names),
            Fact::Count(_) | Fact::QuietPeriod => {}
        }
    }
}
