//! The flags of every command that deploys a program.

use federation_runtime::config::flags::Period;
use serde_json::{Value, json};

use super::ownership::PRODUCT;
use crate::args::names::dns_subdomain;

/// The image's name without its tag. A release is built with the name that its image is published under.
const DEFAULT_IMAGE: &str = match option_env!("FEDERATION_IMAGE") {
    Some(published) => published,
    None => PRODUCT,
};

#[derive(clap::Args, Clone)]
#[group(id = "workload")]
pub struct DeployOptions {
    /// The image to run [default: for an agent the manager's; else the one that is deployed, or the release's, at this
    /// program's version]
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    image: Option<String>,
    /// When nodes pull the image [default: as deployed, else IfNotPresent]
    #[arg(long, value_name = "POLICY", value_parser = ["Always", "IfNotPresent", "Never"])]
    image_pull_policy: Option<String>,
    /// A Secret in the system namespace with which to pull the image; may be repeated [default: as deployed]
    #[arg(long, value_name = "NAME", value_parser = dns_subdomain)]
    image_pull_secret: Vec<String>,
    /// How long to wait until the pods are ready; 0 does not wait
    #[arg(long, value_name = "DURATION", default_value = "3m")]
    pub timeout: Period,
}

impl DeployOptions {
    pub fn names_an_image(&self) -> bool {
        self.image.is_some() || self.image_pull_policy.is_some() || !self.image_pull_secret.is_empty()
    }

    /// Fills in the image of `manager`, and its pull policy, where the flags leave them open. `agent` is the container
    /// that runs now, or null. One that runs from another repository keeps to that, as a member with a mirror must.
    pub(super) fn or_like(&self, manager: &Value, agent: &Value) -> Self {
        let is_from_elsewhere = |image: &str| {
            agent["image"]
                .as_str()
                .map(without_version)
                .is_some_and(|own| own != PRODUCT && own != without_version(image))
        };
        let mut filled = self.clone();
        if let Some(image) = manager["image"].as_str().filter(|image| self.image.is_none() && !is_from_elsewhere(image))
        {
            let policy = manager["imagePullPolicy"].as_str().filter(|_| agent.is_null());
            filled.image = Some(image.into());
            filled.image_pull_policy = filled.image_pull_policy.or(policy.map(Into::into));
        }
        filled
    }

    /// Sets the image and the resources. What the flags leave open stays as in `running`, which is the present
    /// Deployment or null.
    pub(super) fn complete(&self, deployment: &mut Value, running: &Value) {
        let (pod, earlier) = (&mut deployment["spec"]["template"]["spec"], &running["spec"]["template"]["spec"]);
        let ours = container(running, pod["containers"][0]["name"].as_str().unwrap_or_default());

        let name = ours["image"].as_str().map_or(DEFAULT_IMAGE, without_version);
        let image = self.image.clone().unwrap_or_else(|| format!("{name}:{}", env!("CARGO_PKG_VERSION")));
        let policy = self.image_pull_policy.as_deref().or(ours["imagePullPolicy"].as_str());
        pod["containers"][0]["image"] = json!(image);
        pod["containers"][0]["imagePullPolicy"] = json!(policy.unwrap_or("IfNotPresent"));
        // The resources stay as they are: no flag sets them, and a large fleet needs more than the default.
        if let Some(resources) = ours.get("resources") {
            pod["containers"][0]["resources"] = resources.clone();
        }
        if !self.image_pull_secret.is_empty() {
            pod["imagePullSecrets"] = self.image_pull_secret.iter().map(|name| json!({"name": name})).collect();
        } else if let Some(secrets) = earlier.get("imagePullSecrets") {
            pod["imagePullSecrets"] = secrets.clone();
        }
    }
}

/// Returns the Deployment's container of this name, or null.
pub(super) fn container<'a>(deployment: &'a Value, name: &str) -> &'a Value {
    let mut containers = deployment["spec"]["template"]["spec"]["containers"].as_array().into_iter().flatten();
    containers.find(|each| each["name"] == name).unwrap_or(&Value::Null)
}

fn without_version(image: &str) -> &str {
    let image = image.split_once('@').map_or(image, |(name, _digest)| name);
    // A colon before the last slash is a registry's port.
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(image, |(name, _tag)| name)
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || "._-/:@[]".contains(character);
    (!text.is_empty() && !text.contains("//") && text.chars().all(is_allowed))
        .then(|| text.to_owned())
        .ok_or("give an image such as registry.example.com/federation:0.1.0")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_gets_the_image_of_the_manager_unless_it_has_a_flag_or_a_repository_of_its_own() {
        let manager = json!({"image": "hub/federation:2", "imagePullPolicy": "Never"});
        for (flag, manager, running, expected) in [
            (None, &manager, None, (Some("hub/federation:2"), Some("Never"))),
            (None, &manager, Some("hub/federation:1"), (Some("hub/federation:2"), None)),
            (None, &manager, Some("federation:1"), (Some("hub/federation:2"), None)),
            (None, &manager, Some("mirror/federation:1"), (None, None)),
            (Some("own:3"), &manager, None, (Some("own:3"), None)),
            (None, &Value::Null, None, (None, None)),
        ] {
            let (image, timeout) = (flag.map(Into::into), "0".parse().unwrap());
            let options = DeployOptions { image, image_pull_policy: None, image_pull_secret: Vec::new(), timeout };
            let filled = options.or_like(manager, &running.map_or(Value::Null, |image| json!({"image": image})));
            assert_eq!(
                (filled.image.as_deref(), filled.image_pull_policy.as_deref()),
                expected,
                "{flag:?} {running:?}"
            );
        }
    }

    #[test]
    fn an_upgrade_keeps_the_registry_and_drops_the_tag_and_digest() {
        for (image, name) in [
            ("federation", "federation"),
            ("federation:0.0.1", "federation"),
            ("registry:5000/team/federation", "registry:5000/team/federation"),
            ("registry:5000/federation:0.0.1@sha256:00", "registry:5000/federation"),
        ] {
            assert_eq!(without_version(image), name);
        }
    }
}
