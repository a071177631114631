//! Reviews a removal as the sync controller would, on the host as it would be with the files applied.

use std::collections::{BTreeMap, BTreeSet};

use federation_crds::marks::APPROVE_ANNOTATION;
use federation_deliver::{DryRunResult, Effect, Query};
use federation_plan::{
    Causes, Problem, Reason,
    copy::Removal,
    guard::{Action, edit_id},
    index::Index,
    planner::Plan,
    prune::{BatchSize, Fact, Findings, LookUp, RemovalFacts, review_with_look_ups},
};
use federation_runtime::ApiError;

use crate::fleet::{
    connection::MemberConnection,
    copies::{self, CopyFilter},
    installation::Installation,
};

const KEPT_COPIES_NAMED: usize = 3;

/// What would become of the copies in one member's namespaces, by namespace.
#[derive(Default)]
pub struct NamespaceContents {
    /// For each namespace, one federated object in it whose removal would wait.
    waiting: BTreeMap<String, String>,
    /// The namespace and title of each copy that would be deleted, and so would no longer keep its Namespace.
    removed: BTreeSet<(String, String)>,
}

impl NamespaceContents {
    pub fn of<'a>(results: impl Iterator<Item = (&'a Plan<'a>, &'a DryRunResult)>) -> Self {
        let mut contents = Self::default();
        for (Plan { source, .. }, result) in results {
            let namespace = source.namespace.unwrap_or_default().to_owned();
            if matches!(result.effect, Effect::Held | Effect::Blocked) {
                contents.waiting.insert(namespace, format!("{} {}", source.kind, source.name));
            } else if result.effect == Effect::Remove {
                contents.removed.insert((namespace, format!("{} {}", source.target.kind, source.name)));
            }
        }
        contents
    }

    /// Adds frozen objects. Their copies get no dry run, and stay.
    pub fn with_frozen<'a>(mut self, plans: impl Iterator<Item = &'a Plan<'a>>) -> Self {
        for Plan { source, .. } in plans {
            self.waiting
                .extend(source.copy_namespace().map(|it| (it.into(), format!("{} {}", source.kind, source.name))));
        }
        self
    }
}

/// Reviews the removals from one member.
pub struct RemovalReviewer<'a> {
    pub installation: &'a Installation,
    pub index: &'a Index,
    pub member: &'a str,
    pub is_host: bool,
    pub connection: &'a MemberConnection,
    pub contents: &'a NamespaceContents,
}

impl RemovalReviewer<'_> {
    /// Reviews the `result` of a removal or a replacement. It is returned as it is if the deletion would go ahead.
    pub async fn review(&self, plan: &Plan<'_>, result: DryRunResult) -> Result<DryRunResult, ApiError> {
        let action = if result.effect == Effect::Replace { Action::Replace } else { Action::Remove };
        let findings = Findings { is_quiet: true, ..Findings::default() };
        let mut facts =
            RemovalFacts { settings: &self.installation.settings.deletion_guard, is_host: self.is_host, findings };
        match review_with_look_ups(plan, self.member, action, &mut facts, |fact| self.look_up(plan, fact)).await? {
            Ok(Removal::Delete(_)) => Ok(result),
            Ok(Removal::Orphan) => Ok(DryRunResult::of(Effect::Orphan, None)),
            // The manager only waits for statuses to catch up, and then goes ahead.
            Err(problem) if problem.reason == Reason::WaitingForRemoval && awaits_count(&facts) => Ok(result),
            Err(problem) => Ok(refusal(plan, self.member, problem, Effect::Blocked)),
        }
    }

    async fn look_up(&self, plan: &Plan<'_>, fact: Fact) -> Result<LookUp, ApiError> {
        let name = plan.source.name;
        let names = match (&fact, Query::of_fact(&fact, plan.source.target, name, self.installation.federation_id())) {
            (Fact::Count(group), _) => return Ok(LookUp::Size(BatchSize::of(self.index, group, self.member))),
            (Fact::Inside, _) => Vec::from_iter(self.contents.waiting.get(name).cloned()),
            (Fact::KeptCopies, _) => self.kept_copies(name).await?,
            (_, Some(query)) => self.not_removed(name, self.connection.query(query).await?.into_occupants()?),
            (_, None) => Vec::new(),
        };
        Ok(LookUp::Names(names))
    }

    /// The copies that would still be in a namespace once those that the plans remove are gone.
    async fn kept_copies(&self, namespace: &str) -> Result<Vec<String>, ApiError> {
        let mut names =
            self.connection.query(self.installation.kept_copies_query(namespace)).await?.into_occupants()?;
        for type_ in self.installation.types.iter().filter(|it| it.target.is_namespaced()) {
            let copies = copies::list(self.installation, self.connection, type_, Some(namespace), CopyFilter::All)
                .await?
                .unwrap_or_default();
            names.extend(copies.iter().map(|key| format!("{} {}", type_.target.kind, key.name())));
        }
        Ok(self.not_removed(namespace, names).into_iter().take(KEPT_COPIES_NAMED).collect())
    }

    fn not_removed(&self, namespace: &str, mut names: Vec<String>) -> Vec<String> {
        names.retain(|name| !self.contents.removed.contains(&(namespace.into(), name.clone())));
        names
    }
}

fn awaits_count(RemovalFacts { findings, .. }: &RemovalFacts<'_>) -> bool {
    findings.batch.is_some() && findings.inside.as_ref().is_none_or(Vec::is_empty)
}

/// The result for a problem. A hold that the edit itself would cause comes with the approval that can go into the file.
pub fn refusal(plan: &Plan<'_>, member: &str, mut problem: Problem, otherwise: Effect) -> DryRunResult {
    let is_own_slip = plan.member(member).is_some_and(|planned| planned.slip.is_some());
    if is_own_slip && !problem.held_for.is_empty() && Causes::OWN_EDIT.covers(problem.held_for) {
        let id = edit_id(plan.source.uid, plan.inventory.generation, problem.held_for);
        problem.message =
            format!("{}; if that is meant, add the annotation {APPROVE_ANNOTATION}: {id:?}", problem.cause());
    }
    DryRunResult::of_problem(problem, otherwise)
}
