//! Checks the releases of the command, the manager and the agents, and the versions of Kubernetes.

use anyhow::{Context, Result};
use federation_crds::{core::KubeFedClusterStatus, marks::UNKNOWN_FIELDS_ANNOTATION};
use federation_manager::BUILD;
use federation_plan::fleet::KubernetesVersion;
use federation_runtime::controller::conditions::some_of;
use kube::ResourceExt;

use super::{finding::Finding, input::CheckInput};

pub(super) async fn check(input: &CheckInput<'_>) -> Result<Vec<Finding>> {
    let clusters = input.clusters.iter().flatten();
    let members: Vec<_> = clusters.filter_map(|it| Some((it.name_any(), it.status.as_ref()?))).collect();
    let servers =
        members.iter().filter_map(|(name, status)| Some((name.as_str(), status.kubernetes_version.as_deref()?)));
    let mut findings = kubernetes(&input.host.kubernetes_version().await?, &servers.collect::<Vec<_>>());
    findings.extend(releases(input, &members).unwrap_or_else(|error| vec![Finding::of_error(&error)]));
    Ok(findings)
}

/// `members` has the name and the version of each.
fn kubernetes(host: &str, members: &[(&str, &str)]) -> Vec<Finding> {
    let named = |is_meant: &dyn Fn(&str) -> bool, clusters: &[(&str, &str)]| {
        some_of(clusters.iter().filter(|(_, its)| is_meant(its)).map(|(name, its)| format!("{name} ({its})")))
    };
    let mut findings = Vec::new();
    let too_old = named(&KubernetesVersion::is_too_old, &[&[("the host", host)], members].concat());
    if !too_old.is_empty() {
        let oldest = KubernetesVersion::OLDEST;
        let message = format!("Kubernetes is older than {oldest}, and so not supported, in {too_old}");
        findings.push(Finding::failure(message, format!("upgrade to Kubernetes {oldest} or later")));
    }
    let widest = KubernetesVersion::NEWEST.skew(KubernetesVersion::OLDEST);
    let is_far = |its: &str| {
        let both = KubernetesVersion::parse(its).zip(KubernetesVersion::parse(host));
        both.is_some_and(|(its, host)| its.skew(host) > widest)
    };
    let far = named(&is_far, members);
    if !far.is_empty() {
        findings.push(Finding::warning(
            format!("Kubernetes is over {widest} minor versions from the host's in {far}"),
            format!("upgrade the older side; until then try edits with `federation diff`, and see {UNKNOWN_FIELDS_ANNOTATION}"),
        ));
    }
    findings
}

fn releases(input: &CheckInput<'_>, members: &[(String, &KubeFedClusterStatus)]) -> Result<Vec<Finding>> {
    let manager = input.status.versions.iter().find(|it| it.name == "manager").map(|it| &*it.version);
    let manager = manager.context("the manager's version is not in the KubeFedConfig, or you may not read that")?;
    input.clusters()?;
    let mut findings = Vec::new();
    if manager != BUILD.version {
        let message = format!("this command is of release {}, and the manager of {manager}", BUILD.version);
        findings.push(Finding::warning(
            message,
            "use the manager's release, or `diff` and `explain` may come to other conclusions",
        ));
    }
    let agents = members.iter().filter_map(|(name, status)| Some((name, status.agent.as_ref()?.version.as_deref()?)));
    let others =
        some_of(agents.filter(|(_, agent)| *agent != manager).map(|(name, agent)| format!("{name} ({agent})")));
    if !others.is_empty() {
        findings.push(Finding::warning(
            format!("the manager is of release {manager}, but not these agents: {others}"),
            "upgrade them with a RolloutPolicy's agentImage, before the manager's next upgrade",
        ));
    }
    Ok(findings)
}

#[cfg(test)]
mod tests {
    use super::{super::finding::Severity::*, *};

    #[test]
    fn any_mix_of_supported_versions_passes_and_so_does_a_later_version() {
        for (host, member, expected) in [
            ("v1.30.3", "v1.34.3", &[][..]),
            ("v1.34.3", "v1.30.3-eks-1", &[]),
            ("v1.36.0", "v1.35.1", &[]),
            ("", "v1.34.3", &[]),
            ("v1.29.4", "v1.30.3", &[Failure]),
            ("v1.30.3", "v1.29.4", &[Failure]),
            ("v1.30.3", "v1.35.0", &[Warning]),
            ("v1.34.3", "v1.24.0", &[Failure, Warning]),
        ] {
            let found: Vec<_> = kubernetes(host, &[("oslo", member)]).iter().map(|it| it.severity).collect();
            assert_eq!(found, expected, "{host} with {member}");
        }
    }
}
