//! `federation dashboard`

use anyhow::Result;
use federation_runtime::signals::stop_signal;

use crate::{
    args::global::Global,
    client::Report,
    dashboard::{Dashboard, DashboardOptions},
    fleet::host,
    terminal::output,
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    dashboard: DashboardOptions,
    /// Print the address in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<output::Format>,
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    let (stop, report) = (stop_signal()?, Report::default());
    let serve = async {
        let dashboard = Dashboard::open(&host::connect(global, &report).await?, global, &options.dashboard).await?;
        match options.output {
            Some(format) => format.print(&serde_json::json!({"url": dashboard.url()}))?,
            None => output::print(format_args!("The dashboard is at {} until you press Ctrl-C.", dashboard.url()))?,
        }
        dashboard.serve().await;
        Ok(())
    };
    stop.run_until_cancelled(serve).await.unwrap_or(Ok(()))
}
