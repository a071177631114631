//! `federation rollout history`

use anyhow::Result;
use federation_crds::rollout::RevisionRecord;
use serde_json::json;

use super::policy::{self, PolicyName};
use crate::{
    args::global::Global,
    client::Report,
    fleet::host,
    terminal::{
        output::{self, Format},
        screen,
    },
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    policy_name: PolicyName,
    /// Print the revisions in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    let host = host::connect(global, &Report::default()).await?;
    let status = policy::read(&host, &options.policy_name.on(&host)).await?.status;
    let holders = |record: &RevisionRecord| -> Vec<&str> {
        status.clusters.iter().filter(|member| member.revision == record.number).map(|it| &*it.name).collect()
    };
    if let Some(format) = options.output {
        let with_holders = |record| {
            let mut entry = json!(record);
            entry["clusters"] = json!(holders(record));
            entry
        };
        return format.print(&json!({"revisions": status.revisions.iter().map(with_holders).collect::<Vec<_>>()}));
    }
    if status.revisions.is_empty() {
        output::note("There is no revision yet.");
        return Ok(());
    }
    let row = |record: &RevisionRecord| {
        [
            record.number.to_string(),
            record.creation_time.as_ref().map(|time| time.0.to_string()).unwrap_or_default(),
            record.outcome.map_or("Releasing".into(), |outcome| format!("{outcome:?}")),
            holders(record).len().to_string(),
            record.changes.clone(),
        ]
    };
    let header = ["REVISION", "CREATED", "OUTCOME", "MEMBERS", "CHANGES"].map(String::from);
    screen::show(&screen::table([header].into_iter().chain(status.revisions.iter().map(row))))
}
