//! What the page is sent. It is filtered and cut here, so that its size does not grow with the fleet's objects.

use std::collections::BTreeSet;

use anyhow::Result;
use federation_plan::status::standing::Level;
use federation_runtime::serving::query;
use http::Uri;
use serde_json::{Value, json};

use crate::{
    fleet::{explanation::Explanation, live::View, overview::ObjectRow},
    holds::Listing,
    output::Format,
};

const ROWS: usize = 50;
const COLUMNS: usize = 24;
const HELD_COPIES: usize = 10;

pub(super) fn fleet(View { overview, troubles, .. }: &View, context: &str, uri: &Uri) -> Value {
    let [words, kind, namespace, member, level, page] =
        ["q", "kind", "namespace", "member", "level", "page"].map(|name| query(uri, name).next().unwrap_or_default());
    let words = words.trim().to_lowercase();
    let has_words = |text: &str| text.to_lowercase().contains(&words);
    let is_wanted = |row: &ObjectRow| {
        (kind.is_empty() || row.kind == kind)
            && (namespace.is_empty() || row.namespace.as_ref() == Some(&namespace))
            && (member.is_empty() || row.clusters.iter().any(|copy| copy.name == member))
            && (level.is_empty() || json!(row.standing.level) == level)
            && (words.is_empty()
                || has_words(&row.title())
                || has_words(&row.standing.reason)
                || has_words(&row.standing.message))
    };
    let matching = overview.problems_first(is_wanted);
    let page = page.parse().unwrap_or(0).min(matching.len().saturating_sub(1) / ROWS);
    let rows = &matching[page * ROWS..matching.len().min((page + 1) * ROWS)];
    let mut columns = overview.columns(rows);
    columns.retain(|name| member.is_empty() || *name == member);
    let hidden_columns = columns.len().saturating_sub(COLUMNS);
    if hidden_columns > 0 {
        let troubled: BTreeSet<_> = rows
            .iter()
            .flat_map(|row| &row.clusters)
            .filter(|it| it.standing.level != Level::Ok)
            .map(|it| &*it.name)
            .collect();
        columns.sort_by_key(|name| !troubled.contains(name));
        columns.truncate(COLUMNS);
    }
    let row = |row: &&ObjectRow| {
        let mut shown = json!(row);
        shown["clusters"] =
            columns.iter().map(|name| json!(row.clusters.iter().find(|copy| copy.name == *name))).collect();
        shown
    };
    let hold = |mut listing: Listing| {
        let count = listing.copies.len();
        listing.copies.truncate(HELD_COPIES);
        json!({"listing": listing, "count": count})
    };
    let all = || overview.rows();
    let count = |level| all().filter(|row| row.standing.level == level).count();
    json!({
        "context": context,
        "trouble": troubles.values().next(),
        "notes": overview.notes,
        "members": overview.members.values().collect::<Vec<_>>(),
        "counts": {"Problem": count(Level::Problem), "Waiting": count(Level::Waiting), "Ok": count(Level::Ok)},
        "kinds": all().map(|row| &row.kind).collect::<BTreeSet<_>>(),
        "namespaces": all().filter_map(|row| row.namespace.as_ref()).collect::<BTreeSet<_>>(),
        "grid": {
            "columns": columns, "hiddenColumns": hidden_columns, "rows": rows.iter().map(row).collect::<Value>(),
            "page": page, "first": page * ROWS, "total": matching.len(),
        },
        "rollouts": overview.rollouts.values().collect::<Vec<_>>(),
        "holds": overview.holds().into_iter().map(hold).collect::<Value>(),
    })
}

/// With each manifest as YAML.
pub(super) fn explanation(explanation: &Explanation) -> Result<Value> {
    let mut page = json!(explanation);
    for (at, account) in explanation.clusters.iter().enumerate() {
        page["clusters"][at]["manifest"] =
            json!(account.manifest.as_ref().map(|it| Format::Yaml.render(it)).transpose()?);
    }
    Ok(page)
}
