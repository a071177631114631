//! Puts a deletion to the gate and the guard, as the sync controller would.

use std::collections::BTreeMap;

use federation_crds::marks::{DELETE_OPTION_ANNOTATION, ORPHAN_ANNOTATION, PROTECT_ANNOTATION, is_set};
use federation_deliver::{Answer, Effect, Forecast, Query};
use federation_plan::{
    Member,
    gate::{Evidence, Purpose, Removal, decide},
    guard::{Action, Approvals, Case, Counted, Findings, Tally},
    step::Terms,
};
use federation_runtime::ApiError;
use serde_json::json;

use crate::fleet::{
    declared::{Declared, Subject},
    installation::Installation,
    reach::Way,
};

/// By namespace: what would keep it in one member.
pub(super) struct Contents(BTreeMap<String, Findings>);

impl Contents {
    pub fn of<'a>(forecasts: impl Iterator<Item = (&'a Subject<'a>, &'a Forecast)>) -> Self {
        let mut all = BTreeMap::<_, Findings>::new();
        for (Subject { type_, raw, .. }, forecast) in forecasts {
            let findings = all.entry(raw.meta.namespace.clone().unwrap_or_default()).or_default();
            match forecast.effect {
                Effect::Release if findings.leftovers.is_empty() => {
                    findings.leftovers.push(format!("{} {}", type_.target.kind, raw.meta.name));
                }
                Effect::Held | Effect::Blocked => {
                    findings.inside = Some(format!("{} {}", type_.federated.kind, raw.meta.name));
                }
                _ => {}
            }
        }
        Self(all)
    }
}

pub(super) fn tally(declared: &Declared, subjects: &[Subject<'_>]) -> Tally {
    let mut tally = Tally::default();
    for subject in subjects {
        let meta = &subject.raw.meta;
        let choice = subject.plan.as_ref().ok().filter(|_| !meta.is_deleting()).map(|plan| &plan.choice);
        let object = Counted { namespace: meta.namespace.as_deref(), content: None, stored: subject.stored(), choice };
        tally.add(&object, &subject.standing.around, &declared.members);
    }
    tally
}

/// `forecast` is of a removal or a replacement, and comes back as it is if that would go ahead.
pub(super) async fn review(
    installation: &Installation,
    (subject, member): (&Subject<'_>, &Member),
    (tally, contents, way): (&Tally, &Contents, &Way),
    forecast: Forecast,
) -> Result<Forecast, ApiError> {
    let (meta, plan, target) = (&subject.raw.meta, subject.plan.as_ref().ok(), subject.type_.rules());
    let (purpose, action) = match forecast.effect {
        Effect::Replace => (Purpose::Replace, Action::Replace),
        _ => (Purpose::Vacate, Action::Remove),
    };
    let evidence = Evidence {
        spec: &json!(plan.map(|plan| &plan.spec)).to_string(),
        deleting: meta.is_deleting(),
        orphan: is_set(meta.annotation(ORPHAN_ANNOTATION)),
        terms: Terms::of(&meta.annotations),
        delete_option: meta.annotation(DELETE_OPTION_ANNOTATION),
        namespace: subject.standing.around.gate.clone(),
        namespace_orphaned: subject.standing.orphaned,
    };
    match decide(&evidence, member, purpose) {
        Ok(Removal::Delete(_)) => {}
        Ok(Removal::Release) => return Ok(Forecast::of(Effect::Release, None)),
        Err(problem) => return Ok(Forecast::of_problem(problem, Effect::Blocked)),
    }
    let case = Case {
        settings: &installation.settings.deletion_guard,
        target: &target,
        member,
        action,
        protected: is_set(meta.annotation(PROTECT_ANNOTATION)),
        namespace: meta.namespace.as_deref(),
        around: &subject.standing.around,
        choice: plan.filter(|_| !meta.is_deleting()).map(|plan| &plan.choice),
        precedent: Approvals::default().precedent((&meta.uid, meta.generation), &subject.status, &member.name, action),
    };
    let mut findings =
        Findings { batch: case.batch().map(|batch| tally.size(&batch)).unwrap_or_default(), ..Findings::default() };
    let federation = installation.settings.federation_id.as_deref().unwrap_or_default();
    if let Some(query) = Query::occupants(&target, &meta.name, federation).filter(|_| case.needs_occupants())
        && let Answer::Occupants(names) = way.ask(query).await?
    {
        findings.occupants = names;
    }
    if let Some(Findings { inside, leftovers, .. }) =
        contents.0.get(&meta.name).filter(|_| case.needs_contents(&findings))
    {
        findings.inside.clone_from(inside);
        findings.leftovers.extend(leftovers.iter().filter(|_| inside.is_none()).cloned());
    }
    Ok(match case.review(&findings) {
        Err(problem) if !problem.held_for.is_empty() || findings.inside.is_some() => {
            Forecast::of_problem(problem, Effect::Blocked)
        }
        _ => forecast,
    })
}
