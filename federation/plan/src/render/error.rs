//! Why a manifest cannot be rendered. The messages name places and never values, which may be a Secret's.

use crate::{common::InvalidSelector, json::patch::PatchError, kinds::InvalidSecret};

/// A fault in `spec.overrides`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InvalidOverride {
    #[error("spec.overrides[{index}].clusterSelector: {:.500}", .cause.to_string())]
    Selector { index: usize, cause: InvalidSelector },
    #[error("spec.overrides[{index}] has both clusterName and clusterSelector; keep one")]
    BothTargets { index: usize },
    #[error("spec.overrides[{first}] and [{second}] both name cluster {name:.253}; merge them")]
    SameCluster { first: usize, second: usize, name: String },
    #[error("spec.overrides[{index}].clusterOverrides[{step}], path {path:.300}: {:.500}", .cause.to_string())]
    Operation { index: usize, step: usize, path: String, cause: InvalidOperation },
}

/// A fault in one operation of an override.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InvalidOperation {
    #[error("an override cannot change which object this is")]
    Identity,
    #[error("the path occurs twice in this entry; keep one")]
    RepeatedPath,
    #[error("it has both value and valueTemplate; keep one")]
    BothValues,
    #[error(transparent)]
    Patch(#[from] PatchError),
    #[error(transparent)]
    Template(#[from] InvalidValueTemplate),
}

/// Why a `valueTemplate` cannot be filled in for a member.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidValueTemplate {
    #[error("valueTemplate has a \"${{cluster.\" with no \"}}\"")]
    Unclosed,
    #[error("valueTemplate has no label key after \"${{cluster.labels.\"")]
    NoLabelKey,
    #[error("the cluster has no label {0:?}")]
    MissingLabel(String),
    #[error("valueTemplate knows only ${{cluster.name}} and ${{cluster.labels.KEY}}")]
    UnknownVariable,
}

/// A fault in the template, or in what the overrides have made of it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum InvalidObject {
    #[error("it is not an object")]
    NotAnObject,
    #[error("the overrides leave no object")]
    NothingLeft,
    #[error("{0} must be a map")]
    NotAMap(&'static str),
    #[error("an override cannot change the object's {0}")]
    Identity(&'static str),
    #[error("an override cannot set ownerReferences; set them in the member")]
    OwnerReferences,
    #[error("apiVersion must stay in the type's API group, as {0} is")]
    ApiVersion(String),
    #[error(transparent)]
    Secret(#[from] InvalidSecret),
}
