//! The versions of the protocol, and the messages of the handshake.

use std::ops::RangeInclusive;

use super::messages::{Enrolment, Hello, Refusal};

/// The protocol versions that this release speaks. The range always includes the newest one of the release before.
pub const VERSIONS: RangeInclusive<u32> = 1..=2;
/// From this version on, an agent echoes checkpoints and takes a large message in parts.
pub(crate) const PACED_VERSION: u32 = 2;

impl Hello {
    /// Makes the hello of an agent of this release.
    pub fn new(member: &str, cluster_id: &str, enrolment: Option<Enrolment>) -> Self {
        let (oldest_version, newest_version) = VERSIONS.into_inner();
        let (release, member, cluster_id) = (env!("CARGO_PKG_VERSION").into(), member.into(), cluster_id.into());
        Self { oldest_version, newest_version, release, member, cluster_id, enrolment, readmission_key: Vec::new() }
    }

    /// Returns the newest version that both ends speak, or says which end is to be upgraded.
    pub fn agree(&self, spoken: &RangeInclusive<u32>) -> Result<u32, &'static str> {
        let version = self.newest_version.min(*spoken.end());
        match version {
            _ if version < *spoken.start() => Err("the agent is too old for this manager; upgrade the agent"),
            _ if version < self.oldest_version => Err("the agent is too new for this manager; upgrade the manager"),
            _ => Ok(version),
        }
    }
}

impl Refusal {
    /// Makes a refusal that revokes nothing.
    pub fn new(cause: impl ToString) -> Self {
        Self { message: cause.to_string(), ..Self::default() }
    }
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
