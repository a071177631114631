//! Converts the specs of types, and the desired state of copies.

use std::sync::Arc;

use bytes::Bytes;
use federation_crds::marks::ON_IMMUTABLE_ANNOTATION;
use federation_deliver::{SyncStatus, TypeSyncSpec};
use federation_plan::{
    Cause, Causes, Digest, Reason,
    copy::{AdoptionPolicy, Desired, History, Removal, Replace, may_own_volumes},
    kinds::Target,
    render::{Manifest, SourceMark},
    source::{ApplyOptions, PausedOn},
};
use federation_runtime::{Key, Resource};

use crate::wire::{self, DesiredState};

/// Lets a message share a manifest's text.
struct SharedJson(Arc<String>);

impl AsRef<[u8]> for SharedJson {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// Whether a message carries the manifest, or only its digest.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Payload {
    #[default]
    DigestOnly,
    WithManifest,
    /// Only the digest, with the promise that the manifest will come in a later message.
    ManifestFollows,
}

pub(crate) fn write_spec(spec: &TypeSyncSpec) -> wire::TypeSpec {
    let TypeSyncSpec { target, resource, namespace, federation_id, policy, collects_status, observes_only } = spec;
    let AdoptionPolicy { adopt, overwrite, host_namespaces, marked_only } = *policy;
    wire::TypeSpec {
        group: resource.group.clone(),
        version: resource.version.clone(),
        kind: target.kind.clone(),
        plural: resource.plural.clone(),
        namespace: namespace.clone(),
        federation_id: federation_id.to_string(),
        adopt_unchecked: adopt && (overwrite || target.is_namespace()),
        adoption: Some(wire::Adoption { adopt, overwrite }),
        host_namespaces,
        marked_only,
        collects_status: *collects_status,
        observes_only: *observes_only,
        health: target.declared_health().map(ToString::to_string),
    }
}

pub(crate) fn read_spec(spec: &wire::TypeSpec) -> TypeSyncSpec {
    let stored = wire::Adoption { adopt: spec.adopt_unchecked, overwrite: false };
    let wire::Adoption { adopt, overwrite } = spec.adoption.unwrap_or(stored);
    // Text that is not JSON becomes null, which is no valid setting either, so that no such copy is healthy.
    let health = spec.health.as_deref().map(|json| serde_json::from_str::<serde_json::Value>(json).unwrap_or_default());
    TypeSyncSpec {
        target: Target::new(&spec.group, &spec.version, &spec.kind).with_health(health.as_ref()),
        resource: Resource::new(&spec.group, &spec.version, &spec.plural),
        namespace: spec.namespace.clone(),
        federation_id: spec.federation_id.as_str().into(),
        policy: AdoptionPolicy {
            adopt,
            overwrite,
            host_namespaces: spec.host_namespaces,
            marked_only: spec.marked_only,
        },
        collects_status: spec.collects_status,
        observes_only: spec.observes_only,
    }
}

/// Writes the desired state of a copy. The caller adds the subscription, the serial and any permit.
pub(crate) fn write_desired(key: &Key, desired: Option<&Desired>, payload: Payload) -> wire::DesiredCopy {
    let (state, source) = match desired {
        None => (None, None),
        Some(Desired::Disown) => (Some(DesiredState::Disown(())), None),
        Some(Desired::Absent { source, accounted, .. }) => (Some(DesiredState::Absent(*accounted)), Some(source)),
        Some(Desired::Present { manifest, source, history, .. }) => {
            let present = wire::Present {
                digest: manifest.digest().to_string(),
                json: (payload == Payload::WithManifest).then(|| Bytes::from_owner(SharedJson(manifest.json()))),
                version: manifest.version().into(),
                retained: manifest.retained().iter().map(ToString::to_string).collect(),
                ran: *history == History::Ran,
                namesake: *history == History::Namesake,
                succeeded: false,
                follows: payload == Payload::ManifestFollows,
            };
            (Some(DesiredState::Present(present)), Some(source))
        }
    };
    wire::DesiredCopy {
        key: key.to_string(),
        source_uid: source.map(|source| source.uid().into()).unwrap_or_default(),
        source_generation: source.map_or(0, |source| source.generation()),
        ignored_fields: source.map(|source| source.ignored_fields().into()).unwrap_or_default(),
        options: desired.map(write_options),
        state,
        ..wire::DesiredCopy::default()
    }
}

fn write_options(desired: &Desired) -> wire::ApplyOptions {
    let ApplyOptions {
        paused,
        recreate_if_immutable,
        undo_hand_edits,
        overwrite,
        ignore_unknown_fields,
        orphans_dependents,
        approved,
        remembered: _,
    } = desired.options();
    let paused_for_ignored_fields = paused.is_none() && ignores_fields(desired);
    wire::ApplyOptions {
        paused: paused.is_some() || paused_for_ignored_fields,
        paused_for_ignored_fields,
        paused_on_cluster: paused == Some(PausedOn::Cluster),
        recreate_unchecked: recreate_if_immutable && desired.manifest().is_some_and(|it| !may_own_volumes(it)),
        recreate_if_immutable,
        undo_hand_edits,
        overwrite,
        ignore_unknown_fields,
        orphans_dependents,
        overrules_newer: approved.has(Cause::NewerCopy),
        approved: approved.names(),
    }
}

/// Whether the manifest retains a field that an older agent may overwrite. Such an agent is trusted only with the
/// fields directly under `spec`.
fn ignores_fields(desired: &Desired) -> bool {
    let is_plain = |path: &str| path.strip_prefix("/spec/").is_some_and(|name| name.chars().all(char::is_alphanumeric));
    desired.manifest().is_some_and(|manifest| !manifest.retained().iter().all(|path| is_plain(path)))
}

/// Rewords a problem that an upgrade would solve. An agent that cannot check an adoption or a replacement is not asked
/// for one, and so reports it as switched off.
pub(crate) fn explain_withheld(status: &mut SyncStatus, spec: &TypeSyncSpec, desired: Option<&Desired>) {
    let SyncStatus::Problem(problem) = status else { return };
    let may_recreate = desired.is_some_and(|desired| desired.options().recreate_if_immutable);
    let unchecked = match problem.reason {
        Reason::AlreadyExists if spec.policy.adopt => {
            "an object of this name exists, and the agent cannot check its values"
        }
        Reason::Paused
            if desired.is_some_and(|desired| desired.options().paused.is_none() && ignores_fields(desired))
                && problem.message.contains("the federated object") =>
        {
            "the copy is not written, since the agent cannot leave the ignored fields to the member"
        }
        Reason::UpdateFailed
            if may_recreate && problem.message.contains(&format!("{ON_IMMUTABLE_ANNOTATION}=Recreate")) =>
        {
            "a field cannot be changed, and the agent cannot check whether a replacement would take a volume"
        }
        _ => return,
    };
    problem.message = format!("{unchecked}; upgrade the agent");
}

/// Why a message gives no desired state.
#[derive(Debug, PartialEq)]
pub(crate) enum ReadError {
    NeedsManifest,
    Malformed,
}

/// Reads the desired state of a copy, without its permit. `earlier` may have the manifest that the message leaves out.
pub(crate) fn read_desired(
    message: &wire::DesiredCopy,
    spec: &TypeSyncSpec,
    earlier: Option<&Desired>,
) -> Result<Option<Desired>, ReadError> {
    let source = || {
        Arc::new(
            SourceMark::new(spec.federation_id.clone(), &message.source_uid, message.source_generation)
                .ignoring(message.ignored_fields.clone()),
        )
    };
    let options = read_options(message.options.clone().unwrap_or_default());
    Ok(Some(match &message.state {
        None => return Ok(None),
        Some(DesiredState::Disown(())) => Desired::Disown,
        Some(DesiredState::Absent(accounted)) => {
            Desired::Absent { source: source(), options, permit: None, accounted: *accounted }
        }
        Some(DesiredState::Present(present)) => {
            let history = match (present.ran, present.namesake) {
                (true, _) => History::Ran,
                (_, true) => History::Namesake,
                _ => History::Nothing,
            };
            Desired::Present {
                manifest: read_manifest(present, earlier)?,
                source: source(),
                options,
                history,
                replace: Replace::No,
            }
        }
    }))
}

fn read_options(options: wire::ApplyOptions) -> ApplyOptions {
    ApplyOptions {
        paused: (options.paused && !options.paused_for_ignored_fields).then_some(if options.paused_on_cluster {
            PausedOn::Cluster
        } else {
            PausedOn::Object
        }),
        recreate_if_immutable: options.recreate_if_immutable || options.recreate_unchecked,
        undo_hand_edits: options.undo_hand_edits,
        overwrite: options.overwrite,
        ignore_unknown_fields: options.ignore_unknown_fields,
        orphans_dependents: options.orphans_dependents,
        approved: Causes::parse(&options.approved)
            | if options.overrules_newer { Cause::NewerCopy.into() } else { Causes::NONE },
        remembered: false,
    }
}

fn read_manifest(present: &wire::Present, earlier: Option<&Desired>) -> Result<Arc<Manifest>, ReadError> {
    let digest = Digest::parse(&present.digest).ok_or(ReadError::Malformed)?;
    if let Some(known) = earlier.and_then(Desired::manifest).filter(|known| known.digest() == digest) {
        return Ok(known.clone());
    }
    let json = present.json.as_ref().ok_or(ReadError::NeedsManifest)?;
    Manifest::from_parts(json, digest, &present.version, &present.retained).map(Arc::new).ok_or(ReadError::Malformed)
}

pub(crate) fn write_permit(removal: &Removal) -> wire::Permit {
    let removal = match removal {
        Removal::Delete(options) => wire::Removal::Delete(serde_json::json!(options).to_string()),
        Removal::Orphan => wire::Removal::Orphan(()),
    };
    wire::Permit { removal: Some(removal) }
}

/// Reads a permit. One that cannot be read permits nothing.
pub(crate) fn read_permit(permit: &wire::Permit) -> Option<Removal> {
    match permit.removal.as_ref()? {
        wire::Removal::Delete(options) => serde_json::from_str(options).ok().map(Removal::Delete),
        wire::Removal::Orphan(()) => Some(Removal::Orphan),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_without_the_check_adopts_only_where_nothing_is_lost_unasked() {
        for (kind, adopt, overwrite, expected) in [
            ("ConfigMap", true, false, false),
            ("ConfigMap", true, true, true),
            ("Namespace", true, false, true),
            ("Namespace", false, false, false),
        ] {
            let adoption = Some(wire::Adoption { adopt, overwrite });
            let written =
                write_spec(&read_spec(&wire::TypeSpec { kind: kind.into(), adoption, ..wire::TypeSpec::default() }));
            assert_eq!(written.adopt_unchecked, expected, "{kind} {adopt} {overwrite}");
        }
        let stored = read_spec(&wire::TypeSpec { adopt_unchecked: true, ..wire::TypeSpec::default() }).policy;
        assert!(stored.adopt && !stored.overwrite);
    }

    #[test]
    fn an_agent_without_the_check_replaces_nothing_that_may_hold_a_volume() {
        for (content, expected) in [
            (r#""apiVersion":"batch/v1","kind":"Job""#, true),
            (r#""apiVersion":"v1","kind":"PersistentVolumeClaim""#, false),
            (r#""apiVersion":"apps/v1","kind":"StatefulSet","spec":{"volumeClaimTemplates":[]}"#, false),
            (r#""apiVersion":"example.com/v1","kind":"Database""#, false),
        ] {
            let json = format!(r#"{{"metadata":{{"annotations":{{"a":"b"}}}},{content}}}"#);
            let desired = Desired::Present {
                manifest: Manifest::from_parts(json.as_bytes(), Digest::of(b""), "v1", &[]).unwrap().into(),
                source: SourceMark::new("us".into(), "uid", 1).into(),
                options: ApplyOptions {
                    recreate_if_immutable: true,
                    approved: Cause::VolumeLoss.into(),
                    ..ApplyOptions::default()
                },
                history: History::Nothing,
                replace: Replace::No,
            };
            let written = write_options(&desired);
            assert_eq!(written.recreate_unchecked, expected, "{content}");
            assert_eq!(read_options(written), desired.options());
        }
    }

    #[test]
    fn only_an_agent_that_cannot_ignore_a_field_is_paused_for_it() {
        for (path, stops_older_agent) in
            [("/spec/replicas", false), ("/webhooks/*/caBundle", true), ("/spec/a/b", true)]
        {
            let json = br#"{"metadata":{"annotations":{"a":"b"}}}"#;
            let desired = Desired::Present {
                manifest: Manifest::from_parts(json, Digest::of(b""), "v1", &[path.into()]).unwrap().into(),
                source: SourceMark::new("us".into(), "uid", 1).into(),
                options: ApplyOptions::default(),
                history: History::Nothing,
                replace: Replace::No,
            };
            let written = write_options(&desired);
            assert_eq!((written.paused, read_options(written)), (stops_older_agent, ApplyOptions::default()), "{path}");
        }
    }
}
