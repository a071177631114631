//! Answers the manager's questions about the member.

use std::time::Duration;

use federation_deliver::ProbeError;
use federation_runtime::ApiError;
use prost::Message;
use tokio::time::timeout;

use super::Client;
use crate::{
    convert::questions::{read_query, write_answer, write_topology},
    wire::{self, Answer, LARGEST_MESSAGE, Subject, ToManager, Up},
};

impl Client {
    pub(super) async fn reply(&self, wire::Question { number, deadline_millis, subject }: wire::Question) -> Up {
        let deadline = Duration::from_millis(deadline_millis.into());
        let answer = timeout(deadline, self.answer(subject, deadline)).await;
        let answer = answer.unwrap_or_else(|_| Err(ApiError::Deadline(deadline).to_string()));
        let reply = |answer| Up::from(ToManager::Reply(wire::Reply { number, answer: Some(answer) }));
        Some(reply(answer.unwrap_or_else(Answer::Failed)))
            .filter(|reply| reply.encoded_len() <= LARGEST_MESSAGE)
            .unwrap_or_else(|| reply(Answer::Failed("the answer is too large for the link".into())))
    }

    async fn answer(&self, subject: Option<Subject>, deadline: Duration) -> Result<Answer, String> {
        match subject {
            Some(Subject::Probe(())) => match self.connection.probe(&self.system_namespace, deadline).await {
                Ok(probe) => Ok(Answer::Healthy(probe.kubernetes_version)),
                Err(ProbeError::Unhealthy) => Ok(Answer::Unhealthy(())),
                Err(ProbeError::Credentials(error)) => {
                    Err(format!("the member refuses its agent ({error}); restore the agent's rights, or join it again"))
                }
                Err(ProbeError::Unreachable(error)) => Err(format!("its agent cannot reach the API server: {error}")),
            },
            Some(Subject::Topology(())) => {
                let topology = self.connection.topology().await.map_err(|error| error.to_string())?;
                Ok(Answer::Topology(write_topology(topology)))
            }
            Some(Subject::Upgrade(upgrade)) => {
                self.upgrade(&upgrade).await.map_err(|error| format!("cannot change the agent's Deployment: {error}"))
            }
            subject => {
                let query = subject.and_then(read_query).ok_or(wire::UNKNOWN_QUESTION)?;
                self.member.query(query, deadline).await.map(write_answer).map_err(|error| error.to_string())
            }
        }
    }
}
