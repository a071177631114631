//! What was declared, and which copies must therefore last. It learns nothing from the manager.

use std::collections::{BTreeMap, BTreeSet};

use federation_testkit::{federated, object};
use serde_json::{Value, json};

use crate::fixtures::name;

pub const MEMBERS: [&str; 3] = ["a", "b", "c"];
pub const RING_LABEL: &str = "ring";
/// Where a copy shows which edit it stems from. Revisions rise, and none recurs in a run.
pub const REVISION: &str = "/metadata/annotations/revision";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub name: &'static str,
    pub api_version: &'static str,
    /// The field that edits change, and that drift spoils.
    pub content: &'static str,
}

pub const KINDS: [Kind; 3] = [
    Kind { name: "ConfigMap", api_version: "v1", content: "/data/value" },
    Kind { name: "Secret", api_version: "v1", content: "/data/value" },
    Kind { name: "Deployment", api_version: "apps/v1", content: "/spec/minReadySeconds" },
];

impl Kind {
    pub fn copies(self, namespace: &str) -> String {
        let root = if self.api_version == "v1" { "api" } else { "apis" };
        format!("/{root}/{}/namespaces/{namespace}/{}s", self.api_version, self.name.to_lowercase())
    }

    pub fn federated_objects(self, namespace: &str) -> String {
        format!("/apis/types.kubefed.io/v1beta1/namespaces/{namespace}/federated{}s", self.name.to_lowercase())
    }

    pub fn content_at(self, revision: u64) -> Value {
        // Eight digits are also valid as the base64 of a Secret.
        if self.name == "Deployment" { revision.into() } else { format!("{revision:08}").into() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Placement {
    Named(Vec<&'static str>),
    /// The members that have the ring's label.
    Ring,
}

#[derive(Clone, Debug)]
pub struct Declared {
    pub kind: Kind,
    pub name: String,
    pub revision: u64,
    pub placement: Placement,
}

impl Declared {
    pub fn federated(&self, namespace: &str) -> Value {
        let Self { kind, name, revision, .. } = self;
        let mut target = object(kind.api_version, kind.name, namespace, name);
        target["metadata"]["annotations"] = json!({"revision": revision.to_string()});
        if kind.name == "Deployment" {
            let labels = json!({"app": name});
            let pod = json!({"containers": [{"name": "main", "image": "shop:1"}]});
            target["spec"] = json!({
                "replicas": 0, "minReadySeconds": kind.content_at(*revision), "progressDeadlineSeconds": i32::MAX,
                "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod},
            });
        } else {
            target["data"] = json!({"value": kind.content_at(*revision)});
        }
        match &self.placement {
            Placement::Named(members) => federated(&target, members),
            Placement::Ring => {
                let mut declared = federated(&target, &["*"]);
                declared["spec"]["placement"]["clusterSelector"] = json!({"matchLabels": {RING_LABEL: "in"}});
                declared
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct Intent {
    pub objects: BTreeMap<String, Declared>,
    pub ring: BTreeSet<&'static str>,
}

impl Intent {
    pub fn wants(&self, name: &str, member: &str) -> bool {
        self.objects.get(name).is_some_and(|declared| match &declared.placement {
            Placement::Named(members) => members.contains(&member),
            Placement::Ring => self.ring.contains(member),
        })
    }
}

/// A time in which one member has had to hold one copy without a break.
struct Tenure {
    /// A copy that is older may be of an earlier tenure, and rightly be on its way out.
    first_revision: u64,
    /// The UID that must last, and the latest revision that it has shown.
    holder: Option<(String, u64)>,
}

#[derive(Default)]
pub struct Model {
    /// What the host has confirmed.
    pub intent: Intent,
    /// The names of deleted objects that have been seen to be gone everywhere.
    pub free_names: Vec<(Kind, String)>,
    deleted: Vec<(Kind, String)>,
    tenures: BTreeMap<(String, &'static str), Tenure>,
    deleted_by_hand: BTreeSet<String>,
    followed: usize,
    sightings: usize,
}

impl Model {
    /// Before an edit is sent: what it would remove need not last any more.
    pub fn propose(&mut self, next: &Intent) {
        self.tenures.retain(|(name, member), _| next.wants(name, member));
    }

    /// Once the host has stored the edit. Copies that are written at `revision` or later come after it.
    pub fn confirm(&mut self, next: Intent, revision: u64) {
        for name in next.objects.keys() {
            for member in MEMBERS.into_iter().filter(|member| next.wants(name, member)) {
                self.tenures.entry((name.clone(), member)).or_insert(Tenure { first_revision: revision, holder: None });
            }
        }
        let before = std::mem::replace(&mut self.intent, next).objects.into_values();
        self.deleted
            .extend(before.filter(|it| !self.intent.objects.contains_key(&it.name)).map(|it| (it.kind, it.name)));
    }

    /// Gives up on a copy that is about to be deleted by hand, and returns its UID, if that is known.
    pub fn doom(&mut self, name: &str, member: &'static str) -> Option<String> {
        let (uid, _) = self.tenures.get_mut(&(name.into(), member))?.holder.take()?;
        self.deleted_by_hand.insert(uid.clone());
        Some(uid)
    }

    /// Once the fleet is exact, no removal is under way, so every copy that is seen next must last.
    pub fn settle(&mut self) {
        self.tenures.values_mut().for_each(|tenure| tenure.first_revision = 0);
        self.free_names.append(&mut self.deleted);
    }

    /// Judges a member's full list of one kind. The lists of one member must come in the order in which they were read.
    pub fn observe(&mut self, member: &str, kind: Kind, copies: &[Value]) -> Result<(), String> {
        for ((wanted, place), tenure) in &mut self.tenures {
            if *place != member || self.intent.objects[wanted].kind != kind {
                continue;
            }
            let copy = copies.iter().find(|copy| name(copy) == wanted);
            let seen = copy.map(|copy| (copy["metadata"]["uid"].as_str().unwrap().to_owned(), revision_of(copy)));
            match (&tenure.holder, &seen) {
                (Some((uid, _)), None) => return Err(format!("{member} lost {wanted}, with the UID {uid}")),
                (Some((uid, _)), Some((other, _))) if uid != other => {
                    return Err(format!("{wanted} in {member} was replaced: its UID went from {uid} to {other}"));
                }
                (Some((_, before)), Some((_, now))) if now < before => {
                    return Err(format!("{wanted} in {member} went back from revision {before} to {now}"));
                }
                (Some(_), Some(_)) => self.sightings += 1,
                (None, Some((uid, now))) if *now >= tenure.first_revision && !self.deleted_by_hand.contains(uid) => {
                    self.followed += 1;
                }
                (None, _) => continue,
            }
            tenure.holder = seen;
        }
        Ok(())
    }

    /// Lists fail during a storm. Were they all to, nothing would have been checked.
    pub fn assert_watched(&self) {
        assert!(self.followed > 0 && self.sightings > 5 * self.followed, "too little was seen: {}", self.summary());
    }

    pub fn summary(&self) -> String {
        format!("{} UIDs were followed, through {} sightings", self.followed, self.sightings)
    }
}

pub fn revision_of(copy: &Value) -> u64 {
    copy.pointer(REVISION).and_then(|revision| revision.as_str()?.parse().ok()).unwrap_or_default()
}
