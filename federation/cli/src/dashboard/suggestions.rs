//! The commands that the page suggests. Each can be pasted as it is, and acts on the host that the page shows.

use federation_crds::rollout::Phase;
use federation_plan::{guard::Action, rollout::previous_good};
use federation_runtime::Key;
use serde::Serialize;

use crate::{
    args::global::{CONTEXT_FLAG, Global},
    fleet::{holds::HoldGroup, rows::RolloutRow},
    terminal::{output::shell_word, program},
};

const ROLLOUT_VERBS: [&str; 3] = ["promote", "undo", "resume"];

/// Makes commands with the global flags that the dashboard was started with. Each flag below has a space before it.
pub(super) struct Suggestions {
    /// The flags that choose the host.
    host: String,
    /// The same flags, as kubectl spells them.
    host_for_kubectl: String,
    /// The flag that names the system namespace.
    installation: String,
}

#[derive(Serialize)]
pub(super) struct Suggestion {
    purpose: &'static str,
    command: String,
}

impl Suggestions {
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

    /// The commands that answer a hold. The one that deletes nothing comes first.
    pub fn for_hold(&self, group: &HoldGroup) -> Vec<Suggestion> {
        let approve = |purpose, keep| Suggestion {
            purpose,
            command: format!("{} approve {}{keep}{}{}", program::command(), group.id, self.host, self.installation),
        };
        match group.action == Action::Remove.as_str() {
            true => vec![approve("Keep the copies, unmanaged", " --keep"), approve("Delete the copies", "")],
            false => vec![approve("Go ahead", "")],
        }
    }

    /// The commands for a user who may not list all that a hold can cover. An ID made only of what they see would be
    /// refused.
    pub fn for_partly_seen_hold(&self, group: &HoldGroup) -> Vec<Suggestion> {
        let list = Suggestion {
            purpose: match group.action == Action::Remove.as_str() {
                true => "An administrator can keep the copies with approve --keep, and gets the ID from",
                false => "An administrator gets its ID from",
            },
            command: format!("{} holds{}", program::command(), self.installation),
        };
        let own = group.copies.iter().find_map(|copy| copy.editor_command.as_ref()).map(|command| Suggestion {
            purpose: match group.action == Action::Remove.as_str() {
                true => "Delete the copies, as the object's editor",
                false => "Go ahead, as the object's editor",
            },
            command: format!("{command}{}", self.host_for_kubectl),
        });
        [list].into_iter().chain(own).collect()
    }

    pub fn for_rollout(&self, rollout: &RolloutRow) -> Vec<Suggestion> {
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
        let policy = Key::new(rollout.namespace.as_deref(), &rollout.name);
        let suggest = |(purpose, verb)| Suggestion { purpose, command: self.rollout(verb, &policy) };
        steps.into_iter().flatten().map(suggest).collect()
    }

    /// Makes each rollout command that a message quotes in backticks ready to paste, by naming `policy` and the host.
    pub fn complete(&self, message: &str, policy: Option<&Key>) -> String {
        let Some(policy) = policy else { return message.into() };
        let mut parts: Vec<String> = message.split('`').map(String::from).collect();
        let mut follows_command = false;
        for quoted in parts.iter_mut().skip(1).step_by(2) {
            // Of two alternatives, the second may be a bare verb.
            let verb = quoted.strip_prefix("federation rollout ").or(follows_command.then_some(quoted.as_str()));
            let command = verb.filter(|verb| ROLLOUT_VERBS.contains(verb)).map(|verb| self.rollout(verb, policy));
            follows_command = command.is_some();
            if let Some(command) = command {
                *quoted = command;
            }
        }
        parts.join("`")
    }

    fn rollout(&self, verb: &str, policy: &Key) -> String {
        format!(
            "{} rollout {verb} {} -n {}{}",
            program::command(),
            policy.name(),
            policy.namespace().unwrap_or_default(),
            self.host
        )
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
            ("the field `resume` is unknown", "the field `resume` is unknown".into()),
            ("RolloutPolicy $(x): `federation rollout undo`", format!("RolloutPolicy $(x): {}", command("undo"))),
        ] {
            assert_eq!(Suggestions::new(&global).complete(message, Some(&Key::new(Some("shop"), "web"))), expected);
            assert_eq!(Suggestions::new(&global).complete(message, None), message);
        }
    }
}
