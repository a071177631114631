//! The one object that a history is about, and the requests that name it.

use federation_testkit::{Cluster, Reply, object};
use http::Method;
use serde_json::{Value, json};

use crate::change::set;
use crate::fleet::Fleet;
use crate::kinds::{KINDS, Kind, Names};
use crate::values::UNSERVED_GROUP;
use crate::writers::without_generated_selector;

pub const JSON: &str = "application/json";
pub const MANAGED_LABEL: &str = "/metadata/labels/kubefed.io~1managed";
/// A server allocates the first 86 node ports last. The count is prime, so that Services seldom get the same one.
const FIXED_NODE_PORTS: u64 = 83;
const FIRST_NODE_PORT: u64 = 30_003;

pub struct Subject<'a> {
    pub fleet: &'a Fleet,
    pub kind: &'static Kind,
    pub member: &'a Cluster,
    pub names: Names,
}

impl<'a> Subject<'a> {
    pub fn new(fleet: &'a Fleet, seed: u64) -> Self {
        let (round, kind) = (seed / KINDS.len() as u64, &KINDS[(seed % KINDS.len() as u64) as usize]);
        let member = if round % 2 == 0 { fleet.push_member() } else { fleet.pull_member() };
        let names = Names {
            object: kind.object_name(seed),
            webhook_url: fleet.webhook_url.clone(),
            node_port: FIRST_NODE_PORT + seed % FIXED_NODE_PORTS,
        };
        Self { fleet, kind, member, names }
    }

    pub fn namespace(&self) -> &str {
        if self.kind.is_namespaced { &self.fleet.namespace } else { "" }
    }

    /// The path of the collection that holds the copy.
    pub fn collection(&self) -> String {
        self.collection_of(&self.kind.api_path(), self.kind.plural)
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.collection(), self.names.object)
    }

    fn collection_of(&self, api: &str, plural: &str) -> String {
        match self.namespace() {
            "" => format!("{api}/{plural}"),
            namespace => format!("{api}/namespaces/{namespace}/{plural}"),
        }
    }

    /// The federated object, with only its identity.
    pub fn federated(&self) -> Value {
        let kind = format!("Federated{}", self.kind.name);
        object("types.kubefed.io/v1beta1", &kind, self.namespace(), &self.names.object)
    }

    /// The template as a whole object.
    pub fn object(&self, template: &Value) -> Value {
        self.assert_calls_nobody(template);
        let mut whole = template.clone();
        (whole["apiVersion"], whole["kind"]) = (self.kind.api_version.into(), self.kind.name.into());
        whole["metadata"]["name"] = self.names.object.as_str().into();
        if self.kind.is_namespaced {
            whole["metadata"]["namespace"] = self.namespace().into();
        }
        whole
    }

    /// Every template passes this check before a server sees it.
    fn assert_calls_nobody(&self, template: &Value) {
        let admission = template["webhooks"].as_array().into_iter().flatten();
        for webhook in admission.chain(template.pointer("/spec/conversion/webhook")) {
            let (url, service) = (&webhook["clientConfig"]["url"], &webhook["clientConfig"]["service"]);
            assert!(url.as_str().is_none_or(|url| url.starts_with(&self.names.webhook_url)), "{webhook}");
            assert!(service["namespace"] != self.fleet.namespace, "{webhook}");
            for rule in webhook["rules"].as_array().into_iter().flatten() {
                let mut groups = rule["apiGroups"].as_array().into_iter().flatten();
                assert!(groups.all(|group| group == UNSERVED_GROUP), "{webhook}");
            }
        }
    }

    /// What an API server that has never seen the object would store for the template.
    pub async fn first_delivery(&self, template: &Value) -> Reply {
        let mut whole = self.object(template);
        // A Job without labels would get its Pods' labels.
        set(&mut whole, MANAGED_LABEL, json!("true"));
        let whole = without_generated_selector(whole);
        let path = format!("{}?dryRun=All&fieldValidation=Strict", self.collection());
        let reply = self.fleet.reference().request(Method::POST, &path, JSON, &whole).await;
        assert!([201, 400, 403, 422, 500].contains(&reply.code), "{reply:?}");
        reply
    }

    pub async fn copy(&self) -> Option<Value> {
        self.member.get(&self.path()).await
    }
}
