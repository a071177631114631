//! The certificate of the TLS ports. The leader renews what is stored, and every replica serves it, or a provided one.

mod serving;

use std::{path::PathBuf, time::Duration};

use federation_runtime::{
    Failure,
    config::flags::Period,
    pki::{Policy, Provided, Seconds, now},
    server::Address,
};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{
    framework::{
        configuration::Configuration,
        controller::{Context, Descriptor, Requirement},
        options::{Flags, lifetime, server_name},
        owned::Owned,
        owned_reconciler::{KEEP, OwnedReconciler, ReconcileError, ReconcileResult},
        rights::{Right, RightScope},
    },
    shared::certificates,
};

/// The longest sleep. Timers stand still while a machine is suspended, and do not follow a clock that is set.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(clap::Args, Clone, Debug, PartialEq, Serialize)]
#[group(id = "certificates")]
#[command(next_help_heading = "Certificates")]
#[serde(rename_all = "kebab-case")]
pub struct Options {
    /// A folder whose tls.crt, tls.key and optional ca.crt are served in place of the manager's own certificate
    #[arg(long, value_name = "DIR")]
    cert_dir: Option<PathBuf>,
    /// More DNS names or IP addresses for the manager's own certificate
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = server_name)]
    cert_names: Vec<String>,
    /// How long the manager's own certificate is valid
    #[arg(long, value_name = "DURATION", default_value = "720h", value_parser = lifetime)]
    cert_lifetime: Period,
    /// How long the authority that signs it is valid
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = lifetime)]
    signer_lifetime: Period,
}

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    requires: &[Requirement::Setting(|configuration| {
        let options = &configuration.options;
        (options.serving.tls_address() == Address::Off && !options.endpoints.accepts_agents())
            .then(|| "the TLS ports (--listen and --agent-listen) are off".into())
    })],
    flags: Some(Flags::of::<Options>()),
    settings: |configuration| {
        json!([
            configuration.options.per_controller.get::<Options>().ok(),
            configuration.options.endpoints.webhook_host(),
            configuration.options.endpoints.accepts_agents()
        ])
    },
    rights: Some(|| {
        let keep = |object: Owned| Right::new(RightScope::System, object.collection(), KEEP);
        vec![OwnedReconciler::right(), keep(Owned::signer("")), keep(Owned::bundle(""))]
    }),
    related: |configuration| objects(&configuration.system_namespace).iter().map(Owned::related).collect(),
    owns: |namespace| objects(namespace).into_iter().rev().collect(),
    ..Descriptor::new("certificates", |context| Box::pin(run(context)))
};

/// The signer, the bundle and the serving certificate, in the order in which they are written.
fn objects(namespace: &str) -> [Owned; 3] {
    [Owned::signer(namespace), Owned::bundle(namespace), Owned::serving(namespace)]
}

/// The names in the serving certificate. The loopback names are for `kubectl port-forward`.
fn names(configuration: &Configuration, more: &[String]) -> Vec<String> {
    let (options, namespace) = (&configuration.options, &configuration.system_namespace);
    let service = format!("{}.{namespace}", Owned::service(namespace).name);
    let mut names = vec![format!("{service}.svc"), service, "localhost".into(), "127.0.0.1".into(), "::1".into()];
    for name in options.endpoints.webhook_host().iter().chain(more) {
        names.extend((!names.contains(name)).then(|| name.clone()));
    }
    names
}

async fn run(context: Context) -> Result<(), Failure> {
    let options: &Options = context.configuration.options.per_controller.get()?;
    let reconciler = OwnedReconciler::new(&context, "RotationFailed");
    let (provide, provided) = watch::channel(None);
    let folder = serving::Folder::open(&context, options.cert_dir.as_deref(), provide).await;
    let rotate = async {
        context.host.leading().await;
        let watches = objects(&context.host.system_namespace).map(|object| reconciler.watch(object.query()));
        tokio::join!(
            futures::future::join_all(watches),
            reconciler.notice(provided.clone()),
            reconciler.repeat(|| rotate(&reconciler, options, &provided)),
        );
    };
    tokio::join!(folder.follow(), serving::keep_presenting(&context, &provided), rotate);
    Ok(())
}

async fn rotate(
    reconciler: &OwnedReconciler<'_>,
    options: &Options,
    provided: &watch::Receiver<Option<Provided>>,
) -> ReconcileResult {
    let configuration = &reconciler.context.configuration;
    let Options { cert_lifetime, signer_lifetime, .. } = *options;
    let seconds = |life: Period| life.as_secs().try_into().unwrap_or(Seconds::MAX);
    let policy = Policy {
        signer_name: "federation-signer".into(),
        signer_life: seconds(signer_lifetime),
        serving_life: seconds(cert_lifetime),
        names: names(configuration, &options.cert_names),
        provided: provided.borrow().iter().flat_map(|provided| provided.authorities.clone()).collect(),
    };
    let [signer, bundle, serving] = &objects(&configuration.system_namespace);
    let stored = tokio::try_join!(reconciler.read(signer), reconciler.read(bundle), reconciler.read(serving))?;
    let (old_signer, old_bundle, old_serving) = (stored.0.as_ref(), stored.1.as_ref(), stored.2.as_ref());

    // Nothing may be issued from a signer that cannot be stored.
    require_writable(signer, old_signer)?;
    let mut state = old_signer.map(certificates::signers).unwrap_or_default();
    state.serving = old_serving.and_then(certificates::identity);
    let (published, began) = (old_bundle.map(certificates::published).unwrap_or_default(), now());
    let steps = state.advance(&policy, &published, began).map_err(|error| ReconcileError::Failed(error.to_string()))?;
    reconciler.store(signer, old_signer, certificates::signer_secret(&state, old_signer)).await?;
    let mut bundle_map = certificates::bundle_map(&state);
    if configuration.options.endpoints.accepts_agents() {
        certificates::add_agent_authorities(&mut bundle_map, &state);
    }
    reconciler.store(bundle, old_bundle, bundle_map).await?;
    reconciler.store(serving, old_serving, certificates::serving_secret(&state, old_serving)).await?;
    if !steps.is_empty() {
        tracing::info!(?steps, "rotated the certificates");
    }

    require_writable(bundle, old_bundle)?;
    require_writable(serving, old_serving)?;

    let until = |at: Seconds| at.saturating_mul(1000).saturating_sub(jiff::Timestamp::now().as_millisecond());
    let pause = state.next_change(&policy, began).map(|at| Duration::from_millis(until(at).try_into().unwrap_or(0)));
    Ok(Some(pause.unwrap_or(LONGEST_PAUSE).min(LONGEST_PAUSE)))
}

fn require_writable(object: &Owned, stored: Option<&Value>) -> Result<(), ReconcileError> {
    match stored.is_some_and(|stored| !stored["metadata"]["deletionTimestamp"].is_null()) {
        true => Err(ReconcileError::Failed(format!(
            "{object} is being deleted, and cannot be renewed; remove its finalizers"
        ))),
        false => Ok(()),
    }
}
