//! Whether the host encrypts FederatedSecrets at rest, as it does Secrets.

use anyhow::{Context, Result};
use federation_runtime::Request;

use super::{finding::Finding, input::CheckInput};
use crate::fleet::overview::Overview;

const TRANSFORMATIONS: &str = "apiserver_storage_transformation_operations_total{";

/// What the API server's metrics say of one resource.
#[derive(Debug, PartialEq)]
enum Encryption {
    On,
    /// The server has neither encrypted nor decrypted an object of this resource since it started.
    Off,
    /// The server encrypts some resource, but is too old to say which.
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

pub(super) async fn check(
    CheckInput { installation, .. }: &CheckInput<'_>,
    overview: Option<&Overview>,
) -> Result<Vec<Finding>> {
    let Some(secrets) = installation.types.iter().find(|it| it.rules().has_secret_values()) else {
        return Ok(Vec::new());
    };
    let (host, federated) = (&installation.host, secrets.federated.qualified_name());
    let metrics = host.get_text(Request::get("/metrics")).await?;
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
