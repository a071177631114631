//! What we keep in memory of an object in a member.

use std::{collections::BTreeMap, fmt};

use federation_crds::marks::{
    DIGEST_ANNOTATION, FLAWS_ANNOTATION, MANAGED_LABEL, PAUSED_ANNOTATION, SOURCE_ANNOTATION, is_set,
};
use uuid::Uuid;

use super::{flaws::FlawRecord, ownership::Integrity};
use crate::{
    common::{Digest, fingerprint},
    json::Value,
    kinds::Target,
    render::Manifest,
    source::ApplyOptions,
};

/// What the source annotation says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The object has no such annotation, so KubeFed or a person made it.
    Unmarked,
    /// This federation wrote it, for this generation of the federated object whose UID has this hash.
    Ours { object: u64, generation: i64 },
    /// Another federation's id, or an annotation that we cannot read.
    Elsewhere(Box<str>),
}

impl Origin {
    fn parse(annotation: &str, federation: &str) -> Self {
        let (id, rest) = annotation.split_once('/').unwrap_or((annotation, ""));
        let ours = rest.split_once('/').filter(|_| id == federation).and_then(|(uid, generation)| {
            Some(Self::Ours { object: fingerprint(uid.as_bytes()), generation: generation.parse().ok()? })
        });
        ours.unwrap_or_else(|| Self::Elsewhere(format!("{id:.63}").into()))
    }
}

/// What the managed label says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    Managed,
    OptedOut,
    Missing,
}

/// A copy's UID. There is one for each object in each member, so the usual form takes no allocation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Uid {
    Usual(Uuid),
    /// An aggregated server may use any text.
    Other(Box<str>),
}

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        // It goes back to the server as a precondition, so it must print as it was read.
        let prints_alike = |uuid: &Uuid| uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()) == text;
        Uuid::try_parse(text).ok().filter(prints_alike).map_or_else(|| Self::Other(text.into()), Self::Usual)
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Usual(uuid) => uuid.fmt(formatter),
            Self::Other(text) => text.fmt(formatter),
        }
    }
}

/// An object in a member that has the name of a copy. Its content is not kept.
#[derive(Clone, Debug)]
pub struct CopyRecord {
    pub uid: Uid,
    pub label: Label,
    pub origin: Origin,
    pub digest: Option<Digest>,
    pub terminating: bool,
    pub paused: bool,
    /// No other field manager has a part in the object, so an apply removes all that we stop sending.
    pub is_sole_owner: bool,
    pub integrity: Integrity,
    pub flaws: Option<Box<FlawRecord>>,
}

/// The metadata of an object in a member, as far as a [`CopyRecord`] is read from it.
#[derive(Clone, Copy)]
pub struct CopyMetadata<'a> {
    pub uid: &'a str,
    pub labels: &'a BTreeMap<String, String>,
    pub annotations: &'a BTreeMap<String, String>,
    pub terminating: bool,
}

impl CopyRecord {
    /// Reads our marks from an object's labels and annotations.
    pub fn read(federation: &str, metadata: CopyMetadata<'_>, integrity: Integrity) -> Self {
        let CopyMetadata { uid, labels, annotations, terminating } = metadata;
        Self {
            uid: uid.into(),
            label: match labels.get(MANAGED_LABEL).map(String::as_str) {
                Some("true") => Label::Managed,
                Some("false") => Label::OptedOut,
                _ => Label::Missing,
            },
            origin: annotations.get(SOURCE_ANNOTATION).map_or(Origin::Unmarked, |text| Origin::parse(text, federation)),
            digest: annotations.get(DIGEST_ANNOTATION).and_then(|text| Digest::parse(text)),
            terminating,
            paused: is_set(annotations.get(PAUSED_ANNOTATION).map(String::as_str)),
            is_sole_owner: false,
            integrity,
            flaws: annotations.get(FLAWS_ANNOTATION).and_then(|text| FlawRecord::parse(text)).map(Box::new),
        }
    }

    /// Checks the copy for drift, as far as metadata can tell, or completely if the `whole` copy is given. `manifest`
    /// must have the copy's digest.
    pub fn check(&mut self, target: &Target, manifest: &Manifest, options: ApplyOptions, whole: Option<&Value>) {
        let mut applied = None;
        if let Some(flaws) = self.flaws.as_ref().filter(|_| !matches!(self.integrity, Integrity::Intact { .. })) {
            if matches!(&self.integrity, Integrity::Unchecked(owners) if !flaws.repeats_are_intact(&owners.entries)) {
                self.integrity = Integrity::Drifted { by: None };
            }
            applied = Some(flaws.applicable(manifest));
        }
        let manifest = applied.as_ref().unwrap_or(manifest);
        self.integrity.check(target, manifest, options);
        if let Some(whole) = whole {
            self.integrity.compare(manifest, whole);
        }
    }

    /// Whether this federation manages the object.
    pub fn is_ours(&self) -> bool {
        self.label == Label::Managed && !matches!(self.origin, Origin::Elsewhere(_))
    }

    /// Whether this federation manages the object, or will once it is placed there.
    pub fn may_be_ours(&self, adopt: bool) -> bool {
        match (self.label, &self.origin) {
            (Label::OptedOut, _) | (_, Origin::Elsewhere(_)) => false,
            (Label::Missing, Origin::Unmarked) => adopt,
            _ => true,
        }
    }
}

/// Whether the marks on a copy are those that KubeFed left: the label and no source.
pub fn may_be_kubefeds(copy: &CopyRecord) -> bool {
    copy.label == Label::Managed && copy.origin == Origin::Unmarked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uid_prints_as_it_was_read() {
        let usual = "0f8fad5b-d9cb-469f-a165-70867728950e";
        assert!(matches!(Uid::from(usual), Uid::Usual(_)));
        for text in [usual, &usual.to_uppercase(), &usual.replace('-', ""), &format!("{{{usual}}}"), "", "node/7"] {
            assert_eq!(Uid::from(text).to_string(), text);
        }
    }
}
