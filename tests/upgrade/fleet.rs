//! What the fleet is filled with, and the state that an upgrade must leave as it is.

use std::collections::BTreeMap;

use federation_testkit::{Federation, eventually, federated, object};
use serde_json::{Value, json};

use crate::{fixtures::*, releases::*};

/// Members a and b are push members, and c is a pull member. All objects but the policy and the preference are targets.
pub struct Fleet {
    namespace: String,
    /// Those whose copies no step of the test may write.
    untouched: Vec<Value>,
    /// Its removal from b and c is held.
    pub protected: Value,
    /// Its second revision is in a, and waits for approval in b and c.
    pub staged: Value,
    pub policy: Value,
    preference: Value,
    pub edited: Value,
}

impl Fleet {
    pub async fn fill(f: &Federation) -> Self {
        let namespace = f.federated_namespace(&["*"]).await;
        let mut secret = object("v1", "Secret", &namespace, "login");
        secret["stringData"] = json!({"password": "hunter2"});
        let mut service = object("v1", "Service", &namespace, "web");
        service["spec"] = json!({"selector": {"app": "web"}, "ports": [{"port": 80}]});
        let mut job = object("batch/v1", "Job", &namespace, "migrate");
        job["spec"] =
            json!({"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}}});
        let split = workload("Deployment", &namespace, "web");
        let [flags, protected, staged, edited] =
            ["flags", "protected", "staged", "edited"].map(|name| settings(&namespace, name));
        let mut untouched = vec![secret, service, job, split.clone(), flags];
        for target in untouched.iter().chain([&edited]) {
            place(f, target, &["*"]).await;
        }
        for name in ["by-the-old-agent", "by-the-new-agent"] {
            place(f, &settings(&namespace, name), &["*"]).await;
        }

        let mut preference = object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", &namespace, "web");
        let weights = json!({"a": {"weight": 1}, "b": {"weight": 2}, "c": {"weight": 3}});
        preference["spec"] = json!({"targetKind": "FederatedDeployment", "totalReplicas": 6, "clusters": weights});
        f.host.create(&preference).await;
        for (member, count) in f.members().into_iter().zip(1..) {
            member
                .wait_for(&split, |copy| copy["spec"]["replicas"] == count && copy["status"]["replicas"] == count)
                .await;
        }

        let mut declared = federated(&protected, &["a", "b", "c"]);
        declared["metadata"]["annotations"] = json!({"kubefed.io/protect": "true"});
        f.host.patch(&deliver(f, &declared).await, place_on(&["a"])).await;
        eventually("two removals are held", async || holds(f).await, |holds| holds.len() == 2).await;

        for (member, ring) in [("a", "canary"), ("b", "prod"), ("c", "prod")] {
            put_in_ring(f, member, ring).await;
        }
        let release = deliver(f, &in_shop(&staged, &["*"])).await;
        let stages = [stage("canary", json!({})), stage("prod", json!({"approval": true}))];
        let policy = f.host.create(&policy(&namespace, json!({"stages": stages}))).await;
        wait_for_phase(f, &policy, "Complete", 1).await;
        f.host.patch(&release, set_mode("second")).await;
        wait_for_phase(f, &policy, "AwaitingApproval", 2).await;
        assert_eq!(modes(f, &staged).await, ["second", "first", "first"]);

        untouched.extend([object("v1", "Namespace", "", &namespace), protected.clone(), staged.clone()]);
        Self { namespace, untouched, protected, staged, policy, preference, edited }
    }

    /// In every member: creates a copy, edits one to the mode `name`, and removes the one called `name`.
    pub async fn deliver_and_remove(&self, f: &Federation, name: &str) {
        let [created, removed] = [&format!("new-{name}"), name].map(|name| settings(&self.namespace, name));
        f.host.create(&federated(&created, &["*"])).await;
        f.host.patch(&federated(&self.edited, &[]), set_mode(name)).await;
        f.host.delete(&federated(&removed, &[])).await;
        for member in f.members() {
            member.wait_for(&created, |_| true).await;
            member.wait_for(&self.edited, |copy| copy["data"]["mode"] == name).await;
            member.wait_until_gone(&removed).await;
        }
        f.host.wait_until_gone(&federated(&removed, &[])).await;
    }
}

/// The ID of each hold, by member.
async fn holds(f: &Federation) -> BTreeMap<String, Value> {
    let listed: Value = serde_json::from_str(&f.cli(["holds", "-o", "json"]).await.success()).unwrap();
    let all = listed["holds"].as_array().unwrap().iter();
    all.map(|hold| (hold["member"].as_str().unwrap().into(), hold["id"].clone())).collect()
}

/// Facts about a fleet at rest, by name.
pub struct Snapshot(BTreeMap<String, Value>);

impl Snapshot {
    pub async fn take(f: &Federation, fleet: &Fleet) -> Self {
        f.settle().await;
        let mut facts = BTreeMap::new();
        for target in &fleet.untouched {
            let name = format!("{} {}", target["kind"], target["metadata"]["name"]);
            for member in f.members() {
                let copy = member.get(target).await.unwrap_or_else(|| panic!("{name} is not in {}", member.name()));
                let identity = json!([copy["metadata"]["uid"], copy["metadata"]["resourceVersion"]]);
                facts.insert(format!("{name} in {}", member.name()), identity);
            }
            let declared = f.host.get(&federated(target, &[])).await.unwrap();
            facts.insert(format!("{name} on the host"), json!([declared["metadata"]["uid"], declared["spec"]]));
        }
        facts.insert("the holds".into(), json!(holds(f).await));
        let policy = f.host.get(&fleet.policy).await.unwrap();
        facts.insert(
            "the rollout".into(),
            json!(["phase", "run", "latestRevision"].map(|field| &policy["status"][field])),
        );
        facts.insert("the split".into(), f.host.get(&fleet.preference).await.unwrap()["status"]["summary"].take());
        let signer = f.host.get(&object("v1", "Secret", &f.system_namespace, "federation-signer")).await.unwrap();
        facts.insert("the signer".into(), signer["data"]["tls.crt"].clone());
        assert!(!facts.values().any(Value::is_null), "{facts:#?}");
        Self(facts)
    }

    #[track_caller]
    pub fn assert_same_as(&self, before: &Self) {
        let changed = before.0.iter().filter(|(name, value)| self.0[*name] != **value);
        let changes: Vec<_> = changed.map(|(name, value)| format!("{name}: {value} became {}", self.0[name])).collect();
        assert!(changes.is_empty(), "{}", changes.join("\n"));
    }
}
