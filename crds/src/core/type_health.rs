//! The `spec.health` of a FederatedTypeConfig: what the status of a copy has to show.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Value, json};

const MOST_TESTS: usize = 16;
const FIELD_PREFIX: &str = "/status/";

/// How the copies of a type are judged, in place of the built-in rules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TypeHealth {
    /// The type has no health, so a copy is ready once it is delivered.
    None,
    /// The status of a copy tells.
    Rules(HealthRules),
}

/// A copy that is neither failed nor healthy is progressing.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct HealthRules {
    /// A copy is healthy if all of these hold. There is at least one.
    pub healthy: Vec<HealthTest>,
    /// A copy has failed if any of these holds.
    #[serde(default)]
    pub failed: Vec<HealthTest>,
}

/// One thing that the status of a copy may show.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "WrittenTest")]
pub enum HealthTest {
    /// An item of `status.conditions`.
    Condition {
        /// Its type.
        type_: String,
        /// The status that it must have.
        status: String,
        /// The reason that it must have, if that matters.
        reason: Option<String>,
    },
    /// A string, number or boolean in `status`.
    Field {
        /// A JSON Pointer that begins with `/status/`.
        pointer: String,
        /// The field must have one of these, as text.
        values: Vec<String>,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenTest {
    condition: Option<String>,
    status: Option<String>,
    reason: Option<String>,
    field: Option<String>,
    values: Option<Vec<String>>,
}

/// A `spec.health` that cannot be followed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("spec.health is invalid: {0}")]
pub struct InvalidHealth(pub(super) String);

impl TryFrom<WrittenTest> for HealthTest {
    type Error = &'static str;

    fn try_from(written: WrittenTest) -> Result<Self, Self::Error> {
        match written {
            WrittenTest { condition: Some(type_), status, reason, field: None, values: None } if !type_.is_empty() => {
                Ok(Self::Condition { type_, status: status.unwrap_or_else(|| "True".into()), reason })
            }
            WrittenTest { field: Some(pointer), .. } if !pointer.starts_with(FIELD_PREFIX) => {
                Err("`field` must be a JSON Pointer into the status, such as /status/phase")
            }
            WrittenTest { condition: None, status: None, reason: None, field: Some(pointer), values: Some(values) }
                if !values.is_empty() =>
            {
                Ok(Self::Field { pointer, values })
            }
            _ => Err("give each test either `condition`, with any `status` and `reason`, or `field` and `values`"),
        }
    }
}

impl TypeHealth {
    /// Reads the value of `spec.health`.
    pub fn parse(value: &Value) -> Result<Self, InvalidHealth> {
        let rules = match value {
            Value::String(word) if word == "None" => return Ok(Self::None),
            Value::Object(_) => HealthRules::deserialize(value).map_err(|error| InvalidHealth(error.to_string()))?,
            _ => return Err(InvalidHealth("write `None`, or the lists `healthy` and `failed`".into())),
        };
        if rules.healthy.is_empty() {
            return Err(InvalidHealth("`healthy` needs a test; write `health: None` for a type that has none".into()));
        }
        Ok(Self::Rules(rules))
    }
}

/// A structural schema has no type for "a word or an object", so this one names none. The server still checks the keywords
/// that apply to the value that it gets, and [`TypeHealth::parse`] checks the rest.
pub(super) fn schema(_: &mut SchemaGenerator) -> Schema {
    let text =
        |description: &str| json!({"description": description, "type": "string", "minLength": 1, "maxLength": 316});
    let mut field = text("A JSON Pointer to a string, number or boolean, such as `/status/phase`.");
    field["pattern"] = format!("^{FIELD_PREFIX}").into();
    let test = json!({
        "type": "object",
        // A misspelt key that the server pruned could invert the test.
        "x-kubernetes-preserve-unknown-fields": true,
        "properties": {
            "condition": text("The type of an item of `status.conditions`."),
            "status": text("The status that the condition must have. Absent means `True`."),
            "reason": text("The reason that the condition must have. Absent means any."),
            "field": field,
            "values": {
                "description": "The field must have one of these, as text.",
                "type": "array", "minItems": 1, "maxItems": MOST_TESTS, "items": {"type": "string", "maxLength": 316},
            },
        },
    });
    json_schema!({
        "x-kubernetes-preserve-unknown-fields": true,
        "pattern": "^None$",
        "required": ["healthy"],
        "properties": {
            "healthy": {
                "description": "A copy is healthy if all of these hold.",
                "type": "array", "minItems": 1, "maxItems": MOST_TESTS, "items": test,
            },
            "failed": {
                "description": "A copy has failed if any of these holds.",
                "type": "array", "maxItems": MOST_TESTS, "items": test,
            },
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_refused_with_its_remedy() {
        let ready = json!([{"condition": "Ready"}]);
        for (value, expected) in [
            (json!("none"), "write `None`"),
            (json!(false), "write `None`"),
            (json!({"failed": ready}), "missing field `healthy`"),
            (json!({"healthy": []}), "needs a test"),
            (json!({"healthy": ready, "faild": ready}), "unknown field `faild`"),
            (json!({"healthy": [{}]}), "either `condition`"),
            (json!({"healthy": [{"field": "/status/phase"}]}), "either `condition`"),
            (json!({"healthy": [{"condition": "Ready", "values": ["True"]}]}), "either `condition`"),
            (json!({"healthy": [{"field": ".status.phase", "values": ["Up"]}]}), "JSON Pointer"),
            (json!({"healthy": [{"field": "/data/password", "values": ["x"]}]}), "into the status"),
        ] {
            let error = TypeHealth::parse(&value).unwrap_err().to_string();
            assert!(error.contains(expected), "{value}: {error}");
        }
        assert_eq!(TypeHealth::parse(&json!("None")), Ok(TypeHealth::None));
    }
}
