//! The labels, annotations, finalizers and names that are stored in clusters.
//!
//! Each is part of the stored format: changing one needs a migration.

/// Label on a copy. `"true"` marks it as managed; `"false"` tells the federation to keep its hands off.
pub const MANAGED_LABEL: &str = "kubefed.io/managed";
/// Annotation on a copy: `v1:` and a hash of the manifest that it was rendered to.
pub const DIGEST_ANNOTATION: &str = "kubefed.io/digest";
/// Annotation on a copy: `<federation id>/<object UID>/<generation>` of the last write.
pub const SOURCE_ANNOTATION: &str = "kubefed.io/source";
/// Annotation on a copy: hashes of the paths of the fields that the last write sent.
pub const FIELDS_ANNOTATION: &str = "kubefed.io/fields";
/// Annotation on a copy: JSON that says where its manifest has unknown fields, or list items that share a key.
pub const FLAWS_ANNOTATION: &str = "kubefed.io/flaws";
/// Annotation on a federated object. `"true"` keeps its copies when it is deleted.
pub const ORPHAN_ANNOTATION: &str = "kubefed.io/orphan";
/// Annotation on a federated object, a copy or a KubeFedCluster. `"true"` stops all writes there. On a RolloutPolicy
/// it keeps further members from being updated.
pub const PAUSED_ANNOTATION: &str = "kubefed.io/paused";
/// Annotation on a federated object. `"true"` holds the removal of its copies until it is approved.
pub const PROTECT_ANNOTATION: &str = "kubefed.io/protect";
/// Annotation on a host Namespace. `"true"` holds the removals that follow when its FederatedNamespace has gone.
pub const PROTECT_CONTENTS_ANNOTATION: &str = "kubefed.io/protect-contents";
/// Annotation on a federated object: the IDs of holds that its own edit caused, and that may go ahead.
pub const APPROVE_ANNOTATION: &str = "kubefed.io/approve";
/// Label on a ConfigMap in the system namespace that answers holds. Its value is the version of the format.
pub const APPROVAL_LABEL: &str = "kubefed.io/approval";
/// Annotation on a federated object. `"Recreate"` deletes and creates a copy whose member refuses a change as immutable.
pub const ON_IMMUTABLE_ANNOTATION: &str = "kubefed.io/on-immutable";
/// Annotation on a federated object. `"Overwrite"` adopts a member's own object even where that changes its values.
pub const ADOPT_ANNOTATION: &str = "kubefed.io/adopt";
/// Annotation on a federated object. `"Remove"` also undoes fields that people added to a copy by hand.
pub const FOREIGN_FIELDS_ANNOTATION: &str = "kubefed.io/foreign-fields";
/// Annotation on a federated object: the paths of fields that are set at creation, and are the member's from then on.
pub const IGNORE_FIELDS_ANNOTATION: &str = "kubefed.io/ignore-fields";
/// Annotation on a federated object. `"Ignore"` writes a copy without the fields that its member does not know.
pub const UNKNOWN_FIELDS_ANNOTATION: &str = "kubefed.io/unknown-fields";
/// Annotation on a host Namespace. `"true"` keeps the copies of its contents when its FederatedNamespace goes.
pub const KEEP_CONTENTS_ANNOTATION: &str = "kubefed.io/keep-contents";
/// Annotation on a federated object: JSON `DeleteOptions` for the deletion of its copies.
pub const DELETE_OPTION_ANNOTATION: &str = "kubefed.io/deleteoption";
/// Annotation on a KubeFedCluster: the UID of the member's system namespace when it was joined.
pub const CLUSTER_ID_ANNOTATION: &str = "kubefed.io/cluster-id";
/// Annotation on a KubeFedCluster and its Secret: the ServiceAccount in the member that `join` made.
pub const ACCOUNT_ANNOTATION: &str = "kubefed.io/service-account";
/// Annotation on a KubeFedCluster. `"true"` says that `join` was given its address, which a later `join` keeps.
pub const EXPLICIT_ENDPOINT_ANNOTATION: &str = "kubefed.io/explicit-endpoint";
/// Annotation on a pull member's KubeFedCluster: `<hash of its join token>/<Unix time at which that expires>`.
pub const JOIN_TOKEN_ANNOTATION: &str = "kubefed.io/join-token";
/// Annotation on a pull member's KubeFedCluster: `<hash of the last used join token>/<hash of the key that used it>`.
pub const ENROLMENT_ANNOTATION: &str = "kubefed.io/enrolment";
/// Annotation on a pull member's KubeFedCluster: the ID of the request with which its agent may be readmitted.
pub const READMIT_ANNOTATION: &str = "kubefed.io/readmit";
/// Annotation on a pull member's KubeFedCluster: the `HOST:PORT` at which its agent was told to find the manager.
pub const MANAGER_ADDRESS_ANNOTATION: &str = "kubefed.io/manager-address";
/// Annotation on a member's Secret: the lifetime to ask for at each renewal, or `unlimited`.
pub const TOKEN_LIFETIME_ANNOTATION: &str = "kubefed.io/token-lifetime";
/// Annotation on a member's Secret: a hash of the token that we stored. Any other token there is not ours to renew.
pub const TOKEN_DIGEST_ANNOTATION: &str = "kubefed.io/token-digest";
/// Annotation on a Secret in the system namespace. `"true"` lets `resourceSync` copy it.
pub const ALLOW_SYNC_ANNOTATION: &str = "kubefed.io/allow-sync";
/// Annotation on a CRD that `enable` made: the `plural.group` of the type that it stands for.
pub const TARGET_TYPE_ANNOTATION: &str = "kubefed.io/target-type";
/// Annotation on a RolloutPolicy: `<its UID>/<status.run>/<stage>` lets a stage with `approval` begin. With
/// `/unproven` after it, it lets the rollout go on past a stage that can prove nothing.
pub const PROMOTE_ANNOTATION: &str = "kubefed.io/promote";
/// Annotation on a RolloutPolicy: `<its UID>/<status.run>/<revision>` brings the members to that revision.
pub const UNDO_ANNOTATION: &str = "kubefed.io/undo";
/// Annotation on a RolloutPolicy: `<its UID>/<status.run>/<status.latestRevision>` releases that revision again.
pub const RETRY_ANNOTATION: &str = "kubefed.io/retry";
/// Label on a Secret in the system namespace that holds part of a revision. Its value is the version of the format.
pub const REVISION_LABEL: &str = "kubefed.io/revision";
/// On such a Secret: as an annotation, `<namespace>/<name>` of its RolloutPolicy; as a label, a hash of that.
pub const POLICY_MARK: &str = "kubefed.io/rollout-policy";
/// Label on a ConfigMap in the system namespace that stands for a deleted object whose removal is staged. Its value is the
/// version of the format.
pub const TOMBSTONE_LABEL: &str = "kubefed.io/tombstone";
/// Annotation on an agent's Deployment: `<UID of a RolloutPolicy>/<the image before that policy changed it>`.
pub const EARLIER_IMAGE_ANNOTATION: &str = "kubefed.io/earlier-image";
/// Finalizer that keeps a federated object until its copies are dealt with.
pub const SYNC_FINALIZER: &str = "kubefed.io/sync-controller";
/// Finalizer that keeps a FederatedTypeConfig until its controllers have stopped.
pub const TYPE_CONFIG_FINALIZER: &str = "core.kubefed.io/federated-type-config";
/// The field manager of every write.
pub const FIELD_MANAGER: &str = "federation";
/// The system namespace, unless `--kubefed-namespace` names another.
pub const DEFAULT_SYSTEM_NAMESPACE: &str = "kube-federation-system";
/// On what the manager makes for itself on the host. Its value is the system namespace.
pub const INSTALLATION_LABEL: &str = "kubefed.io/installation";

/// Whether the orphan, paused or protect annotation is set. All three exist to prevent a loss, so every value but
/// `"false"` sets them.
pub fn is_set(value: Option<&str>) -> bool {
    value.is_some_and(|value| !value.trim().eq_ignore_ascii_case("false"))
}
