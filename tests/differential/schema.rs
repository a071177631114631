//! Reads a kind's fields from a server's OpenAPI v3 document.

use federation_testkit::Cluster;
use serde_json::Value;

use crate::{change::child_pointer, kinds::Kind};

pub struct Schema {
    /// The document's `components.schemas`.
    types: Value,
    /// The key of the kind's own type in `types`.
    root: String,
}

impl Schema {
    pub async fn fetch(cluster: &Cluster, kind: &Kind) -> Self {
        let mut document = cluster.wait_for(&format!("/openapi/v3{}", kind.api_path()), |_| true).await;
        let types = document["components"]["schemas"].take();
        let is_root = |name: &&String| types[name]["x-kubernetes-group-version-kind"][0]["kind"] == kind.name;
        let root = types.as_object().unwrap().keys().find(is_root).expect("the document has the kind").clone();
        Self { types, root }
    }

    pub fn root(&self) -> Field<'_> {
        let root = &self.types[&self.root];
        let type_name = short_name(&self.root);
        Field { types: &self.types, declared: root, resolved: root, owner: "", name: "", type_name }
    }
}

/// One place in a schema. The items of a list and the values of a map have the name of that list or map.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    types: &'a Value,
    /// The schema as the parent declares it, which may be a reference with extensions beside it.
    declared: &'a Value,
    resolved: &'a Value,
    /// The name of the type that has this field, such as `Container`.
    pub owner: &'a str,
    pub name: &'a str,
    /// The name of the field's own type, such as `Quantity`. Empty if it has none.
    pub type_name: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Struct,
    Map,
    List,
    Scalar,
}

/// A value in a template, with its place in the schema.
pub struct Located<'a, 'v> {
    pub field: Field<'a>,
    pub value: &'v Value,
    pub pointer: String,
    /// The pointer without indices and map keys, such as `.spec.ports[].port`.
    pub path: String,
}

impl<'a> Field<'a> {
    /// A keyword or extension of the schema, or null.
    pub fn keyword(&self, keyword: &str) -> &'a Value {
        self.declared.get(keyword).unwrap_or(&self.resolved[keyword])
    }

    pub fn shape(&self) -> Shape {
        match self.keyword("type").as_str() {
            // This type is recursive, and few of its combinations are valid, so it is drawn whole.
            _ if self.type_name == "JSONSchemaProps" => Shape::Scalar,
            Some("array") => Shape::List,
            Some("object") if self.keyword("additionalProperties").is_object() => Shape::Map,
            Some("object") => Shape::Struct,
            _ => Shape::Scalar,
        }
    }

    /// The fields of a struct that a template may set.
    pub fn properties(&self) -> Vec<Self> {
        let all = self.keyword("properties").as_object().into_iter().flatten();
        all.filter(|(name, _)| self.may_set(name)).map(|(name, it)| self.below(it, self.type_name, name)).collect()
    }

    fn may_set(&self, name: &str) -> bool {
        let is_whole_object = self.keyword("x-kubernetes-group-version-kind").is_array();
        match name {
            _ if self.type_name == "ObjectMeta" => ["labels", "annotations"].contains(&name),
            "apiVersion" | "kind" | "status" => !is_whole_object,
            _ => true,
        }
    }

    pub fn requires(&self, name: &str) -> bool {
        strings(self.keyword("required")).any(|required| required == name)
    }

    /// The items of a list, or the values of a map.
    pub fn element(&self) -> Self {
        let keyword = if self.shape() == Shape::List { "items" } else { "additionalProperties" };
        self.below(self.keyword(keyword), self.owner, self.name)
    }

    /// The field that a name or an index leads to.
    pub fn child(&self, step: &str) -> Option<Self> {
        match self.shape() {
            Shape::Struct => {
                let (name, declared) = self.keyword("properties").as_object()?.get_key_value(step)?;
                self.may_set(name).then(|| self.below(declared, self.type_name, name))
            }
            Shape::Map | Shape::List => Some(self.element()),
            Shape::Scalar => None,
        }
    }

    fn below(&self, declared: &'a Value, owner: &'a str, name: &'a str) -> Self {
        let reference = declared["$ref"].as_str().or(declared["allOf"][0]["$ref"].as_str());
        let target = reference.and_then(|reference| reference.rsplit('/').next());
        let resolved = target.map_or(declared, |target| &self.types[target]);
        Self { types: self.types, declared, resolved, owner, name, type_name: target.map_or("", short_name) }
    }

    /// Whether an apply replaces this value whole.
    pub fn is_atomic(&self) -> bool {
        match self.shape() {
            Shape::Struct | Shape::Map => self.keyword("x-kubernetes-map-type") == "atomic",
            Shape::List => !matches!(self.keyword("x-kubernetes-list-type").as_str(), Some("map" | "set")),
            Shape::Scalar => true,
        }
    }

    /// What tells an item of this list from the others: its keys with their defaults, or else all of it.
    pub fn identity(&self, item: &Value) -> Value {
        let default = |key| self.element().child(key).map_or(&Value::Null, |field| field.keyword("default"));
        let keys = strings(self.keyword("x-kubernetes-list-map-keys"));
        let values: Vec<_> = keys.map(|key| item.get(key).unwrap_or_else(|| default(key)).clone()).collect();
        if values.is_empty() { item.clone() } else { values.into() }
    }

    /// Every value in `template`, parents first. The first is the template itself.
    pub fn locate<'v>(self, template: &'v Value) -> Vec<Located<'a, 'v>> {
        let mut found = vec![Located { field: self, value: template, pointer: String::new(), path: String::new() }];
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            let children: Vec<(String, &Value)> = match parent.value {
                Value::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), value)).collect(),
                Value::Array(items) => items.iter().enumerate().map(|(at, item)| (at.to_string(), item)).collect(),
                _ => Vec::new(),
            };
            let locate = |(step, value): (String, &'v Value)| {
                let path = match parent.field.shape() {
                    Shape::Struct => format!("{}.{step}", parent.path),
                    _ => format!("{}[]", parent.path),
                };
                let pointer = child_pointer(&parent.pointer, &step);
                Some(Located { field: parent.field.child(&step)?, value, pointer, path })
            };
            let children: Vec<_> = children.into_iter().filter_map(locate).collect();
            found.extend(children);
            next += 1;
        }
        found
    }
}

fn short_name(type_name: &str) -> &str {
    type_name.rsplit('.').next().unwrap_or_default()
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
