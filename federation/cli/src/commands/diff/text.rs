//! The comparison, for people.

use std::collections::BTreeMap;

use federation_deliver::Effect;

use crate::{
    fleet::diff::{
        extras::CopiesWithExtras,
        outcome::{Change, Nowhere, Outcome, Unasked},
    },
    terminal::screen::{Tone, paint},
};

fn words(effect: Effect) -> (&'static str, Tone) {
    match effect {
        Effect::Unchanged => ("unchanged", Tone::Plain),
        Effect::Create => ("created", Tone::Good),
        Effect::Adopt => ("adopted", Tone::Warning),
        Effect::Change => ("changed", Tone::Warning),
        Effect::Replace => ("deleted and created again", Tone::Bad),
        Effect::Remove => ("removed", Tone::Bad),
        Effect::Orphan => ("left unmanaged", Tone::Warning),
        Effect::Held => ("held for approval", Tone::Bad),
        Effect::Blocked => ("left alone", Tone::Warning),
        Effect::Refused => ("refused", Tone::Bad),
    }
}

pub(super) fn lines(outcome: &Outcome) -> Vec<String> {
    let (mut lines, mut counts) = (Vec::new(), BTreeMap::new());
    // A message that several in a row share is given once, after the last.
    let is_alike = |one: &Change, next: &Change| {
        (one.effect, &one.message, &one.diff, &next.diff) == (next.effect, &next.message, &None, &None)
    };
    let changes = outcome
        .changes
        .chunk_by(is_alike)
        .flat_map(|alike| alike.iter().zip(1..).map(move |(it, at)| (it, (at == alike.len()).then_some(at))));
    for (Change { kind, object, clusters, effect, message, diff, .. }, last_of) in changes {
        let (fate, tone) = words(*effect);
        let place = if clusters.is_empty() { String::new() } else { format!(" in {}", clusters.join(", ")) };
        lines
            .push(paint(&format!("{kind} {object}"), Tone::Strong) + &paint(&format!(" would be {fate}{place}"), tone));
        lines.extend(message.iter().zip(last_of).map(|(message, count)| match count {
            1 => paint(&format!("  {message}"), Tone::Plain),
            _ => paint(&format!("  {message} (these {count})"), Tone::Plain),
        }));
        lines.extend(diff.iter().flat_map(|diff| diff.lines()).map(|line| match line.as_bytes().first() {
            Some(b'+') => paint(line, Tone::Good),
            Some(b'-') => paint(line, Tone::Bad),
            _ => paint(line, Tone::Plain),
        }));
        lines.extend(diff.is_some().then(String::new));
        *counts.entry(*effect).or_insert(0) += clusters.len().max(1);
    }
    for Nowhere { kind, object, because, .. } in &outcome.nowhere {
        lines.push(paint(&format!("{kind} {object}"), Tone::Strong) + &paint(" would be in no member", Tone::Warning));
        lines.push(paint(&format!("  {because}"), Tone::Plain));
    }
    lines.extend(outcome.unknown.iter().map(|cause| paint(&format!("Cannot tell {cause}"), Tone::Bad)));
    lines.extend(outcome.extra_fields.iter().flat_map(CopiesWithExtras::lines));
    for Unasked { cluster, copies, cause } in &outcome.unasked {
        let about = if *copies == 0 { String::new() } else { format!(" about {copies} of its copies") };
        lines.push(paint(&format!("Could not ask {cluster}{about}: {cause}"), Tone::Bad));
    }
    if !outcome.unlisted.is_empty() {
        lines.push(paint(
            &format!("Not compared, since you may not list them: {}", outcome.unlisted.join(", ")),
            Tone::Bad,
        ));
    }
    lines.extend(outcome.notes.iter().map(|note| paint(&format!("Note: {note}"), Tone::Plain)));
    let counts = counts.into_iter().chain([(Effect::Unchanged, outcome.unchanged)]);
    let mut summary = Vec::from_iter(counts.map(|(effect, count)| format!("{count} {}", words(effect).0))).join(", ");
    if outcome.wrong_copies() > 0 {
        summary += &format!(", {} with fields left from an earlier template", outcome.wrong_copies());
    }
    if !outcome.nowhere.is_empty() {
        summary += &format!("; objects in no member: {}", outcome.nowhere.len());
    }
    if !outcome.is_complete() {
        summary += "; others could not be compared";
    }
    lines.push(format!("Copies: {summary}"));
    lines
}
