//! The versions of Kubernetes that can be installed, and the variable that chooses among them.

use std::str::FromStr;
use std::{env, fmt};

use crate::Error;

/// The version of Kubernetes that is installed when none is found or asked for.
pub const KUBERNETES_VERSION: &str = "1.34.3";
/// The release that stands for each minor version. 1.29 is not supported, and serves to test the refusal.
const RELEASES: [&str; 6] = ["1.29.4", "1.30.3", "1.31.4", "1.32.3", "1.33.4", KUBERNETES_VERSION];
const VARIABLE: &str = "FEDERATION_K8S_VERSIONS";

/// A release of Kubernetes. It is parsed from a minor version such as `1.30`, or from a release such as `1.30.3`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(String);

impl Version {
    /// The versions in `FEDERATION_K8S_VERSIONS`: the host's, and then the members'. Empty if that is not set.
    pub fn chosen() -> Result<Vec<Self>, Error> {
        let list = env::var_os(VARIABLE).unwrap_or_default();
        Self::list(&list.to_string_lossy())
    }

    fn list(text: &str) -> Result<Vec<Self>, Error> {
        if text.trim().is_empty() { Ok(Vec::new()) } else { text.split(',').map(str::parse).collect() }
    }
}

impl Default for Version {
    fn default() -> Self {
        Self(KUBERNETES_VERSION.into())
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let asked = text.trim().trim_start_matches('v');
        let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        let is_release = asked.split('.').count() == 3 && asked.split('.').all(is_number);
        let pinned = RELEASES.into_iter().find(|release| release.rsplit_once('.').is_some_and(|it| it.0 == asked));
        let release = pinned.or(is_release.then_some(asked));
        release.map(|release| Self(release.into())).ok_or_else(|| Error::UnknownVersion { asked: text.into() })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minor_version_stands_for_its_pinned_release_and_anything_else_must_be_a_release() {
        for (text, expected) in [
            ("", Some("")),
            ("1.30", Some("1.30.3")),
            ("1.34, v1.31,1.35.0", Some("1.34.3 1.31.4 1.35.0")),
            ("1.3", None),
            ("1.35", None),
            ("1.30,", None),
            ("1.30 1.34", None),
            ("../..", None),
        ] {
            let found =
                Version::list(text).ok().map(|all| Vec::from_iter(all.iter().map(ToString::to_string)).join(" "));
            assert_eq!(found.as_deref(), expected, "{text:?}");
        }
    }
}
