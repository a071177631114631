//! Copies that the last release leaves different from their templates.

use federation_testkit::{Federation, object};
use serde_json::{Value, json};

use crate::fixtures::*;

pub struct Leftovers {
    /// The federated object whose template has dropped `serviceAccountName`.
    declared: Value,
    target: Value,
}

fn account(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["serviceAccountName"]
}

impl Leftovers {
    pub async fn leave(f: &Federation) -> Self {
        let namespace = f.federated_namespace(&["*"]).await;
        let mut target = workload("Deployment", &namespace, "stale");
        target["spec"]["template"]["spec"]["serviceAccountName"] = "admin".into();
        let declared = place(f, &target, &["*"]).await;
        let path = "/spec/template/spec/template/spec/serviceAccountName";
        edit(f, &declared, json!([{"op": "remove", "path": path}])).await;

        let mut secret = object("v1", "Secret", &namespace, "adopted");
        secret["data"] = json!({"kept": "eA==", "dropped": "eA=="});
        f.a.as_manager("helm").create(&secret).await;
        edit(f, &place(f, &secret, &["a"]).await, json!({"spec": {"template": {"data": {"dropped": null}}}})).await;
        Self { declared, target }
    }

    /// Follows the step in the changelog.
    pub async fn find_and_mend(&self, f: &Federation) {
        for member in f.members() {
            assert_eq!(
                account(&member.get(&self.target).await.unwrap()),
                "admin",
                "the upgrade itself restarts no pod"
            );
        }
        let copies = async || {
            let told: Value = serde_json::from_str(&f.cli(["doctor", "-o", "json"]).await.stdout).unwrap();
            Value::from_iter(told["findings"].as_array().unwrap().iter().filter(|it| it["check"] == "copies").cloned())
        };
        let found = copies().await;
        assert_eq!(
            [&found[0]["severity"], &found[1]["severity"], &found[2]],
            [&json!("Failure"), &json!("Warning"), &Value::Null]
        );
        let namespace = self.target["metadata"]["namespace"].as_str().unwrap();
        assert_eq!(
            found[0]["message"],
            format!("these keep fields of an earlier template: Deployment {namespace}/stale in a, b, c")
        );
        assert_mentions(&found[1]["message"], "/adopted in a");
        let told = f.cli(["diff", "-n", namespace]).await;
        assert_eq!(told.code, Some(1), "{told:?}");
        assert_mentions(&told.stdout, "/spec/template/spec/serviceAccountName (left from an earlier template)");
        assert_mentions(&told.stdout, "/data/dropped (may be from an earlier template)");

        edit(f, &self.declared, json!({"spec": {"template": annotate("mended", Some("true"))}})).await;
        for member in f.members() {
            assert_eq!(*account(&member.get(&self.target).await.unwrap()), Value::Null);
        }
        assert_eq!(copies().await[0]["severity"], "Warning");
    }
}
