//! The holds that only the member's answer to a read or a dry run can show: adoption, and the loss of a volume.

use super::{
    desired::AdoptionPolicy,
    ownership::{Change, FieldsEntry, takeover::was_federated},
    record::{CopyRecord, Label, Origin},
};
use crate::{
    common::{Cause, Problem, Reason, some_of},
    json::Value,
    kinds::Target,
    render::Manifest,
    source::ApplyOptions,
};

/// Whether the object has none of our marks, so that the next write adopts it.
pub fn is_adoption(copy: &CopyRecord) -> bool {
    copy.label == Label::Missing && copy.origin == Origin::Unmarked
}

/// Whether an adoption must first be tried as a dry run, to see what it would overwrite. A Namespace has no values.
pub fn checks_adoption(target: &Target, copy: &CopyRecord, options: ApplyOptions, policy: AdoptionPolicy) -> bool {
    let may_overwrite = policy.overwrite || options.overwrite || options.approves(Cause::Adoption);
    is_adoption(copy) && !may_overwrite && !target.is_namespace()
}

/// The hold for an adoption that would make these changes to an object with these `managedFields`.
pub fn adoption_hold(changes: &[Change], entries: &[FieldsEntry]) -> Option<Problem> {
    if changes.is_empty() || was_federated(entries) {
        return None;
    }
    let paths = some_of(changes.iter().map(|change| format!("{:.200}", change.pointer)).collect());
    let words = format!("the member's own object of this name would be adopted, and would lose its values at {paths}");
    Some(Problem::held(Reason::UpdateHeld, Cause::Adoption, &words))
}

/// Whether deleting this object can itself delete stored data.
pub fn stores_data(target: &Target, live: &Value) -> bool {
    let is_bound = live["spec"]["volumeName"].as_str().is_some_and(|name| !name.is_empty());
    target.is_storage() && (is_bound || !target.is_volume_claim())
}

/// Whether a copy of this manifest may be a volume or own one, as far as can be told without asking the member.
pub fn may_own_volumes(manifest: &Manifest) -> bool {
    let object = manifest.to_value();
    let group = object["apiVersion"].as_str().and_then(|it| it.split_once('/')).map_or("", |(group, _)| group);
    let target = Target::new(group, manifest.version(), object["kind"].as_str().unwrap_or_default());
    // This is the field of a StatefulSet's claims, or that of a Pod's ephemeral volume.
    target.is_storage() || !target.is_built_in() || manifest.json().contains("\"volumeClaimTemplate")
}

/// The hold for a replacement that would take these claims or volumes, each given by kind and name.
pub fn volume_hold(volumes: Vec<String>) -> Option<Problem> {
    if volumes.is_empty() {
        return None;
    }
    let words = format!(
        "the copy would be deleted and created again to change an immutable field, and the data in {} would be lost",
        some_of(volumes)
    );
    Some(Problem::held(Reason::RemovalHeld, Cause::VolumeLoss, &words))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::{
        copy::{ownership::Integrity, record::CopyMetadata},
        json::json,
        testing::target,
    };

    #[test]
    fn an_adoption_is_checked_unless_somebody_has_allowed_it() {
        let copy = |label: Option<&str>| {
            let labels = label.map(|value| ("kubefed.io/managed".into(), value.into())).into_iter().collect();
            CopyRecord::read(
                "us",
                CopyMetadata { uid: "uid", labels: &labels, annotations: &BTreeMap::new(), terminating: false },
                Integrity::Drifted { by: None },
            )
        };
        let policy = AdoptionPolicy { adopt: true, overwrite: false, host_namespaces: false, marked_only: false };
        let annotated = |value: &str| ApplyOptions::of(&[("kubefed.io/adopt".into(), value.into())].into());
        let approved = |cause: Cause| ApplyOptions { approved: cause.into(), ..ApplyOptions::default() };
        for (kind, label, options, policy, expected) in [
            ("ConfigMap", None, ApplyOptions::default(), policy, true),
            ("ConfigMap", Some("true"), ApplyOptions::default(), policy, false),
            ("Namespace", None, ApplyOptions::default(), policy, false),
            ("ConfigMap", None, annotated("Overwrite"), policy, false),
            ("ConfigMap", None, annotated("true"), policy, true),
            ("ConfigMap", None, ApplyOptions::default(), AdoptionPolicy { overwrite: true, ..policy }, false),
            ("ConfigMap", None, approved(Cause::Adoption), policy, false),
            ("ConfigMap", None, approved(Cause::NewerCopy), policy, true),
            ("ConfigMap", None, ApplyOptions { remembered: true, ..approved(Cause::Adoption) }, policy, true),
        ] {
            let found = checks_adoption(&target("", kind), &copy(label), options, policy);
            assert_eq!(found, expected, "{kind} {label:?} {options:?} {policy:?}");
        }
    }

    #[test]
    fn an_object_that_a_federation_has_written_meets_no_hold() {
        let changes = [Change { pointer: "/data/mode".into(), is_removal: false }];
        for (manager, is_held) in [("helm", true), ("federation", false), ("controller-manager", false)] {
            let entry = serde_json::from_str(&json!({"manager": manager, "operation": "Update"}).to_string()).unwrap();
            assert_eq!(adoption_hold(&changes, &[entry]).is_some(), is_held, "{manager}");
        }
        assert_eq!(adoption_hold(&[], &[]), None);
    }

    #[test]
    fn a_claim_stores_data_once_it_is_bound() {
        let (bound, pending) = (json!({"spec": {"volumeName": "disk"}}), json!({"spec": {}}));
        for (kind, live, expected) in [
            ("PersistentVolumeClaim", &bound, true),
            ("PersistentVolumeClaim", &pending, false),
            ("PersistentVolume", &pending, true),
            ("Pod", &bound, false),
        ] {
            assert_eq!(stores_data(&target("", kind), live), expected, "{kind} {live}");
        }
    }
}
