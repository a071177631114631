//! Keeps the configuration in step with the `--config` file and the KubeFedConfig.

use federation_runtime::{Failure, controller::conditions::Aspect};
use futures::{StreamExt, stream::BoxStream};

use crate::{
    controllers::CONTROLLERS,
    framework::{
        configuration::Configuration,
        controller::select,
        options::Options,
        process::{Installation, Process},
    },
};

/// Keeps the configuration in step with the flags and the KubeFedConfig, for ever.
pub(super) async fn follow_configuration(process: &Process, installation: &Installation) {
    let (mut options, mut store) = (process.options.subscribe(), installation.stored.clone());
    let (conditions, mut reported) = (process.findings.reporter("configuration"), None);
    loop {
        let known = store.borrow_and_update().known();
        let mut next = Configuration::clone(&installation.configuration.borrow());
        let last_good = next.spec.clone();
        let spec = match known.as_ref().map(|all| all.values().next()) {
            Ok(Some(stored)) => stored.spec.as_ref().map_err(String::as_str),
            Ok(None) => Err("it has been deleted; run `federation install`"),
            Err(_) => Ok(&last_good),
        };
        let problems = next.update(options.borrow_and_update().clone(), spec);
        next.controllers = select(CONTROLLERS, &next);
        let problem = (!problems.is_empty())
            .then(|| format!("the last good values of the KubeFedConfig stay in force: {}", problems.join("; ")));
        if let Some(problem) = problem.as_ref().filter(|_| problem != reported) {
            tracing::warn!("{problem}");
        }
        conditions.set_certain(Aspect::Degraded, "InvalidKubeFedConfig", problem.clone());
        reported = problem;
        if **installation.configuration.borrow() != next {
            tracing::info!("the configuration has changed");
            installation.configuration.send_replace(next.into());
        }
        tokio::select! {
            biased;
            _ = options.changed() => {}
            _ = store.changed() => {}
        }
    }
}

/// Applies each reload of the `--config` file, or reports why it cannot be used. It never returns.
pub(super) async fn follow_reloads(process: &Process, mut reloads: BoxStream<'static, Result<Options, Failure>>) {
    let conditions = process.findings.reporter("configuration");
    while let Some(reloaded) = reloads.next().await {
        let problem = reloaded.as_ref().err().map(|cause| format!("the last good settings stay in force: {cause}"));
        conditions.set_certain(Aspect::Degraded, "InvalidConfigFile", problem.clone());
        let blocker = problem.as_ref().map(|_| "a new replica would not start with this --config file".into());
        conditions.set_certain(Aspect::NotUpgradeable, "InvalidConfigFile", blocker);
        if let Some(problem) = problem {
            tracing::warn!("{problem}");
        }
        if let Ok(options) = reloaded {
            tracing::info!("reloaded the --config file");
            process.options.send_replace(options.into());
        }
    }
    std::future::pending().await
}
