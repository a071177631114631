//! Puts a deletion to the gate and the guard, as the sync controller would.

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
    (tally, way): (&Tally, &Way),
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
    Ok(match case.review(&findings) {
        Err(problem) if !problem.held_for.is_empty() => Forecast::of_problem(problem, Effect::Held),
        _ => forecast,
    })
}
