//! `federation version`

use anyhow::Result;
use serde::Serialize;

use crate::{
    invocation,
    output::{self, Format},
};

#[derive(clap::Args)]
pub struct Options {
    /// Print in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Build {
    version: &'static str,
    git_commit: &'static str,
    compiler: &'static str,
    platform: &'static str,
}

pub fn run(options: &Options) -> Result<()> {
    let build = Build {
        version: env!("CARGO_PKG_VERSION"),
        git_commit: option_env!("FEDERATION_COMMIT").unwrap_or("unknown"),
        compiler: env!("FEDERATION_COMPILER"),
        platform: env!("FEDERATION_PLATFORM"),
    };
    let Build { version, git_commit, compiler, platform } = build;
    match options.output {
        Some(format) => format.print(&build),
        None => {
            let name = invocation::program_name();
            output::print(format_args!("{name} version: {version}, commit {git_commit}, {compiler}, {platform}"))
        }
    }
}
