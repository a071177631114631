//! Puts each removal to the gate and the guard, and turns their answer into a permit or a refusal.

use std::{fmt::Display, sync::Arc, time::Duration};

use federation_crds::core::KubeFedCluster;
use federation_deliver::{Answer as Reply, Member, Query};
use federation_plan::{
    Problem, Reason, Source,
    gate::{Purpose, Removal, decide},
    guard::{Action, Answer, Case, Findings},
};
use federation_runtime::{Key, Priority, Resource, Version};
use futures::{StreamExt, stream};

use super::{
    Controller, State,
    evidence::{Facts, Reading},
    object::Refusal,
};
use crate::{
    clusters::{Link, read_member},
    seats::Seat,
};

const MEMBERS_AT_ONCE: usize = 8;
const OCCUPANTS_DEADLINE: Duration = Duration::from_secs(15);

pub(super) struct Question {
    /// That of the decision which asks.
    pub source: Arc<Source>,
    /// The latest that the object is known to have had.
    pub version: Version,
    pub members: Vec<(Arc<str>, Purpose)>,
}

type Verdict = Result<Removal, Refusal>;

fn unconfirmed(who: &str, cause: impl Display) -> Problem {
    Problem::passing(Reason::DeletionFailed, format!("the copy is kept until {who}: {cause}"))
}

fn unconfirmed_by_host(cause: impl Display) -> Problem {
    unconfirmed("the host confirms its removal", cause)
}

async fn names_from(member: &dyn Member, query: Query) -> Result<Vec<String>, Problem> {
    const WHO: &str = "the member says what is in it";
    match member.query(query, OCCUPANTS_DEADLINE).await {
        Ok(Reply::Occupants(names)) => Ok(names),
        Ok(_) => Err(unconfirmed(WHO, "its answer does not fit the question")),
        Err(error) => Err(unconfirmed(WHO, error)),
    }
}

impl Controller {
    /// Returns whether the matter is settled. If not, it must be asked again.
    pub(super) async fn ask_gate(&self, key: &Key, question: &Question) -> bool {
        let facts = match self.read_host(key, question).await {
            Ok(Reading::Facts(facts)) => Ok(facts),
            Ok(Reading::Unusable(problem)) => Err(problem),
            Ok(Reading::Outdated) => return false,
            Ok(Reading::Abandon) => return self.abandon(key, question),
            Err(error) => Err(unconfirmed_by_host(error)),
        };
        let facts = &facts;
        // Each verdict takes effect as it comes, so that no member waits for another's answer.
        let judge = |(member, purpose): (Arc<str>, Purpose)| async move {
            let verdict = match facts {
                Ok(facts) => self.judge(key, facts, &member, purpose).await,
                Err(problem) => Err(problem.clone().into()),
            };
            self.pass_on(key, question, &member, verdict)
        };
        let outcomes: Vec<bool> =
            stream::iter(question.members.clone()).map(judge).buffer_unordered(MEMBERS_AT_ONCE).collect().await;
        let settled = !outcomes.contains(&false);
        if settled {
            let priority =
                self.state.lock().objects.get(key).and_then(|tracked| Some(tracked.decision.as_ref()?.priority));
            self.settle.push(key.clone(), priority.unwrap_or(Priority::CatchUp));
        }
        settled
    }

    fn abandon(&self, key: &Key, question: &Question) -> bool {
        let mut state = self.state.lock();
        if let Some(tracked) = state.objects.get_mut(key).filter(|it| *it.object.declared.uid == *question.source.uid())
        {
            tracked.abandoned = true;
            self.settle.push(key.clone(), Priority::Fresh);
        }
        true
    }

    /// A verdict counts only for the decision that asked for it. Returns whether it is final.
    fn pass_on(&self, key: &Key, question: &Question, member: &str, verdict: Verdict) -> bool {
        let mut state = self.state.lock();
        let State { objects, seats, .. } = &mut *state;
        let decision = objects.get_mut(key).filter(|tracked| tracked.decided).and_then(|it| it.decision.as_mut());
        let decision = decision.filter(|decision| Arc::ptr_eq(&decision.source, &question.source));
        let pair = decision.and_then(|decision| decision.pair_mut(member));
        let (Some(pair), Some(channel), Some(copy)) =
            (pair, seats.get(member).and_then(Seat::channel), self.copy_key(key))
        else {
            return true;
        };
        match verdict {
            Ok(removal) => {
                pair.refusal = None;
                channel.permit(&copy, removal);
                true
            }
            Err(refusal) => {
                let is_settled = refusal.is_settled;
                pair.refusal = (refusal.problem.reason != Reason::Pending).then(|| refusal.into());
                is_settled
            }
        }
    }

    async fn judge(&self, key: &Key, facts: &Facts, name: &str, purpose: Purpose) -> Verdict {
        let registration = Key::new(Some(&self.host.system_namespace), name);
        let found =
            self.host.find(&Resource::of::<KubeFedCluster>(), &registration).await.map_err(unconfirmed_by_host)?;
        let link = self.state.lock().seats.get(name).map(|seat| seat.registered.link.clone());
        let (Some((meta, json)), Some(Link::Up { member: remote, is_host })) =
            (found.filter(|(meta, _)| !meta.is_deleting()), link)
        else {
            return Err(Problem::passing(Reason::Pending, "the member has left, and keeps its copies").into());
        };
        let stamp = (meta.resource_version, facts.namespace_version);
        let member = read_member(meta, &json);
        let removal = decide(&facts.evidence(), &member, purpose)?;
        // The host's own Namespaces are never deleted.
        if removal == Removal::Release || (is_host && self.target.is_namespace()) {
            return Ok(removal);
        }

        let action = if purpose == Purpose::Replace { Action::Replace } else { Action::Remove };
        let object = (&*facts.declared.uid, facts.declared.generation);
        let precedent = self.guard.approvals.borrow().precedent(object, &facts.status, name, action);
        if precedent.answer == Some(Answer::Keep) && action == Action::Remove {
            return Ok(Removal::Release);
        }
        let case = Case {
            settings: &self.host.config.deletion_guard,
            target: &self.target,
            member: &member,
            action,
            protected: facts.declared.protected,
            namespace: key.namespace(),
            around: &facts.standing.around,
            choice: facts.choice.as_ref(),
            precedent,
        };
        let mut findings = Findings::default();
        if let Some(batch) = case.batch() {
            findings.batch = self.guard.size(batch, stamp, facts.asked).await.map_err(unconfirmed_by_host)?;
        }
        if let Some(query) =
            Query::occupants(&self.target, key.name(), &self.host.federation_id).filter(|_| case.needs_occupants())
        {
            findings.occupants = names_from(&*remote, query).await?;
        }
        if case.needs_contents(&findings) {
            let tally = self.guard.tally(Some(key.name()), facts.asked).await.map_err(unconfirmed_by_host)?;
            findings.inside = tally.inside(&member, key.name());
            if findings.inside.is_none() {
                findings.leftovers = names_from(&*remote, Query::Leftovers { namespace: key.name().into() }).await?;
            }
        }
        case.review(&findings).map(|()| removal).map_err(|problem| Refusal {
            is_settled: !problem.held_for.is_empty() && !case.may_clear_unnoticed(),
            problem,
        })
    }
}
