//! Changes the image of the agent's own Deployment, and tells whether this process came from that change.

use federation_crds::marks::{EARLIER_IMAGE_ANNOTATION, FIELD_MANAGER};
use federation_runtime::{ApiError, Key, Request, Resource};
use serde_json::{Value, json};

use super::client::Client;
use crate::{
    joining::AGENT_NAME,
    wire::{Answer, Upgrade},
};

/// Set together with the image, because a process cannot tell which image it was started from.
const IMAGE_VARIABLE: &str = "FEDERATION_AGENT_IMAGE";

impl Client {
    pub(super) async fn upgrade(&self, upgrade: &Upgrade) -> Result<Answer, ApiError> {
        let api = self.connection.api();
        let path = Resource::new("apps", "v1", "deployments").path(&Key::new(Some(&self.system_namespace), AGENT_NAME));
        let Some(json) = api.find(Request::get(&path)).await? else { return Ok(Answer::Absent(())) };
        let stored: Value = serde_json::from_slice(&json)?;
        let mut deployment = stored.clone();
        let Some(marker) = set_image(&mut deployment, upgrade) else { return Ok(Answer::Absent(())) };
        if deployment != stored {
            api.send(Request::replace(path, FIELD_MANAGER, deployment.to_string().into_bytes())).await?;
        }
        Ok(Answer::Upgraded(marker == std::env::var(IMAGE_VARIABLE).unwrap_or_default()))
    }
}

/// Returns the value that the variable has in its pods from now on, or `None` if it has no agent in it.
fn set_image(deployment: &mut Value, Upgrade { policy, image }: &Upgrade) -> Option<String> {
    let prefix = format!("{policy}/");
    let earlier = deployment["metadata"]["annotations"][EARLIER_IMAGE_ANNOTATION].as_str();
    let earlier = earlier.and_then(|noted| noted.strip_prefix(&prefix)).map(String::from);
    let containers = deployment.pointer_mut("/spec/template/spec/containers")?.as_array_mut()?;
    let container = containers.iter_mut().find(|container| container["name"] == AGENT_NAME)?;
    let present = container["image"].as_str()?.to_owned();
    let mut variables = container["env"].as_array().cloned().unwrap_or_default();
    let marker = variables.extract_if(.., |variable| variable["name"] == IMAGE_VARIABLE).last().unwrap_or_default();
    let Some(wanted) = image.clone().or(earlier.clone()).filter(|wanted| *wanted != present) else {
        return Some(marker["value"].as_str().unwrap_or_default().into());
    };
    variables.push(json!({"name": IMAGE_VARIABLE, "value": wanted}));
    (container["image"], container["env"]) = (json!(wanted), json!(variables));
    deployment["metadata"]["annotations"][EARLIER_IMAGE_ANNOTATION] = json!(prefix + &earlier.unwrap_or(present));
    Some(wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_policy_can_return_to_the_image_from_before_it() {
        let containers =
            json!([{"name": "proxy", "image": "proxy"}, {"name": AGENT_NAME, "image": "a", "env": [{"name": "X"}]}]);
        let mut deployment = json!({"metadata": {}, "spec": {"template": {"spec": {"containers": containers}}}});
        for (policy, image, expected, marker) in [
            ("one", None, "a", ""),
            ("one", Some("a"), "a", ""),
            ("one", Some("b"), "b", "b"),
            ("one", Some("c"), "c", "c"),
            ("one", None, "a", "a"),
            ("one", Some("d"), "d", "d"),
            ("two", None, "d", "d"),
            ("two", Some("e"), "e", "e"),
            ("two", None, "d", "d"),
        ] {
            let upgrade = Upgrade { policy: policy.into(), image: image.map(Into::into) };
            assert_eq!(set_image(&mut deployment, &upgrade).as_deref(), Some(marker));
            let containers = &deployment["spec"]["template"]["spec"]["containers"];
            assert_eq!((&containers[0]["image"], &containers[1]["image"]), (&json!("proxy"), &json!(expected)));
            assert_eq!(containers[1]["env"].as_array().unwrap().len(), if marker.is_empty() { 1 } else { 2 });
        }
    }
}
