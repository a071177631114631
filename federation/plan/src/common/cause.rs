//! The causes for which the deletion guard holds a removal or an update until a person approves it.

use std::ops::BitOr;

use federation_crds::federated::Hold;

macro_rules! causes {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {
        /// One cause of a hold. The variants' names are stored in status, so renaming one breaks stored holds.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Cause { $($(#[$doc])* $name),* }

        impl Cause {
            pub(crate) const ALL: &[Self] = &[$(Self::$name),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$name => stringify!($name)),* }
            }
        }
    };
}

causes! {
    /// An edit brought in a member's name or a label that points at nothing.
    UnknownName,
    /// An edit dropped the placement, the template or part of an override.
    MissingField,
    /// A ReplicaSchedulingPreference has gone, and the spec by itself gives the member less.
    PreferenceDeleted,
    /// The object has left its RolloutPolicy before its spec, or its deletion, had passed the stages.
    Unreleased,
    Protected,
    NamespaceProtected,
    /// A Namespace that would take along copies which were meant to stay.
    KeptContents,
    /// A Namespace or a CRD that is in use, or a volume that an indirect cause would take.
    InUse,
    MemberLabels,
    NamespaceSelector,
    NamespacePlacement,
    NamespaceDeletion,
    NamespaceTypeLost,
    /// `unjoin --purge`. It is never stored, since nothing waits for a member that has left.
    Purge,
    NewerCopy,
    Unaccounted,
    /// An adoption that would change a value of the member's own object.
    Adoption,
    /// A replacement that would take a volume along.
    VolumeLoss,
}

/// A set of [`Cause`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Causes(u32);

impl Causes {
    pub const NONE: Self = Self(0);
    /// The causes that hold a removal only when they take many copies.
    pub const BULK: Self = Self::from_list(&[
        Cause::MemberLabels,
        Cause::NamespaceSelector,
        Cause::NamespacePlacement,
        Cause::NamespaceDeletion,
    ]);
    /// The causes that an object's own edit brings about, so that its editor may approve them.
    pub const OWN_EDIT: Self = Self::from_list(&[Cause::UnknownName, Cause::MissingField, Cause::VolumeLoss]);
    /// The causes that only the copy shows. They are found in the member's step, after any permit was issued.
    pub const OF_THE_COPY: Self =
        Self::from_list(&[Cause::NewerCopy, Cause::Unaccounted, Cause::Adoption, Cause::VolumeLoss]);

    pub const fn from_list(causes: &[Cause]) -> Self {
        match causes {
            [] => Self::NONE,
            [first, rest @ ..] => Self(1 << *first as u32 | Self::from_list(rest).0),
        }
    }

    /// The causes of a stored hold.
    pub fn of(hold: &Hold) -> Self {
        Self::parse(&hold.causes)
    }

    /// Reads stored names, and leaves out those that this version does not know.
    pub fn parse(names: &[String]) -> Self {
        Cause::ALL.iter().copied().filter(|cause| names.iter().any(|name| name == cause.as_str())).collect()
    }

    pub fn names(self) -> Vec<String> {
        Cause::ALL.iter().filter(|cause| self.has(**cause)).map(|cause| cause.as_str().into()).collect()
    }

    pub fn has(self, cause: Cause) -> bool {
        self.covers(cause.into())
    }

    /// Whether this set has every cause in `other`.
    pub fn covers(self, other: Self) -> bool {
        self.among(other) == other
    }

    /// The intersection with `others`.
    pub fn among(self, others: Self) -> Self {
        Self(self.0 & others.0)
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }
}

impl From<Cause> for Causes {
    fn from(cause: Cause) -> Self {
        Self::from_list(&[cause])
    }
}

impl BitOr for Causes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<Cause> for Causes {
    fn from_iter<I: IntoIterator<Item = Cause>>(causes: I) -> Self {
        causes.into_iter().map(Self::from).fold(Self::NONE, Self::bitor)
    }
}
