//! Creates, changes and deletes objects.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Call, Kind, Object, Refusal, Server, Verb,
    fields::{Owners, drop_empty_sections},
    kinds::{Family, NAMESPACE},
};

/// A status code, and the object unless the answer is a plain success.
type Written = Result<(u16, Option<Arc<Object>>), Refusal>;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

impl Server {
    pub fn write(&mut self, mut call: Call, now: Timestamp) -> Written {
        let mut body = call.body.take();
        if let Some(entries) =
            body.get_mut("metadata").and_then(Value::as_object_mut).and_then(|it| it.remove("managedFields"))
        {
            if call.verb != Verb::Merge {
                return Err(Refusal::unsupported("managedFields outside a patch".into()));
            }
            let old = self.find(&call)?;
            let mut new = old.value.clone();
            merge(&mut new, body);
            return self.update(&call, old, new, Some(Owners::parse(&entries)));
        }
        match call.verb {
            Verb::Create => self.create(&call, body, None, now),
            Verb::Apply => self.apply(&call, &body, now),
            Verb::Delete => self.delete(&call, &body, now),
            Verb::Replace => {
                let old = self.find(&call)?;
                require(&body["metadata"], "uid", &old)?;
                self.update(&call, old, body, None)
            }
            _ => {
                let old = self.find(&call)?;
                let mut new = old.value.clone();
                match body {
                    Value::Array(operations) => operations.iter().for_each(|operation| set_field(&mut new, operation)),
                    patch => merge(&mut new, patch),
                }
                self.update(&call, old, new, None)
            }
        }
    }

    /// What the namespace controller does once a terminating Namespace is empty.
    pub fn finalize(&mut self, namespace: Arc<Object>) {
        self.commit(Some(namespace), None);
    }

    fn apply(&mut self, call: &Call, sent: &Value, now: Timestamp) -> Written {
        let is_known = |field: &String| ["apiVersion", "kind", "metadata", "data"].contains(&field.as_str());
        if call.kind.family != Family::Maps || !sent.as_object().is_some_and(|fields| fields.keys().all(is_known)) {
            return Err(Refusal::unsupported(format!("an apply of {sent}")));
        }
        let old = self.find(call).ok();
        let (mut new, mut owners) = old.as_ref().map(|old| (old.value.clone(), old.owners.clone())).unwrap_or_default();
        owners.apply(&call.manager, &mut new, sent);
        copy(&mut new["metadata"], "ownerReferences", &sent["metadata"]);
        let Some(old) = old else {
            return match sent["metadata"]["uid"] {
                Value::Null => self.create(call, new, Some(owners), now),
                _ => Err(Refusal::conflict("uid mismatch: no existing object was found")),
            };
        };
        for field in ["uid", "resourceVersion"] {
            copy(&mut new["metadata"], field, &sent["metadata"]);
        }
        self.update(call, old, new, Some(owners))
    }

    /// `owners` are those that an apply has worked out.
    fn create(&mut self, call: &Call, mut new: Value, owners: Option<Owners>, now: Timestamp) -> Written {
        if call.kind.namespaced {
            let namespace = self.get(&NAMESPACE, "", &call.namespace);
            if namespace.ok_or_else(|| Refusal::not_found(&NAMESPACE, &call.namespace))?.is_deleting() {
                return Err(Refusal::new(403, "Forbidden", "the namespace is being terminated"));
            }
        }
        if self.find(call).is_ok() {
            return Err(Refusal::new(409, "AlreadyExists", format!("{:?} already exists", call.name)));
        }
        complete(call, &mut new);
        let uid = format!("{:08x}-{:04x}-4000-8000-{:012x}", self.number, self.restores, self.history.len());
        new["metadata"]["uid"] = uid.into();
        new["metadata"]["creationTimestamp"] = format!("{now:.0}").into();
        if call.kind.family == Family::Custom {
            new["metadata"]["generation"] = 1.into();
            copy(&mut new, "status", &Value::Null);
        }
        if call.kind.is_federated() {
            new["status"] = json!({"observedGeneration": -1});
        } else if call.kind == &NAMESPACE {
            (new["spec"], new["status"]) = (json!({"finalizers": ["kubernetes"]}), json!({"phase": "Active"}));
        }
        let owners = owners.unwrap_or_else(|| updated(call, Owners::default(), &Value::Null, &new));
        Ok((201, Some(self.store(call.kind, None, new, owners))))
    }

    fn update(&mut self, call: &Call, old: Arc<Object>, mut new: Value, owners: Option<Owners>) -> Written {
        require(&new["metadata"], "resourceVersion", &old)?;
        if call.of_status {
            let sent = std::mem::replace(&mut new, old.value.clone());
            copy(&mut new, "status", &sent);
        } else if call.kind.family == Family::Custom || call.kind == &NAMESPACE {
            copy(&mut new, "status", &old.value);
        }
        let finalizers = |object: &Value| object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
        if require(&new["metadata"], "uid", &old).is_err() {
            return Err(Refusal::new(422, "Invalid", "metadata.uid: field is immutable"));
        } else if !old.is_deleting() && !new["metadata"]["deletionTimestamp"].is_null() {
            return Err(Refusal::new(422, "Invalid", "metadata.deletionTimestamp: field is immutable"));
        } else if old.is_deleting() && finalizers(&new).iter().any(|new| !finalizers(&old.value).contains(new)) {
            return Err(Refusal::new(422, "Invalid", "no new finalizers can be added if the object is being deleted"));
        }
        complete(call, &mut new);
        for field in ["uid", "resourceVersion", "creationTimestamp", "generation", "deletionTimestamp"] {
            copy(&mut new["metadata"], field, &old.value["metadata"]);
        }
        copy(&mut new["metadata"], "deletionGracePeriodSeconds", &old.value["metadata"]);
        if call.kind == &NAMESPACE {
            copy(&mut new, "spec", &old.value);
        } else if new["spec"] != old.value["spec"] {
            next_generation(&mut new);
        }
        let owners = owners.unwrap_or_else(|| updated(call, old.owners.clone(), &old.value, &new));
        let written = if old.is_deleting() && finalizers(&new).is_empty() && call.kind != &NAMESPACE {
            self.commit(Some(old), None);
            Arc::new(Object::new(call.kind, new, owners))
        } else if new == old.value && owners == old.owners && !self.lacks_stored_default(&old) {
            old
        } else {
            self.store(call.kind, Some(old), new, owners)
        };
        Ok((200, Some(written)))
    }

    /// A new federated object shows the default status, but only its next write stores it.
    fn lacks_stored_default(&self, object: &Object) -> bool {
        let version: usize = object.meta("resourceVersion").as_str().unwrap().parse().unwrap();
        object.kind.is_federated() && self.history[version - 1].before.is_none()
    }

    fn delete(&mut self, call: &Call, options: &Value, now: Timestamp) -> Written {
        let (old, preconditions) = (self.find(call)?, &options["preconditions"]);
        let orphans = options["propagationPolicy"] == "Orphan";
        require(preconditions, "uid", &old)?;
        require(preconditions, "resourceVersion", &old)?;
        if old.is_deleting() {
            return Ok((200, Some(old)));
        } else if old.meta("finalizers").is_null() && call.kind != &NAMESPACE && !orphans {
            self.commit(Some(old), None);
            return Ok((200, None));
        }
        let (mut new, owners) = (old.value.clone(), old.owners.clone());
        if orphans {
            let others = old.meta("finalizers").as_array().into_iter().flatten().cloned();
            new["metadata"]["finalizers"] = others.chain(["orphan".into()]).collect();
        }
        new["metadata"]["deletionTimestamp"] = format!("{now:.0}").into();
        if call.kind == &NAMESPACE {
            new["status"]["phase"] = "Terminating".into();
        } else {
            new["metadata"]["deletionGracePeriodSeconds"] = 0.into();
        }
        next_generation(&mut new);
        Ok((200, Some(self.store(call.kind, Some(old), new, owners))))
    }

    fn store(&mut self, kind: &'static Kind, old: Option<Arc<Object>>, mut new: Value, owners: Owners) -> Arc<Object> {
        new["metadata"]["resourceVersion"] = (self.history.len() + 1).to_string().into();
        let stored = Arc::new(Object::new(kind, new, owners));
        self.commit(old, Some(stored.clone()));
        stored
    }
}

/// Fills in what the path says.
fn complete(call: &Call, object: &mut Value) {
    (object["apiVersion"], object["kind"]) = (call.kind.api_version.into(), call.kind.name.into());
    object["metadata"]["name"] = call.name.as_str().into();
    if call.kind.namespaced {
        object["metadata"]["namespace"] = call.namespace.as_str().into();
    } else if call.kind == &NAMESPACE {
        object["metadata"]["labels"][NAME_LABEL] = call.name.as_str().into();
    }
    drop_empty_sections(object);
}

fn updated(call: &Call, mut owners: Owners, old: &Value, new: &Value) -> Owners {
    if call.kind.family == Family::Maps {
        owners.update(&call.manager, old, new);
    }
    owners
}

fn require(preconditions: &Value, field: &str, object: &Object) -> Result<(), Refusal> {
    let holds = preconditions[field].is_null() || preconditions[field] == *object.meta(field);
    if holds { Ok(()) } else { Err(Refusal::conflict("the object has been modified")) }
}

fn next_generation(object: &mut Value) {
    if let Some(generation) = object["metadata"]["generation"].as_i64() {
        object["metadata"]["generation"] = (generation + 1).into();
    }
}

/// Makes a field as it is in `source`, which may be absent.
fn copy(target: &mut Value, field: &str, source: &Value) {
    match source.get(field) {
        Some(value) => target[field] = value.clone(),
        None => drop(target.as_object_mut().map(|fields| fields.remove(field))),
    }
}

/// One operation of a JSON Patch that adds or removes a field of a map.
fn set_field(object: &mut Value, operation: &Value) {
    let (parent, name) = operation["path"].as_str().unwrap().rsplit_once('/').unwrap();
    let fields = object.pointer_mut(parent).unwrap().as_object_mut().unwrap();
    match operation.get("value") {
        Some(value) => fields.insert(name.into(), value.clone()),
        None => fields.remove(name),
    };
}

fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    if !target.is_object() {
        *target = json!({});
    }
    for (name, value) in fields {
        match value {
            Value::Null => copy(target, &name, &Value::Null),
            value => merge(&mut target[name], value),
        }
    }
}
