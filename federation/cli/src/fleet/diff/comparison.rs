//! Asks each member what its orders would do, and folds equal answers together.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use federation_crds::federated::ClusterStatus;
use federation_deliver::{DryRunResult, Effect};
use federation_plan::{
    Reason,
    copy::Desired,
    index::Index,
    inventory::InventoryState,
    planner::{Phase, Plan},
};
use federation_runtime::{ApiError, Key, Resource, config::kubeconfig::Kubeconfig};
use futures::{StreamExt, future::join_all, stream};
use serde_json::Value;
use similar::TextDiff;

use super::{
    desired::{is_alike, wishes},
    extras::Found,
    guard::{Contents, Reviewer, refusal},
    outcome::{Change, Outcome, Unasked},
    proposal::Proposal,
    strays, unplaced,
};
use crate::{
    client::if_allowed,
    fleet::{
        connection::{self, ConnectionOptions, Way, channel_spec},
        copies::{self, Stock},
        installation::Installation,
        snapshot::{Declared, Subject},
    },
    terminal::output::Format,
};

const QUESTIONS_PER_MEMBER: usize = 8;
/// After so many failures in a row, a member is not asked the rest.
const PATIENCE: usize = QUESTIONS_PER_MEMBER;

/// For one subject, by its place among all.
type Question = (usize, Desired);
/// By subject, then by member. An object that is frozen has no member.
type Forecasts = BTreeMap<usize, Vec<(Option<Arc<str>>, DryRunResult)>>;

struct Survey<'a> {
    installation: &'a Installation,
    declared: &'a Declared,
    subjects: &'a [Subject<'a>],
    /// One for each subject.
    plans: &'a [Plan<'a>],
    index: Index,
    /// The UID of the host's system namespace, if the user may read it.
    host_id: Option<String>,
}

/// With `only`, no member is asked about any other copy.
pub async fn compare(
    installation: &Installation,
    proposal: &Proposal,
    kubeconfig: &Kubeconfig,
    reach: &ConnectionOptions,
    only: Option<&Stock>,
) -> Result<Outcome> {
    let declared = &proposal.after;
    let subjects = &declared.subjects(installation);
    let plans = &subjects.iter().map(Subject::plan).collect::<Vec<_>>();
    let find = async |is_wanted: &dyn Fn(&str) -> bool| {
        let names = declared.members.keys().filter(|name| is_wanted(name));
        connection::find(installation, kubeconfig, reach, &Vec::from_iter(names.filter_map(|it| declared.cluster(it))))
            .await
    };
    // Without files, every member is searched for copies that the host has no record of.
    let mut ways = find(&|_| proposal.before.is_none()).await;
    let stock =
        copies::take(installation, &proposal.searched(installation), proposal.namespace.as_deref(), &ways).await;
    let (mut questions, mut forecasts) = concerned(installation, proposal, subjects, plans, &stock);
    if let Some(only) = only {
        for (member, questions) in &mut questions {
            questions.retain(|(at, _)| copies::copies(only, member, subjects[*at].type_).contains(&subjects[*at].key));
        }
    }
    ways.extend(find(&|name| proposal.before.is_some() && questions.contains_key(name)).await);

    let home = installation
        .host
        .get_raw(&Resource::new("", "v1", "namespaces"), &Key::new(None, &installation.namespace))
        .await;
    let host_id = if_allowed(home)?.flatten().map(|home| home.meta.uid);
    let mut index = Index::default();
    match &proposal.counted {
        Some(counted) => counted.subjects(installation).iter().for_each(|it| it.plan().count_into(&mut index)),
        None => plans.iter().for_each(|plan| plan.count_into(&mut index)),
    }
    let survey = Survey { installation, declared, subjects, plans, index, host_id };
    let ask = async |(member, questions): (Arc<str>, Vec<Question>)| {
        let copies = questions.len();
        let (answers, cause) = match ways.get(&*member) {
            Some(Ok(way)) => survey.ask_member(&member, way, questions).await,
            Some(Err(cause)) => (Vec::new(), Some(cause.clone())),
            None => (Vec::new(), Some("its KubeFedCluster cannot be decoded".into())),
        };
        let unasked = cause.map(|cause| Unasked { cluster: member.clone(), copies: copies - answers.len(), cause });
        (member, answers, unasked)
    };
    let is_named = |subject: &Subject<'_>| proposal.named.contains(&(subject.type_.name.clone(), subject.key.clone()));
    let named = subjects.iter().zip(plans).filter(|(subject, _)| is_named(subject));
    let mut outcome = Outcome {
        changes: proposal.refused_preferences.iter().map(refused_preference).collect(),
        unchanged: 0,
        nowhere: named.filter_map(|(subject, plan)| unplaced::judge(subject, plan)).collect(),
        unknown: proposal.unknown.clone(),
        extra_fields: Vec::new(),
        unasked: Vec::new(),
        unlisted: proposal.unlisted.clone(),
        notes: proposal.notes.clone(),
    };
    let mut extras = Found::default();
    for (member, answers, unasked) in join_all(questions.into_iter().map(ask)).await {
        outcome.unasked.extend(unasked);
        let is_unproven = |(at, forecast): &(usize, DryRunResult)| {
            forecast.effect == Effect::Unchanged
                && forecast.extras.is_none()
                && subjects[*at].type_.rules().has_defaults()
        };
        if answers.iter().any(is_unproven) {
            outcome.unknown.push(format!("whether copies in {member} keep stale defaults: upgrade its agent"));
        }
        for (at, mut forecast) in answers {
            let fields = forecast.extras.take().unwrap_or_default();
            match forecast.effect {
                Effect::Unchanged => outcome.unchanged += usize::from(fields.leftover.is_empty()),
                _ => forecasts.entry(at).or_default().push((Some(member.clone()), forecast)),
            }
            extras.add(at, &member, fields);
        }
    }
    outcome.extra_fields = extras.into_list(subjects);
    let (strays, unasked) = strays::released(installation, declared, (&ways, &stock)).await;
    let unsearched = stock.iter().filter_map(|(member, holdings)| {
        Some(Unasked { cluster: (**member).into(), copies: 0, cause: holdings.as_ref().err()?.clone() })
    });
    for member in unasked.into_iter().chain(unsearched) {
        if outcome.unasked.iter().all(|named| named.cluster != member.cluster) {
            outcome.unasked.push(member);
        }
    }
    let policies: BTreeSet<_> = forecasts
        .keys()
        .filter_map(|at| declared.policy_of(subjects[*at].type_, &subjects[*at].raw.meta))
        .map(|it| it.meta.key())
        .collect();
    outcome.notes.extend(
        policies.iter().map(|key| format!("RolloutPolicy {key} releases edits in stages; this is where they end")),
    );
    for (at, forecasts) in forecasts {
        outcome.changes.extend(fold(&subjects[at], forecasts)?);
    }
    outcome.changes.extend(strays);
    Ok(outcome)
}

/// The questions for each member, and what is known without asking.
fn concerned(
    installation: &Installation,
    proposal: &Proposal,
    subjects: &[Subject<'_>],
    plans: &[Plan<'_>],
    stock: &Stock,
) -> (BTreeMap<Arc<str>, Vec<Question>>, Forecasts) {
    let (mut questions, mut forecasts) = (BTreeMap::<_, Vec<_>>::new(), Forecasts::new());
    for (at, (subject, plan)) in subjects.iter().zip(plans).enumerate() {
        let key = subject.raw.meta.key();
        if proposal.unknown_splits.contains(&(subject.type_.name.clone(), key.clone())) {
            continue;
        }
        let before =
            proposal.before.as_ref().filter(|_| !proposal.named.contains(&(subject.type_.name.clone(), key.clone())));
        let before = before.and_then(|before| {
            Some((before, before.subject(installation, subject.type_, before.object(subject.type_, &key)?)))
        });
        let before = before.as_ref().map(|(declared, subject)| (*declared, subject, subject.plan()));
        if let Phase::Unusable(problem) = &plan.phase
            && !before
                .as_ref()
                .is_some_and(|(.., before)| matches!(&before.phase, Phase::Unusable(it) if it == problem))
        {
            let message = format!("no member would be touched: {problem}");
            forecasts.entry(at).or_default().push((None, DryRunResult::of(Effect::Refused, Some(message))));
        }
        let earlier = before.map(|(declared, subject, plan)| wishes(installation, declared, subject, &plan, stock));
        let earlier = earlier.unwrap_or_default();
        for (member, wish) in wishes(installation, &proposal.after, subject, plan, stock) {
            // Although its order is the same, a removal that waits may go ahead or be held for other causes, and a copy
            // that could not be created may get its namespace.
            let has_failed = |entry: &ClusterStatus| {
                *entry.name == *member && entry.status.as_deref() == Some(Reason::CreationFailed.as_str())
            };
            let is_waiting =
                matches!(wish, Ok(Desired::Absent { .. })) || subject.status.clusters.iter().any(has_failed);
            match wish {
                wish if is_alike(earlier.get(&member), &wish) && !is_waiting => {}
                Ok(order) => questions.entry(member).or_default().push((at, order)),
                Err(problem) => {
                    let forecast = refusal(plan, &member, problem, Effect::Refused);
                    forecasts.entry(at).or_default().push((Some(member), forecast));
                }
            }
        }
    }
    (questions, forecasts)
}

impl Survey<'_> {
    /// Also returns why some have no answer.
    async fn ask_member(
        &self,
        member: &str,
        way: &Way,
        questions: Vec<Question>,
    ) -> (Vec<(usize, DryRunResult)>, Option<String>) {
        let is_host = self.host_id.is_some()
            && self.declared.cluster(member).is_some_and(|it| it.cluster_id() == self.host_id.as_deref());
        let (mut answers, mut cause, mut failures) = (Vec::new(), None, 0);
        // Namespaces last, since what stays in one keeps it.
        let rounds: (Vec<_>, Vec<_>) =
            questions.into_iter().partition(|(at, _)| !self.subjects[*at].type_.is_namespace());
        for questions in [rounds.0, rounds.1] {
            let frozen = self.plans.iter().filter(|plan| {
                matches!(plan.phase, Phase::Unusable(_)) && self.declared.ledger(plan, member) != InventoryState::Clear
            });
            let answered = answers.iter().map(|(at, forecast)| (&self.plans[*at], forecast));
            let contents = &Contents::of(answered).with_frozen(frozen);
            let reviewer =
                &Reviewer { installation: self.installation, index: &self.index, member, is_host, way, contents };
            let ask = |(at, order): Question| async move { (at, self.ask(at, reviewer, order).await) };
            let mut outcomes = stream::iter(questions).map(ask).buffer_unordered(QUESTIONS_PER_MEMBER);
            while failures < PATIENCE
                && let Some((at, outcome)) = outcomes.next().await
            {
                failures = if outcome.is_ok() { 0 } else { failures + 1 };
                match outcome {
                    Ok(forecast) => answers.push((at, forecast)),
                    Err(error) => cause = Some(error.to_string()),
                }
            }
        }
        (answers, cause)
    }

    async fn ask(&self, at: usize, reviewer: &Reviewer<'_>, order: Desired) -> Result<DryRunResult, ApiError> {
        let Subject { type_, key, .. } = &self.subjects[at];
        let spec = channel_spec(self.installation, type_, reviewer.is_host);
        let is_removal = matches!(order, Desired::Absent { .. });
        let forecast = reviewer.way.rehearse(spec, type_.copy_key(key), order).await?;
        let planned = self.plans[at].member(reviewer.member).filter(|_| !is_removal);
        match forecast.effect {
            Effect::Unchanged => Ok(forecast),
            _ if let Some(hold) = planned.and_then(|it| self.plans[at].hold_unless_equal(it.member)) => {
                Ok(DryRunResult::of_problem(hold, Effect::Held))
            }
            Effect::Create if forecast.lacks_namespace && self.plans[at].world.namespace.paused => {
                let message =
                    "the member lacks the namespace, and will not get it while the FederatedNamespace is paused";
                Ok(DryRunResult::of(Effect::Refused, Some(message.into())))
            }
            Effect::Remove | Effect::Replace => reviewer.review(&self.plans[at], forecast).await,
            // The host's own Namespace is let go in place of a deletion.
            Effect::Orphan if is_removal => reviewer.review(&self.plans[at], forecast).await,
            _ => Ok(forecast),
        }
    }
}

fn refused_preference((key, cause): (&Key, &String)) -> Change {
    Change {
        kind: "ReplicaSchedulingPreference".into(),
        object: key.to_string(),
        clusters: Vec::new(),
        effect: Effect::Refused,
        causes: Vec::new(),
        message: Some(format!("it gets no new split: {cause}")),
        diff: None,
    }
}

fn fold(subject: &Subject<'_>, forecasts: Vec<(Option<Arc<str>>, DryRunResult)>) -> Result<Vec<Change>> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for (member, DryRunResult { effect, before, after, message, causes, .. }) in forecasts {
        let diff = after.is_some().then(|| unified(before.as_ref(), after.as_ref())).transpose()?;
        alike.entry((effect, causes, message, diff)).or_default().extend(member);
    }
    let change = |((effect, causes, message, diff), mut clusters): (_, Vec<Arc<str>>)| {
        clusters.sort();
        let (kind, object) =
            (subject.type_.target.kind.clone(), subject.type_.copy_key(&subject.raw.meta.key()).to_string());
        Change { kind, object, clusters, effect, causes, message, diff }
    };
    let mut changes: Vec<_> = alike.into_iter().map(change).collect();
    changes.sort_by(|one, other| one.clusters.cmp(&other.clusters));
    Ok(changes)
}

fn unified(before: Option<&Value>, after: Option<&Value>) -> Result<String> {
    let [before, after] =
        [before, after].map(|side| side.map_or(Ok(String::new()), |object| Format::Yaml.render(object)));
    Ok(TextDiff::from_lines(&before?, &after?).unified_diff().header("live", "planned").to_string())
}

/// Compares some copies with what the host declares now.
pub async fn compare_copies(
    installation: &Installation,
    kubeconfig: &Kubeconfig,
    reach: &ConnectionOptions,
    copies: &Stock,
) -> Result<Outcome> {
    let proposal = Proposal::of_host(installation, None).await?;
    compare(installation, &proposal, kubeconfig, reach, Some(copies)).await
}
