//! Turns derived schemas into the ones that are installed.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;
use schemars::{Schema, SchemaGenerator, json_schema};

pub(crate) const DNS_LABEL: &str = "^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$";
pub(crate) const DNS_SUBDOMAIN: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";

/// The CRD of `K`, ready to install.
pub(crate) fn definition<K: CustomResourceExt>() -> CustomResourceDefinition {
    let mut crd = K::crd();
    let names = &mut crd.spec.names;
    names.list_kind = Some(format!("{}List", names.kind));
    // The server drops empty lists, so sending one would make every apply a change.
    names.categories.take_if(|list| list.is_empty());
    names.short_names.take_if(|list| list.is_empty());
    for version in &mut crd.spec.versions {
        version.additional_printer_columns.take_if(|list| list.is_empty());
        version.subresources.take_if(|subresources| subresources.status.is_none());
    }
    if let Some(root) = root_mut(&mut crd) {
        tidy(root);
    }
    crd
}

/// So that an object which nobody has looked at yet does not pass for a finished one.
pub(crate) fn default_status(crd: &mut CustomResourceDefinition) {
    if let Some(status) = root_mut(crd).and_then(|root| property_mut(root, "status")) {
        status.default = Some(JSON(serde_json::json!({"observedGeneration": -1})));
    }
}

pub(crate) fn root_mut(crd: &mut CustomResourceDefinition) -> Option<&mut JSONSchemaProps> {
    crd.spec.versions.first_mut()?.schema.as_mut()?.open_api_v3_schema.as_mut()
}

pub(crate) fn property_mut<'a>(schema: &'a mut JSONSchemaProps, name: &str) -> Option<&'a mut JSONSchemaProps> {
    schema.properties.as_mut()?.get_mut(name)
}

fn tidy(schema: &mut JSONSchemaProps) {
    // The server prunes or defaults a null only where the field is not nullable.
    schema.nullable = None;
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    schema.title = None;
    // `kubectl explain` wraps text itself, and keeps the line breaks of doc comments.
    if let Some(text) = &mut schema.description {
        *text = text.split("\n\n").map(|paragraph| paragraph.replace('\n', " ")).collect::<Vec<_>>().join("\n\n");
    }
    schema.properties.iter_mut().flat_map(|properties| properties.values_mut()).for_each(tidy);
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        tidy(item);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(value)) = &mut schema.additional_properties {
        tidy(value);
    }
}

pub(crate) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub(crate) fn any_value(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

pub(crate) fn positive_duration(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 64,
        "x-kubernetes-validations": [{
            "rule": "duration(self) > duration('0s')",
            "message": "must be a duration above zero, such as 20s or 1m30s",
        }],
    })
}

/// A label selector that the server itself checks, so that an invalid one is refused where no webhook runs.
pub(crate) fn label_selector(_: &mut SchemaGenerator) -> Schema {
    let name = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
    let key = format!("^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?{name}$");
    let value = serde_json::json!({"type": "string", "pattern": format!("^({name})?$")});
    json_schema!({
        "type": "object",
        "properties": {
            "matchLabels": {
                "description": "Labels that must all be there.",
                "type": "object",
                "additionalProperties": value,
            },
            "matchExpressions": {
                "description": "Requirements that must all hold.",
                "type": "array",
                "maxItems": 64,
                "items": {
                    "type": "object",
                    "required": ["key", "operator"],
                    "properties": {
                        "key": {"description": "The key of the label.", "type": "string", "pattern": key},
                        "operator": {
                            "description": "How the label relates to the values.",
                            "type": "string",
                            "enum": ["In", "NotIn", "Exists", "DoesNotExist"],
                        },
                        "values": {"description": "For `In` and `NotIn`.", "type": "array", "items": value},
                    },
                    "x-kubernetes-validations": [{
                        "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
                        "message": "In and NotIn need values; Exists and DoesNotExist take none",
                    }],
                },
            },
        },
    })
}
