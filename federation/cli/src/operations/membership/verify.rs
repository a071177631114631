//! Works out how the manager is to reach a member, and verifies that by connecting as the manager will.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use federation_crds::{
    core::{KubeFedClusterSpec, TlsValidation},
    marks::FIELD_MANAGER,
};
use federation_deliver::{Connection, Credentials};
use federation_runtime::{config::kubeconfig::Context, url::split_login};
use k8s_openapi::{
    ByteString,
    api::{authorization::v1::SelfSubjectAccessReview, core::v1::ConfigMap},
};
use pem::{EncodeConfig, LineEnding, Pem};
use serde_json::{Value, json};

use crate::{
    client::{Client, ObjectRef, wait_for},
    fleet::host::Host,
    terminal::output::inert,
};

const PROBE_DEADLINE: Duration = Duration::from_secs(8);
/// How long to retry. A new token or role takes a moment to reach the caches of every API server.
const PROPAGATION_TIMEOUT: Duration = Duration::from_secs(5);

/// The spec that reaches the member as its context does.
pub fn spec_from_context(member: &Client, secret_name: &str) -> KubeFedClusterSpec {
    let Context { config, own_proxy, .. } = &*member.context;
    let mut spec = KubeFedClusterSpec::new(member.endpoint(), secret_name);
    spec.proxy_url = own_proxy.as_deref().map(|proxy| split_login(proxy).0);
    spec.tls_server_name.clone_from(&config.tls_server_name);
    if config.accept_invalid_certs {
        spec.disabled_tls_validations = vec![TlsValidation::All];
    } else if let Some(authorities) = &config.root_cert {
        // The certificates are encoded afresh, since a CA file may contain a private key too.
        let blocks: Vec<_> = authorities.iter().map(|der| Pem::new("CERTIFICATE", der.clone())).collect();
        let bundle = pem::encode_many_config(&blocks, EncodeConfig::new().set_line_ending(LineEnding::LF));
        spec.ca_bundle = Some(ByteString(bundle.into_bytes()));
    }
    spec
}

/// The specs to try, the best first.
pub async fn candidates(host: &Host, member: &Client, spec: KubeFedClusterSpec) -> Result<Vec<KubeFedClusterSpec>> {
    if spec.ca_bundle.is_some() || spec.skips(TlsValidation::All) {
        return Ok(vec![spec]);
    }
    // The context trusts this machine's roots, which the manager may not have. The cluster's own CA is surer.
    let published = ObjectRef::namespaced::<ConfigMap>(&host.namespace, "kube-root-ca.crt");
    let published = wait_for(PROPAGATION_TIMEOUT, async || member.get::<ConfigMap>(&published).await).await?;
    let pinned = published.and_then(|found| found.data?.remove("ca.crt")).map(|authority| {
        let mut pinned = spec.clone();
        pinned.ca_bundle = Some(ByteString(authority.into_bytes()));
        pinned
    });
    Ok(pinned.into_iter().chain([spec]).collect())
}

/// Returns the first spec with which `token` reaches the cluster `cluster_id` and has the rights that the manager needs.
pub async fn first_working(
    host: &Host,
    member: &Client,
    cluster_id: &str,
    candidates: &[KubeFedClusterSpec],
    token: &Credentials,
) -> Result<KubeFedClusterSpec> {
    let mut failure = anyhow!("they were not tried");
    let verified = wait_for(PROPAGATION_TIMEOUT, async || {
        for spec in candidates {
            let attempt = async {
                let connection = Connection::open(spec, token, Default::default())?;
                check_identity(host, cluster_id, &connection).await?;
                check_rights(host, &connection).await
            };
            match attempt.await {
                Ok(()) => return Ok(Some(spec.clone())),
                Err(error) => failure = error,
            }
        }
        Ok(None)
    });
    verified.await?.ok_or_else(|| {
        anyhow!(
            "the settings that the manager would use for context {:?} do not work: {}\nIt connects to {} with a \
             ServiceAccount token, through no proxy but the context's proxy-url. If that is a gateway which takes only \
             its own tokens, join again with --api-endpoint and the API server's own address, or with --pull. To give \
             up, run `federation unjoin` to remove the account.",
            member.name(),
            inert(&format!("{failure:#}")),
            candidates.first().map_or("", |spec| &spec.api_endpoint),
        )
    })
}

async fn check_identity(host: &Host, cluster_id: &str, connection: &Connection) -> Result<()> {
    let probe = connection.probe(&host.namespace, PROBE_DEADLINE).await?;
    let seen = probe.cluster_id.with_context(|| format!("the account cannot read the namespace {}", host.namespace))?;
    ensure!(seen == cluster_id, "they lead to another cluster ({seen}, not {cluster_id})");
    Ok(())
}

async fn check_rights(host: &Host, connection: &Connection) -> Result<()> {
    let everything = json!({"group": "*", "resource": "*", "verb": "*", "namespace": host.confined_to()});
    let review = ObjectRef::cluster_scoped::<SelfSubjectAccessReview>("")
        .create_request(FIELD_MANAGER, json!({"spec": {"resourceAttributes": everything}}));
    let answer: Value = serde_json::from_slice(&connection.api().send_within(review, PROBE_DEADLINE).await?)?;
    ensure!(answer["status"]["allowed"] == true, "the cluster does not give the account the rights of its role");
    Ok(())
}
