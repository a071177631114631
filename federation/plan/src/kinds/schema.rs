//! The field names of one kind, and nothing else of its OpenAPI schema: some tens of KiB for a workload.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::target::Target;
use crate::{
    common::nearest,
    json::{Value, unescape},
};

/// The node that accepts any value.
const ANYTHING: usize = 0;
const MOST_UNKNOWN_FIELDS: usize = 20;
/// The depth beyond which a schema allows anything. A schema comes from a member, and must not exhaust the stack.
const DEEPEST: usize = 100;

/// The field names of one kind, as a graph.
#[derive(Debug)]
pub struct Shape {
    nodes: Vec<Node>,
    root: usize,
}

/// One schema. Children are indexes, so that a schema which is referred to often, or by itself, is kept once.
#[derive(Debug)]
enum Node {
    Anything,
    /// Sorted by name.
    Fields(Box<[(Box<str>, usize)]>),
    /// A list, or a map with any keys.
    Each(usize),
}

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    components: Components<'a>,
}

#[derive(Deserialize)]
struct Components<'a> {
    #[serde(borrow)]
    schemas: HashMap<&'a str, &'a RawValue>,
}

/// One level of a schema. What lies beneath stays text until it is needed.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Schema<'a> {
    #[serde(rename = "$ref")]
    reference: Option<&'a str>,
    #[serde(borrow)]
    all_of: Vec<&'a RawValue>,
    properties: BTreeMap<String, &'a RawValue>,
    items: Option<&'a RawValue>,
    additional_properties: Option<&'a RawValue>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    is_open: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    is_embedded: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<Value>,
}

struct Builder<'a> {
    schemas: HashMap<&'a str, &'a RawValue>,
    built: HashMap<&'a str, usize>,
    nodes: Vec<Node>,
}

impl Shape {
    /// Reads the target's schema from the OpenAPI v3 document of its group and version. `None` if the document lacks
    /// it.
    pub fn of(document: &[u8], target: &Target) -> Option<Self> {
        let schemas = serde_json::from_slice::<Document<'_>>(document).ok()?.components.schemas;
        let is_target = |kind: &Value| kind["kind"] == target.kind && kind["group"] == target.group;
        let root = *schemas.values().find(|schema| Schema::of(schema).kinds.iter().any(is_target))?;
        let mut builder = Builder { schemas, built: HashMap::new(), nodes: vec![Node::Anything] };
        let root = builder.build(root, 0);
        builder.nodes.shrink_to_fit();
        Some(Self { nodes: builder.nodes, root })
    }

    /// The paths of the fields in `object` that the kind does not have.
    pub fn unknown_fields(&self, object: &Value) -> Vec<String> {
        let mut found = Vec::new();
        self.walk(self.root, object, "", &mut found);
        found
    }

    /// The field that the last segment of a JSON Pointer was probably meant to name.
    pub fn nearest_field(&self, pointer: &str) -> Option<&str> {
        let (parent, typed) = pointer.rsplit_once('/')?;
        let typed = unescape(typed);
        let step = |node: usize, segment: &str| match &self.nodes[node] {
            Node::Fields(known) => known.iter().find(|(name, _)| **name == unescape(segment)).map(|(_, node)| *node),
            Node::Each(each) => Some(*each),
            Node::Anything => None,
        };
        let Node::Fields(known) = &self.nodes[parent.split('/').skip(1).try_fold(self.root, step)?] else {
            return None;
        };
        let names = known.iter().map(|(name, _)| &**name).filter(|name| *name != typed);
        nearest(&typed, names.map(|name| (name, name)))
    }

    fn walk(&self, node: usize, value: &Value, path: &str, found: &mut Vec<String>) {
        let beneath = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        match (&self.nodes[node], value) {
            (Node::Fields(known), Value::Object(fields)) => {
                for (name, value) in fields {
                    match known.binary_search_by(|(known, _)| (**known).cmp(name)) {
                        Ok(index) => self.walk(known[index].1, value, &beneath(name), found),
                        Err(_) if found.len() < MOST_UNKNOWN_FIELDS => found.push(beneath(name)),
                        Err(_) => {}
                    }
                }
            }
            (&Node::Each(each), Value::Object(entries)) => {
                entries.iter().for_each(|(key, value)| self.walk(each, value, &beneath(key), found));
            }
            (&Node::Each(each), Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    self.walk(each, item, &format!("{path}[{index}]"), found);
                }
            }
            _ => {}
        }
    }
}

impl<'a> Schema<'a> {
    /// Decodes one level. A schema that cannot be decoded, such as `true`, allows anything.
    fn of(json: &'a RawValue) -> Self {
        serde_json::from_str(json.get()).unwrap_or_default()
    }

    /// The name of the schema that this one stands for. Kubernetes wraps a reference in `allOf` to describe it.
    fn referred(&self) -> Option<&'a str> {
        let wrapped = || Self::of(self.all_of.first()?).reference;
        self.reference.or_else(wrapped)?.rsplit('/').next()
    }
}

impl<'a> Builder<'a> {
    fn build(&mut self, json: &'a RawValue, depth: usize) -> usize {
        let mut schema = Schema::of(json);
        let name = schema.referred();
        if let Some(name) = name {
            if let Some(index) = self.built.get(name) {
                return *index;
            }
            schema = self.schemas.get(name).map(|json| Schema::of(json)).unwrap_or_default();
        }
        let each = schema.items.or(schema.additional_properties);
        if schema.is_open || schema.is_embedded || depth > DEEPEST || (each.is_none() && schema.properties.is_empty()) {
            return ANYTHING;
        }
        let index = self.nodes.len();
        self.nodes.push(Node::Anything);
        self.built.extend(name.map(|name| (name, index)));
        self.nodes[index] = match each {
            Some(each) => Node::Each(self.build(each, depth + 1)),
            None => {
                let field = |(name, json): (String, _)| (name.into(), self.build(json, depth + 1));
                Node::Fields(schema.properties.into_iter().map(field).collect())
            }
        };
        index
    }
}
