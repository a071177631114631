//! The fields of copies that their templates lack.

use std::{collections::BTreeMap, sync::Arc};

use federation_deliver::ExtraFields;
use federation_runtime::controller::conditions::some_of;
use serde::Serialize;

use crate::{
    fleet::snapshot::Subject,
    terminal::screen::{Tone, paint},
};

/// The copies of one object that have the same such fields.
#[derive(Serialize)]
pub struct CopiesWithExtras {
    pub kind: String,
    /// `namespace/name`, or only a name.
    pub object: String,
    pub clusters: Vec<Arc<str>>,
    #[serde(flatten)]
    pub fields: ExtraFields,
}

/// Members by the place of a subject among all, and by what its copies have.
#[derive(Default)]
pub struct Found(BTreeMap<(usize, ExtraFields), Vec<Arc<str>>>);

impl Found {
    pub fn add(&mut self, subject: usize, member: &Arc<str>, fields: ExtraFields) {
        if fields != ExtraFields::default() {
            self.0.entry((subject, fields)).or_default().push(member.clone());
        }
    }

    pub fn into_list(self, subjects: &[Subject<'_>]) -> Vec<CopiesWithExtras> {
        let copies = |((at, fields), clusters): ((usize, ExtraFields), Vec<Arc<str>>)| {
            let Subject { type_, key, .. } = &subjects[at];
            CopiesWithExtras {
                kind: type_.target.kind.clone(),
                object: type_.copy_key(key).to_string(),
                clusters,
                fields,
            }
        };
        self.0.into_iter().map(copies).collect()
    }
}

impl CopiesWithExtras {
    /// Whether the copies are known to differ from a first delivery.
    pub fn are_wrong(&self) -> bool {
        !self.fields.leftover.is_empty()
    }

    pub fn title(&self) -> String {
        format!("{} {} in {}", self.kind, self.object, some_of(&self.clusters))
    }

    pub fn lines(&self) -> Vec<String> {
        let ExtraFields { foreign, doubtful, leftover } = &self.fields;
        let (words, tone) = match self.are_wrong() {
            true => (" differs from its template, until that is next edited", Tone::Bad),
            false => (" keeps fields that its template lacks", Tone::Plain),
        };
        let added = foreign.iter().map(|path| match doubtful.contains(path) {
            true => paint(&format!("  {path} (may be from an earlier template)"), Tone::Warning),
            false => paint(&format!("  {path}"), Tone::Plain),
        });
        let left = leftover.iter().map(|path| paint(&format!("  {path} (left from an earlier template)"), Tone::Bad));
        let title = format!("{} {} in {}", self.kind, self.object, self.clusters.join(", "));
        [paint(&title, Tone::Strong) + &paint(words, tone)].into_iter().chain(left).chain(added).collect()
    }
}
