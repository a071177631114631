//! Reads the KubeFedConfig at start-up, and gives the federation its id.

use federation_crds::{
    core::{KubeFedConfig, KubeFedConfigSpec},
    marks::FIELD_MANAGER,
};
use federation_runtime::{Api, ApiError, Key, Meta, Request, Resource, store::Object};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::{
    Error,
    host::{Host, namespaces},
};

pub(crate) async fn load(api: Api, system_namespace: String) -> Result<Host, Error> {
    let key = Key::new(Some(&system_namespace), KubeFedConfig::NAME);
    let path = Resource::of::<KubeFedConfig>().path(&key);
    let failed = |action: String| move |cause: ApiError| Error::Host { action, cause };
    let invalid = |cause| Error::InvalidConfig { namespace: system_namespace.clone(), cause };

    let stored = match api.send(Request::get(&path)).await {
        Err(error) if error.is_not_found() => return Err(Error::NotInstalled(system_namespace)),
        stored => stored.map_err(failed(format!("read KubeFedConfig \"{key}\"")))?,
    };
    let meta = Meta::of(&stored).map_err(|error| invalid(ApiError::from(error).to_string()))?;
    let Object::<KubeFedConfigSpec, IgnoredAny> { meta, spec, .. } = Object::decode(meta, &stored);
    let config = spec.map_err(invalid)?;

    let namespace = Request::get(namespaces().path(&Key::new(None, &system_namespace))).metadata();
    let namespace = api.send(namespace).await.and_then(|namespace| Ok(<Meta>::of(&namespace)?));
    let cluster_id = namespace.map_err(failed(format!("read namespace {system_namespace:?}")))?.uid;

    let federation_id = match config.federation_id.as_deref().filter(|id| !id.is_empty()) {
        Some(id) if id.contains('/') => return Err(invalid("spec.federationID must not contain \"/\"".into())),
        Some(id) => id,
        None => {
            // Derived and not random, so that a tool which wipes the field does not make every copy somebody else's.
            let patch = json!({
                "metadata": {"resourceVersion": meta.resource_version.to_string()},
                "spec": {"federationID": cluster_id},
            });
            let stored = api.send(Request::merge_patch(path, FIELD_MANAGER, &patch)).await;
            stored.map_err(failed(format!("store the federation id in KubeFedConfig \"{key}\"")))?;
            &cluster_id
        }
    }
    .into();
    tracing::info!(%federation_id, "Using valid KubeFedConfig \"{key}\"");
    Ok(Host { api, system_namespace, cluster_id, federation_id, config })
}
