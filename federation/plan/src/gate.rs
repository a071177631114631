//! The one decision through which every removal passes.
//!
//! Its evidence is read from the host just before, never from a cache. Where a read fails there is no evidence, and so
//! no decision. What it would delete, the [guard](crate::guard) may still hold.

use federation_crds::marks::{DELETE_OPTION_ANNOTATION, ORPHAN_ANNOTATION};
use serde::{Deserialize, Serialize};

use crate::{
    Admits, Member, NamespaceGate, Placed, Problem, Reason, Selection, decode_spec, place,
    step::{PausedOn, Terms, paused_problem},
};

/// What the gate permits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Removal {
    Delete(DeleteOptions),
    /// Keep the object, and take our marks off it.
    Release,
}

/// The part of Kubernetes's `DeleteOptions` that a user may set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeleteOptions {
    /// Always sent, because the server's own default leaves the Pods of a Job behind.
    pub propagation_policy: Propagation,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_period_seconds: Option<u32>,
    pub preconditions: DeletePreconditions,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Propagation {
    #[default]
    Background,
    Foreground,
    Orphan,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeletePreconditions {
    pub uid: Option<String>,
    pub resource_version: Option<String>,
}

/// What the host says now about a federated object.
#[derive(Clone, Debug)]
pub struct Evidence<'a> {
    pub spec: &'a str,
    pub deleting: bool,
    pub orphan: bool,
    pub terms: Terms,
    pub delete_option: Option<&'a str>,
    pub namespace: NamespaceGate,
    /// Its namespace or FederatedNamespace is going or gone, and was marked for orphaning.
    pub namespace_orphaned: bool,
}

/// Why the question is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Vacate,
    /// To make way for a copy that was rendered from the object as it is now.
    Replace,
}

/// How the copy in `member` may be removed, or why it may not.
pub fn decide(evidence: &Evidence<'_>, member: &Member, purpose: Purpose) -> Result<Removal, Problem> {
    if let Some(paused) = evidence.terms.paused.or(member.paused.then_some(PausedOn::Cluster)) {
        return Err(paused_problem(paused, "the copy is to be removed"));
    }
    let outdated = || Err(Problem::passing(Reason::Pending, "the host no longer asks for this removal"));
    if purpose == Purpose::Replace {
        return if evidence.terms.recreate_if_immutable && !evidence.deleting { delete(evidence) } else { outdated() };
    }
    if evidence.deleting {
        return if evidence.orphan || evidence.namespace_orphaned { Ok(Removal::Release) } else { delete(evidence) };
    }
    let selection = Selection::of(&decode_spec(evidence.spec)?)?;
    match place(&selection, &evidence.namespace)?(member) {
        Placed::Yes => outdated(),
        // A namespace that goes takes its preferences along, and with them what placed a workload.
        _ if evidence.namespace_orphaned => Ok(Removal::Release),
        Placed::Barred if let Admits::Invalid(cause) = &member.admits => Err(Problem::lasting(
            Reason::ComputePlacementFailed,
            format!("the copy is left as it is until the KubeFedCluster is corrected: {cause}"),
        )),
        Placed::OutsideNamespace | Placed::Barred | Placed::No => Ok(Removal::Delete(DeleteOptions::default())),
    }
}

fn delete(evidence: &Evidence<'_>) -> Result<Removal, Problem> {
    let options = evidence.delete_option.map_or(Ok(DeleteOptions::default()), serde_json::from_str);
    options.map(Removal::Delete).map_err(|error| {
        let remedy = format!("correct or remove it, or set {ORPHAN_ANNOTATION}=true");
        Problem::lasting(Reason::DeletionFailed, format!("annotation {DELETE_OPTION_ANNOTATION}: {error}; {remedy}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::member;

    const ON_A: &str = r#"{"placement": {"clusters": [{"name": "a"}]}}"#;
    const ON_B: &str = r#"{"placement": {"clusters": [{"name": "b"}]}}"#;

    #[test]
    fn only_positive_evidence_permits_a_removal() {
        let live = Evidence {
            spec: ON_A,
            deleting: false,
            orphan: false,
            terms: Terms::default(),
            delete_option: None,
            namespace: NamespaceGate::of(ON_A),
            namespace_orphaned: false,
        };
        let deleting = Evidence { deleting: true, ..live.clone() };
        let unfederated = Evidence { namespace: NamespaceGate::NotFederated, ..live.clone() };
        let foreground = Some(r#"{"propagationPolicy": "Foreground", "kind": "DeleteOptions"}"#);
        for (evidence, expected) in [
            (live.clone(), "Pending"),
            (Evidence { terms: Terms { paused: Some(PausedOn::Object), ..live.terms }, ..deleting.clone() }, "Paused"),
            (Evidence { spec: ON_B, ..live.clone() }, "Background"),
            (Evidence { spec: ON_B, delete_option: foreground, orphan: true, ..live.clone() }, "Background"),
            (Evidence { spec: "null", ..live.clone() }, "ComputePlacementFailed"),
            (Evidence { namespace: NamespaceGate::of(ON_B), ..live.clone() }, "Background"),
            (Evidence { namespace: NamespaceGate::of("3"), ..live.clone() }, "ComputePlacementFailed"),
            (unfederated.clone(), "Background"),
            (Evidence { namespace_orphaned: true, ..unfederated.clone() }, "Release"),
            (Evidence { namespace_orphaned: true, spec: ON_B, ..live.clone() }, "Release"),
            (Evidence { spec: "null", ..deleting.clone() }, "Background"),
            (Evidence { delete_option: foreground, ..deleting.clone() }, "Foreground"),
            (Evidence { delete_option: Some("{"), ..deleting.clone() }, "DeletionFailed"),
            (
                Evidence { delete_option: Some(r#"{"propagationPolicy": "orphan"}"#), ..deleting.clone() },
                "DeletionFailed",
            ),
            (Evidence { delete_option: Some("{"), orphan: true, ..deleting.clone() }, "Release"),
            (Evidence { namespace_orphaned: true, ..deleting.clone() }, "Release"),
        ] {
            let verdict = match decide(&evidence, &member("a", &[]), Purpose::Vacate) {
                Ok(Removal::Delete(options)) => format!("{:?}", options.propagation_policy),
                Ok(Removal::Release) => "Release".into(),
                Err(problem) => problem.reason.as_str().into(),
            };
            assert_eq!(verdict, expected, "{evidence:?}");
        }
        let broken = Member { admits: Admits::Invalid("a typo".into()), ..member("a", &[]) };
        assert_eq!(decide(&live, &broken, Purpose::Vacate).unwrap_err().reason, Reason::ComputePlacementFailed);
    }
}
