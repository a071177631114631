//! What resource sync may copy, and where to.

use std::{collections::BTreeSet, sync::Arc};

use federation_crds::{
    core::{Scope, SyncedKind, SyncedResource},
    marks::{ACCOUNT_ANNOTATION, ALLOW_SYNC_ANNOTATION},
};

use crate::{
    common::{InvalidSelector, Problem, Selector},
    fleet::Cluster,
    json::Value,
    kinds::Target,
    render::{Manifest, Renderer},
    source::Spec,
};

/// Labels and annotations stay behind, since they may tell tools that the object is theirs.
const COPIED_FIELDS: [&str; 3] = ["data", "binaryData", "type"];

/// Why a source is not copied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SourceRefusal {
    #[error("it cannot be decoded")]
    Undecodable,
    #[error("it holds the credentials of a member or a ServiceAccount, which are never copied")]
    Credentials,
    #[error("it lacks the annotation {ALLOW_SYNC_ANNOTATION}=true")]
    NotAllowed,
}

/// Why an entry of the KubeFedConfig cannot be followed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidRoute {
    #[error("namespace {0:?} is out of reach in scope Namespaced; take it out of the entry")]
    OutOfScope(String),
    #[error("clusterSelector: {0}")]
    Selector(InvalidSelector),
}

/// The part of a source that is copied. It has no `Debug`, because it may be a secret.
#[derive(PartialEq)]
pub struct Content(Spec);

impl Content {
    /// Takes the copied fields from a source's JSON, unless the source must not be copied.
    pub fn of(kind: SyncedKind, json: &[u8]) -> Result<Self, SourceRefusal> {
        let Some(mut fields) = Value::parse(json).ok().and_then(Value::into_object) else {
            return Err(SourceRefusal::Undecodable);
        };
        if kind == SyncedKind::Secret {
            let annotation = |name| fields.get("metadata")?.get("annotations")?.get(name)?.as_str();
            let is_token = fields.get("type").is_some_and(|found| found == "kubernetes.io/service-account-token");
            if is_token || annotation(ACCOUNT_ANNOTATION).is_some() {
                return Err(SourceRefusal::Credentials);
            }
            // The right to edit the KubeFedConfig must not amount to reading the Secrets beside it.
            if annotation(ALLOW_SYNC_ANNOTATION) != Some("true") {
                return Err(SourceRefusal::NotAllowed);
            }
        }
        fields.retain(|field, _| COPIED_FIELDS.contains(&field.as_str()));
        // A map that stayed text would keep the whole source in memory.
        fields.values_mut().for_each(|value| _ = value.as_object_mut());
        Ok(Self(Spec { template: Some(fields.into()), ..Spec::default() }))
    }

    /// The copy for one namespace, which is the same in every cluster.
    pub fn render(&self, target: &Target, namespace: &str, name: &str) -> Result<Arc<Manifest>, Problem> {
        let anyone = Cluster::default();
        Renderer::new(target, Some(namespace), name, &self.0).render(&anyone)
    }
}

/// Where one valid entry sends its source.
#[derive(Debug)]
pub struct Route {
    pub name: String,
    host_namespaces: BTreeSet<String>,
    member_namespaces: BTreeSet<String>,
    selector: Selector,
    system_namespace: String,
}

impl Route {
    /// Checks an entry. In scope Namespaced it may name only the system namespace.
    pub fn of(entry: &SyncedResource, system_namespace: &str, scope: Scope) -> Result<Self, InvalidRoute> {
        let mut namespaces = entry.host_namespaces.iter().chain(&entry.member_namespaces);
        if let Some(outside) = namespaces.find(|namespace| scope == Scope::Namespaced && *namespace != system_namespace)
        {
            return Err(InvalidRoute::OutOfScope(outside.clone()));
        }
        let selector = Selector::parse(&entry.cluster_selector.clone().unwrap_or_default());
        Ok(Self {
            name: entry.name.clone(),
            host_namespaces: entry.host_namespaces.iter().cloned().collect(),
            member_namespaces: entry.member_namespaces.iter().cloned().collect(),
            selector: selector.map_err(InvalidRoute::Selector)?,
            system_namespace: system_namespace.into(),
        })
    }

    /// Every namespace that may get a copy in some cluster.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.host_namespaces.union(&self.member_namespaces).map(String::as_str)
    }

    /// The host's namespaces that get a copy. Its system namespace has the source itself, and so gets none.
    pub fn on_host(&self) -> impl Iterator<Item = &str> {
        self.host_namespaces.iter().map(String::as_str).filter(|namespace| *namespace != self.system_namespace)
    }

    pub fn on_member(&self, member: &Cluster, is_host: bool) -> impl Iterator<Item = &str> {
        let selected = self.selector.matches(&member.labels);
        let namespaces = self.member_namespaces.iter().map(String::as_str);
        namespaces.filter(move |namespace| selected && !(is_host && *namespace == self.system_namespace))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        json::json,
        testing::{member, target},
    };

    fn content(kind: SyncedKind, object: &Value) -> Result<Content, SourceRefusal> {
        Content::of(kind, object.to_string().as_bytes())
    }

    #[test]
    fn a_secret_is_copied_only_if_it_allows_that_and_is_no_credential_of_ours() {
        let allowed = json!({ALLOW_SYNC_ANNOTATION: "true"});
        for (annotations, type_, refusal) in [
            (allowed.clone(), "kubernetes.io/dockerconfigjson", None),
            (json!(null), "Opaque", Some("lacks the annotation")),
            (json!({ALLOW_SYNC_ANNOTATION: "false"}), "Opaque", Some("lacks the annotation")),
            (json!({ALLOW_SYNC_ANNOTATION: "true", ACCOUNT_ANNOTATION: "a-host"}), "Opaque", Some("never copied")),
            (allowed, "kubernetes.io/service-account-token", Some("never copied")),
        ] {
            let secret = json!({"metadata": {"annotations": annotations}, "type": type_});
            match (content(SyncedKind::Secret, &secret), refusal) {
                (Ok(_), None) => {}
                (Err(found), Some(words)) if found.to_string().contains(words) => {}
                (found, _) => panic!("{secret} gave {:?}", found.err()),
            }
        }
    }

    #[test]
    fn a_copy_depends_on_the_data_alone() {
        let digest = |object: Value| {
            let content = content(SyncedKind::ConfigMap, &object).unwrap();
            content.render(&target("", "ConfigMap"), "shop", "ca").unwrap().digest()
        };
        let plain = digest(json!({"data": {"a": "1"}}));
        assert_eq!(plain, digest(json!({"data": {"a": "1"}, "immutable": true, "metadata": {"labels": {"b": "2"}}})));
        assert_ne!(plain, digest(json!({"data": {"a": "1"}, "binaryData": {"b": "Mg=="}})));
    }

    #[test]
    fn a_route_spares_the_source_and_keeps_to_its_scope_and_its_members() {
        let route = |selector: Value, scope| {
            let both = ["shop", "system"];
            let entry = json!({
                "kind": "Secret", "name": "pull",
                "hostNamespaces": both, "memberNamespaces": both, "clusterSelector": selector,
            });
            Route::of(&entry.decode().unwrap(), "system", scope)
        };
        let (edge, other) = (member("a", &[("tier", "edge")]), member("b", &[]));
        let chosen = route(json!({"matchLabels": {"tier": "edge"}}), Scope::Cluster).unwrap();
        assert!(chosen.on_host().eq(["shop"]));
        assert!(chosen.on_member(&edge, false).eq(["shop", "system"]));
        assert!(chosen.on_member(&edge, true).eq(["shop"]));
        assert_eq!(chosen.on_member(&other, false).count(), 0);
        assert_eq!(route(Value::Null, Scope::Cluster).unwrap().on_member(&other, false).count(), 2);

        assert!(route(Value::Null, Scope::Namespaced).unwrap_err().to_string().contains("\"shop\" is out of reach"));
        let broken = json!({"matchExpressions": [{"key": "tier", "operator": "NotIn"}]});
        assert!(route(broken, Scope::Cluster).unwrap_err().to_string().contains("needs at least one value"));
    }
}
