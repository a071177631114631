//! What the page is sent.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use federation_crds::rollout::MemberProgress;
use http::Uri;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    freshness::out_of_date,
    grid::{Filter, Grid},
    site::Site,
    state::{State, Tone, quotes_member},
    suggestions::Commands,
};
use crate::{
    fleet::{
        explanation::Explanation,
        holds::Listing,
        live::View,
        overview::{MemberRow, Overview, RolloutRow, Source},
    },
    terminal::output::Format,
};

const HOLDS: usize = 50;
const HELD_COPIES: usize = 10;

/// Which of the page's lists the user's rights leave whole. An empty list that is not whole proves nothing.
#[derive(Serialize)]
struct Whole {
    members: bool,
    rollouts: bool,
    objects: bool,
    holds: bool,
}

impl Whole {
    fn of(overview: &Overview) -> Self {
        let sources = || overview.sources.iter();
        let covers_view = |within: &Option<String>| within.is_none() || within.as_deref() == namespace(overview);
        Self {
            members: sources().any(|(source, _)| *source == Source::Members),
            rollouts: sources().any(|(source, within)| *source == Source::Policies && covers_view(within)),
            objects: !overview.is_partial,
            holds: !overview.is_partial && sources().any(|(source, _)| matches!(source, Source::Tombstones { .. })),
        }
    }
}

/// The one namespace that every list of objects is limited to, by `-n` or by the user's rights.
fn namespace(overview: &Overview) -> Option<&str> {
    let of_objects = overview.sources.iter().filter(|(source, _)| matches!(source, Source::Objects(_)));
    let mut limits = of_objects.map(|(_, within)| within.as_deref());
    limits.next()?.filter(|first| limits.all(|limit| limit == Some(*first)))
}

pub(super) fn fleet(site: &Site, view: &View, uri: &Uri) -> Value {
    let (overview, commands, whole) = (&view.overview, &site.commands, Whole::of(&view.overview));
    let mut counts = BTreeMap::from(Tone::ALL.map(|level| (level, 0)));
    let mut problems: BTreeMap<&str, usize> = overview.members.values().map(|member| (&*member.name, 0)).collect();
    for row in overview.rows() {
        *counts.entry(Tone::of_object(row)).or_default() += 1;
        for copy in &row.clusters {
            *problems.entry(&copy.name).or_default() += usize::from(Tone::of(&copy.standing) == Tone::Problem);
        }
    }
    let member = |row: &MemberRow| {
        let mut shown = json!(row);
        (shown["level"], shown["problems"]) = (json!(Tone::of(&row.standing)), json!(problems.get(&*row.name)));
        shown
    };
    let holds = overview.holds();
    let held: usize = holds.iter().map(|listing| listing.copies.len()).sum();
    let hold = |mut listing: Listing| {
        let offers = if whole.holds { commands.for_hold(&listing) } else { commands.for_partly_seen_hold(&listing) };
        let count = listing.copies.len();
        listing.copies.truncate(HELD_COPIES);
        json!({"listing": listing, "count": count, "commands": offers})
    };
    json!({
        "context": site.context,
        "namespace": namespace(overview),
        "link": view.troubles.values().next().map_or_else(|| site.freshness.state(), |cause| out_of_date(cause)),
        "notes": overview.notes,
        "whole": whole,
        "members": overview.members.values().map(member).collect::<Value>(),
        "counts": counts,
        "kinds": overview.rows().map(|row| &row.kind).collect::<BTreeSet<_>>(),
        "namespaces": overview.rows().filter_map(|row| row.namespace.as_ref()).collect::<BTreeSet<_>>(),
        "memberNames": problems.keys().collect::<Vec<_>>(),
        "grid": Grid::new(overview, &Filter::of(uri), commands),
        "rollouts": overview.rollouts.values().map(|row| rollout(row, commands)).collect::<Value>(),
        "preferences": overview.preferences.values().filter(|it| Tone::of(&it.standing) != Tone::Ok).collect::<Vec<_>>(),
        "held": held,
        "moreHolds": holds.len().saturating_sub(HOLDS),
        "holds": holds.into_iter().take(HOLDS).map(hold).collect::<Value>(),
    })
}

fn rollout(row: &RolloutRow, commands: &Commands) -> Value {
    let mut state = State::of_rollout(row);
    state.message = commands.complete_for(&state.message, &row.name, row.namespace.as_deref().unwrap_or_default());
    let is_observed = row.status.observed_generation == Some(row.generation);
    let member = |member: &MemberProgress| {
        let level = Tone::of_progress(member).min(if is_observed { Tone::Ok } else { Tone::Unknown });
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
        "commands": commands.for_rollout(row),
    })
}

/// An explanation with each manifest as YAML, and each state as the table has it.
pub(super) fn explanation(explanation: &Explanation, commands: &Commands) -> Result<Value> {
    let complete = |message: &str| commands.complete(message, explanation.namespace.as_deref());
    let mut page = json!(explanation);
    let mut level = Tone::of(&explanation.standing);
    for (at, account) in explanation.clusters.iter().enumerate() {
        let shown = &mut page["clusters"][at];
        shown["manifest"] = json!(account.manifest.as_ref().map(|it| Format::Yaml.render(it)).transpose()?);
        if let Some(state) = account.status.as_ref().map(State::of) {
            level = level.min(state.level);
            shown["status"] = json!(State { message: complete(&state.message), ..state });
        }
    }
    let message = &explanation.standing.message;
    let is_quote = explanation.clusters.iter().any(|account| quotes_member(message, &account.name));
    page["level"] = json!(level);
    page["message"] = json!((!is_quote).then(|| complete(message)));
    page["rollout"] = json!(explanation.rollout.as_deref().map(complete));
    Ok(page)
}
