//! Answers an agent whose certificate has expired. It gets a new one once a person has approved that, and nothing before.

use federation_link::wire::{Hello, Refusal, Trust};
use federation_plan::fleet::enrolment::{Readmission, ReadmissionRequest};
use federation_runtime::{Key, pki::Certificate};

use super::AgentServer;

impl AgentServer {
    pub(super) async fn readmit(&self, key: &Key, hello: &Hello, expired: &Certificate) -> Result<Trust, Refusal> {
        let subject = expired.common_name().unwrap_or_default();
        let registration = self.confirm(key, &subject, &hello.cluster_id).await?;
        let as_expired = |cause: &str| Refusal { has_expired: true, ..Refusal::new(cause) };
        let public_key = &hello.readmission_key;
        if public_key.is_empty() {
            return Err(as_expired("the agent's certificate has expired by the manager's clock"));
        }
        let request = ReadmissionRequest {
            subject: &subject,
            expired: expired.expires,
            cluster_id: &hello.cluster_id,
            public_key,
        };
        match registration.readmit(&request) {
            Ok(Readmission::Approved) => {
                let issued = self.issue(&subject, public_key)?;
                tracing::info!(cluster = key.name(), "an agent whose certificate had expired has been readmitted");
                Ok(issued.trust)
            }
            Ok(Readmission::Waits(id)) => {
                let command = format!("federation readmit {} --request {id}", key.name());
                self.peers.peer(&registration.uid, &self.host.member_options.fence).asks_for_readmission(id);
                Err(as_expired(&format!("the agent's certificate has expired; run `{command}` on the host")))
            }
            Err(denial) => Err(self.record_refusal(&registration.uid, as_expired(&denial.to_string()))),
        }
    }
}
