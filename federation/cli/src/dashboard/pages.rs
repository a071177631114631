//! Builds the JSON documents that the page is sent.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use federation_crds::rollout::MemberProgress;
use federation_runtime::Key;
use http::Uri;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    freshness::out_of_date,
    grid::{Filter, Grid},
    site::Site,
    state::{Badge, Indicator, repeats_copy},
    suggestions::Suggestions,
};
use crate::{
    fleet::{
        explanation::Explanation,
        holds::HoldGroup,
        live::View,
        overview::{HostList, Overview},
        rows::{MemberRow, RolloutRow},
    },
    terminal::output::Format,
};

const HOLDS: usize = 50;
const HELD_COPIES: usize = 10;

/// Which of the page's lists the user may read in full. An empty list that is not complete proves nothing.
#[derive(Serialize)]
struct Completeness {
    members: bool,
    rollouts: bool,
    objects: bool,
    holds: bool,
}

impl Completeness {
    fn of(overview: &Overview) -> Self {
        let lists = || overview.lists.iter();
        let covers_view = |within: &Option<String>| within.is_none() || within.as_deref() == namespace(overview);
        Self {
            members: lists().any(|read| read.list == HostList::Members),
            rollouts: lists().any(|read| read.list == HostList::Policies && covers_view(&read.namespace)),
            objects: !overview.is_partial,
            holds: !overview.is_partial && lists().any(|read| matches!(read.list, HostList::Tombstones { .. })),
        }
    }
}

/// The one namespace that every list of objects is limited to, by `-n` or by the user's rights.
fn namespace(overview: &Overview) -> Option<&str> {
    let of_objects = overview.lists.iter().filter(|read| matches!(read.list, HostList::Objects(_)));
    let mut limits = of_objects.map(|read| read.namespace.as_deref());
    limits.next()?.filter(|first| limits.all(|limit| limit == Some(*first)))
}

/// The document for the main page, with the table filtered by the query of `uri`.
pub(super) fn fleet(site: &Site, view: &View, uri: &Uri) -> Value {
    let (overview, suggestions, complete) = (&view.overview, &site.suggestions, Completeness::of(&view.overview));
    let mut counts = BTreeMap::from(Indicator::ALL.map(|level| (level, 0)));
    let mut problems: BTreeMap<&str, usize> = overview.members.values().map(|member| (&*member.name, 0)).collect();
    for row in overview.rows() {
        *counts.entry(Indicator::of_object(row)).or_default() += 1;
        for copy in &row.clusters {
            *problems.entry(&copy.name).or_default() += usize::from(Indicator::of(&copy.status) == Indicator::Problem);
        }
    }
    let member = |row: &MemberRow| {
        let mut shown = json!(row);
        (shown["level"], shown["problems"]) = (json!(Indicator::of(&row.status)), json!(problems.get(&*row.name)));
        shown
    };
    let holds = overview.holds();
    let held: usize = holds.iter().map(|group| group.copies.len()).sum();
    let hold = |mut group: HoldGroup| {
        let suggested =
            if complete.holds { suggestions.for_hold(&group) } else { suggestions.for_partly_seen_hold(&group) };
        let count = group.copies.len();
        group.copies.truncate(HELD_COPIES);
        json!({"listing": group, "count": count, "commands": suggested})
    };
    json!({
        "context": site.context,
        "namespace": namespace(overview),
        "link": view.errors.values().next().map_or_else(|| site.freshness.state(), |cause| out_of_date(cause)),
        "notes": overview.notes,
        "whole": complete,
        "members": overview.members.values().map(member).collect::<Value>(),
        "counts": counts,
        "kinds": overview.rows().map(|row| &row.kind).collect::<BTreeSet<_>>(),
        "namespaces": overview.rows().filter_map(|row| row.namespace.as_ref()).collect::<BTreeSet<_>>(),
        "memberNames": problems.keys().collect::<Vec<_>>(),
        "grid": Grid::new(overview, &Filter::of(uri), suggestions),
        "rollouts": overview.rollouts.values().map(|row| rollout(row, suggestions)).collect::<Value>(),
        "preferences": overview.preferences.values().filter(|it| Indicator::of(&it.status) != Indicator::Ok).collect::<Vec<_>>(),
        "held": held,
        "moreHolds": holds.len().saturating_sub(HOLDS),
        "holds": holds.into_iter().take(HOLDS).map(hold).collect::<Value>(),
    })
}

fn rollout(row: &RolloutRow, suggestions: &Suggestions) -> Value {
    let mut state = Badge::of_rollout(row);
    state.message = suggestions.complete(&state.message, Some(&Key::new(row.namespace.as_deref(), &row.name)));

    let member = |member: &MemberProgress| {
        let level =
            Indicator::of_progress(member).min(if row.is_observed() { Indicator::Ok } else { Indicator::Unknown });
        json!({
            "name": member.name, "stage": member.stage, "revision": member.revision,
            "level": level, "reason": member.state, "message": member.message,
        })
    };
    json!({
        "namespace": row.namespace,
        "name": row.name,
        "state": state,
        "stages": row.stages,
        "stage": row.status.stage,
        "members": row.status.clusters.iter().map(member).collect::<Value>(),
        "commands": suggestions.for_rollout(row),
    })
}

/// The document for one object's explanation, with each manifest as YAML, and each state as the table shows it.
pub(super) fn explanation(explanation: &Explanation, policy: Option<&Key>, suggestions: &Suggestions) -> Result<Value> {
    let complete = |message: &str| suggestions.complete(message, policy);
    let mut page = json!(explanation);
    let mut level = Indicator::of(&explanation.status);
    for (at, member) in explanation.clusters.iter().enumerate() {
        let shown = &mut page["clusters"][at];
        shown["manifest"] = json!(member.manifest.as_ref().map(|it| Format::Yaml.render(it)).transpose()?);
        if let Some(state) = member.status.as_ref().map(Badge::of) {
            level = level.min(state.level);
            shown["status"] = json!(Badge { message: complete(&state.message), ..state });
        }
    }
    let message = &explanation.status.message;
    let is_quote = explanation
        .clusters
        .iter()
        .any(|member| member.status.as_ref().is_some_and(|copy| repeats_copy(&explanation.status, &member.name, copy)));
    page["level"] = json!(level);
    page["message"] = json!((!is_quote).then(|| complete(message)));
    page["rollout"] = json!(explanation.rollout.as_deref().map(complete));
    Ok(page)
}
