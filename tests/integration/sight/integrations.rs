//! The alert rules, the Grafana dashboard and the health check for Argo CD, under the programs that run them.

use std::{collections::BTreeSet, fs, process::Command};

use federation_testkit::{Process, eventually, federated};

use super::*;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

async fn run(script: &str, arguments: &[&str]) -> String {
    let mut command = Command::new("bash");
    Process::spawn(command.current_dir(ROOT).arg(script).args(arguments)).wait().await.success()
}

async fn promtool(arguments: &[&str]) -> String {
    run(".ci/promtool", arguments).await
}

/// The names in a query that are no function, keyword or duration: metrics and labels.
fn names_in(query: &str) -> BTreeSet<&str> {
    let unquoted = query
        .split('"')
        .step_by(2)
        .flat_map(|part| part.split_inclusive(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_'));
    let words = unquoted
        .filter(|word| !word.ends_with('('))
        .map(|word| word.trim_end_matches(|letter: char| !letter.is_ascii_alphanumeric()));
    words
        .filter(|word| {
            word.starts_with(char::is_alphabetic)
                && !["and", "by", "max", "min", "sum", "job", "namespace"].contains(word)
        })
        .collect()
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn the_rules_and_panels_are_valid_and_ask_only_for_what_the_manager_exports() {
    promtool(&["check", "rules", "config/monitoring/alerts.yaml"]).await;
    promtool(&["test", "rules", "tests/monitoring/alerts.yaml"]).await;
    let read = |name: &str| -> Value {
        serde_saphyr::from_str(&fs::read_to_string(format!("{ROOT}/config/monitoring/{name}")).unwrap()).unwrap()
    };
    let (alerts, grafana) = (read("alerts.yaml"), read("grafana.json"));
    let of_panels = grafana["panels"].as_array().unwrap().iter().map(|panel| &panel["targets"][0]);
    let rules = alerts["groups"][0]["rules"].as_array().unwrap().iter().chain(of_panels);
    let queries: Vec<_> = rules.map(|rule| rule["expr"].as_str().unwrap().replace("$__rate_interval", "5m")).collect();

    let (f, namespace) = mixed_fleet(Federation::setup(crate::BINARY)).await;
    let recorded: Vec<_> = queries.iter().map(|query| json!({"record": "trial", "expr": query})).collect();
    let file = f.scratch().join("rules.json");
    fs::write(&file, json!({"groups": [{"name": "trial", "rules": recorded}]}).to_string()).unwrap();
    promtool(&["check", "rules", file.to_str().unwrap()]).await;

    f.host.create(&federated(&settings(&namespace, "app"), &["a", "nobody"])).await;
    let port = f.manager.port("metrics").await;
    let stalled = async || port.metric("federation_stalled_objects{kind=\"FederatedConfigMap\"}").await;
    eventually("the object counts as stalled", stalled, |count| *count == Some(1.0)).await;
    let exported = port.get("/metrics").await.text();
    assert_mentions(&exported, "leader_election_master_status{name=\"kubefed-controller-manager\"} 1");
    for query in &queries {
        let (metrics, labels): (Vec<_>, Vec<_>) = names_in(query).into_iter().partition(|name| name.contains('_'));
        assert!(!metrics.is_empty(), "{query}");
        for metric in metrics {
            let is_of_metric = |line: &&str| line.split([' ', '{']).next() == Some(metric);
            let series = exported.lines().find(is_of_metric).unwrap_or_else(|| panic!("{metric} is not exported"));
            assert!(labels.iter().all(|label| series.contains(&format!("{label}=\""))), "{query} against {series}");
        }
    }
}

fn lua(value: &Value) -> String {
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => format!("[====[{text}]====]"),
        Value::Array(items) => format!("{{{}}}", items.iter().map(|item| lua(item) + ",").collect::<String>()),
        Value::Object(fields) => format!(
            "{{{}}}",
            fields.iter().map(|(name, value)| format!("[{name:?}]={},", lua(value))).collect::<String>()
        ),
        scalar => scalar.to_string(),
    }
}

/// As in Argo CD: Lua 5.1, with the object in `obj`, and without the libraries.
async fn health(object: &Value) -> String {
    let script = "local check = assert(loadfile('config/argocd/health.lua')); local hs = setfenv(check, {obj = OBJECT, ipairs = ipairs})(); print(hs.status .. ': ' .. hs.message)";
    run(".ci/conda", &["lua=5.1.5", "lua", "-e", &script.replace("OBJECT", &lua(object))]).await
}

#[tokio::test]
#[ignore = "needs Lua"]
async fn argo_cd_reads_the_health_of_real_objects() {
    let (f, namespace) = start().await;
    let new = f.host.create(&federated(&settings(&namespace, "app"), &["a"])).await;
    assert_mentions(health(&new).await, "Progressing: Waiting for");
    assert_mentions(health(&f.host.wait_for(&new, is_propagated).await).await, "Healthy: Propagated");
    assert_mentions(
        health(&place(&f, &workload("Deployment", &namespace, "web"), &["a"]).await).await,
        "Progressing: a: ",
    );

    assert_mentions(health(&f.host.patch(&new, place_on(&["a", "nobody"])).await).await, "Progressing: Waiting for");
    wait_for_reason(&f, &new, "nobody", "UnknownCluster").await;
    assert_mentions(health(&f.host.get(&new).await.unwrap()).await, "Degraded: nobody: no KubeFedCluster");

    f.host.patch(&new, annotate("kubefed.io/paused", Some("true"))).await;
    f.host.patch(&new, place_on(&["a", "b"])).await;
    wait_for_reason(&f, &new, "b", "Paused").await;
    assert_mentions(health(&f.host.get(&new).await.unwrap()).await, "Suspended: b: ");
}
