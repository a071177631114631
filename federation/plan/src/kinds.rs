//! What is special about a kind, in one table.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, Value};

/// The type of a federated object's copies.
#[derive(Clone, Debug)]
pub struct Target {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub(crate) rules: &'static Rules,
}

#[derive(Debug)]
pub(crate) struct Rules {
    /// Allocated by the member, or fixed at creation. Where a template sets one, an existing copy keeps its own value.
    pub allocated: &'static [&'static str],
    /// Written by the member's controllers, and found in templates that were exported from a live cluster.
    pub controller_annotations: &'static [&'static str],
    /// Rewrites input that the server would store in another form, or would fight over.
    pub normalise: fn(&mut Map<String, Value>) -> Result<(), String>,
    /// A write-only field, and the field that it changes without taking it over.
    pub side_door: Option<(&'static str, &'static str)>,
    pub holds_secrets: bool,
}

const ORDINARY: Rules =
    Rules { allocated: &[], controller_annotations: &[], normalise: |_| Ok(()), side_door: None, holds_secrets: false };

const KINDS: &[(&str, &str, Rules)] = &[
    (
        "",
        "Secret",
        Rules {
            normalise: encode_string_data,
            side_door: Some(("stringData", "data")),
            holds_secrets: true,
            ..ORDINARY
        },
    ),
    (
        "",
        "Service",
        Rules {
            allocated: &["/spec/clusterIP", "/spec/clusterIPs", "/spec/healthCheckNodePort"],
            normalise: leave_blanks_to_the_allocator,
            ..ORDINARY
        },
    ),
    ("", "ServiceAccount", Rules { normalise: leave_secrets_to_the_member, ..ORDINARY }),
    ("apps", "DaemonSet", Rules { controller_annotations: &["deprecated.daemonset.template.generation"], ..ORDINARY }),
    ("apps", "Deployment", Rules { controller_annotations: &["deployment.kubernetes.io/revision"], ..ORDINARY }),
    ("rbac.authorization.k8s.io", "ClusterRole", Rules { normalise: leave_aggregated_rules, ..ORDINARY }),
];

impl Target {
    pub fn new(group: &str, version: &str, kind: &str) -> Self {
        let rules = KINDS.iter().find(|known| (known.0, known.1) == (group, kind)).map_or(&ORDINARY, |known| &known.2);
        Self { group: group.into(), version: version.into(), kind: kind.into(), rules }
    }

    pub fn is_namespace(&self) -> bool {
        self.group.is_empty() && self.kind == "Namespace"
    }

    /// Whether a server's words about such an object must be withheld.
    pub fn holds_secrets(&self) -> bool {
        self.rules.holds_secrets
    }

    /// Custom resources always have a dot in their group, and may use Kubernetes's own suffix only with approval.
    pub(crate) fn is_built_in(&self) -> bool {
        !self.group.contains('.') || self.group.ends_with(".k8s.io")
    }
}

/// We would own `stringData`, which the server never stores, and so miss every edit of `data`.
fn encode_string_data(secret: &mut Map<String, Value>) -> Result<(), String> {
    let Some(plain) = secret.remove("stringData") else {
        return Ok(());
    };
    let data = secret.entry("data").or_insert_with(|| Map::new().into());
    let (Value::Object(plain), Value::Object(data)) = (plain, data) else {
        return Err("data and stringData must be maps".into());
    };
    for (key, value) in plain {
        let text = value.as_str().ok_or_else(|| format!("stringData.{key} must be a string; put it in quotes"))?;
        data.insert(key, STANDARD.encode(text).into());
    }
    Ok(())
}

fn leave_blanks_to_the_allocator(service: &mut Map<String, Value>) -> Result<(), String> {
    if let Some(Value::Object(spec)) = service.get_mut("spec") {
        for field in ["clusterIP", "clusterIPs", "healthCheckNodePort"] {
            remove_if_blank(spec, field);
        }
        for port in spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Value::Object(port) = port {
                remove_if_blank(port, "nodePort");
            }
        }
    }
    Ok(())
}

fn leave_secrets_to_the_member(account: &mut Map<String, Value>) -> Result<(), String> {
    remove_if_blank(account, "secrets");
    Ok(())
}

fn leave_aggregated_rules(role: &mut Map<String, Value>) -> Result<(), String> {
    if role.contains_key("aggregationRule") {
        role.remove("rules");
    }
    Ok(())
}

fn remove_if_blank(fields: &mut Map<String, Value>, name: &str) {
    if fields.get(name).is_some_and(|value| value == "" || value == 0 || value.as_array().is_some_and(Vec::is_empty)) {
        fields.remove(name);
    }
}
