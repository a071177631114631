//! The table of objects. It is filtered and cut here, so that its size does not grow with the fleet's objects.

use std::collections::BTreeMap;

use federation_runtime::{Key, server::query};
use http::Uri;
use serde::Serialize;

use super::{
    state::{Badge, Indicator, repeats_copy},
    suggestions::Suggestions,
};
use crate::fleet::{
    overview::Overview,
    rows::{CopyRow, ObjectRow, has_notable_message},
};

const ROWS: usize = 50;
/// The most members that get a column each. More are listed by their state.
const COLUMNS: usize = 6;
const NAMES: usize = 30;
const MESSAGES: usize = 3;

/// The filter in the page's address. An empty field matches every row.
pub(super) struct Filter {
    /// The search words, in lower case. A row must have every one.
    words: Vec<String>,
    kind: String,
    namespace: String,
    member: String,
    level: String,
    /// The number of the page, counted from 1.
    page: usize,
}

#[derive(Serialize)]
pub(super) struct Grid<'a> {
    /// The members that get a column. It is empty if there are too many.
    columns: Vec<&'a str>,
    rows: Vec<Row<'a>>,
    page: usize,
    first: usize,
    total: usize,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(rename = "type")]
    type_name: &'a str,
    kind: &'a str,
    namespace: Option<&'a str>,
    name: &'a str,
    deleting: bool,
    #[serde(flatten)]
    state: Badge,
    /// The copies by their reason, the gravest first.
    groups: Vec<Group<'a>>,
}

/// The copies of one object that have the same reason.
#[derive(Serialize)]
struct Group<'a> {
    level: Indicator,
    reason: &'a str,
    #[serde(flatten)]
    members: Names<'a>,
    messages: Vec<Message<'a>>,
    /// How many different messages are left out.
    more: usize,
}

/// A message, with the members that have exactly this one.
#[derive(Serialize)]
struct Message<'a> {
    text: String,
    #[serde(flatten)]
    members: Names<'a>,
}

/// The first names of `count` members.
#[derive(Serialize)]
struct Names<'a> {
    names: Vec<&'a str>,
    count: usize,
}

impl Filter {
    pub fn of(uri: &Uri) -> Self {
        let [words, kind, namespace, member, level, page] = ["q", "kind", "namespace", "member", "level", "page"]
            .map(|name| query(uri, name).next().unwrap_or_default());
        let words = words.split_whitespace().map(str::to_lowercase).collect();
        Self { words, kind, namespace, member, level, page: page.parse().unwrap_or(1) }
    }

    fn copies<'a>(&self, row: &'a ObjectRow) -> impl Iterator<Item = &'a CopyRow> {
        row.clusters.iter().filter(|copy| self.member.is_empty() || copy.name == self.member)
    }

    /// The level of the row or, if the filter names a member, of its copy there. `None` if it has no such copy.
    fn level_of(&self, row: &ObjectRow) -> Option<Indicator> {
        match self.member.is_empty() {
            true => Some(Indicator::of_object(row)),
            false => self.copies(row).next().map(|copy| Indicator::of(&copy.status)),
        }
    }

    fn admits(&self, row: &ObjectRow, level: Indicator) -> bool {
        (self.kind.is_empty() || row.kind == self.kind)
            && (self.namespace.is_empty() || row.namespace.as_ref() == Some(&self.namespace))
            && (self.level.is_empty() || format!("{level:?}") == self.level)
            && (self.words.is_empty() || self.has_words(row))
    }

    fn has_words(&self, row: &ObjectRow) -> bool {
        let title = row.title();
        let mut texts = vec![&*title, &row.status.reason, own_message(row)];
        texts.extend(self.copies(row).flat_map(|it| [&*it.name, &it.status.reason, &it.status.message]));
        let text = texts.join("\n").to_lowercase();
        self.words.iter().all(|word| text.contains(word))
    }

    fn words_in(&self, text: &str) -> usize {
        let text = text.to_lowercase();
        self.words.iter().filter(|word| text.contains(*word)).count()
    }
}

impl<'a> Grid<'a> {
    pub fn new(overview: &'a Overview, filter: &Filter, suggestions: &Suggestions) -> Self {
        let levelled = overview.rows().filter_map(|row| Some((filter.level_of(row)?, row)));
        let mut matching: Vec<_> = levelled.filter(|(level, row)| filter.admits(row, *level)).collect();
        matching.sort_by_key(|(level, _)| *level);
        let page = filter.page.clamp(1, matching.len().div_ceil(ROWS).max(1));
        let first = (page - 1) * ROWS;
        let rows: Vec<_> = matching.iter().skip(first).take(ROWS).map(|(_, row)| *row).collect();
        let mut columns = overview.columns(&rows);
        columns.retain(|name| filter.member.is_empty() || *name == filter.member);
        if columns.len() > COLUMNS {
            columns.clear();
        }
        let rows = rows.into_iter().map(|row| Row::new(row, overview.policy_of(row), filter, suggestions)).collect();
        Self { columns, rows, page, first, total: matching.len() }
    }
}

impl<'a> Row<'a> {
    fn new(row: &'a ObjectRow, policy: Option<&Key>, filter: &Filter, suggestions: &Suggestions) -> Self {
        let complete = |message: &str| suggestions.complete(message, policy);
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for copy in filter.copies(row) {
            by_reason.entry((Indicator::of(&copy.status), &*copy.status.reason)).or_default().push(copy);
        }
        let group = |((level, reason), copies): ((Indicator, &'a str), Vec<&'a CopyRow>)| {
            let mut by_message = BTreeMap::<&str, Vec<_>>::new();
            for copy in copies.iter().filter(|copy| has_notable_message(&copy.status)) {
                by_message.entry(&copy.status.message).or_default().push(*copy);
            }
            let mut messages: Vec<_> = by_message.into_iter().collect();
            // A message that the search has found must not be among those that are left out.
            messages.sort_by_cached_key(|(text, copies)| {
                let found = filter.words_in(text) + copies.iter().map(|it| filter.words_in(&it.name)).sum::<usize>();
                (std::cmp::Reverse(found), copies.first().map(|copy| &copy.name))
            });
            let more = messages.len().saturating_sub(MESSAGES);
            messages.truncate(MESSAGES);
            let messages =
                messages.iter().map(|(text, copies)| Message { text: complete(text), members: Names::of(copies) });
            Group { level, reason, members: Names::of(&copies), messages: messages.collect(), more }
        };
        Self {
            type_name: &row.type_name,
            kind: &row.kind,
            namespace: row.namespace.as_deref(),
            name: &row.name,
            deleting: row.deletion_timestamp.is_some(),
            state: Badge::new(Indicator::of_object(row), &row.status.reason, complete(own_message(row))),
            groups: by_reason.into_iter().map(group).collect(),
        }
    }
}

impl<'a> Names<'a> {
    fn of(copies: &[&'a CopyRow]) -> Self {
        Self { names: copies.iter().take(NAMES).map(|copy| &*copy.name).collect(), count: copies.len() }
    }
}

/// The object's message, unless it only repeats that of a member.
fn own_message(row: &ObjectRow) -> &str {
    let message = &row.status.message;
    let is_repeated =
        |copy: &CopyRow| repeats_copy(&row.status, &copy.name, &copy.status) || copy.status.message == *message;
    if row.clusters.iter().any(is_repeated) { "" } else { message }
}
