use super::*;
use crate::{
    json::{Value, json},
    testing::manifest,
};

fn refusal(complaints: &[&str]) -> String {
    format!("{REFUSAL} (shop/web; /v1, Kind=Pod): errors:\n  {}", complaints.join("\n  "))
}

fn env(pairs: &[&str]) -> Value {
    pairs.iter().map(|pair| json!({"name": pair[..1], "value": pair[1..]})).collect()
}

#[test]
fn flaws_are_found_by_the_servers_paths_and_left_out() {
    let ports = json!([{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}, {"containerPort": 53}]);
    let container = json!({"name": "a]=\"b", "my.typo/x": "hunter2", "ports": ports, "envFrom": [{"oops": 1}]});
    let manifest = manifest("", "Pod", json!({"spec": {"containers": [{"name": "first"}, container]}}));
    let refusal = refusal(&[
        r#".spec.containers[name="a]=\"b"].my.typo/x: field not declared in schema"#,
        r#".spec.containers[name="a]=\"b"].envFrom[0].oops: field not declared in schema"#,
        r#".spec.containers[name="a]=\"b"].ports: duplicate entries for key [containerPort=53,protocol="TCP"]"#,
    ]);
    let mut flaws = Flaws::default();
    assert!(flaws.learn(&manifest, &refusal));
    assert!(!flaws.learn(&manifest, &refusal), "nothing new was said");

    let applicable = flaws.applicable(&manifest).to_value();
    assert_eq!(applicable["spec"]["containers"][1], json!({"name": "a]=\"b", "ports": [ports[1]], "envFrom": [{}]}));
    let record = FlawRecord::parse(applicable["metadata"]["annotations"][FLAWS_ANNOTATION].as_str().unwrap()).unwrap();
    assert_eq!(record.applicable(&manifest).to_value(), applicable);
    let warning = record.warning();
    assert!(warning.contains("/spec/containers/1/ports/0 and /spec/containers/1/ports/2"), "{warning}");
    assert!(!warning.contains("hunter2"));
}

#[test]
fn a_value_of_the_wrong_type_is_no_flaw_to_work_around() {
    let manifest = manifest("", "ConfigMap", json!({"data": {"port": 80}}));
    assert!(
        !Flaws::default().learn(&manifest, &refusal(&[".data.port: expected string, got &value.valueUnstructured"]))
    );
}

#[test]
fn repeated_items_return_in_the_manifests_order_around_what_others_added() {
    let sent = ["A1", "B2", "A3"];
    let manifest = manifest("", "Pod", json!({"spec": {"env": env(&sent)}}));
    let mut flaws = Flaws::default();
    assert!(flaws.learn(&manifest, &refusal(&[r#".spec.env: duplicate entries for key [name="A"]"#])));
    for (live, expected) in [
        (&[][..], &sent[..]),
        (&["X0", "A1", "Y0", "B2", "A3", "Z0"], &["X0", "A1", "Y0", "B2", "A3", "Z0"]),
        (&["B2", "X0"], &["A1", "B2", "A3", "X0"]),
        (&["A7", "A8", "A9", "B2", "X0"], &["A1", "B2", "A3", "X0"]),
    ] {
        let mut object = json!({"spec": {"env": env(live)}});
        flaws.restore_repeats(&manifest, &mut object);
        assert_eq!(object["spec"]["env"], env(expected), "from {live:?}");
    }
}
