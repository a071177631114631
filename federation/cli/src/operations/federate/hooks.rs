//! Helm's and Argo CD's hooks: objects that are meant to exist only at certain events.

use serde_json::Value;

use crate::terminal::output::inert;

struct Tool {
    name: &'static str,
    /// The annotation whose value lists the events, with commas between them.
    annotation: &'static str,
    /// The events of a first installation, in lower case.
    install_events: &'static [&'static str],
}

const TOOLS: [Tool; 2] = [
    Tool {
        name: "a Helm",
        annotation: "helm.sh/hook",
        install_events: &["crd-install", "pre-install", "post-install"],
    },
    Tool {
        name: "an Argo CD",
        annotation: "argocd.argoproj.io/hook",
        install_events: &["presync", "sync", "postsync"],
    },
];

pub struct Hook {
    /// The hook in words, such as `a Helm hook (pre-delete)`.
    pub description: String,
    /// Whether a first installation creates the object. No other hook may be delivered, since a copy is created at
    /// once.
    pub runs_at_install: bool,
}

impl Hook {
    /// Returns the hook that the object is, if any. An unknown event does not count as an installation, and where two
    /// tools disagree, the object does not run.
    pub fn of(object: &Value) -> Option<Self> {
        let hooks = TOOLS.iter().filter_map(|tool| {
            let listed = object["metadata"]["annotations"][tool.annotation].as_str()?;
            let events: Vec<_> = listed.split(',').map(|event| event.trim().to_lowercase()).collect();
            let has = |wanted: &&str| events.iter().any(|event| event == wanted);
            Some(Self {
                description: format!("{} hook ({})", tool.name, inert(listed)),
                runs_at_install: tool.install_events.iter().any(has) && !has(&"skip"),
            })
        });
        hooks.min_by_key(|hook| hook.runs_at_install)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_hook_of_the_first_installation_runs() {
        for (helm, argo, expected) in [
            (None, None, None),
            (Some("pre-upgrade, Pre-Install"), None, Some(true)),
            (Some("pre-delete"), None, Some(false)),
            (Some("post-upgrade,post-rollback"), None, Some(false)),
            (Some("test"), None, Some(false)),
            (Some("pre-instal"), None, Some(false)),
            (None, Some("PreSync"), Some(true)),
            (None, Some("PostDelete"), Some(false)),
            (None, Some("SyncFail"), Some(false)),
            (None, Some("Sync,Skip"), Some(false)),
            (Some("post-install"), Some("PostDelete"), Some(false)),
        ] {
            let object = json!({"metadata": {"annotations": {"helm.sh/hook": helm, "argocd.argoproj.io/hook": argo}}});
            assert_eq!(Hook::of(&object).map(|hook| hook.runs_at_install), expected, "{helm:?} {argo:?}");
        }
    }
}
