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

#[derive(clap::Args)]
#[group(id = "workload")]
pub struct DeployOptions {
    /// The image to run [default: the one that is deployed, else the release's, at this program's version]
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

    /// Sets the image and the resources. What the flags leave open stays as in `running`, which is the present
    /// Deployment or null.
    pub(super) fn complete(&self, deployment: &mut Value, running: &Value) {
        let (pod, earlier) = (&mut deployment["spec"]["template"]["spec"], &running["spec"]["template"]["spec"]);
        let mut containers = earlier["containers"].as_array().into_iter().flatten();
        let ours = containers.find(|each| each["name"] == pod["containers"][0]["name"]).unwrap_or(&Value::Null);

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
