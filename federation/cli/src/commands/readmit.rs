//! `federation readmit`

use anyhow::{Context, Result, bail, ensure};
use federation_crds::{core::KubeFedCluster, marks::READMIT_ANNOTATION};
use federation_runtime::config::{flags::Period, kubeconfig::Kubeconfig};
use kube::ResourceExt;
use serde_json::json;

use crate::{
    args::{global::Global, names::dns_subdomain},
    client::{Report, ReportOptions, wait_for},
    fleet::{conditions, host::Host},
    terminal::output::inert,
};

#[derive(clap::Args)]
pub struct Options {
    /// The member's name in the federation
    #[arg(value_parser = dns_subdomain)]
    name: String,
    /// Approve only the request with this ID, which the agent logs [default: the only one]
    #[arg(long, value_name = "ID")]
    request: Option<String>,
    /// How long to wait until the member is ready; 0 does not wait
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    timeout: Period,
    #[command(flatten)]
    report: ReportOptions,
}

pub async fn run(Options { name, request, timeout, report }: Options, global: &Global) -> Result<()> {
    let report = Report::new(&report);
    let host = Host::open(&Kubeconfig::load(global.kubeconfig.as_deref())?, global, &report).await?;
    let object = host.member_ref(&name);
    let read = async || {
        let found = host.client.get::<KubeFedCluster>(&object).await?;
        found.with_context(|| format!("there is no member {name:?}; `federation status` lists the members"))
    };
    let cluster = read().await?;
    ensure!(cluster.spec.is_pull(), "{name} is a push member, and has no agent; run `federation join {name}` again");
    if cluster.is_ready() {
        return report.finish(&format!("{name} is ready, so there is nothing to approve."));
    }
    let ids = cluster.readmission_requests();
    let Some(first) = ids.first() else {
        let cause = conditions::readiness(&cluster).and_then(|condition| condition.message.as_deref());
        bail!(
            "no agent has asked to be readmitted as {name}\nThe host says: {}\nAn agent asks when it calls with an \
             expired certificate. Run the command again once `federation status` shows AwaitingReadmission.",
            inert(cause.unwrap_or("nothing"))
        );
    };
    let id = request.as_ref().unwrap_or(first);
    ensure!(
        ids.contains(id) && (request.is_some() || ids.len() == 1),
        "nothing was approved, because the requests for {name} are: {}\nGive --request the ID that is in its agent's \
         log. Any other caller holds a key of the member, which `federation join {name} --pull` also makes worthless.",
        inert(&ids.join(", "))
    );
    host.client
        .merge(&object, json!({"metadata": {"uid": cluster.uid(), "annotations": {READMIT_ANNOTATION: id}}}))
        .await?;
    if timeout.is_zero() || report.is_dry_run() {
        return report.finish(&format!("Approved request {}. The agent has not been waited for.", inert(id)));
    }
    wait_for(*timeout, async || Ok(read().await?.is_ready().then_some(()))).await?.with_context(|| {
        format!(
            "the request is approved, but {name} is not ready after {:?}\nThe approval stays, and the agent is let in \
             when it next calls. `federation status` shows how the member is.",
            *timeout
        )
    })?;
    report.finish(&format!("Readmitted {name}. Its agent is connected."))
}
