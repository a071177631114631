//! The `member-agent` command.
//!
//! `leadership` waits for the `join_secret` and the Lease, and then runs a `term`. In a term, the `connector` keeps a
//! stream to the manager open with the certificate in the `keyring`, the link's `Client` applies what the manager
//! sends, and `state` stores that in the member. `serving` has the ports.

mod agent;
mod connector;
mod join_secret;
mod keyring;
mod leadership;
mod options;
mod serving;
mod term;

use std::{process::ExitCode, sync::Arc};

use anyhow::{Context, Result, anyhow};
use federation_crds::marks::DEFAULT_SYSTEM_NAMESPACE;
use federation_member_agent::{health, secrets, state};
use federation_runtime::{
    client::Dialer,
    config::kubeconfig::{OwnCluster, own_cluster},
    memory,
    signals::stop_signal,
    telemetry::logging,
    terminal::inert,
};

use crate::{agent::Agent, health::AgentHealth, options::Options};

fn main() -> ExitCode {
    let options = Options::parse_checked();
    logging::start(&["federation", "member_agent"], options.verbosity);
    logging::set_format(options.logging_format);
    match start(options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            format!("error: {error:#}").lines().for_each(|line| eprintln!("{}", inert(line)));
            ExitCode::FAILURE
        }
    }
}

fn start(options: Options) -> Result<()> {
    // One thread is enough for one member, and spares the memory of more.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start")?;
    runtime.spawn(memory::release_free_pages());
    let outcome = runtime.block_on(run(options));
    // Dropping the runtime would wait for a name lookup that we have given up on.
    runtime.shutdown_background();
    outcome
}

async fn run(options: Options) -> Result<()> {
    let stopping = stop_signal()?;
    let OwnCluster { config, pod_namespace } =
        own_cluster(options.kubeconfig.as_deref(), options.context.as_deref(), "--context")?;
    let system_namespace =
        options.kubefed_namespace.clone().or(pod_namespace).unwrap_or(DEFAULT_SYSTEM_NAMESPACE.into());
    let Some(dialer) = stopping.run_until_cancelled(Dialer::load(&config)).await else { return Ok(()) };
    let dialer = dialer.map_err(|error| anyhow!("cannot connect to the member: {error}"))?;
    let agent =
        Agent { options, system_namespace, dialer, health: Arc::new(AgentHealth::new(stopping.clone())), stopping };
    tokio::select! {
        outcome = leadership::run(&agent) => outcome,
        () = serving::run(&agent) => Ok(()),
    }
}
