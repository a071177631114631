//! Draws a value for a field of a schema.

use std::{collections::HashMap, sync::LazyLock};

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::kinds::Names;
use crate::schema::{Field, Shape};

/// No server has this group, so a webhook's rules match no request.
pub const UNSERVED_GROUP: &str = "nothing.example.com";
const WORDS: [&str; 3] = ["alpha", "beta", "gamma"];

/// Valid values that a schema does not tell, by `Type.field`, by `field` or by the name of the field's own type.
/// For a list or a map they are its elements.
static DICTIONARY: LazyLock<HashMap<String, Vec<Value>>> =
    LazyLock::new(|| serde_json::from_str(include_str!("values.json")).expect("the dictionary is a map of lists"));

pub struct Values<'a> {
    pub rng: Rng,
    pub names: &'a Names,
}

impl Values<'_> {
    pub fn draw(&mut self, field: Field) -> Value {
        match field.shape() {
            Shape::Scalar => self.scalar(field),
            Shape::Struct => match listed(field) {
                Some(examples) if self.rng.u8(..3) > 0 => self.pick(examples),
                _ => self.structure(field),
            },
            Shape::Map => (0..self.rng.usize(1..=2)).map(|_| (self.key(field), self.draw(field.element()))).collect(),
            Shape::List => {
                let mut items: Vec<Value> = Vec::new();
                for _ in 0..self.rng.usize(1..=2) {
                    let item = self.draw(field.element());
                    if items.iter().all(|other| field.identity(other) != field.identity(&item)) {
                        items.push(item);
                    }
                }
                items.into()
            }
        }
    }

    /// The required fields, and up to two others.
    fn structure(&mut self, field: Field) -> Value {
        let (mut chosen, mut optional): (Vec<_>, Vec<_>) =
            field.properties().into_iter().partition(|property| field.requires(property.name));
        self.rng.shuffle(&mut optional);
        let count = if chosen.is_empty() { [0, 1, 1, 1, 1, 1, 2, 2] } else { [0, 0, 0, 1, 1, 1, 1, 2] };
        chosen.extend(optional.into_iter().take(count[self.rng.usize(..count.len())]));
        chosen.into_iter().map(|property| (property.name.to_owned(), self.draw(property))).collect::<Map<_, _>>().into()
    }

    pub fn key(&mut self, map: Field) -> String {
        let keys: &[&str] = match (map.owner, map.element().type_name) {
            ("VolumeResourceRequirements", _) => &["storage"],
            (_, "Quantity") => &["cpu", "memory"],
            _ => &WORDS,
        };
        keys[self.rng.usize(..keys.len())].into()
    }

    fn scalar(&mut self, field: Field) -> Value {
        match (field.owner, field.name) {
            ("WebhookClientConfig", "url") => return format!("{}/{}", self.names.webhook_url, self.word()).into(),
            ("RuleWithOperations", "apiGroups") => return UNSERVED_GROUP.into(),
            (_, "nodePort" | "healthCheckNodePort") => return self.names.node_port.into(),
            _ => {}
        }
        if let Some(choices) = field.keyword("enum").as_array().or(listed(field)) {
            return self.pick(choices);
        }
        match field.keyword("type").as_str() {
            Some("boolean") => self.rng.bool().into(),
            Some("integer" | "number") => self.pick(&[json!(0), json!(1), json!(1), json!(2), json!(3), json!(20)]),
            _ if field.keyword("format") == "byte" => self.pick(&[json!("b25l"), json!("dHdv")]),
            _ => self.word().into(),
        }
    }

    fn word(&mut self) -> &'static str {
        WORDS[self.rng.usize(..WORDS.len())]
    }

    fn pick(&mut self, choices: &[Value]) -> Value {
        choices[self.rng.usize(..choices.len())].clone()
    }
}

/// The dictionary's values for a field.
pub fn listed(field: Field) -> Option<&'static Vec<Value>> {
    let qualified = format!("{}.{}", field.owner, field.name);
    [&qualified, field.name, field.type_name].into_iter().find_map(|key| DICTIONARY.get(key))
}
