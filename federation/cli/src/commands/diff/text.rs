//! Renders a comparison as text.

use std::collections::BTreeMap;

use federation_deliver::{Effect, ExtraFields};

use crate::{
    fleet::diff::{
        extras::CopiesWithExtras,
        outcome::{Change, Comparison, Unplaced, UnreachableMember},
    },
    terminal::screen::{Style, paint},
};

/// Completes the words "would be ...".
fn words(effect: Effect) -> &'static str {
    match effect {
        Effect::Unchanged => "unchanged",
        Effect::Create => "created",
        Effect::Adopt => "adopted",
        Effect::Change => "changed",
        Effect::Replace => "deleted and created again",
        Effect::Remove => "removed",
        Effect::Orphan => "left unmanaged",
        Effect::Held => "held for approval",
        Effect::Blocked => "left alone",
        Effect::Refused => "refused",
    }
}

fn style_of(effect: Effect) -> Style {
    match effect {
        Effect::Unchanged => Style::Plain,
        Effect::Create => Style::Good,
        Effect::Adopt | Effect::Change | Effect::Orphan | Effect::Blocked => Style::Warning,
        Effect::Replace | Effect::Remove | Effect::Held | Effect::Refused => Style::Bad,
    }
}

pub(super) fn lines(comparison: &Comparison) -> Vec<String> {
    let (mut lines, mut counts) = (Vec::new(), BTreeMap::new());
    // If consecutive changes have the same message, it is printed once, after the last of them.
    let is_same = |one: &Change, next: &Change| {
        (one.effect, &one.message, &one.diff, &next.diff) == (next.effect, &next.message, &None, &None)
    };
    let changes = comparison
        .changes
        .chunk_by(is_same)
        .flat_map(|alike| alike.iter().zip(1..).map(move |(it, at)| (it, (at == alike.len()).then_some(at))));
    for (Change { kind, object, clusters, effect, message, diff, .. }, last_of) in changes {
        let (action, style) = (words(*effect), style_of(*effect));
        let place = if clusters.is_empty() { String::new() } else { format!(" in {}", clusters.join(", ")) };
        lines.push(
            paint(&format!("{kind} {object}"), Style::Strong) + &paint(&format!(" would be {action}{place}"), style),
        );
        lines.extend(message.iter().zip(last_of).map(|(message, count)| match count {
            1 => paint(&format!("  {message}"), Style::Plain),
            _ => paint(&format!("  {message} (these {count})"), Style::Plain),
        }));
        lines.extend(diff.iter().flat_map(|diff| diff.lines()).map(|line| match line.as_bytes().first() {
            Some(b'+') => paint(line, Style::Good),
            Some(b'-') => paint(line, Style::Bad),
            _ => paint(line, Style::Plain),
        }));
        lines.extend(diff.is_some().then(String::new));
        *counts.entry(*effect).or_insert(0) += clusters.len().max(1);
    }
    for Unplaced { kind, object, because, .. } in &comparison.nowhere {
        lines
            .push(paint(&format!("{kind} {object}"), Style::Strong) + &paint(" would be in no member", Style::Warning));
        lines.push(paint(&format!("  {because}"), Style::Plain));
    }
    lines.extend(comparison.unknown.iter().map(|cause| paint(&format!("Cannot tell {cause}"), Style::Bad)));
    lines.extend(comparison.extra_fields.iter().flat_map(extra_fields));
    for UnreachableMember { cluster, copies, cause } in &comparison.unasked {
        let about = if *copies == 0 { String::new() } else { format!(" about {copies} of its copies") };
        lines.push(paint(&format!("Could not ask {cluster}{about}: {cause}"), Style::Bad));
    }
    if !comparison.unlisted.is_empty() {
        lines.push(paint(
            &format!("Not compared, since you may not list them: {}", comparison.unlisted.join(", ")),
            Style::Bad,
        ));
    }
    lines.extend(comparison.notes.iter().map(|note| paint(&format!("Note: {note}"), Style::Plain)));
    let counts = counts.into_iter().chain([(Effect::Unchanged, comparison.unchanged)]);
    let mut summary = Vec::from_iter(counts.map(|(effect, count)| format!("{count} {}", words(effect)))).join(", ");
    if comparison.stale_copies() > 0 {
        summary += &format!(", {} with fields left from an earlier template", comparison.stale_copies());
    }
    if !comparison.nowhere.is_empty() {
        summary += &format!("; objects in no member: {}", comparison.nowhere.len());
    }
    if !comparison.is_complete() {
        summary += "; others could not be compared";
    }
    lines.push(format!("Copies: {summary}"));
    lines
}

fn extra_fields(copies: &CopiesWithExtras) -> Vec<String> {
    let ExtraFields { foreign, doubtful, leftover } = &copies.fields;
    let (words, style) = match copies.have_stale_fields() {
        true => (" differs from its template, until that is next edited", Style::Bad),
        false => (" keeps fields that its template lacks", Style::Plain),
    };
    let added = foreign.iter().map(|path| match doubtful.contains(path) {
        true => paint(&format!("  {path} (may be from an earlier template)"), Style::Warning),
        false => paint(&format!("  {path}"), Style::Plain),
    });
    let left = leftover.iter().map(|path| paint(&format!("  {path} (left from an earlier template)"), Style::Bad));
    let title = format!("{} {} in {}", copies.kind, copies.object, copies.clusters.join(", "));
    [paint(&title, Style::Strong) + &paint(words, style)].into_iter().chain(left).chain(added).collect()
}
