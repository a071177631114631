//! The memory of a leader, a standby and an agent, with the most costly objects that the limits allow.

use std::{
    net::TcpListener,
    time::{Duration, Instant},
};

use federation_testkit::{Daemon, Federation, condition, federated, member_status, object};
use http::Method;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    fixtures::*,
    vitals::{Vitals, cpu_ticks, forget_peak, mib, peak_kib},
};

const ROLES: [&str; 3] = ["leader", "standby", "agent"];
/// The chart's limits for these roles, less room for the program's code. They have to hold twenty objects of any shape.
const LIMITS_MIB: [f64; 3] = [512.0 - 32.0, 512.0 - 32.0, 256.0 - 32.0];
const OBJECTS_WITHIN_LIMITS: usize = 20;
/// What a process may need beside the objects while it works on one of them.
const SLACK_AT_PEAK_MIB: f64 = 24.0;
/// What it may keep beside them, in the buffers of its connections and the ends of its heaps.
const SLACK_AT_REST_MIB: f64 = 6.0;
const MOST_AT_PEAK: f64 = 8.0;
const MOST_AT_REST: f64 = 1.5;
/// Leaves room for the placement and the status under the limit on an object's size.
const BULK_BYTES: usize = 1_500_000;
const SECOND: Duration = Duration::from_secs(1);
/// Long enough for the agent to store its state, and for each process to release free pages twice.
const REST: Duration = Duration::from_secs(12);

/// Objects of one shape.
struct Load {
    count: usize,
    /// The `spec` of a federated object, without its placement.
    spec: Value,
    /// A RolloutPolicy selects the objects, so the leader holds their revision too.
    has_policy: bool,
}

impl Load {
    fn new(count: usize, spec: Value) -> Self {
        Self { count, spec, has_policy: false }
    }

    fn of_widgets(count: usize, bulk: Value) -> Self {
        Self::new(count, json!({"template": {"spec": {"bulk": bulk}}}))
    }
}

/// A list of this item, with so many bytes as JSON.
fn list_of(item: &Value, bytes: usize) -> Value {
    vec![item.clone(); bytes / (item.to_string().len() + 1)].into()
}

/// Maps within each other, which have five bytes each.
fn nested_maps(levels: usize) -> Value {
    (0..levels).fold(json!(0), |inner, _| json!({"": inner}))
}

#[tokio::test(flavor = "multi_thread")]
async fn one_object_of_small_maps() {
    measure("Widget", Load::of_widgets(1, list_of(&nested_maps(40), BULK_BYTES))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn twenty_objects_of_small_maps() {
    measure("Widget", Load::of_widgets(20, list_of(&nested_maps(40), BULK_BYTES))).await;
}

/// A list is one field, but each of these maps is also in the copy's `managedFields`, and in every walk over those.
/// With those entries a copy has nearly all that a member's etcd stores.
#[tokio::test(flavor = "multi_thread")]
async fn twenty_objects_of_owned_fields() {
    let fields = (0..1_800).map(|number| (number.to_string(), nested_maps(40)));
    measure("Widget", Load::of_widgets(20, fields.collect())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_object_of_overrides() {
    measure("Widget", Load::new(1, most_overrides())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn twenty_objects_of_overrides() {
    measure("Widget", Load::new(20, most_overrides())).await;
}

/// A spec whose bulk is in as many overrides as there may be, each with a small value.
fn most_overrides() -> Value {
    let entry = |number| {
        let operation = json!({"path": "/spec/a", "value": nested_maps(14)});
        json!({"clusterName": format!("m{number}"), "clusterOverrides": [operation]})
    };
    json!({"template": {"spec": {}}, "overrides": Value::from_iter((0..10_000).map(entry))})
}

#[tokio::test(flavor = "multi_thread")]
async fn one_object_with_an_override_in_the_bulk() {
    measure("Widget", with_an_override_in_the_bulk(1)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn twenty_objects_with_an_override_in_the_bulk() {
    measure("Widget", with_an_override_in_the_bulk(20)).await;
}

/// Each member's manifest differs, so each of them decodes the list whose items take the most memory for their text.
fn with_an_override_in_the_bulk(count: usize) -> Load {
    let mut load = Load::of_widgets(count, list_of(&json!([[[0]]]), BULK_BYTES));
    let operation = json!({"path": "/spec/bulk/0", "valueTemplate": "${cluster.name}"});
    load.spec["overrides"] = json!([{"clusterSelector": {}, "clusterOverrides": [operation]}]);
    load
}

#[tokio::test(flavor = "multi_thread")]
async fn hundreds_of_large_config_maps() {
    measure("ConfigMap", Load::new(240, json!({"template": {"data": {"payload": megabyte()}}}))).await;
}

/// The copies have the data in base64, so they are unlike their spec. The agent has only the copies, which are a third larger.
#[tokio::test(flavor = "multi_thread")]
async fn twenty_secrets_of_string_data() {
    measure("Secret", Load::new(20, json!({"template": {"stringData": {"payload": megabyte()}}}))).await;
}

/// These are as many as fit in a revision.
#[tokio::test(flavor = "multi_thread")]
async fn sixteen_config_maps_under_a_policy() {
    let load = Load::new(16, json!({"template": {"data": {"payload": megabyte()}}}));
    measure("ConfigMap", Load { has_policy: true, ..load }).await;
}

fn megabyte() -> String {
    (0..100_000).map(|number| format!("key{number:06} ")).collect()
}

/// Creates the objects, edits them and restarts every process, and checks the memory of each role on the way.
async fn measure(kind: &str, Load { count, spec, has_policy }: Load) {
    let stage = Stage::start().await;
    let (f, namespace) = (&stage.f, &stage.namespace);
    if has_policy {
        let mut policy = object("scheduling.kubefed.io/v1alpha1", "RolloutPolicy", namespace, "large");
        let stages = json!([{"name": "all", "clusterSelector": {}}]);
        policy["spec"] = json!({"selector": {"matchLabels": {"size": "large"}}, "stages": stages});
        f.host.create(&policy).await;
    }
    let declared = |name: &str, spec: &Value| {
        let mut declared = federated(&object("v1", kind, namespace, name), &["a", "b"]);
        declared["metadata"]["labels"] = json!({"size": "large"});
        declared["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        declared
    };
    let names = Vec::from_iter((0..count).map(|number| declared(&format!("large-{number}"), &json!({}))));
    let size = (count * spec.to_string().len()) as f64 / f64::from(1 << 20);
    let (host, idle) = (f.host.metadata_only(), stage.at_rest().await);
    let mut faults = Vec::new();
    let mut report = async |step: &str, start: Instant| {
        stage.wait_until_delivered(&names).await;
        let (took, at_rest) = (start.elapsed(), stage.at_rest().await);
        for (index, daemon) in stage.daemons().into_iter().enumerate() {
            let (role, idle, peak, at_rest) = (ROLES[index], idle[index], mib(peak_kib(daemon)), at_rest[index]);
            let line =
                format!("{step} {size:.1} MiB in {took:.0?}: {role} idle {idle:.0}, peak {peak:.0}, rest {at_rest:.0}");
            println!("{line}");
            let is_over_limit = count <= OBJECTS_WITHIN_LIMITS && peak > LIMITS_MIB[index];
            let is_peak_over = peak > idle + MOST_AT_PEAK * size + SLACK_AT_PEAK_MIB;
            if is_over_limit || is_peak_over || at_rest > idle + MOST_AT_REST * size + SLACK_AT_REST_MIB {
                faults.push(line);
            }
            forget_peak(daemon);
        }
    };

    stage.daemons().into_iter().for_each(forget_peak);
    let start = Instant::now();
    for named in &names {
        host.create(&declared(name(named), &spec)).await;
    }
    report("create", start).await;

    let start = Instant::now();
    for named in &names {
        host.patch(named, json!({"spec": {"template": {"metadata": {"labels": {"edited": "yes"}}}}})).await;
    }
    report("edit", start).await;

    let start = Instant::now();
    stage.standby.stop().await;
    f.manager.stop().await;
    f.b.agent.restart().await;
    stage.start_managers().await;
    // Old objects go behind a new one, so its delivery only shows that the lists are done.
    let newcomer = declared("newcomer", &json!({}));
    host.create(&newcomer).await;
    stage.wait_until_delivered(&[newcomer]).await;
    report("restart", start).await;

    assert!(faults.is_empty(), "over the chart's limit, or out of proportion to the objects: {faults:#?}");
}

/// A leader that also serves the webhook, a standby, a in push mode and b in pull mode. Both members serve Widgets.
struct Stage {
    standby: Daemon,
    f: Federation,
    namespace: String,
    webhook_flags: [String; 2],
}

impl Stage {
    async fn start() -> Self {
        let (f, namespace) = push_and_pull(setup().without_relays()).await;
        for site in [&f.host, &f.a, &f.b] {
            // The cache keeps every recent version decoded, which for one of these objects is 100 MiB a version.
            site.plane.api_server().stop();
            site.plane.start_api_server_with(&["--watch-cache=false"]).await.unwrap();
            site.apply(&widgets()).await;
            site.wait_for("/apis/example.com/v1/widgets", |_| true).await;
        }
        for member in ["a", "b"] {
            f.wait_until_ready(member).await;
        }
        f.cli(["enable", "widgets.example.com"]).await.success();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let webhook_flags = [format!("--listen={address}"), format!("--webhook-url=https://{address}")];
        let stage = Self { standby: f.manager.replica(), f, namespace, webhook_flags };
        stage.f.manager.stop().await;
        stage.start_managers().await;
        stage.wait_for_webhook().await;
        stage
    }

    async fn start_managers(&self) {
        let (leader, earlier) = (&self.f.manager, terms(&self.f.manager));
        leader.start_with(|command| command.args(&self.webhook_flags));
        poll(SECOND / 5, "the manager leads", async || terms(leader), |terms| *terms > earlier).await;
        self.standby.start_with_flags(&["--agent-listen=127.0.0.1:0"]);
    }

    async fn wait_for_webhook(&self) {
        let mut faulty = federated(&object("v1", "Widget", &self.namespace, "faulty"), &["a"]);
        faulty["spec"]["overrides"] =
            json!([{"clusterName": "a", "clusterOverrides": [{"path": "/kind", "value": ""}]}]);
        let path = format!("{}?dryRun=All", self.f.host.collection_path(&faulty).await);
        let code = async || self.f.host.request(Method::POST, &path, "application/json", &faulty).await.code;
        poll(SECOND, "the webhook refuses", code, |code| *code == 403).await;
    }

    fn daemons(&self) -> [&Daemon; 3] {
        [&self.f.manager, &self.standby, &self.f.b.agent]
    }

    async fn wait_until_delivered(&self, objects: &[Value]) {
        for declared in objects {
            let look = async || {
                let stored = self.f.host.get(declared).await.unwrap();
                let members = ["a", "b"].map(|member| member_status(&stored, member).to_string());
                (is_propagated(&stored), condition(&stored, "Propagation").to_string(), members)
            };
            poll(2 * SECOND, "the object is delivered", look, |(is_delivered, ..)| *is_delivered).await;
        }
    }

    /// Waits until no process has worked for a while, and returns the memory of each in MiB.
    async fn at_rest(&self) -> [f64; 3] {
        let work = async || {
            let before = self.daemons().map(cpu_ticks);
            sleep(REST).await;
            let ticks = self.daemons().into_iter().zip(before);
            ticks.map(|(daemon, before)| cpu_ticks(daemon) - before).sum::<u64>()
        };
        poll(Duration::ZERO, "all come to rest", work, |ticks| *ticks < 100).await;
        self.daemons().map(|daemon| mib(Vitals::of(daemon).memory_kib))
    }
}

/// A kind that takes any content, and has a default, so that an edit needs the copy and dry runs.
fn widgets() -> Value {
    let spec = json!({
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "properties": {"mode": {"type": "string", "default": "plain"}},
    });
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let mut definition = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "widgets.example.com");
    definition["spec"] = json!({
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    definition
}
