//! Renders the status as text.

use std::collections::BTreeMap;

use federation_plan::status::{DisplayStatus, Level};
use federation_runtime::controller::conditions::some_of;

use super::{check::is_at_rest, shown::Shown};
use crate::{
    fleet::rows::{MemberRow, NOT_OBSERVED, ObjectRow, has_notable_message},
    terminal::screen::{Cell, Style, heading, paint, table},
};

/// The most healthy objects in an abridged list, so that the problems above them stay on the screen.
const WELL_OBJECTS_SHOWN: usize = 20;
/// The most members that get a column each. With more, each object gets a count of its healthy copies.
const MOST_COLUMNS: usize = 8;

/// How many of the healthy objects are listed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Length {
    Full,
    Abridged,
}

pub(super) fn lines(shown: &Shown<'_>, columns: &[&str], length: Length) -> Vec<String> {
    let mut parts = vec![members(&shown.members)];
    let unfinished = shown.rollouts.iter().filter(|rollout| !is_at_rest(rollout));
    let rollouts = unfinished.map(|it| {
        let message = if it.is_observed() { &it.status.message } else { NOT_OBSERVED };
        format!("RolloutPolicy {}/{}: {message}", it.namespace.as_deref().unwrap_or_default(), it.name)
    });
    let preferences = shown.preferences.iter().filter(|it| it.status.level != Level::Ok);
    let preferences = preferences.map(|it| format!("{}: {}", it.title(), it.status.message));
    let holds = shown.holds.iter().map(|group| format!("Hold {}", group.headline()));
    let notes = shown.notes.iter().map(|note| format!("Note: {note}"));
    parts
        .push(rollouts.chain(preferences).chain(holds).chain(notes).map(|line| paint(&line, Style::Warning)).collect());
    let mut objects = objects(&shown.objects, columns, length);
    if let Some(summary) = objects.last_mut() {
        summary.push_str(if shown.partial { "; others are left out, as noted above" } else { "" });
        summary.push_str(if shown.stale { "; all as last reported, since no manager leads" } else { "" });
    }
    parts.push(objects);
    parts.retain(|part| !part.is_empty());
    parts.join(&String::new())
}

fn cell(status: &DisplayStatus) -> Cell {
    Cell(status.reason.clone(), status.into())
}

fn members(members: &[&MemberRow]) -> Vec<String> {
    if members.is_empty() {
        return Vec::new();
    }
    let mut members = members.to_vec();
    members.sort_by_key(|member| member.status.level);
    let row = |member: &&MemberRow| {
        let mode = member
            .agent_version
            .as_ref()
            .map_or(member.mode.into(), |version| format!("{} (agent {version})", member.mode));
        let version = member.kubernetes_version.as_deref().unwrap_or("-");
        let ready = if member.ready { "yes" } else { "no" };
        vec![
            member.name.as_str().into(),
            ready.into(),
            cell(&member.status),
            version.into(),
            Cell::from(mode),
            member.status.message.as_str().into(),
        ]
    };
    table([heading(["MEMBER", "READY", "STATE", "VERSION", "MODE"])].into_iter().chain(members.iter().map(row)))
}

fn objects(all: &[&ObjectRow], columns: &[&str], length: Length) -> Vec<String> {
    let count = |level| all.iter().filter(|row| row.status.level == level).count();
    let not_judged = all.iter().filter(|row| row.status.level == Level::Ok && row.status.is_not_judged()).count();
    let (problems, waiting, well) = (count(Level::Problem), count(Level::Waiting), count(Level::Ok) - not_judged);
    let shown = problems + waiting + not_judged + well.min(WELL_OBJECTS_SHOWN);
    let rows = &all[..if length == Length::Full { all.len() } else { shown }];
    let is_grid = columns.len() <= MOST_COLUMNS;
    let row = |row: &&ObjectRow| {
        let of = |member: &&str| {
            row.clusters.iter().find(|copy| copy.name == *member).map_or("-".into(), |copy| cell(&copy.status))
        };
        let well =
            row.clusters.iter().filter(|copy| copy.status.level == Level::Ok && !copy.status.is_not_judged()).count();
        let copies = if is_grid {
            columns.iter().map(of).collect()
        } else {
            vec![format!("{well}/{}", row.clusters.len()).into()]
        };
        [row.title().into(), cell(&row.status)].into_iter().chain(copies).collect()
    };
    let header =
        heading(["OBJECT", "STATE"].into_iter().chain(if is_grid { columns } else { &["WELL"] }.iter().copied()));
    let mut aligned = table([header].into_iter().chain(rows.iter().map(row))).into_iter();
    let mut lines = Vec::from_iter(aligned.next().filter(|_| !rows.is_empty()));
    let mut rows_with_messages = aligned.zip(rows.iter().map(|row| messages(row))).peekable();
    let mut alike = 0;
    while let Some((line, messages)) = rows_with_messages.next() {
        lines.push(line);
        alike += 1;
        if rows_with_messages.peek().is_none_or(|(_, next)| *next != messages) {
            let scope = if alike > 1 { format!(" (these {alike} objects)") } else { String::new() };
            lines.extend(messages.iter().map(|message| paint(&format!("    {message}{scope}"), Style::Plain)));
            alike = 0;
        }
    }
    let hidden = Some(all.len() - rows.len())
        .filter(|hidden| *hidden > 0)
        .map(|it| format!("; --all lists {it} more"))
        .unwrap_or_default();
    let not_judged = if not_judged > 0 { format!("{not_judged} not judged, ") } else { String::new() };
    lines.push(format!("Objects: {problems} with problems, {waiting} waiting, {not_judged}{well} well{hidden}"));
    lines
}

/// The messages to print beneath an object. Members with the same message share a line.
fn messages(row: &ObjectRow) -> Vec<String> {
    let mut by_message = BTreeMap::<_, Vec<&str>>::new();
    for copy in row.clusters.iter().filter(|copy| has_notable_message(&copy.status)) {
        by_message.entry((copy.status.level, &copy.status.message)).or_default().push(&copy.name);
    }
    let own = &row.status.message;
    let is_news =
        row.status.level != Level::Ok && !own.is_empty() && !by_message.keys().any(|(_, it)| own.ends_with(*it));
    let of_copies = by_message.iter().map(|((_, message), members)| format!("{}: {message}", some_of(members)));
    is_news.then(|| own.clone()).into_iter().chain(of_copies).collect()
}
