//! The commands that the page offers. Each can be pasted as it is, and acts on the host that the page shows.

use federation_crds::rollout::Phase;
use federation_plan::{guard::Action, rollout::previous_good};
use serde::Serialize;

use crate::{
    args::{
        global::{CONTEXT_FLAG, Global},
        names::dns_subdomain,
    },
    fleet::{holds::Listing, overview::RolloutRow},
    terminal::output::shell_word,
};

/// The global options that the dashboard was started with, each after a space.
pub(super) struct Commands {
    /// Those that choose the host.
    host: String,
    /// The same, as kubectl spells them.
    host_for_kubectl: String,
    /// The one that names the system namespace.
    installation: String,
}

#[derive(Serialize)]
pub(super) struct Offer {
    purpose: &'static str,
    command: String,
}

impl Commands {
    pub fn new(global: &Global) -> Self {
        let flag =
            |name, value: Option<&str>| value.map(|it| format!(" {name} {}", shell_word(it))).unwrap_or_default();
        let path = global.kubeconfig.as_ref().map(|path| std::path::absolute(path).unwrap_or_else(|_| path.clone()));
        let kubeconfig = flag("--kubeconfig", path.as_ref().map(|path| path.to_string_lossy()).as_deref());
        let context = global.host_cluster_context.as_deref();
        Self {
            host: format!("{kubeconfig}{}", flag(CONTEXT_FLAG, context)),
            host_for_kubectl: format!("{kubeconfig}{}", flag("--context", context)),
            installation: flag("--kubefed-namespace", global.kubefed_namespace.as_deref()),
        }
    }

    /// The answer that deletes nothing comes first.
    pub fn for_hold(&self, listing: &Listing) -> Vec<Offer> {
        let approve = |purpose, keep| Offer {
            purpose,
            command: format!("federation approve {}{keep}{}{}", listing.id, self.host, self.installation),
        };
        match listing.action == Action::Remove.as_str() {
            true => vec![approve("Keep the copies, unmanaged", " --keep"), approve("Delete the copies", "")],
            false => vec![approve("Go ahead", "")],
        }
    }

    /// For a user who may not list all that a hold can cover. An ID made of what they see would be refused.
    pub fn for_partly_seen_hold(&self, listing: &Listing) -> Vec<Offer> {
        let list = Offer {
            purpose: match listing.action == Action::Remove.as_str() {
                true => "An administrator can keep the copies with approve --keep, and gets the ID from",
                false => "An administrator gets its ID from",
            },
            command: format!("federation holds{}", self.installation),
        };
        let own = listing.copies.iter().find_map(|copy| copy.editor_command.as_ref()).map(|command| Offer {
            purpose: match listing.action == Action::Remove.as_str() {
                true => "Delete the copies, as the object's editor",
                false => "Go ahead, as the object's editor",
            },
            command: format!("{command}{}", self.host_for_kubectl),
        });
        [list].into_iter().chain(own).collect()
    }

    pub fn for_rollout(&self, rollout: &RolloutRow) -> Vec<Offer> {
        let status = &rollout.status;
        let is_ahead = status.revision == status.latest_revision;
        let undo =
            (is_ahead && previous_good(status).is_some()).then_some(("Return to the last good revision", "undo"));
        let retry =
            (!is_ahead || status.failure.is_some()).then_some(("Release the declared revision again", "resume"));
        let steps = match status.phase {
            Some(Phase::AwaitingApproval) => [Some(("Go on", "promote")), undo],
            Some(Phase::Progressing) => [Some(("Update no further member", "pause")), None],
            Some(Phase::Paused) => [Some(("Go on", "resume")), undo],
            Some(Phase::Failed | Phase::RolledBack) => [undo, retry],
            _ => [None, None],
        };
        let namespace = rollout.namespace.as_deref().unwrap_or_default();
        let offer = |(purpose, verb)| Offer { purpose, command: self.rollout(verb, &rollout.name, namespace) };
        steps.into_iter().flatten().map(offer).collect()
    }

    /// Gives each rollout command in a policy's message the name and namespace of that policy.
    pub fn complete_for(&self, message: &str, policy: &str, namespace: &str) -> String {
        let message = message.replace(
            "`federation rollout undo` or `resume`",
            "`federation rollout undo` or `federation rollout resume`",
        );
        ["promote", "undo", "resume"].into_iter().fold(message, |message, verb| {
            message.replace(
                &format!("`federation rollout {verb}`"),
                &format!("`{}`", self.rollout(verb, policy, namespace)),
            )
        })
    }

    /// The same for the message of an object or a copy, which names its RolloutPolicy.
    pub fn complete(&self, message: &str, namespace: Option<&str>) -> String {
        let word = message.split_once("RolloutPolicy ").and_then(|(_, rest)| rest.split(' ').next());
        let policy = word.and_then(|word| dns_subdomain(word.trim_matches(['"', ':'])).ok());
        match policy.zip(namespace) {
            Some((policy, namespace)) => self.complete_for(message, &policy, namespace),
            None => message.into(),
        }
    }

    fn rollout(&self, verb: &str, policy: &str, namespace: &str) -> String {
        format!("federation rollout {verb} {policy} -n {namespace}{}", self.host)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rollout_command_in_a_message_gets_its_policy_and_the_flags_of_the_dashboard() {
        let global = Global {
            kubeconfig: None,
            host_cluster_context: Some("my host".into()),
            kubefed_namespace: None,
            verbosity: None,
        };
        let command = |verb| format!("`federation rollout {verb} web -n shop --host-cluster-context 'my host'`");
        for (message, expected) in [
            (
                r#"RolloutPolicy "web" waits for `federation rollout promote`"#,
                format!(r#"RolloutPolicy "web" waits for {}"#, command("promote")),
            ),
            (
                "RolloutPolicy web: use `federation rollout undo` or `resume`",
                format!("RolloutPolicy web: use {} or {}", command("undo"), command("resume")),
            ),
            ("RolloutPolicy $(x): `federation rollout undo`", "RolloutPolicy $(x): `federation rollout undo`".into()),
        ] {
            assert_eq!(Commands::new(&global).complete(message, Some("shop")), expected);
        }
    }
}
