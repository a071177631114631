//! Seeded edits to the manifests of a small fleet, both ordinary and mistaken.

use federation_testkit::{Federation, federated, is_ready, object};
use serde_json::{Value, json};

use crate::fixtures::{settings, workload};

const MEMBERS: [&str; 3] = ["a", "b", "c"];
const RINGS: [&str; 2] = ["prod", "canary"];

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    Placement,
    MistypedPlacement,
    DroppedPlacement,
    Overrides,
    MistypedOverrides,
    InvalidOverride,
    Template,
    Pause,
    Protect,
    NamespacePlacement,
    MistypedNamespacePlacement,
    MemberLabel,
    NamespaceSelector,
    NamespaceLabel,
    Preference,
    /// Several objects in one file, with their mistakes corrected.
    Correction,
    /// A deletion is held by `kubefed.io/protect`, until a file drops that or adds `kubefed.io/orphan`.
    Deletion,
}

/// The edits are dealt from this deck, so that even a short history has each of them.
const DECK: [Edit; 21] = {
    use Edit::*;
    [
        Placement,
        Placement,
        MistypedPlacement,
        DroppedPlacement,
        Overrides,
        Overrides,
        MistypedOverrides,
        InvalidOverride,
        Template,
        Pause,
        Protect,
        NamespacePlacement,
        MistypedNamespacePlacement,
        MemberLabel,
        MemberLabel,
        NamespaceSelector,
        NamespaceLabel,
        Preference,
        Preference,
        Correction,
        Deletion,
    ]
};

pub enum Step {
    Apply(Vec<Value>),
    /// The first is applied, the object is deleted, and then the second is applied.
    DeleteAndApply {
        protected: Value,
        then: Value,
    },
}

/// The manifests as their owners last wrote them.
pub struct History {
    random: fastrand::Rng,
    deck: Vec<Edit>,
    /// It makes each value that an edit writes a new one.
    serial: u32,
    members: Vec<Value>,
    namespaces: Vec<Value>,
    federated_namespaces: Vec<Value>,
    /// The last is the Deployment.
    objects: Vec<Value>,
    /// It was deleted by the last step, and the next one creates it again.
    deleted: Option<usize>,
}

fn named(names: &[&str]) -> Value {
    json!({"clusters": Value::from_iter(names.iter().map(|name| json!({"name": name})))})
}

fn selecting(key: &str, value: &str) -> Value {
    json!({"clusterSelector": {"matchLabels": {key: value}}})
}

fn everywhere() -> Value {
    json!({"clusterSelector": {}})
}

fn remove(object: &mut Value, field: &str) {
    object.as_object_mut().and_then(|fields| fields.remove(field));
}

fn annotate(object: &mut Value, key: &str) {
    object["metadata"]["annotations"][format!("kubefed.io/{key}")] = "true".into();
}

impl History {
    pub async fn begin(f: &Federation, seed: u64, [first, second]: &[String; 2]) -> Self {
        f.cli(["enable", "persistentvolumeclaims"]).await.success();
        f.host.wait_for(&f.system_object("FederatedTypeConfig", "persistentvolumeclaims"), is_ready).await;
        let mut members = Vec::new();
        for (name, ring) in MEMBERS.into_iter().zip(["prod", "prod", "canary"]) {
            let mut member = f.system_object("KubeFedCluster", name);
            member["spec"] = f.host.get(&member).await.unwrap()["spec"].take();
            member["metadata"]["labels"] = json!({"ring": ring});
            members.push(member);
        }
        let namespaces = [first, second].map(|name| {
            let mut namespace = object("v1", "Namespace", "", name);
            namespace["metadata"]["labels"] = json!({"tier": "gold"});
            namespace
        });
        let mut claim = object("v1", "PersistentVolumeClaim", first, "data");
        claim["spec"] = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let [one, two, three] = ["one", "two", "three"].map(|name| settings(first, name));
        let targets = [one, two, three, claim, settings(second, "four"), workload("Deployment", second, "web")];
        let declare = |mut target: Value| {
            target["metadata"]["labels"] = json!({"edition": "e0"});
            let mut declared = federated(&target, &["*"]);
            if target["metadata"]["namespace"] == **first {
                declared["spec"]["placement"] = selecting("ring", "prod");
            }
            declared
        };
        Self {
            random: fastrand::Rng::with_seed(seed),
            deck: Vec::new(),
            serial: 0,
            members,
            federated_namespaces: [first, second]
                .map(|it| federated(&object("v1", "Namespace", "", it), &["*"]))
                .into(),
            namespaces: namespaces.into(),
            objects: targets.map(declare).into(),
            deleted: None,
        }
    }

    pub fn everything(&self) -> Vec<Value> {
        [&self.members[..], &self.namespaces, &self.federated_namespaces, &self.objects].concat()
    }

    pub fn choose(&mut self, among: usize) -> usize {
        self.random.usize(..among)
    }

    fn pick<'a>(&mut self, among: &[&'a str]) -> &'a str {
        among[self.choose(among.len())]
    }

    /// Adds the approval to the manifest, where it stays as it would in Git.
    pub fn approve(&mut self, manifest: &Value, id: &str) -> Value {
        let mut approved = manifest.clone();
        approved["metadata"]["annotations"]["kubefed.io/approve"] = id.into();
        let all = self.objects.iter_mut().chain(&mut self.federated_namespaces);
        all.filter(|kept| *kept == manifest).for_each(|kept| *kept = approved.clone());
        approved
    }

    pub fn next_step(&mut self) -> (Edit, Step) {
        self.serial += 1;
        if let Some(at) = self.deleted.take() {
            return (Edit::Template, Step::Apply(vec![self.objects[at].clone()]));
        }
        if self.deck.is_empty() {
            self.deck = DECK.into();
            self.random.shuffle(&mut self.deck);
        }
        let edit = self.deck.pop().unwrap();
        let file = match edit {
            Edit::Deletion => return (edit, self.deletion()),
            Edit::Correction => self.correction(),
            Edit::Preference => vec![self.preference()],
            Edit::MemberLabel | Edit::NamespaceSelector => vec![self.edit_member(edit)],
            Edit::NamespaceLabel => {
                let (at, tier) = (self.choose(2), self.pick(&["gold", "silver"]));
                self.namespaces[at]["metadata"]["labels"]["tier"] = tier.into();
                vec![self.namespaces[at].clone()]
            }
            Edit::NamespacePlacement | Edit::MistypedNamespacePlacement => {
                let at = self.choose(2);
                let is_valid = matches!(edit, Edit::NamespacePlacement);
                let placement = if is_valid { self.placement() } else { self.mistyped_placement() };
                let annotation = ["paused", "protect"].get(self.choose(6));
                let declared = &mut self.federated_namespaces[at];
                declared["spec"]["placement"] = placement;
                remove(&mut declared["metadata"], "annotations");
                annotation.into_iter().for_each(|key| annotate(declared, key));
                vec![declared.clone()]
            }
            _ => vec![self.edit_object(edit)],
        };
        (edit, Step::Apply(file))
    }

    fn placement(&mut self) -> Value {
        match self.choose(5) {
            0 => everywhere(),
            1 | 2 => selecting("ring", self.pick(&RINGS)),
            _ => named(&Vec::from_iter(MEMBERS.into_iter().filter(|_| self.choose(3) > 0))),
        }
    }

    fn mistyped_placement(&mut self) -> Value {
        match self.choose(3) {
            0 => selecting("ring", "prdo"),
            1 => selecting("rign", "prod"),
            _ => named(&[self.pick(&MEMBERS), "bb"]),
        }
    }

    fn edit_object(&mut self, edit: Edit) -> Value {
        // A mistyped override only takes something from an object that has a valid one.
        let overridden = self.objects.iter().position(|it| it["spec"]["overrides"].is_array());
        let any = self.choose(self.objects.len());
        let at = overridden.filter(|_| matches!(edit, Edit::MistypedOverrides)).unwrap_or(any);
        let mut object = self.objects[at].clone();
        if self.random.bool() {
            remove(&mut object["metadata"], "annotations");
        }
        let (variant, edition) = (format!("v{}", self.serial), format!("e{}", self.serial));
        let overriding = |mut entry: Value, path: &str| {
            entry["clusterOverrides"] = json!([{"op": "add", "path": path, "value": variant}]);
            json!([entry])
        };
        let label = "/metadata/labels/variant";
        let spec = &mut object["spec"];
        match edit {
            Edit::Placement | Edit::Protect => spec["placement"] = self.placement(),
            Edit::MistypedPlacement => spec["placement"] = self.mistyped_placement(),
            Edit::DroppedPlacement => remove(spec, "placement"),
            Edit::Overrides if self.random.bool() => {
                spec["overrides"] = overriding(json!({"clusterName": self.pick(&MEMBERS)}), label);
            }
            Edit::Overrides => spec["overrides"] = overriding(selecting("ring", self.pick(&RINGS)), label),
            Edit::MistypedOverrides if spec["overrides"][0]["clusterName"].is_string() => {
                spec["overrides"] = overriding(json!({"clusterName": "bb"}), label);
            }
            Edit::MistypedOverrides => spec["overrides"] = overriding(selecting("ring", "prdo"), label),
            Edit::InvalidOverride => {
                let operations = json!([{"op": "remove", "path": "/metadata/labels/absent"}]);
                spec["overrides"] = json!([{"clusterName": self.pick(&MEMBERS), "clusterOverrides": operations}]);
                spec["placement"] = everywhere();
            }
            _ => spec["template"]["metadata"]["labels"]["edition"] = edition.into(),
        }
        match edit {
            Edit::Pause => annotate(&mut object, "paused"),
            Edit::Protect => annotate(&mut object, "protect"),
            _ => {}
        }
        self.objects[at] = object.clone();
        object
    }

    fn edit_member(&mut self, edit: Edit) -> Value {
        let at = self.choose(MEMBERS.len());
        let member = &mut self.members[at];
        if matches!(edit, Edit::MemberLabel) {
            let ring = &mut member["metadata"]["labels"]["ring"];
            *ring = RINGS[usize::from(*ring == RINGS[0])].into();
        } else if member["spec"]["namespaceSelector"].is_null() {
            let tier = if self.random.bool() { "gold" } else { "silver" };
            member["spec"]["namespaceSelector"] = json!({"matchLabels": {"tier": tier}});
        } else {
            remove(&mut member["spec"], "namespaceSelector");
        }
        member.clone()
    }

    fn preference(&mut self) -> Value {
        let namespace = self.namespaces[1]["metadata"]["name"].as_str().unwrap();
        let mut preference = object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", namespace, "web");
        let names: &[&str] = [&["*"][..], &MEMBERS, &["a", "b"], &["b", "c"], &["a", "bb"]][self.choose(5)];
        let weights = Value::from_iter(names.iter().map(|name| (*name, json!({"weight": 1 + self.choose(3)}))));
        preference["spec"] = json!({
            "targetKind": "FederatedDeployment", "totalReplicas": 2 + self.choose(5), "clusters": weights,
            "rebalance": true, "mirror": self.random.bool(),
        });
        preference
    }

    fn correction(&mut self) -> Vec<Value> {
        let mut file = Vec::new();
        for object in self.federated_namespaces.iter_mut().chain(&mut self.objects) {
            if object["kind"] == "FederatedNamespace" || self.random.bool() {
                object["spec"]["placement"] = everywhere();
                remove(&mut object["spec"], "overrides");
                remove(&mut object["metadata"], "annotations");
                file.push(object.clone());
            }
        }
        file
    }

    fn deletion(&mut self) -> Step {
        // The Deployment is left out, since a preference outlives its workload.
        let at = self.choose(self.objects.len() - 1);
        let object = &mut self.objects[at];
        object["spec"]["placement"] = everywhere();
        remove(&mut object["metadata"], "annotations");
        let (mut protected, mut then) = (object.clone(), object.clone());
        annotate(&mut protected, "protect");
        if self.random.usize(..3) > 0 {
            annotate(&mut then, "orphan");
        }
        self.deleted = Some(at);
        Step::DeleteAndApply { protected, then }
    }
}
