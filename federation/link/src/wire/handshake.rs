//! Who speaks, in which version, and for how long.

use std::ops::RangeInclusive;

/// The protocol versions that this release speaks. The range always includes the newest one of the release before.
pub const VERSIONS: RangeInclusive<u32> = 1..=1;

#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct Hello {
    #[prost(uint32, tag = "1")]
    pub oldest_version: u32,
    #[prost(uint32, tag = "2")]
    pub newest_version: u32,
    #[prost(string, tag = "3")]
    pub release: String,
    /// The name of the KubeFedCluster.
    #[prost(string, tag = "4")]
    pub member: String,
    /// The UID of the member's system namespace.
    #[prost(string, tag = "5")]
    pub cluster_id: String,
    /// From an agent that has no certificate yet. The answer is one [`Trust`], and then the stream ends.
    #[prost(message, optional, tag = "6")]
    pub enrolment: Option<Enrolment>,
}

impl Hello {
    /// From an agent of this release.
    pub fn new(member: &str, cluster_id: &str, enrolment: Option<Enrolment>) -> Self {
        let (oldest_version, newest_version) = VERSIONS.into_inner();
        let (release, member, cluster_id) = (env!("CARGO_PKG_VERSION").into(), member.into(), cluster_id.into());
        Self { oldest_version, newest_version, release, member, cluster_id, enrolment }
    }

    /// The newest version that both ends speak, or which end is to be upgraded.
    pub fn agree(&self, spoken: &RangeInclusive<u32>) -> Result<u32, &'static str> {
        let version = self.newest_version.min(*spoken.end());
        match version {
            _ if version < *spoken.start() => Err("the agent is too old for this manager; upgrade the agent"),
            _ if version < self.oldest_version => Err("the agent is too new for this manager; upgrade the manager"),
            _ => Ok(version),
        }
    }
}

#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct Enrolment {
    #[prost(string, tag = "1")]
    pub token: String,
    /// A DER SubjectPublicKeyInfo.
    #[prost(bytes = "vec", tag = "2")]
    pub public_key: Vec<u8>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Welcome {
    #[prost(uint32, tag = "1")]
    pub version: u32,
    #[prost(string, tag = "2")]
    pub release: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Refusal {
    /// The cause and the remedy.
    #[prost(string, tag = "1")]
    pub message: String,
    /// The host has confirmed that the certificate stands for no pull member. The agent stops repairing.
    #[prost(bool, tag = "2")]
    pub revoked: bool,
}

impl Refusal {
    /// One that revokes nothing.
    pub fn new(cause: impl ToString) -> Self {
        Self { message: cause.to_string(), revoked: false }
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Trust {
    /// PEM. They replace those that the agent has pinned.
    #[prost(string, tag = "1")]
    pub authorities: String,
    /// PEM, for the key that the agent last sent.
    #[prost(string, optional, tag = "2")]
    pub certificate: Option<String>,
}

/// The sender is the leader, and no other can be until this long after the agent sent the ping.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Grant {
    #[prost(uint64, tag = "1")]
    pub ping: u64,
    #[prost(uint32, tag = "2")]
    pub millis: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_agree_on_the_newest_version_that_both_speak() {
        for ((oldest_version, newest_version), expected) in [
            ((2, 3), Ok(3)),
            ((1, 2), Ok(2)),
            ((3, 4), Ok(3)),
            ((1, 1), Err("upgrade the agent")),
            ((0, 0), Err("upgrade the agent")),
            ((4, 5), Err("upgrade the manager")),
        ] {
            let agreed = Hello { oldest_version, newest_version, ..Hello::default() }.agree(&(2..=3));
            assert_eq!(agreed.map_err(|words| words.rsplit("; ").next().unwrap()), expected);
        }
    }
}
