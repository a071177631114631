//! Agents as the members of a rollout. A revision is an image, and an agent is healthy once it calls from that image.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use federation_crds::rollout::MemberState;
use federation_plan::rollout::{DeliveryState, RevisionCache, Selected, is_in_flight};
use futures::{StreamExt, stream};

use super::{
    Controller,
    members::{Outlook, Participants, absence},
};
use crate::shared::fleet::{Link, Registered};

const ANSWER_DEADLINE: Duration = Duration::from_secs(3);
const AGENTS_AT_ONCE: usize = 64;
const WHILE_UPDATING: Duration = Duration::from_secs(1);
const WHILE_SILENT: Duration = Duration::from_secs(30);

/// The agents that need no asking while their revision and their link stay the same, and whether they take part.
pub(super) type Confirmed = BTreeMap<Arc<str>, (i64, Link, bool)>;

/// The one object of such a policy.
pub(super) fn selected(image: &str) -> Selected {
    Selected { uid: "agents".into(), name: image.into(), spec: image.into(), ..Selected::default() }
}

/// One round of questions.
pub(super) struct Round<'a> {
    pub outlook: Outlook<'a>,
    pub policy_uid: &'a str,
    pub library: &'a RevisionCache,
    pub object: &'a Selected,
}

impl Controller {
    /// Tells each agent the image that it has been granted. Also returns when to ask again.
    pub(super) async fn ask_agents(
        &self,
        round: &Round<'_>,
        confirmed: &mut Confirmed,
    ) -> (Participants, Option<Duration>) {
        let Outlook { fleet, grants, status, .. } = round.outlook;
        let known = &std::mem::take(confirmed);
        let by_name = &status.clusters.iter().map(|it| (it.name.as_str(), it)).collect::<BTreeMap<_, _>>();
        let ask = |registered: Arc<Registered>| async move {
            let (name, revision) = (&registered.member.name, grants.revision_of(&registered.member));
            let progress = by_name.get(&**name).copied();
            let is_updating = progress.is_some_and(is_in_flight);
            let is_ahead = progress.is_some_and(|member| member.ahead);
            let sight = match known.get(name).filter(|(at, link, _)| (*at, link) == (revision, &registered.link)) {
                // Asking would set the failed image again, over whatever a person has put there.
                _ if is_ahead && progress.is_some_and(|member| member.state == MemberState::Failed) => {
                    Some(DeliveryState::Unknown)
                }
                Some((.., takes_part)) if !is_updating => takes_part.then_some(DeliveryState::Healthy),
                _ => match self.ask_agent(round, &registered, revision).await {
                    // Silence is what a bad image looks like, so it runs into the deadline.
                    Some(DeliveryState::Unreachable(cause)) if is_updating || is_ahead => {
                        Some(DeliveryState::Progressing(cause))
                    }
                    sight => sight,
                },
            };
            (registered, revision, sight)
        };
        let pull_members: Vec<_> = fleet.values().filter(|registered| registered.is_pull).cloned().collect();
        let answers: Vec<_> = stream::iter(pull_members).map(ask).buffer_unordered(AGENTS_AT_ONCE).collect().await;

        let mut participants = Participants::new();
        let mut pauses = Vec::from_iter(status.clusters.iter().any(is_in_flight).then_some(WHILE_UPDATING));
        for (registered, revision, sight) in answers {
            let name = &registered.member.name;
            match &sight {
                None | Some(DeliveryState::Healthy) => {
                    confirmed.insert(name.clone(), (revision, registered.link.clone(), sight.is_some()));
                }
                Some(_) => pauses.push(WHILE_SILENT),
            }
            if let Some(sight) = sight {
                let excused = matches!(sight, DeliveryState::Unreachable(_) | DeliveryState::Paused(_))
                    && revision != status.revision;
                participants.insert(name.to_string(), round.outlook.participant(&registered, sight, excused));
            }
        }
        (participants, pauses.into_iter().min())
    }

    /// `None` for an agent that does not run from a Deployment.
    async fn ask_agent(&self, round: &Round<'_>, registered: &Registered, revision: i64) -> Option<DeliveryState> {
        if let Some(sight) = absence(registered, registered.member.paused) {
            return Some(sight);
        }
        let image = round.library.spec(round.object, revision);
        if image.is_none() && revision > 0 {
            // Its revision is lost, so it stays as it is.
            return Some(DeliveryState::Healthy);
        }
        let line = self.lines.peer(&registered.uid, &self.host.member_conduct.fence);
        match line.upgrade(round.policy_uid, image.map(|image| &**image), ANSWER_DEADLINE).await {
            Ok(Some(true)) => Some(DeliveryState::Healthy),
            Ok(Some(false)) => Some(DeliveryState::Progressing("no agent of the new image has connected".into())),
            Ok(None) => None,
            Err(error) => Some(DeliveryState::Unreachable(error.to_string())),
        }
    }
}
