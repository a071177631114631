//! Builds a [`Proposal`]: reads what the files can affect from the host, and applies the files to it.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Result, anyhow, bail};
use federation_crds::{
    core::{KubeFedCluster, KubeFedClusterSpec},
    federated::FederatedSpec,
    marks::IGNORE_FIELDS_ANNOTATION,
    scheduling::ReplicaSchedulingPreferenceSpec,
};
use federation_manager::reading::Preference;
use federation_plan::{fleet::NamespaceSelector, replicas::Preferences};
use federation_runtime::{Key, Resource, config::input::Document};
use serde_json::{Value, json};

use super::{
    edit::{edited, required_spec},
    guard_scope::{self, ListScope},
    proposal::Proposal,
    splits,
};
use crate::{
    fleet::{installation::Installation, snapshot::Snapshot, types::enabled::EnabledType},
    terminal::{output::inert, suggest::suggestion},
};

enum Kind {
    Federated(Arc<EnabledType>),
    Preference,
    Cluster,
    Namespace,
}

impl Proposal {
    /// The proposal to change nothing, which compares the members with the host as it is.
    pub async fn of_host(installation: &Installation, namespace: Option<&str>) -> Result<Self> {
        let namespace = namespace.or(installation.confined_to());
        let types: Vec<_> = installation
            .types
            .iter()
            .filter(|it| namespace.is_none() || it.federated.is_namespaced())
            .cloned()
            .collect();
        let (mut after, notes) = (Snapshot::default(), installation.notes.clone());
        after.read_members(installation).await?;
        after.read_context(installation, namespace).await?;
        let unlisted = after.read_objects(installation, &types, namespace).await?;
        let is_compared = |type_: &EnabledType, key: &Key| {
            namespace.is_none_or(|it| key.namespace() == Some(it)) && !unlisted.contains(&type_.federated.plural_name)
        };
        after.read_tombstones(installation, is_compared).await?;
        let mut proposal = Self { after, namespace: namespace.map(Into::into), unlisted, notes, ..Self::default() };
        let unsynced = installation
            .unsynced
            .iter()
            .map(|name| format!("what the copies of {name} are like, since it is not synced"));
        proposal.unknown.extend(unsynced);
        let listed = namespace.filter(|_| installation.confined_to().is_none());
        let listed = listed.map_or(ListScope::Host, |name| ListScope::Namespace(name.into()));
        guard_scope::read(installation, &mut proposal, &[listed].into()).await?;
        splits::update_all(installation, &mut proposal).await?;
        Ok(proposal)
    }

    /// The proposal to apply these documents. `namespace` is that of objects which name none.
    pub async fn of_files(installation: &Installation, documents: Vec<Document>, namespace: &str) -> Result<Self> {
        let (mut edits, mut notes) = (Vec::new(), installation.notes.clone());
        for mut document in documents {
            let Some(kind) = kind_of(installation, &document)? else {
                notes.push(format!(
                    "{}: a {} is not compared",
                    document.origin,
                    document.value["kind"].as_str().unwrap_or_default()
                ));
                continue;
            };
            let stated = &mut document.value["metadata"]["namespace"];
            *stated = match &kind {
                Kind::Federated(type_) if !type_.federated.is_namespaced() => Value::Null,
                Kind::Namespace => Value::Null,
                _ if stated.as_str().is_some_and(|name| !name.is_empty()) => stated.take(),
                Kind::Cluster => json!(installation.namespace),
                _ => json!(namespace),
            };
            edits.push((kind, document));
        }
        if edits.is_empty() {
            bail!(
                "the input holds no federated object, ReplicaSchedulingPreference, Namespace or KubeFedCluster, and no other \
                 kind is compared; `federation federate -f` converts ordinary objects"
            );
        }
        let Affected { snapshot: before, listed, unlisted } = read_affected(installation, &edits).await?;
        let mut proposal = Self { after: before.clone(), before: Some(before), unlisted, notes, ..Self::default() };
        for (kind, document) in &edits {
            proposal.apply(installation, kind, document)?;
        }
        for (kind, document) in &edits {
            let lacks_namespace =
                |name: &&str| !matches!(kind, Kind::Cluster) && !proposal.after.namespaces.contains_key(*name);
            if let Some(name) = key_of(document).namespace().filter(lacks_namespace) {
                bail!("{}: {}", document.origin, installation.no_such_namespace(name).await);
            }
        }
        // A new object inherits the copies of a deleted one.
        let Self { after, named, .. } = &mut proposal;
        after.read_tombstones(installation, |type_, key| named.contains(&type_.id(key))).await?;
        guard_scope::read(installation, &mut proposal, &listed).await?;
        proposal.may_move_members = edits.iter().any(|(kind, _)| !matches!(kind, Kind::Preference));
        splits::update_all(installation, &mut proposal).await?;
        Ok(proposal)
    }

    fn apply(&mut self, installation: &Installation, kind: &Kind, document: &Document) -> Result<()> {
        let (key, after) = (key_of(document), &mut self.after);
        match kind {
            Kind::Federated(type_) => {
                let edited = edited::<FederatedSpec>(after.object(type_, &key), document, &mut self.notes)?;
                let spec: FederatedSpec = required_spec(document)?;
                let placed = spec.placement.iter().flat_map(|it| it.clusters.iter().flatten()).map(|it| &it.name);
                let overridden = spec.overrides.iter().flatten().filter_map(|it| it.cluster_name.as_ref());
                self.notes.extend(unknown_members(after, document, placed.chain(overridden)));
                let ignored = edited.meta.annotation(IGNORE_FIELDS_ANNOTATION);
                self.notes.extend(ignored.map(|paths| format!("existing copies of {key} keep their own {paths:.200}")));
                after.add(type_, vec![edited]);
                self.named.insert(type_.id(&key));
            }
            Kind::Preference => {
                let edited =
                    edited::<ReplicaSchedulingPreferenceSpec>(after.preferences.get(&key), document, &mut self.notes)?;
                let spec: ReplicaSchedulingPreferenceSpec = required_spec(document)?;
                Preferences::of(&spec).map_err(|refusal| anyhow!("{}: {}", document.origin, refusal.message))?;
                self.notes.extend(unknown_members(after, document, spec.clusters.keys().filter(|name| *name != "*")));
                after.preferences.insert(key.clone(), edited);
                self.named_preferences.insert(key);
            }
            Kind::Cluster => {
                let stored = after
                    .clusters
                    .get(&Key::new(None, key.name()))
                    .filter(|_| key.namespace() == Some(&installation.namespace));
                let known = after.members.keys().map(|name| (&**name, &**name));
                let stored = stored.ok_or_else(|| {
                    anyhow!(
                        "{}: {key} is not a member; join it first.{}",
                        document.origin,
                        suggestion(key.name(), known)
                    )
                })?;
                after.put_member(edited::<KubeFedClusterSpec>(Some(stored), document, &mut self.notes)?);
            }
            Kind::Namespace => {
                let mut object = edited::<Value>(after.namespaces.get(key.name()), document, &mut self.notes)?;
                // The API server sets this label on every Namespace.
                object.meta.labels.insert("kubernetes.io/metadata.name".into(), key.name().into());
                after.namespaces.insert(key.name().into(), object);
            }
        }
        Ok(())
    }
}

fn unknown_members<'a>(host: &Snapshot, document: &Document, names: impl Iterator<Item = &'a String>) -> Vec<String> {
    let unknown: BTreeSet<_> = names.filter(|name| !host.members.contains_key(name.as_str())).collect();
    let note = |name: &String| {
        let known = host.members.keys().map(|name| (&**name, &**name));
        format!("{}: there is no member {name:?}.{}", document.origin, suggestion(name, known))
    };
    unknown.into_iter().map(note).collect()
}

fn key_of(document: &Document) -> Key {
    let metadata = &document.value["metadata"];
    Key::new(metadata["namespace"].as_str(), metadata["name"].as_str().unwrap_or_default())
}

/// Classifies a document. Returns `None` for a kind that is not compared.
fn kind_of(installation: &Installation, Document { value, origin }: &Document) -> Result<Option<Kind>> {
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| value[field].as_str().unwrap_or_default());
    let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
    let mut types = installation.types.iter().chain(installation.namespace_type());
    let federated = types.find(|it| it.federated.kind == kind && it.resource().api_version() == api_version);
    Ok(match (federated, kind) {
        (Some(type_), _) => Some(Kind::Federated(type_.clone())),
        (_, "ReplicaSchedulingPreference") if group == Preference::resource().group => {
            installation.schedules_replicas().then_some(Kind::Preference)
        }
        (_, "KubeFedCluster") if group == Resource::of::<KubeFedCluster>().group => Some(Kind::Cluster),
        (_, "Namespace") if group.is_empty() => Some(Kind::Namespace),
        (_, "FederatedTypeConfig" | "KubeFedConfig" | "RolloutPolicy") => None,
        _ if kind.starts_with("Federated") || group.ends_with(".kubefed.io") => {
            let remedy = remedy_for_unknown_kind(installation, kind);
            bail!("{origin}: {kind} of {api_version} is no enabled federated type.{remedy}");
        }
        _ => None,
    })
}

/// A sentence to end an error with. Kinds are compared without `Federated`, which would make any two look alike.
fn remedy_for_unknown_kind(installation: &Installation, kind: &str) -> String {
    let in_full = |type_: &EnabledType| format!("{} of {}", type_.federated.kind, type_.resource().api_version());
    let known: Vec<_> = installation.types.iter().map(|it| (without_prefix(&it.federated.kind), in_full(it))).collect();
    let target = without_prefix(kind);
    let suggestion = suggestion(target, known.iter().map(|(kind, words)| (*kind, words.as_str())));
    if suggestion.is_empty() && target != kind {
        return format!(" Run `federation enable {}` first.", inert(target));
    }
    suggestion
}

fn without_prefix(kind: &str) -> &str {
    kind.strip_prefix("Federated").unwrap_or(kind)
}

struct Affected {
    snapshot: Snapshot,
    listed: BTreeSet<ListScope>,
    /// The types that the user may not list.
    unlisted: Vec<String>,
}

/// Reads the objects that the edits can affect, and no more, so that the user needs no more rights.
async fn read_affected(installation: &Installation, edits: &[(Kind, Document)]) -> Result<Affected> {
    let (mut snapshot, mut unlisted) = (Snapshot::default(), Vec::new());
    snapshot.read_members(installation).await?;
    // A removal for a member's labels or its namespaceSelector is counted against all of the member's copies.
    let has_namespace_selector = snapshot.members.values().any(|member| member.admits != NamespaceSelector::All);
    let is_member_wide =
        |kind: &Kind| matches!(kind, Kind::Cluster) || (matches!(kind, Kind::Namespace) && has_namespace_selector);
    if edits.iter().any(|(kind, _)| is_member_wide(kind)) {
        snapshot.read_context(installation, installation.confined_to()).await?;
        unlisted = snapshot.read_objects(installation, &installation.types, installation.confined_to()).await?;
        return Ok(Affected { snapshot, listed: [ListScope::Host].into(), unlisted });
    }
    let namespaced: Vec<_> = installation.types.iter().filter(|it| it.target.is_namespaced()).cloned().collect();
    let (mut with_context, mut listed) = (BTreeSet::new(), BTreeSet::new());
    for (kind, document) in edits {
        let key = key_of(document);
        let namespace = if matches!(kind, Kind::Namespace) { Some(key.name()) } else { key.namespace() };
        if namespace.is_some_and(|name| with_context.insert(name.to_owned())) {
            snapshot.read_context(installation, namespace).await?;
        }
        let affected: Vec<_> = match kind {
            Kind::Federated(type_) if !type_.is_namespace() => vec![type_],
            // A preference that gets another `targetKind` also stops scaling the workload that it had.
            Kind::Preference => {
                let stored = snapshot.preferences.get(&key).map(|raw| raw.decode(Preference::decode));
                let is_affected = |kind: &str| {
                    document.value["spec"]["targetKind"] == kind
                        || stored.as_ref().is_some_and(|it| it.claim.concerns(kind))
                };
                namespaced.iter().filter(|it| is_affected(&it.federated.kind)).collect()
            }
            _ if listed.insert(ListScope::Namespace(namespace.unwrap_or_default().into())) => {
                unlisted.extend(snapshot.read_objects(installation, &namespaced, namespace).await?);
                Vec::new()
            }
            _ => Vec::new(),
        };
        for type_ in affected {
            snapshot.add(type_, Vec::from_iter(installation.host.get_raw(&type_.resource(), &key).await?));
        }
    }
    Ok(Affected { snapshot, listed, unlisted })
}
