//! Names and labels in a spec that no member has.

use super::cluster::Cluster;
use crate::common::{Selector, did_you_mean};

/// A name in a spec that points at no member.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnknownName {
    Member(String),
    /// A label key that no member has.
    Key(String),
    /// A value that no member has for a key that some member has.
    Value {
        key: String,
        value: String,
    },
}

impl UnknownName {
    /// The keys and values that `selector` asks for and that none of `members` has.
    pub fn in_selector(selector: &Selector, members: &[&Cluster]) -> Vec<Self> {
        let mut unknown = Vec::new();
        for (key, values) in selector.wanted_labels() {
            let known = || members.iter().filter_map(|member| member.labels.get(key));
            if known().next().is_none() {
                unknown.push(Self::Key(key.into()));
                continue;
            }
            let strange = values.iter().filter(|value| !known().any(|known| known == *value));
            unknown.extend(strange.map(|value| Self::Value { key: key.into(), value: value.clone() }));
        }
        unknown
    }

    /// Those of [`Self::in_selector`] that the `earlier` selector did not ask for.
    pub(crate) fn brought_in(selector: &Selector, earlier: Option<&Selector>, members: &[&Cluster]) -> Vec<Self> {
        let mut unknown = Self::in_selector(selector, members);
        let was_wanted = |name: &Self| {
            earlier.into_iter().flat_map(Selector::wanted_labels).any(|(wanted, values)| match name {
                Self::Value { key, value } => key == wanted && values.contains(value),
                _ => name.key() == Some(wanted),
            })
        };
        unknown.retain(|name| !was_wanted(name));
        unknown
    }

    /// Whether `selector` leaves `member` out over the label that this name is about.
    pub(crate) fn excludes(&self, selector: &Selector, member: &Cluster) -> bool {
        self.key().is_some_and(|key| selector.misses_key(key, &member.labels))
    }

    fn key(&self) -> Option<&str> {
        match self {
            Self::Member(_) => None,
            Self::Key(key) | Self::Value { key, .. } => Some(key),
        }
    }

    /// Says that no member has the name, and which name is nearest. The first of equally near `members` wins.
    pub fn describe<'a>(&self, members: impl IntoIterator<Item = &'a Cluster>) -> String {
        let members = members.into_iter();
        match self {
            Self::Member(name) => {
                let hint = did_you_mean(name, members.map(|member| &*member.name));
                format!("no member is named {:?}{hint}", &name[..name.floor_char_boundary(253)])
            }
            Self::Key(key) => {
                let hint = did_you_mean(key, members.flat_map(|member| member.labels.keys().map(String::as_str)));
                format!("no member has the label {key}{hint}")
            }
            Self::Value { key, value } => {
                let hint = did_you_mean(value, members.filter_map(|member| Some(member.labels.get(key)?.as_str())));
                format!("no member has the label {key}={value}{hint}")
            }
        }
    }
}

/// Why `selector` matches none of `members`, with the nearest valid label where it asks for an unknown one.
pub fn why_no_match(selector: &Selector, members: &[&Cluster]) -> String {
    match UnknownName::in_selector(selector, members).first() {
        _ if members.is_empty() => "no member has joined".into(),
        Some(unknown) => unknown.describe(members.iter().copied()),
        None => format!("no member matches {:.300}", selector.to_string()),
    }
}
