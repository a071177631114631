//! The admission webhook. Every replica answers, and the leader keeps the configuration that leads to them.

mod configuration;
mod facts;
mod memory;
mod protocol;
mod review;

use std::sync::Arc;

use federation_crds::core::{FederatedTypeConfig, KubeFedCluster};
use federation_runtime::{
    Failure, Resource,
    controller::{reflector::reflector, watch::Query},
    pki::Certificate,
    server::Address,
};
use k8s_openapi::ByteString;
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use self::review::Reviewer;
use crate::{
    accounts::{READ, Reach, Right},
    certificates::{self, server_name},
    configuration::Configuration,
    registry::{Context, Descriptor},
    seats::resource_of,
    static_resources::{KEEP, Owned, Pass, Upkeep},
    types::decode_type_config,
};

pub(crate) const SERVICE_PORT: u16 = 443;
const PATH: &str = "/admit";

#[derive(clap::Args, Clone, Debug, PartialEq, Serialize)]
#[group(id = "webhook")]
#[serde(rename_all = "kebab-case")]
pub struct Options {
    /// Where the host's API server reaches the --listen port, as https://HOST:PORT [default in a pod: through a Service]
    #[arg(long, value_name = "URL", value_parser = url, help_heading = "Serving")]
    webhook_url: Option<String>,
}

impl Options {
    pub(crate) fn host(&self) -> Option<String> {
        host_of(&self.webhook_url.as_ref()?.parse().ok()?)
    }
}

fn host_of(url: &http::Uri) -> Option<String> {
    server_name(url.host()?.trim_matches(['[', ']'])).ok()
}

/// A URL with a path is taken as it is, for a proxy that strips a prefix.
fn url(text: &str) -> Result<String, &'static str> {
    let is_usable = |url: &http::Uri| {
        let authority = url.authority().map_or("", http::uri::Authority::as_str);
        let has_bad_port = url.port_u16().map_or(url.host() != Some(authority), |port| port == 0);
        url.scheme_str() == Some("https") && host_of(url).is_some() && !has_bad_port && !text.contains(['?', '#', '@'])
    };
    let url = text.parse().ok().filter(is_usable).ok_or("give https://HOST:PORT, with no login or query")?;
    Ok(if url.path() == "/" { format!("{}{PATH}", text.trim_end_matches('/')) } else { text.into() })
}

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    off_because: |configuration| {
        let options = &configuration.options;
        let is_reachable = options.webhook.webhook_url.is_some() || options.static_resources.deployment().is_some();
        (configuration.options.serving.tls_address() == Address::Off)
            .then(|| "the TLS port (--listen) is off".into())
            .or_else(|| certificates::CONTROLLER.needed(configuration))
            .or_else(|| (!is_reachable).then(|| "outside a pod it needs --webhook-url".into()))
    },
    settings: |configuration| json!(configuration.options.webhook),
    apis: || vec![Resource::of::<FederatedTypeConfig>()],
    rights: Some(|| {
        vec![
            Upkeep::right(),
            Right::new(Reach::Cluster, Owned::webhooks("").collection(), KEEP),
            Right::new(Reach::System, Resource::of::<FederatedTypeConfig>(), READ),
            Right::new(Reach::System, Resource::of::<KubeFedCluster>(), &["list"]),
            Right::on_federated_types(&["get"]),
            Right::new(Reach::System, crate::types::default_namespace_resource(), &["get"]),
        ]
    }),
    related: |configuration| vec![Owned::webhooks(&configuration.system_namespace).related()],
    ..Descriptor::new("webhook", |context| Box::pin(run(context)))
};

async fn run(context: Context) -> Result<(), Failure> {
    let host = &context.host;
    let query = Query::all(Resource::of::<FederatedTypeConfig>(), Some(&host.system_namespace));
    let (configs, follow_configs) = reflector(host.api.clone(), query, decode_type_config);
    let reviewer = Arc::new(Reviewer::new(host.clone(), configs.clone()));
    *context.process.reviewer.lock() = Arc::downgrade(&reviewer);

    let (upkeep, object) = (Upkeep::new(&context, "WebhookNotKept"), Owned::webhooks(&host.system_namespace));
    let keep = async {
        host.leading().await;
        upkeep.await_reach(&object.collection()).await;
        tokio::join!(
            upkeep.watch(object.query()),
            upkeep.notice(configs),
            upkeep.notice(context.process.certificates.bundle()),
            upkeep.repeat(|| register(&upkeep, &object, &reviewer)),
        );
    };
    tokio::join!(follow_configs, keep);
    Ok(())
}

async fn register(upkeep: &Upkeep<'_>, object: &Owned, reviewer: &Reviewer) -> Pass {
    let Context { host, configuration, process, .. } = upkeep.context;
    let bundle = process.certificates.bundle().borrow().clone();
    let Some(types) = reviewer.enabled_types().filter(|_| !bundle.is_empty()) else { return Ok(None) };
    let wanted = configuration::Wanted {
        client: client(configuration, &bundle),
        system_namespace: &host.system_namespace,
        system_namespace_uid: &host.cluster_id,
        confined: configuration.is_confined(),
        federated: types.iter().map(|spec| resource_of(&spec.federated_type)).collect(),
    };
    upkeep.keep(object, Some(wanted.manifest())).await.map(|()| None)
}

fn client(Configuration { options, system_namespace, .. }: &Configuration, bundle: &[Certificate]) -> Value {
    let bundle = ByteString(Certificate::to_pem(bundle).into());
    match &options.webhook.webhook_url {
        Some(url) => json!({"url": url, "caBundle": bundle}),
        None => {
            let name = Owned::service(system_namespace).name;
            let service = json!({"namespace": system_namespace, "name": name, "path": PATH, "port": SERVICE_PORT});
            json!({"service": service, "caBundle": bundle})
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_https_and_names_the_certificate() {
        for (text, expected) in [
            ("https://hook.example.com", Some(("https://hook.example.com/admit", "hook.example.com"))),
            ("https://[::1]:8443/", Some(("https://[::1]:8443/admit", "::1"))),
            ("https://10.0.0.7:8443/shop/admit", Some(("https://10.0.0.7:8443/shop/admit", "10.0.0.7"))),
            ("http://hook", None),
            ("hook:8443", None),
            ("https://hook:99999", None),
            ("https://me:secret@hook:1", None),
            ("https://hook/admit?x=1", None),
        ] {
            let options = Options { webhook_url: url(text).ok() };
            assert_eq!(options.webhook_url.as_deref().zip(options.host().as_deref()), expected, "{text}");
        }
    }
}
