//! A rendered object, serialised once and shared among members.

use std::{
    fmt::{self, Write},
    sync::Arc,
};

use federation_crds::marks::{DIGEST_ANNOTATION, FIELDS_ANNOTATION, SOURCE_ANNOTATION};

use super::{
    sent_fields::record_of,
    source_mark::SourceMark,
    text::{SpecIndex, Text},
};
use crate::{
    common::Digest,
    json::{FieldPaths, Map, Value, weight},
};

/// How every body begins, so that what differs between writes can be spliced in.
const OPENING: &str = r#"{"metadata":{"annotations":{"#;

/// The object that one member is sent, as JSON with its digest.
#[derive(Clone, PartialEq, Eq)]
pub struct Manifest {
    digest: Digest,
    json: Text,
    weight: usize,
    version: Box<str>,
    retained: Box<[Box<str>]>,
    /// A write adds the annotation `kubefed.io/fields`, which records the fields that it has sent.
    is_recorded: bool,
}

/// What must be true of the stored object for a write to go through.
#[derive(Clone, Debug, Default)]
pub struct Preconditions {
    pub uid: Option<String>,
    pub resource_version: Option<String>,
}

impl Manifest {
    /// Serialises `object`. It must have a `metadata` map, whose `annotations`, if any, are a map without our own.
    pub(crate) fn new(object: Map, version: &str, retained: Vec<Box<str>>) -> Self {
        let object = Value::from(object);
        let digest = digest_of(&object, &retained.concat());
        let json = serialise(object, digest);
        Self {
            weight: weight(&json),
            json: json.into(),
            digest,
            version: version.into(),
            is_recorded: true,
            retained: retained.into(),
        }
    }

    /// A manifest that another process has rendered, from what its accessors gave. `None` if `json` is not one.
    pub fn from_parts(json: &[u8], digest: Digest, version: &str, retained: &[String]) -> Option<Self> {
        let json = str::from_utf8(json).ok()?;
        // A write splices its source in before the first annotation, and edits the decoded form.
        let is_whole = json.strip_prefix(OPENING).is_some_and(|rest| rest.starts_with('"'))
            && Value::parse(json).is_ok_and(|object| object["metadata"]["annotations"].is_object());
        let are_pointers = retained.iter().all(|pointer| pointer.starts_with('/'));
        let retained = retained.iter().map(|pointer| pointer.as_str().into()).collect();
        (is_whole && are_pointers).then(|| Self {
            json: json.to_owned().into(),
            weight: weight(json),
            digest,
            version: version.into(),
            retained,
            is_recorded: true,
        })
    }

    pub fn json(&self) -> Arc<String> {
        self.json.whole()
    }

    /// The bytes of its JSON.
    pub fn size(&self) -> usize {
        self.json.size()
    }

    /// About how much memory the manifest takes once all of it is decoded.
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// Gives up the text that the spec has too.
    pub(super) fn borrow_from(&mut self, spec: &mut SpecIndex) {
        if let Some(text) = spec.lend_or_follow(&self.json()) {
            self.json = text;
        }
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The digest that this manifest would have with other labels and annotations.
    pub(crate) fn digest_with(&self, labels: Map, annotations: Map) -> Digest {
        let mut object = self.to_value();
        (object["metadata"]["labels"], object["metadata"]["annotations"]) = (labels.into(), annotations.into());
        digest_of(&object, &self.retained.concat())
    }

    /// The API version to write to, which an override may have changed.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The paths of the fields that we set at creation only.
    pub fn retained(&self) -> &[Box<str>] {
        &self.retained
    }

    pub(crate) fn retained_paths(&self) -> FieldPaths<'_> {
        FieldPaths::new(self.retained.iter().map(AsRef::as_ref))
    }

    /// Whether every write sets the count of replicas, which an autoscaler in the member would fight over.
    pub fn sets_replicas(&self) -> bool {
        self.to_value()["spec"]["replicas"].is_number()
            && !self.retained_paths().field("spec").field("replicas").is_reached()
    }

    pub fn to_value(&self) -> Value {
        Value::parse(&*self.json()).unwrap_or_default()
    }

    /// The body of a write.
    pub fn body(&self, source: &SourceMark, preconditions: &Preconditions) -> Vec<u8> {
        let json = self.json();
        let record = self.is_recorded.then(|| record_of(&self.to_value()));
        let mut body = String::with_capacity(json.len() + record.as_ref().map_or(0, String::len) + 384);
        body += r#"{"metadata":{"#;
        for (name, value) in [("uid", &preconditions.uid), ("resourceVersion", &preconditions.resource_version)] {
            if let Some(value) = value {
                body += &format!(r#""{name}":{},"#, Value::from(value.as_str()));
            }
        }
        body += &format!(r#""annotations":{{"{SOURCE_ANNOTATION}":{},"#, Value::from(source.to_string()));
        if let Some(record) = record {
            body += &format!(r#""{FIELDS_ANNOTATION}":"{record}","#);
        }
        body += &json[OPENING.len()..];
        body.into_bytes()
    }

    /// A manifest with this one's digest and other content, to be sent in its place.
    pub(crate) fn with_content(&self, object: Value) -> Self {
        let json = serialise(object, self.digest);
        Self {
            weight: weight(&json),
            json: json.into(),
            digest: self.digest,
            version: self.version.clone(),
            retained: self.retained.clone(),
            is_recorded: self.is_recorded,
        }
    }

    /// Leaves `kubefed.io/fields` out of writes, for a copy that may keep fields of an earlier template. Without the
    /// annotation, the next update looks for them again.
    pub fn withhold_record(&mut self) {
        self.is_recorded = false;
    }
}

/// Shows no content, which may be a secret.
impl fmt::Debug for Manifest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Manifest({})", self.digest)
    }
}

/// Hashes an object together with its retained paths.
fn digest_of(object: &Value, retained: &str) -> Digest {
    Digest::of((object.to_json() + retained).as_bytes())
}

fn serialise(mut object: Value, digest: Digest) -> String {
    let take = |parent: &mut Value, name| parent.as_object_mut().and_then(|fields| fields.remove(name));
    let mut metadata = take(&mut object, "metadata").unwrap_or_default();
    let mut annotations = take(&mut metadata, "annotations").filter(Value::is_object).unwrap_or_default();
    annotations[DIGEST_ANNOTATION] = digest.to_string().into();

    // Each map continues the text without its opening brace.
    let [annotations, metadata, mut object] = [annotations, metadata, object].map(|part| part.to_json());
    let comma = |map: &str| if map == "{}" { "" } else { "," };
    let beginning = [OPENING, &annotations[1..], comma(&metadata), &metadata[1..], comma(&object)].concat();
    // The bulk of the text stays where it is, so that there is never a second copy of it.
    object.replace_range(..1, &beginning);
    escape_for_yaml(object)
}

/// Any object as the body of an apply.
pub fn apply_body(object: &serde_json::Value) -> Vec<u8> {
    escape_for_yaml(object.to_string()).into_bytes()
}

/// Escapes the characters that JSON allows in a string and YAML refuses or folds. The server reads an apply as YAML.
fn escape_for_yaml(json: String) -> String {
    let is_unsafe =
        |letter| matches!(letter, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if !json.contains(is_unsafe) {
        return json;
    }
    json.chars().fold(String::new(), |mut escaped, letter| {
        if is_unsafe(letter) {
            // Writing to a string cannot fail.
            let _ = write!(escaped, "\\u{:04x}", u32::from(letter));
        } else {
            escaped.push(letter);
        }
        escaped
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        json::json,
        testing::{manifest, seeded},
    };

    #[test]
    fn the_stored_digest_never_changes() {
        let digest = manifest("", "ConfigMap", json!({"data": {"b": "2", "a": "1"}})).digest();
        assert_eq!(digest.to_string(), "v1:a065b7f8c0c7d562a58821b511951a16");
        assert_eq!(Digest::parse(&digest.to_string()), Some(digest));
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn a_body_is_the_manifest_plus_its_marks_and_preconditions(key in "(?s).*", text in "(?s).*", uid in "(?s).*") {
            let template = json!({"metadata": {"annotations": {&key: text}}, "data": {&key: text}});
            let manifest = manifest("", "ConfigMap", template);
            let source = SourceMark::new("fleet".into(), "object-uid", 7);
            let body = manifest.body(&source, &Preconditions { uid: Some(uid.clone()), resource_version: None });

            let mut expected = manifest.to_value();
            prop_assert_eq!(&expected["data"][&key], &text);
            expected["metadata"]["annotations"][FIELDS_ANNOTATION] = record_of(&expected).into();
            expected["metadata"]["uid"] = uid.into();
            expected["metadata"]["annotations"][SOURCE_ANNOTATION] = "fleet/object-uid/7".into();
            prop_assert_eq!(Value::parse(&body).unwrap(), expected);
        }
    }
}
