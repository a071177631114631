//! The type of a federated object's copies, and the questions that the other modules ask about it.

use federation_crds::core::TypeHealth;
use serde_json::Value;

use super::{
    health::{Check, Health, HealthInput},
    table::{KINDS, ORDINARY, Rules, WITHOUT_DEFAULTS, is_built_in},
};

/// The type of a federated object's copies.
#[derive(Clone, Debug)]
pub struct Target {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub(crate) rules: &'static Rules,
    pub(crate) health: Check,
    /// The `spec.health` of its FederatedTypeConfig.
    declared_health: Option<std::sync::Arc<Value>>,
}

impl Target {
    pub fn new(group: &str, version: &str, kind: &str) -> Self {
        let known = KINDS.iter().find(|known| (known.0, known.1) == (group, kind)).map(|known| &known.2);
        let rules = known.unwrap_or(&ORDINARY);
        let health = match is_built_in(group) {
            true => rules.health.map_or(Check::None, Check::BuiltIn),
            false => Check::of_custom_kind(group, kind),
        };
        Self { group: group.into(), version: version.into(), kind: kind.into(), rules, health, declared_health: None }
    }

    /// The type with the `spec.health` of its FederatedTypeConfig, if that has one, in place of the built-in rule.
    #[must_use]
    pub fn with_health(self, declared: Option<&Value>) -> Self {
        let Some(declared) = declared.filter(|_| !self.runs_once()) else { return self };
        let health =
            TypeHealth::parse(declared).map_or_else(|invalid| Check::Invalid(invalid.to_string()), Check::from);
        Self { health, declared_health: Some(declared.clone().into()), ..self }
    }

    pub fn declared_health(&self) -> Option<&Value> {
        self.declared_health.as_deref()
    }

    pub fn is_namespace(&self) -> bool {
        self.group.is_empty() && self.kind == "Namespace"
    }

    pub fn is_definition(&self) -> bool {
        self.group == "apiextensions.k8s.io" && self.kind == "CustomResourceDefinition"
    }

    pub fn is_volume_claim(&self) -> bool {
        self.group.is_empty() && self.kind == "PersistentVolumeClaim"
    }

    /// Whether an object of this kind stands for stored data: a claim, a volume or a snapshot.
    pub fn is_storage(&self) -> bool {
        matches!(
            (self.group.as_str(), self.kind.as_str()),
            ("", "PersistentVolume" | "PersistentVolumeClaim")
                | ("snapshot.storage.k8s.io", "VolumeSnapshot" | "VolumeSnapshotContent")
        )
    }

    /// Whether an object of this kind can own claims that outlive a Pod. Only the member can tell whether it does.
    pub fn may_own_durable_claims(&self) -> bool {
        !self.is_built_in() || (self.group == "apps" && self.kind == "StatefulSet")
    }

    /// Whether objects of this kind contain secret values, so that a server's messages about them must be withheld.
    pub fn has_secret_values(&self) -> bool {
        self.rules.has_secret_values
    }

    /// Whether copies have a health, which takes more than their metadata to tell.
    pub fn has_health(&self) -> bool {
        !matches!(self.health, Check::None)
    }

    /// Whether the copy's controller may have yet to react to the last write, with no sign of that in the status.
    pub(crate) fn may_lag(&self, input: &HealthInput<'_>, health: Health) -> bool {
        self.health.may_lag(input, health) || (self.rules.names_no_generation && health == Health::Healthy)
    }

    /// Whether a copy may have defaults that an edit makes stale. Such kinds also have lists whose order matters.
    pub fn has_defaults(&self) -> bool {
        !WITHOUT_DEFAULTS.contains(&(&self.group, &self.kind))
    }

    /// Whether creating a copy again would do its work again.
    pub fn runs_once(&self) -> bool {
        self.rules.runs_once
    }

    /// Whether a copy may be deleted and created again to change an immutable field.
    pub fn may_be_recreated(&self) -> bool {
        !self.rules.contains_others
    }

    /// The plural and name of a core object that must be in the copy's namespace first. `manifest` is JSON.
    pub fn prerequisite(&self, manifest: &str) -> Option<(&'static str, String)> {
        let rule = self.rules.prerequisite?;
        rule(&crate::json::Value::parse(manifest).ok()?).map(|(plural, name)| (plural, name.to_owned()))
    }

    pub fn is_built_in(&self) -> bool {
        is_built_in(&self.group)
    }
}
