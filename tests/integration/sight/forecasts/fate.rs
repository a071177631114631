//! What becomes of each copy, as `diff` says it and as the clusters show it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use federation_testkit::{Federation, object};
use futures::future::join_all;
use serde_json::Value;

use crate::fixtures::{MANAGED, uid};

const KINDS: [(&str, &str); 4] =
    [("v1", "Namespace"), ("v1", "ConfigMap"), ("v1", "PersistentVolumeClaim"), ("apps/v1", "Deployment")];
/// All that the edits change in a copy: two labels, and the number of replicas.
const FIELDS: [&str; 3] = ["/metadata/labels/edition", "/metadata/labels/variant", "/spec/replicas"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CopyName {
    /// The kind, and then `namespace/name` or only a name.
    pub object: String,
    member: String,
}

impl fmt::Debug for CopyName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} in {}", self.object, self.member)
    }
}

/// A copy that stays as it is, and for which nothing waits, has none.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// With the lines of a unified diff for [`FIELDS`].
    Create(BTreeSet<String>),
    Change(BTreeSet<String>),
    Replace,
    Remove,
    Release,
    /// With the causes.
    Held(Vec<String>),
    Blocked,
    Refused,
}

pub type Fates = BTreeMap<CopyName, Fate>;

impl Fate {
    pub fn is_wait(&self) -> bool {
        matches!(self, Self::Held(_) | Self::Blocked | Self::Refused)
    }

    /// The name of the effect or, for a hold, its causes.
    pub fn words(&self) -> Vec<String> {
        match self {
            Self::Held(causes) => causes.clone(),
            Self::Create(_) => vec!["Create".into()],
            Self::Change(_) => vec!["Change".into()],
            other => vec![format!("{other:?}")],
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn held(causes: &Value) -> Fate {
    Fate::Held(items(causes).iter().map(|cause| text(cause).into()).collect())
}

fn key_of(field: &str) -> &str {
    field.rsplit('/').next().unwrap()
}

/// The name of a copy, or of the copies of a federated object.
pub fn name_of(object: &Value) -> String {
    let [namespace, name] = ["namespace", "name"].map(|field| text(&object["metadata"][field]));
    match text(&object["kind"]).trim_start_matches("Federated") {
        "Namespace" => format!("Namespace {name}"),
        kind => format!("{kind} {namespace}/{name}"),
    }
}

/// The same name, for one of the changes that `diff` prints.
pub fn name_in(change: &Value) -> String {
    format!("{} {}", text(&change["kind"]), text(&change["object"]))
}

pub fn forecast_of(outcome: &Value) -> Fates {
    let mut fates = Fates::new();
    for change in items(&outcome["changes"]) {
        let lines = text(&change["diff"]).lines().filter_map(|line| {
            let (sign, rest) = line.split_at_checked(1).filter(|(sign, _)| ["+", "-"].contains(sign))?;
            let (key, value) = rest.trim().split_once(": ")?;
            FIELDS.map(key_of).contains(&key).then(|| format!("{sign}{key}: {value}"))
        });
        let fate = match text(&change["effect"]) {
            "Create" => Fate::Create(lines.collect()),
            "Change" => Fate::Change(lines.collect()),
            "Remove" => Fate::Remove,
            "Release" => Fate::Release,
            "Held" => held(&change["causes"]),
            "Blocked" => Fate::Blocked,
            "Refused" => Fate::Refused,
            _ => panic!("no edit should lead to {change}"),
        };
        let copy = |member| CopyName { object: name_in(change), member: text(member).into() };
        fates.extend(items(&change["clusters"]).iter().map(|member| (copy(member), fate.clone())));
    }
    fates
}

#[derive(Debug, PartialEq)]
struct Copy {
    uid: String,
    path: String,
    is_managed: bool,
    is_terminating: bool,
    /// Each of [`FIELDS`] that it has, as `key: value`.
    fields: BTreeSet<String>,
}

/// The test's namespaces, on the host and in every member.
#[derive(Debug, Default, PartialEq)]
pub struct Snapshot {
    /// The federated objects and the preferences.
    declared: Vec<Value>,
    copies: BTreeMap<CopyName, Copy>,
}

impl Snapshot {
    /// Without the copies, which take most of the requests.
    pub async fn of_host(f: &Federation, namespaces: &[String]) -> Self {
        let mut snapshot = Self::default();
        for namespace in namespaces {
            let preferences = object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", namespace, "");
            snapshot.declared.extend(f.host.list(&preferences).await);
            for (_, kind) in KINDS {
                let federated = object("types.kubefed.io/v1beta1", &format!("Federated{kind}"), namespace, "");
                snapshot.declared.extend(f.host.list(&federated).await);
            }
        }
        snapshot
    }

    pub async fn take(f: &Federation, namespaces: &[String]) -> Self {
        let mut snapshot = Self::of_host(f, namespaces).await;
        for namespace in namespaces {
            for (api_version, kind) in KINDS {
                let copies_in = async |member: &federation_testkit::Site| {
                    let found = match kind {
                        "Namespace" => Vec::from_iter(member.get(&object("v1", kind, "", namespace)).await),
                        _ => member.list(&object(api_version, kind, namespace, "")).await,
                    };
                    let mut copies = Vec::new();
                    for mut copy in found.into_iter().filter(|it| it["metadata"]["name"] != "kube-root-ca.crt") {
                        (copy["apiVersion"], copy["kind"]) = (api_version.into(), kind.into());
                        let name = CopyName { object: name_of(&copy), member: member.name().into() };
                        copies.push((name, Copy::of(&copy, member.path(&copy).await)));
                    }
                    copies
                };
                snapshot.copies.extend(join_all(f.members().map(copies_in)).await.into_iter().flatten());
            }
        }
        snapshot
    }

    /// Every entry in the status of a federated object.
    fn entries(&self) -> impl Iterator<Item = (CopyName, &Value)> {
        let federated = self.declared.iter().filter(|it| text(&it["kind"]).starts_with("Federated"));
        federated.flat_map(|object| {
            let name = |entry: &Value| CopyName { object: name_of(object), member: text(&entry["name"]).into() };
            items(&object["status"]["clusters"]).iter().map(move |entry| (name(entry), entry))
        })
    }

    pub fn has_same_host(&self, other: &Self) -> bool {
        self.declared == other.declared
    }

    /// Fails with what a status says that the manager is still working on.
    pub fn require_idle_host(&self) -> Result<(), String> {
        let is_behind = |it: &&Value| it["status"]["observedGeneration"] != it["metadata"]["generation"];
        if let Some(object) = self.declared.iter().find(is_behind) {
            return Err(format!("the status of {} is behind", name_of(object)));
        }
        self.entries().try_for_each(|(_, entry)| wait_in(entry).map(drop))
    }

    /// Fails with a copy that is not where the statuses say.
    pub fn require_idle_members(&self) -> Result<(), String> {
        let listed = BTreeMap::from_iter(self.entries());
        for (name, entry) in &listed {
            if entry["status"].is_null() && !self.copies.contains_key(name) {
                return Err(format!("{name:?} is listed, and is not there"));
            }
        }
        let is_moving =
            |(name, copy): &(&CopyName, &Copy)| copy.is_terminating || (copy.is_managed && !listed.contains_key(*name));
        self.copies.iter().find(is_moving).map_or(Ok(()), |(name, _)| Err(format!("{name:?} is coming or going")))
    }

    pub fn waits(&self) -> Fates {
        self.entries().filter_map(|(name, entry)| Some((name, wait_in(entry).ok()??))).collect()
    }

    /// What has been done to each copy or, if nothing has, what it waits for.
    pub fn fates_since(&self, earlier: &Self) -> Fates {
        let mut fates = self.waits();
        let signed =
            |sign, one: &BTreeSet<String>, other| Vec::from_iter(one.difference(other).map(|it| format!("{sign}{it}")));
        let none = BTreeSet::new();
        for name in self.copies.keys().chain(earlier.copies.keys()) {
            let fate = match (earlier.copies.get(name), self.copies.get(name)) {
                (_, None) => Fate::Remove,
                (None, Some(new)) => Fate::Create(signed('+', &new.fields, &none).into_iter().collect()),
                (Some(old), Some(new)) if old.uid != new.uid => Fate::Replace,
                (Some(old), Some(new)) if old.is_managed && !new.is_managed => Fate::Release,
                (Some(old), Some(new)) if old.fields != new.fields => {
                    let lines = [signed('-', &old.fields, &new.fields), signed('+', &new.fields, &old.fields)];
                    Fate::Change(lines.into_iter().flatten().collect())
                }
                _ => continue,
            };
            fates.insert(name.clone(), fate);
        }
        fates
    }

    pub async fn delete_by_hand(&mut self, f: &Federation, name: &CopyName) {
        let (member, copy) = (f.site(&name.member), self.copies.remove(name).unwrap());
        member.delete(&copy.path).await;
        member.wait_until_gone(&copy.path).await;
    }
}

impl Copy {
    fn of(copy: &Value, path: String) -> Self {
        let field = |field: &str| Some(format!("{}: {}", key_of(field), copy.pointer(field)?).replace('"', ""));
        Self {
            uid: uid(copy),
            path,
            is_managed: copy["metadata"]["labels"][MANAGED] == "true",
            is_terminating: copy["metadata"]["deletionTimestamp"].is_string(),
            fields: FIELDS.into_iter().filter_map(field).collect(),
        }
    }
}

/// What a status entry says that its copy waits for. It fails while the entry tells of work in progress.
fn wait_in(entry: &Value) -> Result<Option<Fate>, String> {
    let says = |words| text(&entry["message"]).contains(words);
    Ok(match text(&entry["status"]) {
        "" | "UnknownCluster" | "NamespaceNotFederated" | "NamespaceNotAllowed" => None,
        "Pending" if says("until the object is usable") => None,
        "RemovalHeld" | "UpdateHeld" => Some(held(&entry["hold"]["causes"])),
        "Paused" => Some(Fate::Blocked),
        "WaitingForRemoval" if says("stays until the copy of") || says("its share") => Some(Fate::Blocked),
        "ApplyOverridesFailed" => Some(Fate::Refused),
        "CreationFailed" if says("namespace") => Some(Fate::Refused),
        _ => return Err(format!("a status has {entry}")),
    })
}
