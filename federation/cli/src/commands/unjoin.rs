//! `federation unjoin`

use anyhow::{Result, bail};
use federation_crds::{
    core::KubeFedCluster,
    marks::{ACCOUNT_ANNOTATION, CLUSTER_ID_ANNOTATION, PAUSED_ANNOTATION, is_set},
};
use federation_link::joining::AGENT_NAME;
use federation_runtime::config::{flags::Switch, kubeconfig::Kubeconfig};
use kube::ResourceExt;

use crate::{
    args::global::Global,
    client::{Client, PartialObject, Report, ReportOptions},
    fleet::host::Host,
    operations::membership::{
        account::{Account, Unmarked},
        agent, namespace,
        purge::Purge,
        registration::{Creator, MemberOptions, Membership, has_endpoint},
    },
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    member: MemberOptions,
    /// Remove the member from the host even if it cannot be reached or cleaned up
    #[arg(long, switch = false)]
    force: bool,
    /// Also delete the member's copies, after listing them and asking
    #[arg(long, switch = false)]
    purge: bool,
    /// Do not ask
    #[arg(long, switch = false, requires = "purge")]
    yes: bool,
    #[command(flatten)]
    report: ReportOptions,
}

/// What to do if the member cannot be reached, identified or cleaned up.
#[derive(Clone, Copy, PartialEq)]
enum OnFailure {
    Stop,
    Warn,
}

/// The cluster that the context leads to, and what to remove from it.
struct LeavingMember {
    client: Client,
    account: String,
    /// The cluster's id, if it is known to be the cluster that was joined. Only then are unmarked objects deleted,
    /// which are KubeFed's.
    confirmed_id: Option<String>,
}

/// Unjoins. The KubeFedCluster is deleted first, so that the manager disconnects before its credentials fail. The
/// host's Secret is deleted after the account, and tells a rerun which cluster and account are meant.
pub async fn run(options: Options, global: &Global) -> Result<()> {
    let report = Report::new(&options.report);
    let kubeconfig = Kubeconfig::load(global.kubeconfig.as_deref())?;
    let host = Host::open(&kubeconfig, global, &report).await?;
    let membership = Membership::read(&host, &options.member).await?;
    let name = membership.name();
    let mut secrets = membership.host_secrets().await?;
    let on_failure = if options.force { OnFailure::Warn } else { OnFailure::Stop };
    let was_joined = membership.registered.is_some() || !secrets.is_empty();

    if options.purge && !was_joined {
        bail!("{name} is not a member, so nothing was changed\nCheck the name, or join it again to purge it.");
    } else if options.purge {
        refuse_paused(membership.registered.as_ref())?;
    }

    let found = match membership.connect(&kubeconfig).await {
        Ok(client) => identify(&membership, client, &secrets, on_failure).await.map(Some),
        // A pull member often cannot be reached from here, and its certificate must be revoked all the same.
        Err(error) if membership.is_pull() => handle_failure(error, OnFailure::Warn, &report).map(|()| None),
        Err(error) => Err(error),
    };
    let member = match found {
        Ok(member) => member,
        Err(error) if was_joined || options.force => handle_failure(error, on_failure, &report).map(|()| None)?,
        Err(error) => return Err(error.context(format!("{name} is not a member, and cannot be checked for leftovers"))),
    };

    let purge = match member.as_ref().filter(|_| options.purge) {
        Some(LeavingMember { client, confirmed_id: Some(id), .. }) => Some(Purge::plan(&host, client, name, id).await?),
        _ if options.purge => bail!(
            "nothing was changed, because --purge needs a context that is known to lead to the member {name}\nName it \
             with --cluster-context, or leave out --purge."
        ),
        _ => None,
    };
    if let Some(purge) = purge.as_ref().filter(|_| !options.yes && !report.is_dry_run()) {
        if options.report.output.is_some() {
            purge.print_listed();
        }
        purge.confirm()?;
        refuse_paused(host.client.get(&host.member_ref(name)).await?.as_ref())?;
    }

    if let Some(registered) = &membership.registered {
        if let Some(member) = &member {
            record_in_secrets(&membership, member, &mut secrets).await?;
        }
        host.client.delete(&host.member_ref(name), &registered.uid().unwrap_or_default()).await?;
    }
    let (mut removed, mut deleted) = (Vec::new(), 0);
    if let Some(member) = &member {
        let outcome = remove_account(&membership, member, &mut removed).await;
        // A purge needs the agent to be gone, even with `--force`: it would create the copies again.
        if let Some(purge) = &purge {
            outcome?;
            deleted = purge.carry_out().await?;
        } else {
            outcome.or_else(|error| handle_failure(error, on_failure, &report))?;
        }
    }
    for secret in &secrets {
        host.client.delete(&membership.secret_ref(secret.name()), secret.uid()).await?;
    }
    if let Some(member) = &member {
        let outcome = namespace::remove_if_unused(&membership, &member.client, &removed).await;
        outcome.or_else(|error| handle_failure(error, on_failure, &report))?;
    }
    report.finish(&match purge {
        Some(_) => format!("Unjoined {name}, and deleted {deleted} of its copies."),
        None if was_joined => format!("Unjoined {name}. Its copies stay where they are."),
        None => format!("{name} is not a member."),
    })
}

/// Fails if the member is paused, since nothing may be purged from such a member.
fn refuse_paused(registered: Option<&KubeFedCluster>) -> Result<()> {
    let is_paused =
        |cluster: &&KubeFedCluster| is_set(cluster.annotations().get(PAUSED_ANNOTATION).map(String::as_str));
    if let Some(name) = registered.filter(is_paused).map(ResourceExt::name_any) {
        bail!(
            "{name} is paused, so nothing was changed\nRemove the annotation {PAUSED_ANNOTATION}, or leave out --purge."
        );
    }
    Ok(())
}

/// Returns a failure in the member as an error, or notes it as a warning.
fn handle_failure(error: anyhow::Error, on_failure: OnFailure, report: &Report) -> Result<()> {
    if on_failure == OnFailure::Stop {
        bail!("{error:#}\nTo remove the member from the host all the same, pass --force.");
    }
    let text = format!("{error:#}");
    let cause = text.lines().next().unwrap_or_default();
    report
        .note(format!("warning: the member may keep its account until unjoin is run again with its context: {cause}"));
    Ok(())
}

/// Finds the member's account, and checks that the context leads to the cluster that was joined.
async fn identify(
    membership: &Membership<'_>,
    client: Client,
    secrets: &[PartialObject],
    on_failure: OnFailure,
) -> Result<LeavingMember> {
    let recorded = |key| secrets.iter().find_map(|secret| secret.annotation(key).filter(|text| !text.is_empty()));
    let account = match membership.recorded_account().or(recorded(ACCOUNT_ANNOTATION)) {
        Some(account) => account.to_owned(),
        None if membership.is_pull() => AGENT_NAME.into(),
        None => membership.requested_account()?,
    };
    let namespace = membership.host.namespace_ref();
    let id = client.get::<PartialObject>(&namespace).await?.map(|system_namespace| system_namespace.uid().to_owned());

    let registered = membership.registered.as_ref();
    let joined_id = registered.and_then(KubeFedCluster::cluster_id).or(recorded(CLUSTER_ID_ANNOTATION));
    let difference = match (joined_id, registered) {
        (Some(_), _) if id.is_none() => Some(format!("it has no {namespace}")),
        (Some(_), _) => (id.as_deref() != joined_id).then(|| format!("its {namespace} is a different one")),
        (None, Some(registered)) if !membership.is_pull() => (!has_endpoint(registered, &client.endpoint()))
            .then(|| format!("that one is at {}", registered.spec.api_endpoint)),
        // The host knows of no cluster, but a join may have stopped before it got that far.
        (None, _) => return Ok(LeavingMember { client, account, confirmed_id: None }),
    };
    if let Some(difference) = &difference {
        let mismatch = format!(
            "context {:?} is not the cluster that was joined as {:?}: {difference}",
            client.name(),
            membership.name()
        );
        if on_failure == OnFailure::Stop {
            bail!("{mismatch}\nName the right one with --cluster-context.");
        }
        client.report.note(format!("warning: the member may keep its account: {mismatch}"));
    }
    Ok(LeavingMember { client, account, confirmed_id: id.filter(|_| difference.is_none()) })
}

/// Writes the member's id and account into its Secrets on the host. KubeFed's Secrets have neither, and a rerun needs
/// both to know what is left to remove.
async fn record_in_secrets(
    membership: &Membership<'_>,
    member: &LeavingMember,
    secrets: &mut Vec<PartialObject>,
) -> Result<()> {
    let host = &membership.host.client;
    let Some(id) = member.confirmed_id.as_deref() else { return Ok(()) };
    let record = membership.record(Some(id), &member.account);
    let is_current = |secret: &PartialObject| {
        membership.creator(secret) == Creator::ThisJoin && secret.annotation(CLUSTER_ID_ANNOTATION) == Some(id)
    };
    for secret in secrets.iter().filter(|secret| !is_current(secret)) {
        host.merge(&membership.secret_ref(secret.name()), record.clone()).await?;
    }
    if secrets.is_empty() {
        let placeholder = membership.secret_ref(&format!("{}-{id:.8}-unjoin", membership.name()));
        secrets.extend(host.create(&placeholder, record).await?);
    }
    Ok(())
}

async fn remove_account(membership: &Membership<'_>, member: &LeavingMember, removed: &mut Vec<String>) -> Result<()> {
    agent::remove(membership, &member.client, removed).await?;
    if member.account == AGENT_NAME {
        return Ok(());
    }
    let account = Account { namespace: &membership.host.namespace, name: &member.account };
    let unmarked = if member.confirmed_id.is_some() { Unmarked::Delete } else { Unmarked::Keep };
    account.remove(membership, &member.client, unmarked, removed).await
}
