//! The host as it is, and as it would be with the files applied.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Result, anyhow, bail};
use federation_crds::{
    core::{KubeFedCluster, KubeFedClusterSpec},
    federated::FederatedSpec,
    scheduling::ReplicaSchedulingPreferenceSpec,
};
use federation_manager::reading::Preference;
use federation_runtime::{Key, Resource, input::Document};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::splits;
use crate::{
    fleet::{
        declared::Declared,
        installation::{Installation, Type},
        reader::Raw,
    },
    suggest::suggestion,
};

pub(super) struct Proposal {
    /// `None` without files, when every object is compared.
    pub before: Option<Declared>,
    pub after: Declared,
    /// The objects in the files, by the name of their type. They are compared even if the files change nothing.
    pub named: BTreeSet<(String, Key)>,
    /// The types that matter, but that the user may not list.
    pub unlisted: Vec<String>,
    pub notes: Vec<String>,
}

enum Kind {
    Federated(Arc<Type>),
    Preference,
    Cluster,
    Namespace,
}

impl Proposal {
    pub async fn of_host(installation: &Installation, namespace: Option<&str>) -> Result<Self> {
        let namespace = namespace.or(installation.confined_to());
        let types: Vec<_> = installation
            .types
            .iter()
            .filter(|it| namespace.is_none() || it.federated.is_namespaced())
            .cloned()
            .collect();
        let (mut after, mut notes) = (Declared::default(), installation.notes.clone());
        after.read_members(installation).await?;
        after.read_surroundings(installation, namespace).await?;
        let unlisted = after.read_objects(installation, &types, namespace).await?;
        splits::forecast_all(installation, &mut after, false, &mut notes);
        Ok(Self { before: None, after, named: BTreeSet::new(), unlisted, notes })
    }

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
            let home = &mut document.value["metadata"]["namespace"];
            *home = match &kind {
                Kind::Federated(type_) if !type_.federated.is_namespaced() => Value::Null,
                Kind::Namespace => Value::Null,
                _ if home.as_str().is_some_and(|name| !name.is_empty()) => home.take(),
                Kind::Cluster => json!(installation.namespace),
                _ => json!(namespace),
            };
            edits.push((kind, document));
        }
        if edits.is_empty() {
            bail!(
                "the input holds no federated object, preference or KubeFedCluster; `federation federate -f` converts ordinary ones"
            );
        }
        let (before, unlisted) = read_concerned(installation, &edits).await?;
        let mut proposal =
            Self { after: before.clone(), before: Some(before), named: BTreeSet::new(), unlisted, notes };
        for (kind, document) in &edits {
            proposal.apply(installation, kind, document)?;
        }
        let moves_members = edits.iter().any(|(kind, _)| !matches!(kind, Kind::Preference));
        splits::forecast_all(installation, &mut proposal.after, moves_members, &mut proposal.notes);
        Ok(proposal)
    }

    fn apply(&mut self, installation: &Installation, kind: &Kind, document: &Document) -> Result<()> {
        let (key, after) = (key_of(document), &mut self.after);
        match kind {
            Kind::Federated(type_) => {
                let edited = edited::<FederatedSpec>(after.object(type_, &key), document)?;
                after.add(type_, vec![edited]);
                self.named.insert((type_.name.clone(), key));
            }
            Kind::Preference => {
                let edited = edited::<ReplicaSchedulingPreferenceSpec>(after.preferences.get(&key), document)?;
                after.preferences.insert(key, edited);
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
                after.put_member(edited::<KubeFedClusterSpec>(Some(stored), document)?);
            }
            Kind::Namespace => {
                let home = after.homes.entry(key.name().into()).or_default();
                home.labels.extend(
                    serde_json::from_value::<Option<BTreeMap<_, _>>>(document.value["metadata"]["labels"].clone())?
                        .unwrap_or_default(),
                );
                // The API server sets it.
                home.labels.insert("kubernetes.io/metadata.name".into(), key.name().into());
            }
        }
        Ok(())
    }
}

fn key_of(document: &Document) -> Key {
    let metadata = &document.value["metadata"];
    Key::new(metadata["namespace"].as_str(), metadata["name"].as_str().unwrap_or_default())
}

/// `None` for a kind that is none of ours.
fn kind_of(installation: &Installation, Document { value, origin }: &Document) -> Result<Option<Kind>> {
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| value[field].as_str().unwrap_or_default());
    let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
    let federated = installation.types.iter().find(|it| (&*it.federated.group, &*it.federated.kind) == (group, kind));
    Ok(match (federated, kind) {
        (Some(type_), _) => Some(Kind::Federated(type_.clone())),
        (_, "ReplicaSchedulingPreference") if group == Preference::resource().group => {
            installation.honours_splits().then_some(Kind::Preference)
        }
        (_, "KubeFedCluster") if group == Resource::of::<KubeFedCluster>().group => Some(Kind::Cluster),
        (_, "Namespace") if group.is_empty() => Some(Kind::Namespace),
        (_, "FederatedTypeConfig" | "KubeFedConfig" | "RolloutPolicy") => None,
        _ if kind.starts_with("Federated") || group.ends_with(".kubefed.io") => {
            let known: Vec<_> = installation
                .types
                .iter()
                .map(|it| (&*it.federated.kind, format!("{} of {}", it.federated.kind, it.resource().api_version())))
                .collect();
            let suggestion = suggestion(kind, known.iter().map(|(kind, words)| (*kind, words.as_str())));
            bail!("{origin}: {kind} of {api_version} is no enabled federated type.{suggestion}");
        }
        _ => None,
    })
}

/// Reads no more than the edits can affect, so that it takes no more rights. Also returns what it may not list.
async fn read_concerned(installation: &Installation, edits: &[(Kind, Document)]) -> Result<(Declared, Vec<String>)> {
    let (mut declared, mut unlisted) = (Declared::default(), Vec::new());
    declared.read_members(installation).await?;
    if edits.iter().any(|(kind, _)| matches!(kind, Kind::Cluster)) {
        declared.read_surroundings(installation, installation.confined_to()).await?;
        unlisted = declared.read_objects(installation, &installation.types, installation.confined_to()).await?;
        return Ok((declared, unlisted));
    }
    let namespaced: Vec<_> = installation.types.iter().filter(|it| it.target.is_namespaced()).cloned().collect();
    let (mut surrounded, mut listed) = (BTreeSet::new(), BTreeSet::new());
    for (kind, document) in edits {
        let key = key_of(document);
        let namespace = if matches!(kind, Kind::Namespace) { Some(key.name()) } else { key.namespace() };
        if namespace.is_some_and(|name| surrounded.insert(name.to_owned())) {
            declared.read_surroundings(installation, namespace).await?;
        }
        let one = match kind {
            Kind::Federated(type_) if !type_.is_namespace() => Some(type_),
            Kind::Preference => namespaced.iter().find(|it| document.value["spec"]["targetKind"] == *it.federated.kind),
            _ if listed.insert(namespace.map(String::from)) => {
                unlisted.extend(declared.read_objects(installation, &namespaced, namespace).await?);
                None
            }
            _ => None,
        };
        if let Some(type_) = one {
            declared.add(type_, Vec::from_iter(installation.reader.get(&type_.resource(), &key).await?));
        }
    }
    Ok((declared, unlisted))
}

/// The stored object with the document's spec and labels in place of its own, and its annotations added.
fn edited<Spec: DeserializeOwned + Serialize>(stored: Option<&Raw>, document: &Document) -> Result<Raw> {
    #[derive(serde::Deserialize)]
    struct WithSpec<Spec> {
        spec: Option<Spec>,
    }
    let (given, understood) = (&document.value, json!(document.decode::<WithSpec<Spec>>()?.spec));
    if let Some(path) = unknown_field(&given["spec"], &understood) {
        let path: Vec<_> = ["spec".to_owned()].into_iter().chain(path).collect();
        bail!(
            "{}: there is no field {}: check its spelling and indentation",
            document.origin.at(&path),
            path.join(".")
        );
    }
    let new = || json!({"metadata": {"name": given["metadata"]["name"], "namespace": given["metadata"]["namespace"]}, "spec": {}});
    let mut object: Value = stored.map_or(Ok(new()), |stored| serde_json::from_slice(&stored.json))?;
    if stored.is_none() || (!understood.is_null() && object["spec"] != understood) {
        object["metadata"]["generation"] = json!(stored.map_or(0, |stored| stored.meta.generation) + 1);
    }
    if !understood.is_null() {
        object["spec"] = understood;
    }
    let marks = |name: &str| {
        given["metadata"].get(name).map(|all| all.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null()))
    };
    if let Some(labels) = marks("labels") {
        object["metadata"]["labels"] = labels.map(|(key, value)| (key.clone(), value.clone())).collect();
    }
    marks("annotations")
        .into_iter()
        .flatten()
        .for_each(|(key, value)| object["metadata"]["annotations"][key] = value.clone());
    Raw::of(object.to_string().as_bytes()).ok_or_else(|| anyhow!("{}: the metadata cannot be decoded", document.origin))
}

/// The way to a field that decoding has dropped. A misspelt placement would otherwise read as none, and as a removal.
fn unknown_field(given: &Value, understood: &Value) -> Option<Vec<String>> {
    let says_nothing = |value: &Value| [json!(null), json!(false), json!(""), json!([]), json!({})].contains(value);
    let below: Vec<(String, &Value, Option<&Value>)> = match given {
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| (name.clone(), value, understood.get(name))).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, value)| (at.to_string(), value, understood.get(at))).collect()
        }
        _ => Vec::new(),
    };
    below.into_iter().find_map(|(step, given, understood)| match understood {
        Some(understood) => unknown_field(given, understood).map(|rest| [vec![step], rest].concat()),
        // An empty selector says a great deal, and is never dropped if it is spelt right.
        None => (!says_nothing(given) || (given.is_object() && step != "clusters" && step != "secretRef"))
            .then(|| vec![step]),
    })
}
