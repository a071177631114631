//! Waits for the host, and reads the KubeFedConfig for the first time.

use federation_crds::{
    core::{KubeFedConfig, KubeFedConfigSpec, Scope},
    marks::FIELD_MANAGER,
};
use federation_plan::{copy::ownership::contains, json::Value};
use federation_runtime::{
    Api, ApiError, Backoff, Key, Meta, Request, Resource,
    client::Dialer,
    controller::{reflector::reflector, watch::Query},
};
use k8s_openapi::apimachinery::pkg::version::Info;
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout_at},
};

use super::error::Error;
use crate::{
    controllers::CONTROLLERS,
    framework::{
        configuration::{Configuration, StoredConfig, timing},
        controller::select,
        process::{Installation, Process},
    },
    host::{config_key, namespaces},
};

const RETRY: Backoff = Backoff { longest: std::time::Duration::from_secs(2), ..Backoff::DEFAULT };

/// What the manager is to make of the KubeFedConfig when it starts.
#[derive(Clone, Debug, Default)]
pub enum InitialConfig {
    #[default]
    Stored,
    /// A missing one is created with this scope.
    DefaultScope(Scope),
    /// It is created or changed to say this.
    Given(Box<KubeFedConfigSpec>),
}

/// What the manager must have read of the host before any controller starts.
struct HostFacts {
    kubernetes_version: String,
    cluster_id: String,
    configuration: Configuration,
}

struct Startup<'a> {
    process: &'a Process,
    api: &'a Api,
    initial: &'a InitialConfig,
    key: Key,
}

/// The installation, and the future that keeps its stored config current.
pub(crate) async fn load(
    process: &Process,
    mut config: kube::Config,
    initial: &InitialConfig,
) -> Result<(Installation, impl Future<Output = ()> + use<>), Error> {
    let dialer = Dialer::load(&config).await.map_err(Error::Connect)?;
    let api = Api::new(dialer.named("manager"));
    let startup = Startup { process, api: &api, initial, key: config_key(&process.system_namespace) };
    let HostFacts { kubernetes_version, cluster_id, configuration } = startup.read_with_retries().await?;
    tracing::info!(federation_id = configuration.spec.federation_id, "Using valid KubeFedConfig \"{}\"", startup.key);

    let query = Query::one(Resource::of::<KubeFedConfig>(), &startup.key);
    let (stored, follow) = reflector(api.clone(), query, StoredConfig::decode);
    config.auth_info = kube::config::AuthInfo::default();
    let installation = Installation {
        dialer,
        address: config,
        api,
        cluster_id,
        kubernetes_version: watch::Sender::new(kubernetes_version),
        stored,
        configuration: watch::Sender::new(configuration.into()),
    };
    Ok((installation, follow))
}

fn failed(action: impl Into<String>) -> impl FnOnce(ApiError) -> Error {
    move |cause| Error::Host { action: action.into(), cause }
}

impl Startup<'_> {
    /// Tries until the start-up timeout, unless the host gives an answer that waiting cannot change.
    async fn read_with_retries(&self) -> Result<HostFacts, Error> {
        let limit = *self.process.options.borrow().startup_timeout;
        let deadline = Instant::now() + limit;
        let (mut last, mut failures) = (failed("call the API server")(ApiError::Deadline(limit)), 0);
        while Instant::now() < deadline {
            match timeout_at(deadline, self.read_all()).await {
                Ok(Err(Error::Host { action, cause })) if matches!(cause.code(), None | Some(409 | 429 | 500..)) => {
                    if failures == 0 && !cause.is_conflict() {
                        tracing::warn!("cannot {action} on the host; trying for {limit:?}: {cause}");
                    }
                    (last, failures) = (Error::Host { action, cause }, failures + 1);
                }
                Ok(outcome) => return outcome,
                Err(_) => break,
            }
            sleep_until(deadline.min(Instant::now() + RETRY.after(failures))).await;
        }
        Err(last)
    }

    async fn read_all(&self) -> Result<HostFacts, Error> {
        // A server that is still starting says of every custom resource that it does not exist.
        self.api.send(Request::get("/readyz")).await.map_err(failed("call the API server"))?;
        self.api.send(Request::get("/apis")).await.map_err(failed("read discovery"))?;
        let version = self.api.send(Request::get("/version")).await;
        let version: Info =
            version.and_then(|json| Ok(serde_json::from_slice(&json)?)).map_err(failed("read /version"))?;

        let stored = self.read_config().await?;
        let name = &self.process.system_namespace;
        let namespace = self.api.send(Request::get(namespaces().path(&Key::new(None, name))).metadata()).await;
        let namespace = namespace.and_then(|namespace| Ok(<Meta>::of(&namespace)?));
        let cluster_id = namespace.map_err(failed(format!("read namespace {name:?}")))?.uid;
        let configuration = self.configure(&stored, &cluster_id)?;
        if stored.spec.as_ref().is_ok_and(|spec| spec.federation_id.as_ref().is_none_or(String::is_empty)) {
            // The federation id is stored before any copy carries it.
            let patched = self.patch(&stored, json!({"federationID": configuration.spec.federation_id})).await?;
            if patched.spec.is_ok_and(|spec| spec.federation_id.is_none()) {
                return Err(Error::DefinitionsOutdated);
            }
        }
        Ok(HostFacts { kubernetes_version: version.git_version, cluster_id, configuration })
    }

    fn configure(&self, stored: &StoredConfig, cluster_id: &str) -> Result<Configuration, Error> {
        let invalid = |cause| Error::InvalidConfig { namespace: self.process.system_namespace.clone(), cause };
        let options = self.process.options.borrow().clone();
        // The last good settings come from the status, so that a bad value which the last leader withstood does not
        // keep the next from starting.
        let last_good = stored.status.as_ref().map(|status| json!(status.effective_configuration));
        let last_good = last_good.and_then(|spec| serde_json::from_value::<KubeFedConfigSpec>(spec).ok());
        let is_first = last_good.is_none();
        let mut base = match (last_good, &stored.spec) {
            (Some(last_good), _) => last_good,
            (None, Ok(spec)) => KubeFedConfigSpec::new(spec.scope),
            (None, Err(cause)) => return Err(invalid(cause.clone())),
        };
        base.scope = stored.spec.as_ref().map_or(base.scope, |spec| spec.scope);
        // The id is derived and not random, so that losing the field does not make every copy somebody else's.
        base.federation_id.get_or_insert_with(|| cluster_id.into());

        let mut configuration = Configuration::new(self.process.system_namespace.clone(), options.clone(), base);
        let problems = configuration.update(options.clone(), stored.spec.as_ref().map_err(String::as_str));
        if is_first && !problems.is_empty() {
            return Err(invalid(problems.join("; ")));
        }
        timing(&options, &configuration.spec).map_err(Error::ElectionFlags)?;
        configuration.controllers = select(CONTROLLERS, &configuration);
        Ok(configuration)
    }

    async fn read_config(&self) -> Result<StoredConfig, Error> {
        let (resource, key) = (Resource::of::<KubeFedConfig>(), &self.key);
        let wanted = match self.initial {
            InitialConfig::Stored => None,
            InitialConfig::DefaultScope(scope) => Some(KubeFedConfigSpec::new(*scope)),
            InitialConfig::Given(spec) => Some((**spec).clone()),
        };
        let found = match (self.api.send(Request::get(resource.path(key))).await, &wanted) {
            (Err(error), Some(spec)) if error.is_absent() => {
                let config = json!(KubeFedConfig::new(key.name(), spec.clone())).to_string().into_bytes();
                self.api.send(Request::create(resource.collection_path(key.namespace()), FIELD_MANAGER, config)).await
            }
            (found, _) => found,
        };
        if found.as_ref().is_err_and(|error| error.is_not_served() || error.missing_object().is_some()) {
            return Err(Error::NotInstalled(self.process.system_namespace.clone()));
        }
        let stored = found.and_then(|json| decode(&json)).map_err(failed(format!("read KubeFedConfig \"{key}\"")))?;
        match (wanted, &stored.spec) {
            (Some(wanted), Ok(spec)) if wanted.scope != spec.scope => {
                Err(Error::ScopeDiffers(spec.scope, wanted.scope))
            }
            (Some(wanted), spec)
                if matches!(self.initial, InitialConfig::Given(_))
                    && !spec.as_ref().is_ok_and(|spec| {
                        matches!((Value::of(spec), Value::of(&wanted)), (Ok(spec), Ok(wanted)) if contains(&spec, &wanted))
                    }) =>
            {
                self.patch(&stored, json!(wanted)).await
            }
            _ => Ok(stored),
        }
    }

    async fn patch(&self, stored: &StoredConfig, spec: serde_json::Value) -> Result<StoredConfig, Error> {
        let patch = json!({"metadata": {"resourceVersion": stored.meta.resource_version.to_string()}, "spec": spec});
        let request = Request::merge_patch(Resource::of::<KubeFedConfig>().path(&self.key), FIELD_MANAGER, &patch);
        let written = self.api.send(request).await.and_then(|json| decode(&json));
        written.map_err(failed(format!("change KubeFedConfig \"{}\"", self.key)))
    }
}

fn decode(json: &[u8]) -> Result<StoredConfig, ApiError> {
    Ok(StoredConfig::decode(Meta::of(json)?, json))
}
