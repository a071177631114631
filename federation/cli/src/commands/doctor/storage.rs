//! The host's storage: whether it takes writes, and whether it encrypts FederatedSecrets as it does Secrets.

use anyhow::{Context, Result};
use federation_runtime::{Request, Resource};
use k8s_openapi::api::core::v1::ServiceAccount;
use serde_json::json;

use super::{Finding, Patient};
use crate::fleet::overview::Overview;

const OUT_OF_SPACE: &str = "database space exceeded";
const TRANSFORMATIONS: &str = "apiserver_storage_transformation_operations_total{";

/// Finds an etcd that is at its quota, which passes `/readyz`, every read and every dry run.
///
/// This asks to create a ServiceAccount that every namespace has. A sound host answers that it exists and stores nothing,
/// while etcd checks its quota before it looks at the name.
pub(super) async fn lack_of_space(Patient { installation, .. }: &Patient<'_>) -> Option<Finding> {
    let accounts = Resource::of::<ServiceAccount>().collection_path(Some(&installation.namespace));
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
    let request = Request::create(accounts, "federation-doctor", account.to_string().into_bytes());
    let refusal = installation.reader.api.send(request).await.err()?;
    refusal.to_string().contains(OUT_OF_SPACE).then(|| {
        Finding::failure(
            "the host's etcd is at its quota and takes no write, so no manager can renew its Lease",
            "compact and defragment etcd or raise its --quota-backend-bytes, then run `etcdctl alarm disarm`. A manager \
             that is running then leads again",
        )
    })
}

/// What the API server's metrics say of one resource.
#[derive(Debug, PartialEq)]
enum Encryption {
    On,
    /// The server has encrypted or decrypted none since it started.
    Off,
    /// It encrypts something, and is too old to say what.
    Unknown,
}

fn encryption_of(resource: &str, metrics: &str) -> Encryption {
    let samples = || metrics.lines().filter(|it| it.starts_with(TRANSFORMATIONS) && it.contains(r#"prefix="k8s:enc:"#));
    let label = format!("resource={resource:?}");
    if samples().any(|sample| sample.contains(&label)) {
        Encryption::On
    } else if samples().any(|sample| !sample.contains("resource=")) {
        Encryption::Unknown
    } else {
        Encryption::Off
    }
}

pub(super) async fn encryption(
    Patient { installation, .. }: &Patient<'_>,
    overview: Option<&Overview>,
) -> Result<Vec<Finding>> {
    let Some(secrets) = installation.types.iter().find(|it| it.rules().has_secret_values()) else {
        return Ok(Vec::new());
    };
    let (reader, federated) = (&installation.reader, secrets.federated.qualified_name());
    let metrics =
        reader.api.send(Request::get("/metrics")).await.map_err(|error| reader.explain("read /metrics", &error))?;
    let metrics = String::from_utf8_lossy(&metrics);
    let remedy = format!(
        "list {federated} in the API server's EncryptionConfiguration, and write each object again. Where you cannot, \
         keep the values in a Secret, and deliver that with resource sync"
    );
    let has_objects = || {
        let overview = overview.context("the federated objects cannot be listed")?;
        anyhow::Ok(overview.rows().any(|row| row.type_name == secrets.name))
    };
    Ok(vec![match (encryption_of("secrets", &metrics), encryption_of(&federated, &metrics)) {
        (Encryption::Off, _) | (_, Encryption::On) => return Ok(Vec::new()),
        _ if !has_objects()? => Finding::skipped(format!(
            "the host encrypts at rest, and with no FederatedSecret it does not show whether that covers {federated}"
        )),
        (Encryption::On, _) => Finding::warning("Secrets are encrypted at rest, and FederatedSecrets are not", remedy),
        (Encryption::Unknown, _) => Finding::warning(
            "the host encrypts at rest, and does not tell whether that covers FederatedSecrets",
            remedy,
        ),
    }])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_is_encrypted_if_the_server_has_used_a_key_on_it() {
        for (labels, expected) in [
            (r#"resource="secrets",transformer_prefix="k8s:enc:kms:v2:""#, Encryption::On),
            (r#"resource="secrets",transformer_prefix="identity""#, Encryption::Off),
            (r#"resource="federatedsecrets",transformer_prefix="k8s:enc:kms:v2:""#, Encryption::Off),
            (r#"transformer_prefix="k8s:enc:aescbc:v1:""#, Encryption::Unknown),
        ] {
            assert_eq!(
                encryption_of("secrets", &format!("up 1\n{TRANSFORMATIONS}{labels}}} 3\n")),
                expected,
                "{labels}"
            );
        }
    }
}
