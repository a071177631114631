//! A simulated member's agent: the real protocol and delivery, without a Lease or stored state.

use std::{sync::Arc, time::Duration};

use federation_deliver::Connection;
use federation_link::{
    Pipe,
    agent::Client,
    transport::Destination,
    wire::{Down, Enrolment, Hello, ToAgent, ToManager, Up},
};
use federation_runtime::{
    Api, Backoff,
    client::Dialer,
    pki::{Certificate, Identity, NewKey, mutual},
};
use federation_testkit::Access;
use futures::StreamExt;

use super::{
    protocol::{cluster_id, member_name},
    server::World,
};

/// That of `member-agent`.
const RETRY: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };

pub struct Agent {
    pub number: usize,
    pub manager: Destination,
    pub authorities: Vec<Certificate>,
    pub system_namespace: String,
}

impl Agent {
    pub async fn run(self, member: Access, world: Arc<World>) {
        let connection = Connection::over(Api::new(Dialer::new(member.config(), Default::default()).unwrap()));
        let client = Client::new(connection, &member_name(self.number), &self.system_namespace, Vec::new());
        let stay_linked = async {
            let identity = self.enrol().await;
            loop {
                let (answer, Pipe { incoming, outgoing }) = self.call(Some(&identity), None).await;
                assert!(matches!(answer, ToAgent::Welcome(_)));
                world.counts.lock().welcomes += 1;
                client.serve(incoming, &outgoing).await;
                tokio::time::sleep(RETRY.after(1)).await;
            }
        };
        tokio::join!(client.run(), stay_linked);
    }

    async fn enrol(&self) -> Identity {
        let key = NewKey::generate().unwrap();
        let enrolment = Enrolment { token: member_name(self.number), public_key: key.public_key() };
        let (ToAgent::Trust(trust), _) = self.call(None, Some(enrolment)).await else { panic!("it was not enrolled") };
        Identity::from_pem(trust.certificate.unwrap().as_bytes(), key.to_pem().as_bytes()).unwrap()
    }

    /// Calls until the manager gives an answer that is no refusal.
    async fn call(&self, identity: Option<&Identity>, enrolment: Option<Enrolment>) -> (ToAgent, Pipe<Down, Up>) {
        let hello = Hello::new(&member_name(self.number), &cluster_id(self.number), enrolment);
        let mut failures = 1;
        loop {
            if let Ok(mut pipe) = self.manager.open(mutual::client(identity, &self.authorities).unwrap()).await
                && pipe.outgoing.send(ToManager::Hello(hello.clone()).into()).await.is_ok()
                && let Some(Ok(Down { message: Some(answer) })) = pipe.incoming.next().await
                && !matches!(answer, ToAgent::Refusal(_))
            {
                return (answer, pipe);
            }
            failures += 1;
            tokio::time::sleep(RETRY.after(failures)).await;
        }
    }
}
