//! Intersects an object's placement with that of its namespace.

use std::{collections::BTreeSet, sync::Arc};

use federation_crds::core::Scope;

use crate::{
    common::{Problem, Reason, Selector},
    fleet::{Cluster, NamespaceLabels},
    source::{Spec, decode_spec},
};

/// A valid `spec.placement`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    Named(BTreeSet<String>),
    Matching(Selector),
}

/// The members that an object's namespace allows it on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NamespacePlacement {
    /// The object is not subject to a namespace.
    Open,
    /// The object is the FederatedNamespace.
    Itself(NamespaceLabels),
    /// The FederatedNamespace is confirmed absent, or is being deleted.
    NotFederated,
    /// The FederatedNamespace's placement, and the labels that a member's `namespaceSelector` is matched against.
    Placed(Arc<Selection>, NamespaceLabels),
    /// As `Placed`, in scope Namespaced, where a member's `namespaceSelector` has no say.
    Limited(Arc<Selection>),
    /// The placement of the FederatedNamespace is unusable, for this reason.
    Invalid(String),
}

/// Whether an object belongs on one member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placed {
    Yes,
    No,
    /// The object asks for the member, but its namespace is not there.
    OutsideNamespace,
    /// The object asks for the member, but the member does not admit its namespace.
    Barred,
}

impl Selection {
    /// Reads the placement of a spec. A list of names takes precedence over a selector, and neither means no member.
    pub fn of(spec: &Spec) -> Result<Self, Problem> {
        let placement = spec.placement.as_ref();
        match placement.map(|placement| (&placement.clusters, &placement.cluster_selector)) {
            Some((Some(clusters), _)) => Ok(Self::Named(clusters.iter().map(|named| named.name.clone()).collect())),
            Some((None, Some(selector))) => Selector::parse(selector).map(Self::Matching).map_err(|cause| {
                Problem::terminal(Reason::ComputePlacementFailed, format!("spec.placement.clusterSelector: {cause}"))
            }),
            _ => Ok(Self::Named(BTreeSet::new())),
        }
    }

    /// The members that were asked for by name, registered or not.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let names = match self {
            Self::Named(names) => Some(names),
            Self::Matching(_) => None,
        };
        names.into_iter().flatten().map(String::as_str)
    }

    pub(crate) fn includes(&self, member: &Cluster) -> bool {
        match self {
            Self::Named(names) => names.contains(&*member.name),
            Self::Matching(selector) => selector.matches(&member.labels),
        }
    }
}

impl NamespacePlacement {
    /// The placement of a FederatedNamespace with this spec.
    pub fn of(spec_json: &str) -> Self {
        match decode_spec(spec_json).and_then(|spec| Selection::of(&spec)) {
            Ok(selection) => Self::Placed(Arc::new(selection), None),
            Err(problem) => Self::Invalid(problem.message),
        }
    }

    /// Adds the host Namespace's labels. Without them, only members with no `namespaceSelector` admit the namespace.
    pub fn labelled(self, labels: NamespaceLabels) -> Self {
        match self {
            Self::Placed(selection, _) => Self::Placed(selection, labels),
            other => other,
        }
    }

    /// Adjusts the placement to the installation's scope. In scope Namespaced every member has the namespace, so a
    /// FederatedNamespace is optional and only limits placement.
    pub fn in_scope(self, scope: Scope) -> Self {
        match (self, scope) {
            (Self::NotFederated, Scope::Namespaced) => Self::Open,
            (Self::Placed(selection, _), Scope::Namespaced) => Self::Limited(selection),
            (namespace_placement, _) => namespace_placement,
        }
    }

    /// Whether the FederatedNamespace's placement lacks the member.
    pub fn leaves_out(&self, member: &Cluster) -> bool {
        matches!(self, Self::Placed(selection, _) | Self::Limited(selection) if !selection.includes(member))
    }

    /// Whether the member's `namespaceSelector` keeps the namespace out.
    pub(crate) fn is_barred_from(&self, member: &Cluster) -> bool {
        matches!(self, Self::Itself(labels) | Self::Placed(_, labels) if !member.admits.includes(labels))
    }
}

/// The rule that says, for any member, whether the object belongs there.
pub fn place<'a>(
    selection: &'a Selection,
    namespace_placement: &'a NamespacePlacement,
) -> Result<impl Fn(&Cluster) -> Placed + 'a, Problem> {
    if let NamespacePlacement::Invalid(cause) = namespace_placement {
        let message = format!("the FederatedNamespace of this namespace is unusable: {cause}");
        return Err(Problem::terminal(Reason::ComputePlacementFailed, message));
    }
    Ok(move |member: &Cluster| match namespace_placement {
        _ if !selection.includes(member) => Placed::No,
        NamespacePlacement::NotFederated => Placed::OutsideNamespace,
        _ if namespace_placement.leaves_out(member) => Placed::OutsideNamespace,
        _ if namespace_placement.is_barred_from(member) => Placed::Barred,
        _ => Placed::Yes,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        fleet::NamespaceSelector,
        testing::{member, seeded},
    };

    fn selected(placement: &Value, namespace_placement: &NamespacePlacement) -> Result<String, Problem> {
        let members = [member("a", &[("env", "prod")]), member("b", &[("env", "dev")]), member("c", &[])];
        let selection = Selection::of(&decode_spec(&json!({"placement": placement}).to_string())?)?;
        let rule = place(&selection, namespace_placement)?;
        Ok(members.iter().filter(|member| rule(member) == Placed::Yes).map(|member| &*member.name).collect())
    }

    fn namespace_placement(placement: &Value) -> NamespacePlacement {
        NamespacePlacement::of(&json!({"placement": placement}).to_string())
    }

    #[test]
    fn in_scope_namespaced_a_federated_namespace_is_optional_and_only_limits() {
        let (everywhere, on_a) =
            (json!({"clusterSelector": {}}), namespace_placement(&json!({"clusters": [{"name": "a"}]})));
        for (namespace, scope, expected) in [
            (NamespacePlacement::NotFederated, Scope::Cluster, ""),
            (NamespacePlacement::NotFederated, Scope::Namespaced, "abc"),
            (on_a.clone(), Scope::Cluster, "a"),
            (on_a.clone(), Scope::Namespaced, "a"),
        ] {
            assert_eq!(selected(&everywhere, &namespace.in_scope(scope)).unwrap(), expected, "{scope:?}");
        }
        let choosy = Cluster { admits: NamespaceSelector::Invalid("mistyped".into()), ..member("a", &[]) };
        assert!(on_a.is_barred_from(&choosy) && !on_a.in_scope(Scope::Namespaced).is_barred_from(&choosy));
    }

    fn broken() -> Value {
        json!({"matchExpressions": [{"key": "env", "operator": "Is"}]})
    }

    #[test]
    fn a_list_beats_a_selector_and_nothing_selects_nothing() {
        for (placement, expected) in [
            (json!(null), ""),
            (json!({}), ""),
            (json!({"clusters": [{"name": "b"}, {"name": "x"}, {"name": "b"}], "clusterSelector": {}}), "b"),
            (json!({"clusters": [], "clusterSelector": {}}), ""),
            (json!({"clusters": [{"name": "a"}], "clusterSelector": broken()}), "a"),
            (json!({"clusters": null, "clusterSelector": {}}), "abc"),
            (json!({"clusterSelector": {"matchLabels": {"env": "prod"}}}), "a"),
        ] {
            assert_eq!(selected(&placement, &NamespacePlacement::Open).unwrap(), expected, "{placement}");
        }
    }

    #[test]
    fn an_unusable_placement_is_an_error_whoever_has_it() {
        let (good, bad) = (json!({"clusterSelector": {}}), json!({"clusterSelector": broken()}));
        assert!(selected(&bad, &NamespacePlacement::NotFederated).is_err());
        assert!(selected(&good, &namespace_placement(&bad)).unwrap_err().message.contains("FederatedNamespace"));
        assert_eq!(selected(&good, &NamespacePlacement::NotFederated).unwrap(), "");
    }

    #[test]
    fn a_member_admits_only_the_namespaces_that_it_selects() {
        let team = |name: &str| Some(Arc::new(member("", &[("team", name)]).labels));
        let not_lab = json!({"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["lab"]}]});
        for (selector, labels, expected) in [
            (json!(null), None, Placed::Yes),
            (json!({}), team("lab"), Placed::Yes),
            (not_lab.clone(), team("shop"), Placed::Yes),
            (not_lab.clone(), team("lab"), Placed::Barred),
            (not_lab, None, Placed::Barred),
            (broken(), team("shop"), Placed::Barred),
        ] {
            let admits = NamespaceSelector::of(serde_json::from_value::<Option<_>>(selector.clone()).unwrap().as_ref());
            let (member, own) = (Cluster { admits, ..member("a", &[]) }, Selection::Named(["a".into()].into()));
            let everywhere = namespace_placement(&json!({"clusterSelector": {}})).labelled(labels.clone());
            for namespace in [everywhere, NamespacePlacement::Itself(labels)] {
                assert_eq!(place(&own, &namespace).unwrap()(&member), expected, "{selector} {namespace:?}");
            }
            assert_eq!(place(&own, &NamespacePlacement::Open).unwrap()(&member), Placed::Yes);
        }
    }

    #[test]
    fn a_decoding_error_names_the_place_and_not_the_value() {
        let problem = decode_spec(r#"{"overrides": [{"clusterOverrides": "hunter2, expected x"}]}"#).unwrap_err();
        assert_eq!(problem.message, "spec.overrides[0].clusterOverrides cannot be decoded: expected a sequence");
        assert!(decode_spec("null").is_err());
    }

    fn placements() -> impl Strategy<Value = Value> {
        prop_oneof![
            prop::collection::vec("[a-d]", 0..4).prop_map(|names| {
                json!({"clusters": names.iter().map(|name| json!({"name": name})).collect::<Vec<_>>()})
            }),
            ("In|NotIn", "prod|dev|test").prop_map(|(operator, value)| {
                json!({"clusterSelector": {"matchExpressions": [{"key": "env", "operator": operator, "values": [value]}]}})
            }),
        ]
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn an_object_goes_exactly_where_both_it_and_its_namespace_do(own in placements(), namespace in placements()) {
            let allowed = selected(&namespace, &NamespacePlacement::Open).unwrap();
            let both: String = selected(&own, &NamespacePlacement::Open).unwrap().chars().filter(|m| allowed.contains(*m)).collect();
            prop_assert_eq!(selected(&own, &namespace_placement(&namespace)).unwrap(), both);
        }
    }
}
