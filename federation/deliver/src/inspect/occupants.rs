//! Finds the objects that would be deleted with a Namespace or a CRD.

use std::collections::BTreeMap;

use federation_crds::marks::{FIELD_MANAGER, MANAGED_LABEL};
use federation_plan::{
    copy::{CopyMetadata, CopyRecord, ownership::Integrity},
    kinds::ambient::is_in_every_namespace,
};
use federation_runtime::{Api, ApiError, Key, Request, Resource, controller::watch};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::Deserialize;

const LISTS_AT_ONCE: usize = 8;
/// How many objects an answer names. That is enough to tell a person what is at stake.
const NAMED: usize = 3;

const WORKLOADS: [(&str, &str, &str); 8] = [
    ("apps", "statefulsets", "StatefulSet"),
    ("apps", "deployments", "Deployment"),
    ("apps", "daemonsets", "DaemonSet"),
    ("batch", "cronjobs", "CronJob"),
    ("batch", "jobs", "Job"),
    ("apps", "replicasets", "ReplicaSet"),
    ("", "replicationcontrollers", "ReplicationController"),
    ("", "pods", "Pod"),
];

/// The groups and plurals of types whose objects only record what happens to other objects.
const RECORDS: [(&str, &str); 5] = [
    ("", "endpoints"),
    ("", "events"),
    ("coordination.k8s.io", "leases"),
    ("discovery.k8s.io", "endpointslices"),
    ("events.k8s.io", "events"),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: Option<String>,
    deletion_timestamp: Option<String>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    owner_references: Vec<Owner>,
    managed_fields: Vec<Writer>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Writer {
    manager: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Owner {
    api_version: String,
    kind: String,
}

#[derive(Deserialize)]
struct Item {
    metadata: Metadata,
}

impl Metadata {
    /// Whether the workload is no copy. One that another workload owns does not count, since its owner does.
    fn is_members_own(&self, federation: &str) -> bool {
        let is_workload = |owner: &Owner| {
            let group = owner.api_version.split_once('/').map_or("", |(group, _)| group);
            WORKLOADS.iter().any(|(known, _, kind)| (*known, *kind) == (group, &*owner.kind))
        };
        !self.is_copy(federation) && !self.owner_references.iter().any(is_workload)
    }

    fn is_copy(&self, federation: &str) -> bool {
        let integrity = Integrity::Drifted { by: None };
        CopyRecord::read(
            federation,
            CopyMetadata { uid: "", labels: &self.labels, annotations: &self.annotations, terminating: false },
            integrity,
        )
        .is_ours()
    }
}

/// The volume claims in a namespace, and the workloads that this federation has not placed.
pub(crate) async fn namespace_occupants(api: &Api, namespace: &str, federation: &str) -> Result<Vec<String>, ApiError> {
    let mut found = FirstNames::default();
    let claims = Resource::new("", "v1", "persistentvolumeclaims");
    found.add(api, claims, Some(namespace), |head| Some(format!("PersistentVolumeClaim {}", head.name))).await?;
    for (group, plural, kind) in WORKLOADS {
        let describe = |head: &Metadata| head.is_members_own(federation).then(|| format!("{kind} {}", head.name));
        found.add(api, Resource::new(group, "v1", plural), Some(namespace), describe).await?;
    }
    Ok(found.0)
}

/// The answer to [`Query::OwnObjects`](crate::Query).
pub(crate) async fn own_objects(api: &Api, namespace: &str, federation: &str) -> Result<Vec<String>, ApiError> {
    let mut own = namespace_occupants(api, namespace, federation).await?;
    let is_left_to_list = |(resource, _): &(Resource, String)| {
        let name = (resource.group.as_str(), resource.plural.as_str());
        let is_listed =
            name == ("", "persistentvolumeclaims") || WORKLOADS.iter().any(|known| (known.0, known.1) == name);
        !is_listed && !RECORDS.contains(&name)
    };
    let list = |(resource, kind): (Resource, String)| async move {
        let (mut found, group) = (FirstNames::default(), resource.group.clone());
        let describe = |head: &Metadata| {
            let is_own = head.owner_references.is_empty()
                && !head.is_copy(federation)
                && !is_in_every_namespace(&group, &kind, &head.name, &head.labels, &head.annotations);
            is_own.then(|| format!("{kind} {}", head.name))
        };
        found.add(api, resource, Some(namespace), describe).await.map(|()| found.0)
    };
    let discovered = api.namespaced_types().await?;
    let types = discovered.types.into_iter().filter(is_left_to_list);
    own.extend(stream::iter(types).map(list).buffered(LISTS_AT_ONCE).try_concat().await?);
    Ok(first_few(own, &discovered.unanswered))
}

/// The instances of a CRD.
pub(crate) async fn definition_occupants(api: &Api, name: &str) -> Result<Vec<String>, ApiError> {
    let path = Resource::of::<CustomResourceDefinition>().path(&Key::new(None, name));
    let Some(json) = api.find(Request::get(path)).await? else { return Ok(Vec::new()) };
    let spec = serde_json::from_slice::<CustomResourceDefinition>(&json)?.spec;
    // The stored version needs no conversion webhook.
    let Some(version) = spec.versions.iter().filter(|version| version.served).max_by_key(|version| version.storage)
    else {
        return Ok(vec!["what cannot be listed, because no version is served".into()]);
    };
    let mut found = FirstNames::default();
    let describe =
        |head: &Metadata| Some(format!("{} {}", spec.names.kind, Key::new(head.namespace.as_deref(), &head.name)));
    found.add(api, Resource::new(&spec.group, &version.name, &spec.names.plural), None, describe).await?;
    Ok(found.0)
}

/// The answer to [`Query::KeptCopies`](crate::Query).
///
/// An orphaned copy has no mark left but our entry in its `managedFields`. One that had no content, such as a bare
/// ServiceAccount, has no entry at all.
pub(crate) async fn kept_copies(api: &Api, namespace: &str, judged: &[String]) -> Result<Vec<String>, ApiError> {
    let look = |(resource, kind): (Resource, String)| async move {
        let (mut found, is_judged) = (FirstNames::default(), judged.contains(&resource.qualified_name()));
        let group = resource.group.clone();
        let describe = |head: &Metadata| {
            let is_bare = head.managed_fields.is_empty()
                && head.owner_references.is_empty()
                && kind != "Event"
                && !is_in_every_namespace(&group, &kind, &head.name, &head.labels, &head.annotations);
            let was_written = is_bare || head.managed_fields.iter().any(|writer| writer.manager == FIELD_MANAGER);
            let is_copy = head.labels.get(MANAGED_LABEL).is_some_and(|managed| managed == "true");
            (was_written && !(is_judged && is_copy)).then(|| format!("{kind} {}", head.name))
        };
        match found.add(api, resource, Some(namespace), describe).await {
            // Its CRD has gone since it was discovered.
            Err(error) if error.is_not_served() => Ok(Vec::new()),
            outcome => outcome.map(|()| found.0),
        }
    };
    let discovered = api.namespaced_types().await?;
    let all = stream::iter(discovered.types).map(look).buffered(LISTS_AT_ONCE).try_concat().await?;
    Ok(first_few(all, &discovered.unanswered))
}

/// The first few `names`. The objects of an API group version that does not answer are unknown, so it is named too.
fn first_few(names: Vec<String>, unanswered: &[String]) -> Vec<String> {
    let unknown = unanswered.iter().map(|version| format!("unknown objects of {version}, which does not answer"));
    let mut found = FirstNames::default();
    for name in names.into_iter().chain(unknown) {
        found.note(name);
    }
    found.0
}

/// The first few names, and a last item if there are others. It has no count, which would change a status too often.
#[derive(Default)]
struct FirstNames(Vec<String>);

impl FirstNames {
    fn note(&mut self, name: String) {
        if self.0.len() <= NAMED {
            self.0.push(if self.0.len() == NAMED { "and more".into() } else { name });
        }
    }

    async fn add(
        &mut self,
        api: &Api,
        resource: Resource,
        namespace: Option<&str>,
        describe: impl Fn(&Metadata) -> Option<String>,
    ) -> Result<(), ApiError> {
        let query = watch::Query { metadata_only: true, ..watch::Query::all(resource, namespace) };
        let mut decode_error = None;
        let look = |json: &[u8]| match serde_json::from_slice::<Item>(json) {
            Ok(Item { metadata }) if metadata.deletion_timestamp.is_none() => {
                if let Some(name) = describe(&metadata) {
                    self.note(name);
                }
            }
            Ok(_) => {}
            Err(error) => decode_error = Some(error),
        };
        watch::list(api, &query, look).await?;
        decode_error.map_or(Ok(()), |error| Err(error.into()))
    }
}
