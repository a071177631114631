//! Asks the agent, and waits for its reply.

use std::time::Duration;

use federation_deliver::{Probe, ProbeError, Topology};
use federation_runtime::{ApiError, client::LARGE_BYTES};
use prost::Message;
use tokio::{sync::oneshot, time::timeout};

use super::{
    peer::Peer,
    state::{OpenQuestion, Outgoing},
};
use crate::{
    convert::questions::{read_failure, read_name, read_names, read_topology},
    outbox::SendPriority,
    wire::{self, Answer},
};

/// This is added to a deadline, so that the agent's own report of a timeout can arrive.
const ROUND_TRIP: Duration = Duration::from_secs(1);
const LONGEST_INQUIRY: Duration = Duration::from_secs(20);
const UNKNOWN_OBJECTS: &str = "unknown objects of types that the agent cannot list until it is upgraded";
const UNKNOWN_CLAIMS: &str = "unknown claims that the agent cannot look for until it is upgraded";

struct PendingQuestion<'a> {
    peer: &'a Peer,
    number: u32,
}

impl Peer {
    /// Has the agent probe its member. The member's identity is the one that the agent was admitted with.
    pub async fn probe(&self, deadline: Duration) -> Result<Probe, ProbeError> {
        match self.ask(wire::Query::Probe(()), deadline).await? {
            Answer::Healthy(version) => {
                let cluster_id = self.contact().map(|contact| contact.agent.cluster_id);
                Ok(Probe { cluster_id, kubernetes_version: read_name(&version) })
            }
            Answer::Unhealthy(checks) => Err(ProbeError::Unhealthy(read_names(checks.names).collect())),
            other => Err(read_failure(other).into()),
        }
    }

    pub async fn topology(&self, deadline: Duration) -> Result<Topology, ApiError> {
        match self.ask(wire::Query::Topology(()), deadline).await? {
            Answer::Topology(topology) => Ok(read_topology(topology)),
            other => Err(read_failure(other)),
        }
    }

    /// Has the agent's Deployment run `image`, or the image from before this policy. Returns whether the agent that
    /// answers runs that image, or `None` if it has no Deployment.
    pub async fn upgrade(
        &self,
        policy: &str,
        image: Option<&str>,
        deadline: Duration,
    ) -> Result<Option<bool>, ApiError> {
        let upgrade = wire::Upgrade { policy: policy.into(), image: image.map(Into::into) };
        match self.ask(wire::Query::Upgrade(upgrade), deadline).await? {
            Answer::Upgraded(is_running) => Ok(Some(is_running)),
            Answer::Absent(()) => Ok(None),
            other => Err(read_failure(other)),
        }
    }

    /// Passes on a command's question, if it is one that changes nothing and shows no secret.
    pub async fn pass_on(&self, wire::Question { deadline_millis, query, .. }: wire::Question) -> Answer {
        use wire::Query::{
            Copies, DefinitionOccupants, DependentClaims, DryRun, NamespaceOccupants, OtherKeptCopies, OwnObjects,
            UncheckedCopies,
        };
        let Some(
            query @ (DryRun(_)
            | Copies(_)
            | UncheckedCopies(_)
            | NamespaceOccupants(_)
            | OwnObjects(_)
            | OtherKeptCopies(_)
            | DefinitionOccupants(_)
            | DependentClaims(_)),
        ) = query
        else {
            return Answer::Failed("the manager does not pass this question on".into());
        };
        let deadline = Duration::from_millis(deadline_millis.into()).min(LONGEST_INQUIRY);
        let answer = if *self.connected.borrow() { self.ask(query, deadline).await } else { Err(self.not_connected()) };
        answer.unwrap_or_else(|error| Answer::Failed(error.to_string()))
    }

    /// Asks the agent. Where the agent is too old to say what a removal would take, the answer names that as unknown. A
    /// person can then approve the removal, which an error would not allow.
    pub(super) async fn ask(&self, query: wire::Query, deadline: Duration) -> Result<Answer, ApiError> {
        let is_unknown = |answer: &Answer| matches!(answer, Answer::Failed(cause) if cause == wire::UNKNOWN_QUESTION);
        match &query {
            wire::Query::OwnObjects(namespace) => {
                let narrower = wire::Query::NamespaceOccupants(namespace.clone());
                let answer = self.ask_once(query, deadline).await?;
                if !is_unknown(&answer) {
                    return Ok(answer);
                }
                let mut answer = self.ask_once(narrower, deadline).await?;
                if let Answer::Occupants(occupants) = &mut answer {
                    occupants.names.push(UNKNOWN_OBJECTS.into());
                }
                Ok(answer)
            }
            wire::Query::DependentClaims(_) => match self.ask_once(query, deadline).await? {
                answer if is_unknown(&answer) => {
                    Ok(Answer::Occupants(wire::Names { names: vec![UNKNOWN_CLAIMS.into()] }))
                }
                answer => Ok(answer),
            },
            _ => self.ask_once(query, deadline).await,
        }
    }

    /// Sends one question. It first waits up to `deadline` for an agent to connect.
    async fn ask_once(&self, query: wire::Query, deadline: Duration) -> Result<Answer, ApiError> {
        let _ = timeout(deadline, async { self.connected().wait_for(|connected| *connected).await.is_ok() }).await;
        let (asker, reply) = oneshot::channel();
        let _pending = self.send_question(query, deadline, asker)?;
        match timeout(deadline + ROUND_TRIP, reply).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(_)) => Err(self.not_connected()),
            Err(_) => Err(ApiError::Transport(format!("its agent gave no answer within {deadline:?}"))),
        }
    }

    fn send_question(
        &self,
        query: wire::Query,
        deadline: Duration,
        asker: oneshot::Sender<Answer>,
    ) -> Result<PendingQuestion<'_>, ApiError> {
        let mut state = self.state.lock();
        let number = state.next_number();
        let deadline_millis = deadline.as_millis().try_into().unwrap_or(u32::MAX);
        let question = wire::Question { number: number.into(), deadline_millis, query: Some(query) };
        let Some(session) = &mut state.session else {
            drop(state);
            return Err(self.not_connected());
        };
        let goes_in_parts = session.pacing.is_some() && question.encoded_len() >= LARGE_BYTES;
        session.questions.insert(number, OpenQuestion { question, asker });
        match goes_in_parts {
            true => state.enqueue(SendPriority::Large, Outgoing::LargeQuestion { number }),
            false => state.enqueue(SendPriority::Control, Outgoing::Question { number }),
        }
        Ok(PendingQuestion { peer: self, number })
    }

    fn not_connected(&self) -> ApiError {
        let never_connected = "no agent is connected; start member-agent, or see its log";
        ApiError::Transport(self.state.lock().disconnect_cause.clone().unwrap_or_else(|| never_connected.into()))
    }
}

impl Drop for PendingQuestion<'_> {
    fn drop(&mut self) {
        if let Some(session) = &mut self.peer.state.lock().session {
            session.questions.remove(&self.number);
        }
    }
}
