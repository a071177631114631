//! Compares a copy with a first delivery. Every exception to their equality is in this file.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::change::{Change, changed, child_pointer, remove, set};
use crate::drafts::Draft;
use crate::verdict::our_fields;
use crate::writers::LAST_APPLIED;

/// What a copy should be.
pub struct Expected<'a> {
    pub draft: &'a Draft,
    /// What others have added in the member.
    pub additions: &'a [Change],
    /// The object that the product found, if there was one.
    pub before: Option<&'a Value>,
}

impl Expected<'_> {
    /// A template without replicas leaves them to an autoscaler, which cannot take over from zero.
    pub fn kept_replicas(&self) -> Option<&Value> {
        let replicas = self.before?.pointer("/spec/replicas").filter(|replicas| **replicas != 0)?;
        self.draft.template.pointer("/spec/replicas").is_none().then_some(replicas)
    }

    /// One line for each path at which `copy` is not as it should be.
    pub fn differences(&self, copy: &Value) -> Vec<String> {
        let template = &self.draft.template;
        let (mut expected, mut actual) = (content(&self.draft.first_delivery), content(copy));
        let before = self.before.filter(|before| before["metadata"]["uid"] == copy["metadata"]["uid"]);
        if before.is_some() {
            expected = changed(&expected, self.additions);
            if let Some(replicas) = self.kept_replicas() {
                set(&mut expected, "/spec/replicas", replicas.clone());
            }
        }
        if copy["kind"] == "Service" {
            expect_allocations(&mut expected, template, copy, before);
            if let Some(before) = before {
                allow_earlier_families(&mut expected, template, copy, before);
            }
        }
        // A controller in the member fills in the rules of an aggregated role.
        if template.get("aggregationRule").is_some() {
            remove(&mut expected, "/rules");
            remove(&mut actual, "/rules");
        }
        differences(&expected, &actual)
    }
}

/// Expects the addresses and ports that the member has allocated, where the template leaves them to it.
fn expect_allocations(expected: &mut Value, template: &Value, copy: &Value, before: Option<&Value>) {
    let before = before.map_or(&Value::Null, |before| &before["spec"]);
    let mut expect = |pointer: &str, earlier: &Value| {
        let is_allocated = |value: &&Value| !value.is_null() && *value != "None" && value[0] != "None";
        if let (None, Some(now)) = (template.pointer(pointer), copy.pointer(pointer).filter(is_allocated)) {
            let earlier = Some(earlier).filter(is_allocated);
            // A load balancer keeps its node ports when it stops asking for them.
            let is_kept_port = earlier.is_some() && copy["spec"]["allocateLoadBalancerNodePorts"] == false;
            if expected.pointer(pointer).filter(is_allocated).is_some()
                || (is_kept_port && pointer.ends_with("/nodePort"))
            {
                set(expected, pointer, earlier.unwrap_or(now).clone());
            }
        }
    };
    for field in ["clusterIP", "clusterIPs", "healthCheckNodePort"] {
        expect(&format!("/spec/{field}"), &before[field]);
    }
    for (index, port) in copy["spec"]["ports"].as_array().into_iter().flatten().enumerate() {
        let earlier_ports = || before["ports"].as_array().into_iter().flatten();
        let same = earlier_ports().find(|other| ["name", "port", "protocol"].iter().all(|key| other[key] == port[key]));
        // A port that was renamed or renumbered may keep its node port, or get a new one.
        let earlier = same.or_else(|| earlier_ports().find(|other| other["nodePort"] == port["nodePort"]));
        expect(&format!("/spec/ports/{index}/nodePort"), earlier.map_or(&Value::Null, |port| &port["nodePort"]));
    }
}

/// A Service's IP families go with its addresses, so they may stay as they were, unless the product had sent them.
fn allow_earlier_families(expected: &mut Value, template: &Value, copy: &Value, before: &Value) {
    for field in ["ipFamilies", "ipFamilyPolicy"] {
        let was_sent = our_fields(before)["f:spec"].get(format!("f:{field}")).is_some();
        let is_left_out = template["spec"].get(field).is_none() && expected["spec"].get(field).is_some();
        if is_left_out && !was_sent && copy["spec"].get(field).is_some_and(|now| *now == before["spec"][field]) {
            expected["spec"][field] = copy["spec"][field].clone();
        }
    }
}

/// An object without its status, the metadata that a server writes, and the marks of the tools that wrote it.
pub fn content(object: &Value) -> Value {
    let metadata = &object["metadata"];
    let is_mark = |key: &str| {
        key.starts_with("kubefed.io/") || [LAST_APPLIED, "deprecated.daemonset.template.generation"].contains(&key)
    };
    let unmarked = |map: &Value| -> Value {
        let entries = map.as_object().into_iter().flatten().filter(|(key, _)| !is_mark(key));
        entries.map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    let mut content = object.clone();
    remove(&mut content, "/status");
    content["metadata"] = json!({
        "labels": unmarked(&metadata["labels"]),
        "annotations": unmarked(&metadata["annotations"]),
        "finalizers": metadata["finalizers"],
    });
    match metadata["uid"].as_str() {
        // A Job's selector and Pod labels hold its UID.
        Some(uid) if object["kind"] == "Job" => serde_json::from_str(&content.to_string().replace(uid, "UID")).unwrap(),
        _ => content,
    }
}

pub fn differences(expected: &Value, actual: &Value) -> Vec<String> {
    let mut found = Vec::new();
    find_differences("", Some(expected), Some(actual), &mut found);
    found
}

fn find_differences(pointer: &str, expected: Option<&Value>, actual: Option<&Value>, found: &mut Vec<String>) {
    match (expected, actual) {
        _ if expected == actual => {}
        (Some(Value::Object(expected)), Some(Value::Object(actual))) => {
            for name in expected.keys().chain(actual.keys()).collect::<BTreeSet<_>>() {
                find_differences(&child_pointer(pointer, name), expected.get(name), actual.get(name), found);
            }
        }
        (Some(Value::Array(expected)), Some(Value::Array(actual))) if expected.len() == actual.len() => {
            for (index, (expected, actual)) in expected.iter().zip(actual).enumerate() {
                find_differences(&format!("{pointer}/{index}"), Some(expected), Some(actual), found);
            }
        }
        _ => {
            let show = |value: Option<&Value>| value.map_or("absent".into(), Value::to_string);
            found.push(format!("{pointer} is {}, and should be {}", show(actual), show(expected)));
        }
    }
}

#[test]
fn only_what_the_member_allocates_or_adds_may_differ() {
    let service = |uid: &str, address: &str, node_port: u32, affinity: &str| {
        let ports = json!([{"name": "web", "port": 80, "nodePort": node_port}]);
        let spec = json!({"clusterIP": address, "ports": ports, "sessionAffinity": affinity});
        json!({"kind": "Service", "metadata": {"uid": uid}, "spec": spec})
    };
    let template = json!({"spec": {"ports": [{"name": "web", "port": 80}]}});
    let draft = Draft { template, first_delivery: service("new", "127.96.0.1", 30_100, "None"), changes: Vec::new() };
    let before = service("old", "127.96.0.2", 30_200, "ClientIP");
    let added = [crate::writers::addition("/metadata/labels")];
    for (copy, additions, differing) in [
        (service("old", "127.96.0.2", 30_200, "None"), &[][..], None),
        (service("replaced", "127.96.0.3", 30_300, "None"), &added, None),
        (service("old", "127.96.0.2", 30_200, "None"), &added, Some("/metadata/labels/added")),
        (service("old", "127.96.0.2", 30_200, "ClientIP"), &[], Some("/spec/sessionAffinity")),
        (service("old", "127.96.0.2", 30_300, "None"), &[], Some("/spec/ports/0/nodePort")),
        (service("old", "None", 30_200, "None"), &[], Some("/spec/clusterIP")),
    ] {
        let found = Expected { draft: &draft, additions, before: Some(&before) }.differences(&copy);
        let paths: Vec<_> = found.iter().filter_map(|line| line.split(' ').next()).collect();
        assert_eq!(paths, Vec::from_iter(differing), "{copy}");
    }
}
