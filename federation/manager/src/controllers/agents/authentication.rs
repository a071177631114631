//! Authenticates a caller. It gets a certificate for its join token or for its approved request to be readmitted, a
//! session for its valid certificate, or a refusal.

use federation_crds::{
    core::{KubeFedCluster, KubeFedClusterSpec, KubeFedClusterStatus},
    marks::{CLUSTER_ID_ANNOTATION, ENROLMENT_ANNOTATION},
};
use federation_link::{
    Pipe,
    query::QUERY_CLIENT_NAME,
    transport,
    wire::{Down, Enrolment, Hello, Refusal, ToAgent, ToManager, Trust, Up, VERSIONS},
};
use federation_plan::fleet::enrolment::{AgentRegistration, Applicant, Denial, LastContact};
use federation_runtime::{
    ApiError, Key, Meta, Resource, Version,
    controller::reflector::Object,
    pki::{
        Certificate,
        mutual::{self, Client},
        now,
    },
};
use futures::StreamExt;
use serde_json::json;
use tokio::net::TcpStream;
use tracing::Instrument;

use super::{AgentServer, handshakes::HandshakeSlot, keys::Keys};
use crate::framework::spans;

fn denied(denial: Denial) -> Refusal {
    Refusal { revoked: denial.revokes(), ..Refusal::new(denial) }
}

fn host_failed(error: ApiError) -> Refusal {
    Refusal::new(format_args!("the manager cannot use the member's KubeFedCluster at the moment: {error}"))
}

/// What a KubeFedCluster says of its agent, or `None` if it is being deleted.
pub(super) fn decode_registration(meta: Meta, json: &[u8]) -> Option<AgentRegistration> {
    let Object { meta, spec, status } = Object::<KubeFedClusterSpec, KubeFedClusterStatus>::decode(meta, json);
    let (is_pull, status) = (spec.is_ok_and(|spec| spec.is_pull()), status.unwrap_or_default());
    let last_contact = status.agent.and_then(|agent| {
        let (at, expiry) = agent.last_contact_time.zip(agent.certificate_expiry_time)?;
        Some(LastContact { at: at.0.as_second(), certificate_expiry: expiry.0.as_second() })
    });
    let registration = AgentRegistration::new(&meta.uid, is_pull, &meta.annotations, status.cluster_id.as_deref());
    (!meta.is_deleting()).then_some(AgentRegistration { last_contact, ..registration })
}

impl AgentServer {
    pub(super) async fn admit(&self, socket: TcpStream, slot: HandshakeSlot) {
        let address = socket.peer_addr().ok();
        let Some(Some(Caller { hello, client, pipe })) = slot.wait(self.greet(socket)).await else { return };
        if let Client::Valid(certificate) = &client
            && certificate.common_name().as_deref() == Some(QUERY_CLIENT_NAME)
        {
            drop(slot);
            return self.serve_query_client(certificate, pipe).await;
        }
        let last = match slot.wait(self.authenticate(&hello, &client)).await {
            Some(Ok(Authentication::Certified(trust))) => ToAgent::Trust(trust),
            Some(Ok(Authentication::Admitted(admitted))) => {
                drop(slot);
                let span = spans::member(admitted.key.name());
                return self.serve_agent(admitted, pipe).instrument(span).await;
            }
            Some(Err(refusal)) => {
                self.refusals.increment();
                tracing::debug!(peer = ?address, "refused a caller: {}", refusal.message);
                ToAgent::Refusal(refusal)
            }
            None => return,
        };
        slot.wait(pipe.close_with(last.into())).await;
    }

    async fn greet(&self, socket: TcpStream) -> Option<Caller> {
        let keys = self.keys.clone().wait_for(Option::is_some).await.ok()?.clone()?;
        let accepted = keys.acceptor.accept(socket).await;
        let socket = accepted.inspect_err(|error| tracing::debug!(%error, "a caller's TLS handshake failed")).ok()?;
        let client = mutual::client_of(socket.get_ref().1, &keys.authorities);
        let mut pipe = transport::accept(socket, &client).await?;
        match pipe.incoming.next().await?.ok()?.message? {
            ToManager::Hello(hello) => Some(Caller { hello, client, pipe }),
            _ => None,
        }
    }

    async fn authenticate(&self, hello: &Hello, client: &Client) -> Result<Authentication, Refusal> {
        // The member's name and the cluster id go into a path and an annotation.
        let is_plain = |text: &str| {
            (1..=253).contains(&text.len())
                && text.starts_with(|letter: char| letter.is_ascii_alphanumeric())
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
        };
        if !is_plain(&hello.member) || !is_plain(&hello.cluster_id) {
            return Err(Refusal::new("the hello names no member or no cluster"));
        }
        let key = Key::new(Some(&self.host.system_namespace), &hello.member);
        match (&hello.enrolment, client) {
            (Some(enrolment), _) => self.enrol(&key, hello, enrolment).await.map(Authentication::Certified),
            (None, Client::Expired(certificate)) => {
                self.readmit(&key, hello, certificate).await.map(Authentication::Certified)
            }
            (None, Client::Valid(certificate)) => {
                let subject = certificate.common_name().unwrap_or_default();
                let uid = self.confirm(&key, &subject, &hello.cluster_id).await?.uid;
                let version = hello.agree(&VERSIONS).map_err(|cause| self.record_refusal(&uid, Refusal::new(cause)))?;
                let (hello, certificate) = (hello.clone(), certificate.clone());
                Ok(Authentication::Admitted(Box::new(AdmittedAgent { key, uid, subject, version, hello, certificate })))
            }
            (None, Client::Anonymous) => Err(Refusal::new("the caller has neither a certificate nor a join token")),
        }
    }

    /// Confirms that a certificate is that of the member, and returns its registration. It asks the host and not a
    /// cache, so a revocation is certain and takes effect at once.
    pub(super) async fn confirm(
        &self,
        key: &Key,
        subject: &str,
        cluster_id: &str,
    ) -> Result<AgentRegistration, Refusal> {
        let registration = self.read(key).await?.map(|(registration, _)| registration).unwrap_or_default();
        match registration.admit(subject, cluster_id) {
            Ok(()) => Ok(registration),
            // A mistyped name must not pass for a revocation.
            Err(Denial::NoMember) if self.is_for_another(key, subject, cluster_id) => {
                Err(Refusal::new("the certificate is for a member of another name; correct the join Secret"))
            }
            Err(denial @ (Denial::NoMember | Denial::Replaced)) => Err(denied(denial)),
            Err(denial) => Err(self.record_refusal(&registration.uid, denied(denial))),
        }
    }

    fn is_for_another(&self, key: &Key, subject: &str, cluster_id: &str) -> bool {
        let members = self.members.borrow();
        let mut others = members.synced().into_iter().flatten().filter(|(other, _)| *other != key);
        others.any(|(_, registration)| {
            registration
                .as_ref()
                .as_ref()
                .is_some_and(|registration| registration.admit(subject, cluster_id) != Err(Denial::NoMember))
        })
    }

    async fn enrol(&self, key: &Key, hello: &Hello, enrolment: &Enrolment) -> Result<Trust, Refusal> {
        let Enrolment { token, public_key } = enrolment;
        let applicant = Applicant { token, public_key, cluster_id: &hello.cluster_id };
        // The cache is asked first, so that strangers put no load on the host.
        let fleet = self.members.borrow().known().map_err(|_| Refusal::new("the manager is starting"))?;
        let check = |registration: &AgentRegistration| {
            let others = fleet
                .iter()
                .filter(|(other, _)| *other != key)
                .filter_map(|(_, registration)| registration.as_ref().as_ref());
            registration.enrol(&applicant, others, now()).map_err(|denial| match denial {
                Denial::UnknownToken => denied(denial),
                _ => self.record_refusal(&registration.uid, denied(denial)),
            })
        };
        check(
            fleet
                .get(key)
                .and_then(|registration| registration.as_ref().as_ref())
                .ok_or(denied(Denial::UnknownToken))?,
        )?;

        let (registration, version) = self.read(key).await?.ok_or(denied(Denial::UnknownToken))?;
        let enrolment = check(&registration)?;
        let Issued { trust, .. } = self.issue(&registration.subject(&enrolment), public_key)?;
        if registration.enrolment.as_ref() != Some(&enrolment) {
            // Of two callers with one token, only one write succeeds.
            let patch = json!({"metadata": {"resourceVersion": version.to_string(), "annotations": {
                ENROLMENT_ANNOTATION: enrolment.annotation(),
                CLUSTER_ID_ANNOTATION: hello.cluster_id,
            }}});
            self.host.patch(Resource::of::<KubeFedCluster>().path(key), &patch).await.map_err(host_failed)?;
            self.peers.peer(&registration.uid, &self.host.member_options.fence).enrolled();
            tracing::info!(cluster = key.name(), "an agent has used its join token");
        }
        Ok(trust)
    }

    pub(super) fn issue(&self, subject: &str, public_key: &[u8]) -> Result<Issued, Refusal> {
        let keys = self.keys.borrow().clone().ok_or_else(|| Refusal::new("the manager has no signer"))?;
        let Keys { signer, authorities, .. } = &*keys;
        let issued = signer.issue_for_client(subject, public_key, now(), self.certificate_life);
        let issued = issued.map_err(Refusal::new)?;
        let trust =
            Trust { authorities: Certificate::to_pem(authorities), certificate: Some(Certificate::to_pem([&issued])) };
        Ok(Issued { trust, certificate: issued })
    }

    async fn read(&self, key: &Key) -> Result<Option<(AgentRegistration, Version)>, Refusal> {
        let found = self.host.find(&Resource::of::<KubeFedCluster>(), key).await.map_err(host_failed)?;
        Ok(found.and_then(|(meta, json)| Some((decode_registration(meta.clone(), &json)?, meta.resource_version))))
    }

    /// Puts a refusal into the member's status. It is for callers who hold that member's token or certificate.
    pub(super) fn record_refusal(&self, uid: &str, refusal: Refusal) -> Refusal {
        self.peers.peer(uid, &self.host.member_options.fence).turned_away(refusal.message.clone());
        refusal
    }
}

/// A connection that has got as far as its hello.
struct Caller {
    hello: Hello,
    client: Client,
    pipe: Pipe<Up, Down>,
}

/// A new certificate for an agent.
pub(super) struct Issued {
    pub certificate: Certificate,
    /// The message that gives it to the agent.
    pub trust: Trust,
}

enum Authentication {
    Certified(Trust),
    Admitted(Box<AdmittedAgent>),
}

/// An agent that may speak for a member.
pub(super) struct AdmittedAgent {
    pub key: Key,
    pub uid: String,
    pub subject: String,
    pub version: u32,
    pub hello: Hello,
    pub certificate: Certificate,
}
