//! The name that the program was started under, and how a user of that name spells its commands.

use std::{env, path::PathBuf};

const KUBECTL_PLUGIN: &str = "kubectl-federation";

/// The name that the program was started under, if that is `kubefedctl` or the kubectl plugin's, and else `federation`.
pub fn name() -> &'static str {
    let path = PathBuf::from(env::args_os().next().unwrap_or_default());
    ["kubefedctl", KUBECTL_PLUGIN].into_iter().find(|name| path.ends_with(name)).unwrap_or("federation")
}

/// What the user types before a subcommand.
pub fn command() -> &'static str {
    match name() {
        KUBECTL_PLUGIN => "kubectl federation",
        name => name,
    }
}

/// Spells the commands that a message quotes as this user types them, since krew puts no `federation` on the path. That
/// is done at output because many messages are the manager's. It is not for data, such as a manifest or JSON.
pub fn with_own_name(message: &str) -> String {
    message.replace("`federation ", &format!("`{} ", command()))
}
