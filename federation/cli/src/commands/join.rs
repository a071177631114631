//! `federation join`

use anyhow::{Result, bail};
use federation_crds::core::KubeFedClusterSpec;
use federation_deliver::Credentials;
use federation_plan::credentials::Lifetime;
use federation_runtime::flags::Switch;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Head},
    host::Host,
    kubeconfig::Kubeconfig,
    membership::{Maker, MemberOptions, Membership, account::Account, has_endpoint, namespace, proof, token},
    object::ObjectRef,
    options::{Global, dns_subdomain},
    report::{Action, Report, ReportOptions},
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    member: MemberOptions,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    report: ReportOptions,
}

#[derive(clap::Args)]
pub struct Settings {
    /// The host's Secret for the member's token [default: NAME- and the start of the member's id]
    #[arg(long, value_name = "SECRET", value_parser = dns_subdomain)]
    pub secret_name: Option<String>,
    /// How long each of the member's tokens lasts: from 10m, or `unlimited` [default: as joined before, else 168h]
    #[arg(long, value_name = "DURATION")]
    pub token_lifetime: Option<Lifetime>,
    /// Refuse to take over objects that this same join did not make
    #[arg(long, switch = true)]
    pub error_on_existing: bool,
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    let report = Report::new(&options.report);
    let kubeconfig = Kubeconfig::load(global.kubeconfig.as_deref())?;
    let host = Host::open(&kubeconfig, global, &report).await?;
    join(&host, &kubeconfig, &options.member, &options.settings).await?;
    report.finish(&format!("Joined {}. Its stored credentials were tried and work.", options.member.name))
}

/// All refusals come before the first write, and the KubeFedCluster comes only after the proof.
pub async fn join(host: &Host<'_>, kubeconfig: &Kubeconfig, who: &MemberOptions, settings: &Settings) -> Result<()> {
    let membership = Membership::read(host, who).await?;
    let account_name = choose_account(&membership)?;
    let account = Account { namespace: &host.namespace, name: &account_name };
    let member = membership.connect(kubeconfig).await?;
    let home = namespace::settled(&membership, &member).await?;
    refuse_clashes(&membership, &member, home.as_ref().map(Head::uid), settings)?;
    let stored = stored_secret(&membership).await?;
    let lifetime = settings.token_lifetime.or(stored.as_ref().and_then(token::recorded_lifetime)).unwrap_or_default();
    let account_objects = account.objects(&member, host.scope, lifetime).await?;
    if settings.error_on_existing {
        refuse_foreign_objects(&membership, &member, &account_objects, settings).await?;
    }
    let earlier_secrets = membership.host_secrets().await?;

    let home = match home {
        Some(home) => Some(home),
        None => member.create(&host.namespace_ref(), membership.signed(json!({}))).await?,
    };
    for (object, fields) in account_objects {
        member.apply(&object, membership.signed(fields)).await?;
    }

    let cluster_id = home.as_ref().map(Head::uid);
    let secret = membership.secret_ref(&choose_secret(&membership, cluster_id, settings));
    let record = membership.record(cluster_id, &account_name);
    let mut spec = proof::spec_from_context(&member, &secret.name);
    let kept = token::still_good(&account, &member, stored.as_ref(), lifetime).await?;
    if host.cluster.report.is_dry_run() {
        let exists = host.cluster.get::<Head>(&secret).await?.is_some();
        let stays = match lifetime {
            Lifetime::Limited(_) => kept.is_some(),
            Lifetime::Unlimited => stored.as_ref().and_then(token::recorded_lifetime) == Some(lifetime),
        };
        let if_there = if stays { Action::Unchanged } else { Action::Configured };
        host.cluster.report.record(host.cluster.name(), &secret, if exists { if_there } else { Action::Created });
    } else {
        let candidates = proof::candidates(host, &member, spec).await?;
        let prove = async |credentials: Credentials| {
            let proven = proof::prove(host, &member, cluster_id.unwrap_or_default(), &candidates, &credentials).await;
            proven.map(|spec| (spec, credentials))
        };
        let credentials;
        (spec, credentials) = match kept {
            Some(kept) if let Ok(proven) = prove(kept.clone()).await => proven,
            _ => prove(token::issue(&account, &member, lifetime).await?).await?,
        };
        token::warn_if_capped(&member, &credentials);
        host.cluster.apply(&secret, secret_fields(&credentials, &record)).await?;
    }
    register(&membership, record, &spec).await?;

    for stale in earlier_secrets.iter().filter(|earlier| earlier.name() != secret.name) {
        host.cluster.delete(&membership.secret_ref(stale.name()), stale.uid()).await?;
    }
    if lifetime != Lifetime::Unlimited {
        token::retire_permanent(&membership, &account, &member).await?;
    }
    Ok(())
}

async fn stored_secret(membership: &Membership<'_>) -> Result<Option<Secret>> {
    let Some(registered) = &membership.registered else { return Ok(None) };
    membership.host.cluster.get(&membership.secret_ref(&registered.spec.secret_ref.name)).await
}

fn secret_fields(credentials: &Credentials, record: &Value) -> Value {
    let mut fields = credentials.secret_fields();
    fields["type"] = json!("Opaque");
    for (name, value) in record["metadata"]["annotations"].as_object().into_iter().flatten() {
        fields["metadata"]["annotations"][name] = value.clone();
    }
    fields
}

/// A rerun keeps the account, even from a kubeconfig that has another name for the host.
fn choose_account(membership: &Membership<'_>) -> Result<String> {
    let Some(recorded) = membership.recorded_account() else {
        return Ok(membership.requested_account()?);
    };
    if membership.options.host_cluster_name.is_some() && membership.requested_account()? != recorded {
        let name = membership.name();
        bail!("{name} is joined with the account {recorded:?}\nLeave out --host-cluster-name, or unjoin {name} first.");
    }
    Ok(recorded.to_owned())
}

/// The same for every run of one join, and different for two clusters that race for one name.
fn choose_secret(membership: &Membership<'_>, cluster_id: Option<&str>, settings: &Settings) -> String {
    let in_use = membership.registered.as_ref().map(|cluster| cluster.spec.secret_ref.name.clone());
    settings.secret_name.clone().or(in_use.filter(|name| !membership.is_shared(name))).unwrap_or_else(|| {
        // A dry run makes no namespace, and so has no id.
        format!("{}-{:.8}", membership.name(), cluster_id.unwrap_or("xxxxxxxx"))
    })
}

fn refuse_clashes(
    membership: &Membership<'_>,
    member: &Cluster<'_>,
    id: Option<&str>,
    settings: &Settings,
) -> Result<()> {
    let (name, context) = (membership.name(), member.name());
    let twin = membership.others.iter().find(|other| match other.cluster_id() {
        Some(other_id) => id == Some(other_id),
        None => has_endpoint(other, &member.endpoint()),
    });
    if let Some(twin) = twin.map(ResourceExt::name_any) {
        bail!(
            "the cluster of context {context:?} is already joined as {twin:?}\nA cluster can have one name only: keep \
             that one, or unjoin {twin} first."
        );
    }
    if let Some(secret) = settings.secret_name.as_ref().filter(|secret| membership.is_shared(secret)) {
        bail!("the Secret {secret:?} holds another member's token\nChoose another --secret-name.");
    }
    let Some(registered) = &membership.registered else { return Ok(()) };
    if registered.metadata.deletion_timestamp.is_some() {
        bail!("the KubeFedCluster {name:?} is being deleted\nWait until it has gone, and run the command again.");
    }
    if let Some(holder) = registered.cluster_id().filter(|holder| id != Some(holder)) {
        bail!(
            "the name {name:?} is taken by another cluster, at {} with the id {holder}\nChoose another name for \
             context {context:?}. If that cluster is gone or rebuilt, run `federation unjoin {name} --force` first.",
            registered.spec.api_endpoint
        );
    }
    Ok(())
}

async fn refuse_foreign_objects(
    membership: &Membership<'_>,
    member: &Cluster<'_>,
    account_objects: &[(ObjectRef, Value)],
    settings: &Settings,
) -> Result<()> {
    let host = membership.host;
    let mut objects: Vec<(&Cluster<'_>, ObjectRef)> = vec![(&host.cluster, host.member_ref(membership.name()))];
    objects.extend(settings.secret_name.iter().map(|name| (&host.cluster, membership.secret_ref(name))));
    objects.extend(account_objects.iter().map(|(object, _)| (member, object.clone())));
    for (cluster, object) in objects {
        let maker = match cluster.get::<Head>(&object).await?.map(|found| membership.maker(&found)) {
            None | Some(Maker::ThisJoin) => continue,
            Some(Maker::AnotherJoin) => "belongs to another join (another --host-cluster-name would avoid it)",
            Some(Maker::Unknown) => "was not made by this join",
        };
        bail!(
            "{object} already exists in context {:?}, and {maker}\nTo take it over, pass --error-on-existing=false.",
            cluster.name()
        );
    }
    Ok(())
}

async fn register(membership: &Membership<'_>, mut fields: Value, spec: &KubeFedClusterSpec) -> Result<()> {
    let host = membership.host;
    let object = host.member_ref(membership.name());
    fields["spec"] = json!(spec);
    if membership.registered.is_none() {
        return host.cluster.create(&object, fields).await.map(drop);
    }
    // A null removes a setting that the context no longer has.
    for optional in ["caBundle", "disabledTLSValidations", "proxyURL", "tlsServerName"] {
        if fields["spec"].get(optional).is_none() {
            fields["spec"][optional] = Value::Null;
        }
    }
    host.cluster.merge(&object, fields).await
}
