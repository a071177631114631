//! Passes the questions of `federation diff` and `doctor` on to agents.
//!
//! Such a caller has signed its own certificate, so it may read the signer: the same right that opens push members.

use std::time::Duration;

use federation_link::{
    Pipe,
    wire::{Answer, Down, Inquiry, Reply, ToAgent, ToManager, Up, VERSIONS, Welcome},
};
use federation_runtime::{
    Key,
    pki::{Certificate, now},
};
use futures::{StreamExt, future::ready};
use tokio::time::timeout;

use super::AgentServer;
use crate::framework::version::BUILD;

const QUESTIONS_AT_ONCE: usize = 64;
const LONGEST_SESSION: Duration = Duration::from_secs(3600);

impl AgentServer {
    pub(super) async fn serve_query_client(
        &self,
        certificate: &Certificate,
        Pipe { incoming, outgoing }: Pipe<Up, Down>,
    ) {
        tracing::info!("a command has connected, to ask pull members");
        let inquiries = incoming.take_while(|message| ready(message.is_ok())).filter_map(|message| {
            ready(if let Ok(Up { message: Some(ToManager::Inquiry(inquiry)) }) = message {
                Some(inquiry)
            } else {
                None
            })
        });
        let welcome = ToAgent::Welcome(Welcome { version: *VERSIONS.end(), release: BUILD.version.into() });
        let replies = inquiries.map(|inquiry| self.forward(inquiry)).buffer_unordered(QUESTIONS_AT_ONCE);
        let serve = futures::stream::iter([welcome])
            .chain(replies)
            .all(|message| async { outgoing.send(message.into()).await.is_ok() });
        let left = Duration::from_secs((certificate.expires - now()).try_into().unwrap_or(0));
        let _ = timeout(left.min(LONGEST_SESSION), serve).await;
    }

    async fn forward(&self, Inquiry { member, question }: Inquiry) -> ToAgent {
        let (key, question) = (Key::new(Some(&self.host.system_namespace), &member), question.unwrap_or_default());
        let uid = self.members.borrow().synced().and_then(|all| Some(all.get(&key)?.as_ref().as_ref()?.uid.clone()));
        let number = question.number;
        let answer = match uid {
            Some(uid) => self.peers.peer(&uid, &self.host.member_options.fence).pass_on(question).await,
            None => Answer::Failed("the manager knows no such member".into()),
        };
        ToAgent::Reply(Reply { number, answer: Some(answer) })
    }
}
