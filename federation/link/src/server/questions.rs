//! Asks the agent, and waits for its reply.

use std::time::Duration;

use federation_deliver::{Probe, ProbeError, Topology};
use federation_runtime::ApiError;
use tokio::{sync::oneshot, time::timeout};

use super::{Peer, Subject};
use crate::{
    convert::questions::{read_failure, read_name, read_topology},
    outbox::Lane,
    wire::{self, Answer},
};

/// Added to a deadline, so that the agent's own account of a timeout can arrive.
const ROUND_TRIP: Duration = Duration::from_secs(1);
const LONGEST_INQUIRY: Duration = Duration::from_secs(20);
const UNKNOWN_OBJECTS: &str = "unknown objects of types that the agent cannot list until it is upgraded";
const UNKNOWN_CLAIMS: &str = "unknown claims that the agent cannot look for until it is upgraded";

struct Asked<'a> {
    peer: &'a Peer,
    number: u32,
}

impl Peer {
    /// Has the agent probe its member. The member's identity is the one that the agent was admitted with.
    pub async fn probe(&self, deadline: Duration) -> Result<Probe, ProbeError> {
        match self.ask(wire::Subject::Probe(()), deadline).await? {
            Answer::Healthy(version) => {
                let cluster_id = self.contact().map(|contact| contact.agent.cluster_id);
                Ok(Probe { cluster_id, kubernetes_version: read_name(&version) })
            }
            Answer::Unhealthy(()) => Err(ProbeError::Unhealthy),
            other => Err(read_failure(other).into()),
        }
    }

    pub async fn topology(&self, deadline: Duration) -> Result<Topology, ApiError> {
        match self.ask(wire::Subject::Topology(()), deadline).await? {
            Answer::Topology(topology) => Ok(read_topology(topology)),
            other => Err(read_failure(other)),
        }
    }

    /// Has the agent's Deployment run `image`, or the one from before this policy. Tells whether the agent that
    /// answers is of that image. `None` if it has no Deployment.
    pub async fn upgrade(
        &self,
        policy: &str,
        image: Option<&str>,
        deadline: Duration,
    ) -> Result<Option<bool>, ApiError> {
        let upgrade = wire::Upgrade { policy: policy.into(), image: image.map(Into::into) };
        match self.ask(wire::Subject::Upgrade(upgrade), deadline).await? {
            Answer::Upgraded(is_running) => Ok(Some(is_running)),
            Answer::Absent(()) => Ok(None),
            other => Err(read_failure(other)),
        }
    }

    /// Passes on a command's question, if it is one that changes nothing and shows no secret.
    pub async fn pass_on(&self, wire::Question { deadline_millis, subject, .. }: wire::Question) -> Answer {
        use wire::Subject::{
            Copies, DefinitionOccupants, DependentClaims, NamespaceOccupants, OtherLeftovers, OwnObjects, Rehearse,
            UncheckedCopies,
        };
        let Some(
            subject @ (Rehearse(_)
            | Copies(_)
            | UncheckedCopies(_)
            | NamespaceOccupants(_)
            | OwnObjects(_)
            | OtherLeftovers(_)
            | DefinitionOccupants(_)
            | DependentClaims(_)),
        ) = subject
        else {
            return Answer::Failed("the manager does not pass this question on".into());
        };
        let deadline = Duration::from_millis(deadline_millis.into()).min(LONGEST_INQUIRY);
        let answer = if *self.connected.borrow() { self.ask(subject, deadline).await } else { Err(self.absence()) };
        answer.unwrap_or_else(|error| Answer::Failed(error.to_string()))
    }

    /// Where the agent is too old to say what a removal would take, the answer names that as unknown. A person can then
    /// approve the removal, which an error would not allow.
    pub(super) async fn ask(&self, subject: wire::Subject, deadline: Duration) -> Result<Answer, ApiError> {
        let is_unknown = |answer: &Answer| matches!(answer, Answer::Failed(cause) if cause == wire::UNKNOWN_QUESTION);
        match &subject {
            wire::Subject::OwnObjects(namespace) => {
                let narrower = wire::Subject::NamespaceOccupants(namespace.clone());
                let answer = self.ask_once(subject, deadline).await?;
                if !is_unknown(&answer) {
                    return Ok(answer);
                }
                let mut answer = self.ask_once(narrower, deadline).await?;
                if let Answer::Occupants(occupants) = &mut answer {
                    occupants.names.push(UNKNOWN_OBJECTS.into());
                }
                Ok(answer)
            }
            wire::Subject::DependentClaims(_) => match self.ask_once(subject, deadline).await? {
                answer if is_unknown(&answer) => {
                    Ok(Answer::Occupants(wire::Names { names: vec![UNKNOWN_CLAIMS.into()] }))
                }
                answer => Ok(answer),
            },
            _ => self.ask_once(subject, deadline).await,
        }
    }

    /// Waits as long again for an agent to connect.
    async fn ask_once(&self, subject: wire::Subject, deadline: Duration) -> Result<Answer, ApiError> {
        let _ = timeout(deadline, async { self.connected().wait_for(|connected| *connected).await.is_ok() }).await;
        let (asker, reply) = oneshot::channel();
        let _asked = self.pose(subject, deadline, asker)?;
        match timeout(deadline + ROUND_TRIP, reply).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(_)) => Err(self.absence()),
            Err(_) => Err(ApiError::Transport(format!("its agent gave no answer within {deadline:?}"))),
        }
    }

    fn pose(
        &self,
        subject: wire::Subject,
        deadline: Duration,
        asker: oneshot::Sender<Answer>,
    ) -> Result<Asked<'_>, ApiError> {
        let mut state = self.state.lock();
        let number = state.next_number();
        let deadline_millis = deadline.as_millis().try_into().unwrap_or(u32::MAX);
        let question = wire::Question { number: number.into(), deadline_millis, subject: Some(subject) };
        let Some(session) = &mut state.session else {
            drop(state);
            return Err(self.absence());
        };
        session.questions.insert(number, (question, asker));
        state.tell(Lane::Control, Subject::Question(number));
        Ok(Asked { peer: self, number })
    }

    fn absence(&self) -> ApiError {
        let unheard_of = "no agent is connected; start member-agent, or see its log";
        ApiError::Transport(self.state.lock().absence.clone().unwrap_or_else(|| unheard_of.into()))
    }
}

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        self.peer.state.lock().session.iter_mut().for_each(|session| drop(session.questions.remove(&self.number)));
    }
}
