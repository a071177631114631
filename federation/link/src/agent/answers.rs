//! Answers the manager's questions about the member.

use std::time::Duration;

use federation_deliver::ProbeError;
use federation_runtime::ApiError;
use prost::Message;
use tokio::time::timeout;

use super::client::Client;
use crate::{
    convert::questions::{read_query, write_answer, write_topology},
    wire::{self, Answer, LARGEST_MESSAGE, Query, ToManager, Up},
};

/// Why a question has no answer. The text goes to the manager.
#[derive(Debug, thiserror::Error)]
enum AnswerError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("the member refuses its agent ({0}); restore the agent's rights, or join it again")]
    Refused(ApiError),
    #[error("its agent cannot reach the API server: {0}")]
    Unreachable(ApiError),
    #[error("cannot change the agent's Deployment: {0}")]
    Upgrade(ApiError),
    #[error("{}", wire::UNKNOWN_QUESTION)]
    UnknownQuestion,
}

impl Client {
    pub(super) async fn reply(&self, wire::Question { number, deadline_millis, query }: wire::Question) -> Up {
        let deadline = Duration::from_millis(deadline_millis.into());
        let answer = timeout(deadline, self.answer(query, deadline)).await;
        let answer = answer.unwrap_or(Err(ApiError::Deadline(deadline).into()));
        let reply = |answer| Up::from(ToManager::Reply(wire::Reply { number, answer: Some(answer) }));
        Some(reply(answer.unwrap_or_else(|error| Answer::Failed(error.to_string()))))
            .filter(|reply| reply.encoded_len() <= LARGEST_MESSAGE)
            .unwrap_or_else(|| reply(Answer::Failed("the answer is too large for the link".into())))
    }

    async fn answer(&self, query: Option<Query>, deadline: Duration) -> Result<Answer, AnswerError> {
        match query {
            Some(Query::Probe(())) => match self.connection.probe(&self.system_namespace, deadline).await {
                Ok(probe) => Ok(Answer::Healthy(probe.kubernetes_version)),
                Err(ProbeError::Unhealthy(names)) => Ok(Answer::Unhealthy(wire::Names { names })),
                Err(ProbeError::Credentials(error)) => Err(AnswerError::Refused(error)),
                Err(ProbeError::Unreachable(error)) => Err(AnswerError::Unreachable(error)),
            },
            Some(Query::Topology(())) => {
                let topology = self.connection.topology().await?;
                Ok(Answer::Topology(write_topology(topology)))
            }
            Some(Query::Upgrade(upgrade)) => self.upgrade(&upgrade).await.map_err(AnswerError::Upgrade),
            query => {
                let query = query.and_then(read_query).ok_or(AnswerError::UnknownQuestion)?;
                Ok(write_answer(self.member.query(query, deadline).await?))
            }
        }
    }
}
