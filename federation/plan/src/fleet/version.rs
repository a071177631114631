//! The versions of Kubernetes that a host and its members may run.

use std::fmt;

/// A minor version of Kubernetes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KubernetesVersion {
    major: u32,
    minor: u32,
}

impl KubernetesVersion {
    /// The first version that serves admission policies and aggregated discovery by default, and that takes the rules
    /// of our CRDs.
    pub const OLDEST: Self = Self { major: 1, minor: 30 };
    /// The latest version that has been tested. A later one is not refused.
    pub const NEWEST: Self = Self { major: 1, minor: 34 };

    /// Reads a server's `gitVersion`, such as `v1.30.3-gke.100`.
    pub fn parse(git_version: &str) -> Option<Self> {
        let mut numbers = git_version.trim_start_matches('v').split(['.', '-', '+']).map(|part| part.parse().ok());
        let version = Self { major: numbers.next()??, minor: numbers.next()?? };
        // A server that was built without a version calls itself v0.0.0.
        (version.major > 0).then_some(version)
    }

    /// Whether a server of this `gitVersion` is known to be older than [`Self::OLDEST`].
    pub fn is_too_old(git_version: &str) -> bool {
        Self::parse(git_version).is_some_and(|version| version < Self::OLDEST)
    }

    /// How many minor versions lie between the two.
    pub fn skew(self, other: Self) -> u32 {
        self.minor.abs_diff(other.minor)
    }
}

impl fmt::Display for KubernetesVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.major, self.minor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_version_that_is_known_to_be_older_than_the_oldest_is_too_old() {
        for (git_version, is_too_old) in [
            ("v1.29.15", true),
            ("v1.29.4-eks-036c24b", true),
            ("v1.9.11", true),
            ("1.29+", true),
            ("v1.30.0-rc.1", false),
            ("v1.30.3+k3s1", false),
            ("v1.33.4-gke.1172000", false),
            ("v1.100.0", false),
            ("v2.0.0", false),
            ("v0.0.0-master+$Format:%H$", false),
            ("", false),
            ("latest", false),
        ] {
            assert_eq!(KubernetesVersion::is_too_old(git_version), is_too_old, "{git_version}");
        }
    }
}
