//! A member, as far as its KubeFedCluster has a say in placement.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::common::Selector;

/// A member, as its KubeFedCluster declares it. Its readiness plays no part in placement.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cluster {
    pub name: Arc<str>,
    pub labels: BTreeMap<String, String>,
    pub paused: bool,
    pub admits: NamespaceSelector,
}

/// The labels of a host Namespace, if they are known.
pub type NamespaceLabels = Option<Arc<BTreeMap<String, String>>>;

/// A member's `spec.namespaceSelector`, which says which host namespaces may place objects on it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum NamespaceSelector {
    #[default]
    All,
    Matching(Selector),
    /// The selector is invalid, for this reason. Nothing is placed on the member, and nothing is removed from it.
    Invalid(String),
}

impl NamespaceSelector {
    pub fn of(selector: Option<&LabelSelector>) -> Self {
        match selector.map(Selector::parse) {
            None => Self::All,
            Some(Ok(selector)) => Self::Matching(selector),
            Some(Err(cause)) => Self::Invalid(format!("spec.namespaceSelector: {cause}")),
        }
    }

    pub(crate) fn includes(&self, namespace: &NamespaceLabels) -> bool {
        match (self, namespace) {
            (Self::All, _) => true,
            (Self::Matching(selector), Some(labels)) => selector.matches(labels),
            _ => false,
        }
    }
}

/// Whether a member has this name. `members` are sorted by name.
pub(crate) fn is_member(members: &[&Cluster], name: &str) -> bool {
    members.binary_search_by(|member| (*member.name).cmp(name)).is_ok()
}
