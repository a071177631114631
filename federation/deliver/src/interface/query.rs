//! Bounded questions to a member. Questions and answers are plain data, so that they can also travel over a stream.

use std::sync::Arc;

use federation_plan::{copy::Desired, json::Value, kinds::Target, prune::Fact, replicas::Pod};
use federation_runtime::{ApiError, Key, Resource};

use super::type_sync::TypeSyncSpec;

/// The most Pods that [`Query::Pods`] returns. More are an error.
pub const MAX_PODS: usize = 20_000;

/// A read-only question to a member.
#[derive(Clone, Debug)]
pub enum Query {
    Object {
        resource: Resource,
        key: Key,
    },
    Scale {
        resource: Resource,
        key: Key,
    },
    /// The Pods that match a label selector, less those that have finished or are being deleted.
    Pods {
        namespace: String,
        selector: String,
    },
    /// The API group versions whose discovery fails.
    FailingApis,
    /// The first few volume claims in a namespace, and workloads that this federation has not placed.
    NamespaceOccupants {
        name: String,
        federation_id: String,
    },
    /// Some of what is the member's own in a namespace, of every type: the occupants, and any other object that has no
    /// owner, is no copy and is not put into every namespace. What cannot be looked at is named too, so an empty answer
    /// means that there is nothing.
    OwnObjects {
        namespace: String,
        federation: String,
    },
    /// The first few objects in a namespace that a federation has written, including those that it has orphaned since.
    KeptCopies {
        namespace: String,
        /// The types, as `plural.group`, whose labelled copies the caller reviews itself. They are left out.
        judged: Vec<String>,
    },
    /// Some of the instances of a CRD.
    DefinitionOccupants {
        name: String,
    },
    /// The claims that an object owns, directly or through other objects.
    DependentClaims {
        group: String,
        kind: String,
        key: Key,
    },
    /// What this desired state would do, found by dry runs. The answer is an object that decodes as a
    /// [`DryRunResult`](crate::DryRunResult).
    DryRun {
        spec: Arc<TypeSyncSpec>,
        key: Key,
        desired: Desired,
    },
    /// The keys of this federation's copies of a type, as a JSON list. `Absent` if the member does not serve the type.
    Copies(Arc<TypeSyncSpec>),
    /// As `Copies`, but only those last written by a version of ours that could leave stale fields in them.
    UncheckedCopies(Arc<TypeSyncSpec>),
}

/// The answer to a [`Query`]. It has no `Debug`, because an object may be a Secret.
#[derive(Clone)]
pub enum Answer {
    /// The member confirmed that there is no such object.
    Absent,
    Object(Value),
    /// The replicas that exist, and the selector of their Pods if the type names one.
    Scale {
        replicas: u32,
        selector: Option<String>,
    },
    Pods(Vec<Pod>),
    FailingApis(Vec<String>),
    Occupants(Vec<String>),
}

impl Answer {
    /// The names with which a question from [`Query::of_fact`] is answered.
    pub fn into_occupants(self) -> Result<Vec<String>, ApiError> {
        match self {
            Self::Occupants(names) => Ok(names),
            _ => Err(ApiError::Transport("the answer does not fit the question".into())),
        }
    }
}

impl Query {
    /// The query that looks up a fact about the copy of this name. `None` for a fact that the host knows.
    pub fn of_fact(fact: &Fact, target: &Target, name: &str, federation_id: &str) -> Option<Self> {
        let (name, federation_id) = (name.to_owned(), federation_id.to_owned());
        match fact {
            Fact::Occupants if target.is_namespace() => Some(Self::NamespaceOccupants { name, federation_id }),
            Fact::Occupants => Some(Self::DefinitionOccupants { name }),
            Fact::OwnObjects => Some(Self::OwnObjects { namespace: name, federation: federation_id }),
            Fact::VolumeClaims { namespace } => Some(Self::DependentClaims {
                group: target.group.clone(),
                kind: target.kind.clone(),
                key: Key::new(namespace.as_deref(), &name),
            }),
            Fact::KeptCopies => Some(Self::KeptCopies { namespace: name, judged: Vec::new() }),
            Fact::Count(_) | Fact::Inside | Fact::QuietPeriod => None,
        }
    }
}
