//! Whether an agent whose certificate has expired gets another.
//!
//! Such a certificate shows who the agent was, and no longer that its key is in the right hands. So a person approves
//! each request.

use super::{AgentRegistration, Denial};

/// An agent that has proved to hold the key of an expired certificate.
pub struct ReadmissionRequest<'a> {
    /// The common name of that certificate, and when it expired.
    pub subject: &'a str,
    pub expired: i64,
    pub cluster_id: &'a str,
    /// The key for the new certificate.
    pub public_key: &'a [u8],
}

/// What a member's status says of the agent that was last connected, in Unix time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LastContact {
    pub at: i64,
    pub certificate_expiry: i64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Readmission {
    Approved,
    /// The request with this ID has yet to be approved.
    Waits(String),
}

impl ReadmissionRequest<'_> {
    /// The ID covers the expired certificate and the new key, so an approval serves no other caller and no later absence.
    /// It is a stored format.
    fn id(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{}/{}/", self.subject, self.expired).as_bytes()).update(self.public_key);
        hasher.finalize().to_hex()[..24].into()
    }
}

impl AgentRegistration {
    /// Decides on a request. One that is refused would be refused with any approval.
    pub fn readmit(&self, request: &ReadmissionRequest<'_>) -> Result<Readmission, Denial> {
        self.admit(request.subject, request.cluster_id)?;
        // An agent that missed its last renewal holds an earlier certificate, but one that outlasted its last contact.
        if self.last_contact.is_some_and(|last| request.expired < last.at.min(last.certificate_expiry)) {
            return Err(Denial::Superseded);
        }
        let id = request.id();
        Ok(if self.approved_request.as_ref() == Some(&id) { Readmission::Approved } else { Readmission::Waits(id) })
    }
}
