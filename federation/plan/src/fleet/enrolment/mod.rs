//! Which agent may speak for a pull member.
//!
//! A join token buys one certificate. The certificate names the KubeFedCluster's UID and that token, so it lapses with
//! the object, and when a later token is used.

mod invitation;
mod readmission;

use std::collections::BTreeMap;

use federation_crds::marks::{CLUSTER_ID_ANNOTATION, ENROLMENT_ANNOTATION, JOIN_TOKEN_ANNOTATION, READMIT_ANNOTATION};

pub use self::{
    invitation::Invitation,
    readmission::{LastContact, Readmission, ReadmissionRequest},
};
use super::credentials::digest;

/// What a KubeFedCluster that is not being deleted says of its agent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AgentRegistration {
    pub uid: String,
    pub is_pull: bool,
    /// The UID of the member's system namespace.
    pub cluster_id: Option<String>,
    pub invitation: Option<Invitation>,
    pub enrolment: Option<Enrolment>,
    /// The ID of the request for readmission that a person has approved.
    pub approved_request: Option<String>,
    pub last_contact: Option<LastContact>,
}

/// The token that was used last, and the key that used it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enrolment {
    pub token_digest: String,
    key_digest: String,
}

/// An agent that has no certificate yet.
pub struct Applicant<'a> {
    pub token: &'a str,
    pub public_key: &'a [u8],
    pub cluster_id: &'a str,
}

/// Why an agent is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    /// All that a caller without the token or a certificate learns, even whether the member exists.
    #[error("the host knows no such join token; run `federation join --pull` again")]
    UnknownToken,
    #[error("the join token has expired; run `federation join --pull` again")]
    TokenExpired,
    #[error("the join token has been used with another key; run `federation join --pull` again")]
    TokenUsed,
    #[error(
        "the agent runs in another cluster than the one that was joined under this name; run it in that one or, if that is gone, unjoin the name first"
    )]
    OtherCluster,
    #[error("this cluster is already joined under another name; unjoin that name first")]
    ClusterTaken,
    #[error("the certificate is not for a present member of this name; run `federation join --pull` again")]
    NoMember,
    #[error("the member is in push mode; run `federation join --pull` to change that")]
    NotPull,
    #[error("a later join has replaced this certificate; run `federation join --pull` again")]
    Replaced,
    #[error(
        "the certificate has expired, and the member has connected with a later certificate since; run `federation join --pull` again"
    )]
    Superseded,
}

impl Denial {
    /// Whether the agent has to stop repairing drift too. One that was only replaced has a successor in its own
    /// cluster.
    pub fn revokes(self) -> bool {
        matches!(self, Self::NoMember | Self::NotPull | Self::OtherCluster)
    }
}

impl Enrolment {
    fn parse(annotation: &str) -> Option<Self> {
        let (token_digest, key_digest) = annotation.split_once('/')?;
        Some(Self { token_digest: token_digest.into(), key_digest: key_digest.into() })
    }

    pub fn annotation(&self) -> String {
        format!("{}/{}", self.token_digest, self.key_digest)
    }
}

impl AgentRegistration {
    pub fn new(uid: &str, is_pull: bool, annotations: &BTreeMap<String, String>, probed_id: Option<&str>) -> Self {
        let annotation = |name| annotations.get(name).map(String::as_str).filter(|text| !text.is_empty());
        Self {
            uid: uid.into(),
            is_pull,
            cluster_id: annotation(CLUSTER_ID_ANNOTATION).or(probed_id).map(Into::into),
            invitation: annotation(JOIN_TOKEN_ANNOTATION).and_then(Invitation::parse),
            enrolment: annotation(ENROLMENT_ANNOTATION).and_then(Enrolment::parse),
            approved_request: annotation(READMIT_ANNOTATION).map(Into::into),
            last_contact: None,
        }
    }

    /// The enrolment to store before a certificate is issued. A key whose answer was lost may ask again, and a push
    /// member may enrol ahead of its switch. `others` are the rest of the fleet.
    pub fn enrol<'a>(
        &self,
        applicant: &Applicant<'_>,
        mut others: impl Iterator<Item = &'a Self>,
        now: i64,
    ) -> Result<Enrolment, Denial> {
        let key_digest = digest(blake3::hash(applicant.public_key).to_hex().as_str());
        let wanted = Enrolment { token_digest: digest(applicant.token), key_digest };
        let invitation = self.invitation.as_ref().filter(|invitation| invitation.token_digest == wanted.token_digest);
        let expires = invitation.ok_or(Denial::UnknownToken)?.expires;
        if self.enrolment.as_ref().is_some_and(|last| last.token_digest == wanted.token_digest && *last != wanted) {
            return Err(Denial::TokenUsed);
        }
        let is_theirs = |registration: &Self| registration.cluster_id.as_deref() == Some(applicant.cluster_id);
        match &self.cluster_id {
            _ if now >= expires => Err(Denial::TokenExpired),
            Some(_) if !is_theirs(self) => Err(Denial::OtherCluster),
            None if others.any(is_theirs) => Err(Denial::ClusterTaken),
            _ => Ok(wanted),
        }
    }

    /// The common name of a certificate under this enrolment. It is a stored format.
    pub fn subject(&self, enrolment: &Enrolment) -> String {
        format!("{}/{:.27}", self.uid, enrolment.token_digest)
    }

    /// Whether the holder of a certificate with this common name may speak for the member.
    pub fn admit(&self, subject: &str, cluster_id: &str) -> Result<(), Denial> {
        if subject.split_once('/').is_none_or(|(uid, _)| uid != self.uid) {
            Err(Denial::NoMember)
        } else if !self.is_pull {
            Err(Denial::NotPull)
        } else if self.enrolment.as_ref().is_none_or(|enrolment| self.subject(enrolment) != subject) {
            Err(Denial::Replaced)
        } else if self.cluster_id.as_deref() != Some(cluster_id) {
            Err(Denial::OtherCluster)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests;
