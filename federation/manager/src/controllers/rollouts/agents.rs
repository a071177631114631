//! Agents as the members of a rollout. A revision is an image, and an agent is healthy once it calls from that image.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use federation_crds::rollout::MemberState;
use federation_plan::rollout::{DeliveryState, Participant, RevisionCache, Selected, is_in_flight};
use futures::{StreamExt, stream};

use super::{
    Controller,
    members::{MemberContext, Participants, paused, unavailability},
    state::{ConfirmedAgent, ConfirmedAgents},
};
use crate::shared::fleet::RegisteredMember;

const ANSWER_DEADLINE: Duration = Duration::from_secs(3);
const AGENTS_AT_ONCE: usize = 64;
const WHILE_UPDATING: Duration = Duration::from_secs(1);
const WHILE_SILENT: Duration = Duration::from_secs(30);

/// The one object of a policy that upgrades agents.
pub(super) fn selected(image: &str) -> Selected {
    Selected { uid: "agents".into(), name: image.into(), spec: image.into(), ..Selected::default() }
}

/// One round of asking the agents.
pub(super) struct AgentPoll<'a> {
    pub context: MemberContext<'a>,
    pub policy_uid: &'a str,
    pub revisions: &'a RevisionCache,
    pub object: &'a Selected,
}

pub(super) struct PollResult {
    pub participants: Participants,
    pub next_poll: Option<Duration>,
}

impl Controller {
    /// Tells each agent the image that is assigned to it, and learns how far it has got.
    pub(super) async fn ask_agents(&self, poll: &AgentPoll<'_>, confirmed: &mut ConfirmedAgents) -> PollResult {
        let MemberContext { fleet, assignments, status, .. } = poll.context;
        let known = &std::mem::take(confirmed);
        let by_name = &status.clusters.iter().map(|it| (it.name.as_str(), it)).collect::<BTreeMap<_, _>>();
        let ask = |registered: Arc<RegisteredMember>| async move {
            let (name, revision) = (&registered.cluster.name, assignments.revision_of(&registered.cluster));
            let progress = by_name.get(&**name).copied();
            let is_updating = progress.is_some_and(is_in_flight);
            let is_ahead = progress.is_some_and(|member| member.ahead);
            let state = match known
                .get(name)
                .filter(|it| it.revision == revision && it.connectivity == registered.connectivity)
            {
                // Asking would set the failed image again, over whatever a person has put there.
                _ if is_ahead && progress.is_some_and(|member| member.state == MemberState::Failed) => {
                    Some(DeliveryState::Unknown)
                }
                Some(agent) if !is_updating => agent.takes_part.then_some(DeliveryState::Healthy),
                _ => match self.ask_agent(poll, &registered, revision).await {
                    // A bad image shows as an agent that does not answer, so that counts as progress and runs into the
                    // deadline.
                    Some(DeliveryState::Unreachable(cause)) if is_updating || is_ahead => {
                        Some(DeliveryState::Progressing(cause))
                    }
                    state => state,
                },
            };
            (registered, revision, state)
        };
        let pull_members: Vec<_> = fleet.values().filter(|registered| registered.is_pull).cloned().collect();
        let answers: Vec<_> = stream::iter(pull_members).map(ask).buffer_unordered(AGENTS_AT_ONCE).collect().await;

        let mut participants = Participants::new();
        let mut pauses = Vec::from_iter(status.clusters.iter().any(is_in_flight).then_some(WHILE_UPDATING));
        for (registered, revision, state) in answers {
            let name = &registered.cluster.name;
            match &state {
                None | Some(DeliveryState::Healthy) => {
                    confirmed.insert(
                        name.clone(),
                        ConfirmedAgent {
                            revision,
                            connectivity: registered.connectivity.clone(),
                            takes_part: state.is_some(),
                        },
                    );
                }
                Some(_) => pauses.push(WHILE_SILENT),
            }
            if let Some(state) = state {
                let excused = matches!(state, DeliveryState::Unreachable(_) | DeliveryState::Paused(_))
                    && revision != status.revision;
                participants
                    .insert(name.to_string(), Participant { excused, ..poll.context.participant(&registered, state) });
            }
        }
        PollResult { participants, next_poll: pauses.into_iter().min() }
    }

    /// Asks one agent. `None` for an agent that does not run from a Deployment.
    async fn ask_agent(
        &self,
        poll: &AgentPoll<'_>,
        registered: &RegisteredMember,
        revision: i64,
    ) -> Option<DeliveryState> {
        if let Some(state) = registered.cluster.paused.then(paused).or_else(|| unavailability(registered)) {
            return Some(state);
        }
        let image = poll.revisions.spec(poll.object, revision);
        if image.is_none() && revision > 0 {
            // The agent's revision is lost, so it stays as it is.
            return Some(DeliveryState::Healthy);
        }
        let peer = self.peers.peer(&registered.uid, &self.host.member_options.fence);
        match peer.upgrade(poll.policy_uid, image.map(|image| &**image), ANSWER_DEADLINE).await {
            Ok(Some(true)) => Some(DeliveryState::Healthy),
            Ok(Some(false)) => Some(DeliveryState::Progressing("no agent of the new image has connected".into())),
            Ok(None) => None,
            Err(error) => Some(DeliveryState::Unreachable(error.to_string())),
        }
    }
}
