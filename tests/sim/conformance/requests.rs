//! Random requests, of the sorts that the manager and the simulation's people make.

use std::collections::BTreeMap;

use fastrand::Rng;
use http::Method;
use serde_json::{Value, json};

use crate::server::{Kind, kinds::*};

#[derive(Clone)]
pub struct Ask {
    pub method: Method,
    pub path: String,
    pub content_type: &'static str,
    pub metadata_only: bool,
    pub body: Value,
}

impl Ask {
    pub fn get(path: String) -> Self {
        Self { method: Method::GET, path, content_type: "application/json", metadata_only: false, body: Value::Null }
    }
}

pub fn collection(kind: &Kind, namespace: &str) -> String {
    let root = if kind.api_version == "v1" { "api" } else { "apis" };
    let scope = if kind.namespaced { format!("/namespaces/{namespace}") } else { String::new() };
    format!("/{root}/{}{scope}/{}", kind.api_version, kind.plural)
}

pub struct Requests {
    rng: Rng,
    /// Each seed has its own, so that all can share a server.
    namespace: String,
    /// The metadata of every answer so far, by the object's path. Preconditions are drawn from it.
    seen: BTreeMap<String, Vec<Value>>,
}

impl Requests {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), namespace: format!("seed-{seed}"), seen: BTreeMap::new() }
    }

    pub fn learn(&mut self, ask: &Ask, answer: &Value) {
        if let Some(name) = answer["metadata"]["name"].as_str() {
            let path = ask.path.split('?').next().unwrap().trim_end_matches("/status");
            let path = if ask.method == Method::POST { format!("{path}/{name}") } else { path.into() };
            self.seen.entry(path).or_default().push(answer["metadata"].clone());
        }
    }

    pub fn list(&mut self) -> Ask {
        let kind = [&CONFIG_MAP, &FEDERATED_CONFIG_MAP][self.rng.usize(..2)];
        let filter = [
            "",
            "&labelSelector=x%3D1",
            "&labelSelector=y",
            "&labelSelector=x%3D1%2C%21y",
            "&fieldSelector=metadata.name%3Da",
        ];
        let (limit, filter) = (self.rng.u8(1..4), filter[self.rng.usize(..filter.len())]);
        let path = format!("{}?limit={limit}{filter}", collection(kind, &self.namespace));
        Ask { metadata_only: self.rng.bool(), ..Ask::get(path) }
    }

    /// The Namespace may be deleted only in the last tenth of a run, since nothing can be created in it afterwards.
    pub fn next(&mut self, tenth: usize) -> Ask {
        let kind = match self.rng.u8(..10) {
            0..3 if tenth == 0 || tenth == 9 => &NAMESPACE,
            0 => &NAMESPACE,
            1..6 => &CONFIG_MAP,
            _ => &FEDERATED_CONFIG_MAP,
        };
        let name = if kind.namespaced { self.rng.char('a'..='c').to_string() } else { self.namespace.clone() };
        let collection = collection(kind, &self.namespace);
        let path = format!("{collection}/{name}");
        let manager = format!("?fieldManager={}", ["ours", "theirs"][self.rng.usize(..2)]);
        let (mut body, preconditions) = (self.content(kind, &name), self.preconditions(&path));
        let mut ask = Ask { metadata_only: self.rng.u8(..4) == 0, ..Ask::get(path.clone() + &manager) };
        let verb = self.rng.u8(..12);
        if verb >= 3 {
            preconditions.as_object().unwrap().iter().for_each(|(field, it)| body["metadata"][field] = it.clone());
        }
        match verb {
            0 => return Ask { path, ..ask },
            1 | 2 => (ask.method, ask.path) = (Method::POST, collection + &manager),
            3 | 4 if kind != &NAMESPACE || tenth == 9 => {
                (ask.method, ask.path, ask.metadata_only) = (Method::DELETE, path, false);
                body = json!({"propagationPolicy": "Background", "preconditions": preconditions});
            }
            5 if !preconditions["resourceVersion"].is_null() => ask.method = Method::PUT,
            6..10 if kind.family == Family::Maps => {
                (ask.method, ask.content_type) = (Method::PATCH, "application/apply-patch+yaml");
                ask.path += "&force=true";
                body["metadata"].as_object_mut().unwrap().remove("finalizers");
                if self.rng.u8(..4) == 0 {
                    body["metadata"]["resourceVersion"] = "1".into();
                }
            }
            _ => {
                (ask.method, ask.content_type) = (Method::PATCH, "application/merge-patch+json");
                self.thin_out(&mut body);
                if kind.is_federated() && verb < 8 {
                    ask.path = format!("{path}/status{manager}");
                    body = json!({"metadata": preconditions, "status": body["status"]});
                } else if kind.is_federated() && self.rng.u8(..3) == 0 {
                    // The manager sends this field to write only to an object that is being deleted.
                    body["metadata"]["deletionTimestamp"] = "2020-01-01T00:00:00Z".into();
                }
            }
        }
        Ask { body, ..ask }
    }

    fn content(&mut self, kind: &Kind, name: &str) -> Value {
        let mut object = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}});
        for section in ["labels", "annotations"] {
            if self.rng.u8(..3) > 0 {
                object["metadata"][section] = self.map();
            }
        }
        // As on a copy. A real server stops tracking an object of which nobody owns anything, and that is not modelled.
        object["metadata"]["labels"]["always"] = "there".into();
        if kind.namespaced && self.rng.u8(..3) == 0 {
            object["metadata"]["finalizers"] = json!([format!("example.com/{}", self.rng.u8(..2))]);
        }
        if kind == &CONFIG_MAP && self.rng.u8(..5) > 0 {
            object["data"] = self.map();
        } else if kind.is_federated() {
            object["spec"] = json!({"template": {"data": self.map()}});
            object["status"] = json!({"observedGeneration": self.rng.u8(1..3)});
        }
        object
    }

    /// Few keys and values, so that writers meet and some writes change nothing.
    fn map(&mut self) -> Value {
        let keys = [&["x"][..], &["y"], &["x", "y"]][self.rng.usize(..3)];
        keys.iter().map(|key| (*key, self.rng.u8(1..3).to_string())).collect()
    }

    /// Turns some of an object into removals.
    fn thin_out(&mut self, patch: &mut Value) {
        for pointer in ["/data/x", "/data/y", "/metadata/labels/x", "/metadata/annotations/y"] {
            if let Some(value) = patch.pointer_mut(pointer).filter(|_| self.rng.u8(..3) == 0) {
                *value = Value::Null;
            }
        }
        if self.rng.u8(..4) == 0 {
            patch["metadata"]["finalizers"] = json!([]);
        }
    }

    /// Mostly the latest UID and version, and at times earlier ones.
    fn preconditions(&mut self, path: &str) -> Value {
        let mut preconditions = json!({});
        let Some(seen) = self.seen.get(path) else { return preconditions };
        for field in ["uid", "resourceVersion"] {
            match self.rng.u8(..6) {
                0..3 => {}
                3 => preconditions[field] = seen[self.rng.usize(..seen.len())][field].clone(),
                _ => preconditions[field] = seen[seen.len() - 1][field].clone(),
            }
        }
        preconditions
    }
}
