//! Chooses the API group of a federated type, so that two groups that share a kind never share a federated type.

use federation_crds::{
    core::{ApiResource, FederatedTypeConfig},
    federated::{DEFAULT_GROUP, DEFAULT_VERSION, FederatedType},
};

use super::built_in;

/// The API group and version of a federated type.
pub struct FederatedApi {
    pub group: String,
    pub version: String,
}

impl FederatedApi {
    /// The API for `target` where the user names none. `requested` are all the types of the same command, and `enabled`
    /// the type configs that are known, the installation's own first.
    ///
    /// A type that is enabled stays where it is. The default group goes to Kubernetes's own kind, or else to a kind that
    /// no other group has.
    pub fn default_for(target: &ApiResource, requested: &[&ApiResource], enabled: &[FederatedTypeConfig]) -> Self {
        let mut specs = enabled.iter().map(|config| &config.spec);
        let is_target = |other: &ApiResource| (&other.group, &other.kind) == (&target.group, &target.kind);
        if let Some(federated) =
            specs.clone().find(|spec| is_target(&spec.target_type)).map(|spec| &spec.federated_type)
        {
            return Self { group: federated.group.clone(), version: federated.version.clone() };
        }
        let shares_name = |other: &ApiResource| {
            other.group != target.group && (other.kind == target.kind || other.plural_name == target.plural_name)
        };
        let is_taken = specs.any(|spec| spec.federated_type.group == DEFAULT_GROUP && shares_name(&spec.target_type));
        let is_contested = match built_in::group_of(&target.kind) {
            Some(group) => group != target.group,
            None => requested.iter().any(|other| shares_name(other)),
        };
        let group = if is_taken || is_contested { own_group(&target.group) } else { DEFAULT_GROUP.into() };
        Self { group, version: DEFAULT_VERSION.into() }
    }

    /// `Federated<Kind>` for `target`, in this API.
    pub fn federate(self, target: &ApiResource) -> FederatedType {
        let mut described = FederatedType::for_target(target.clone());
        let federated = &mut described.config.spec.federated_type;
        (federated.group, federated.version) = (self.group, self.version);
        described
    }
}

/// The federated group of a type that cannot have the default one.
///
/// kubectl takes a bare kind for that of the group which sorts first, so this name sorts after the default group.
pub fn own_group(target_group: &str) -> String {
    format!("x.{}.kubefed.io", if target_group.is_empty() { "core" } else { target_group })
}

#[cfg(test)]
mod tests {
    use federation_crds::core::Scope;

    use super::*;

    #[test]
    fn two_groups_that_share_a_kind_get_different_federated_groups() {
        let type_ = |group, kind| ApiResource::new(group, "v1", kind, Scope::Namespaced);
        let [kubernetes, calico] =
            ["networking.k8s.io", "projectcalico.org"].map(|group| type_(group, "NetworkPolicy"));
        let [one, other] = ["one.example.com", "other.example.com"].map(|group| type_(group, "Widget"));
        for (target, beside, enabled, expected) in [
            (&kubernetes, Some(&calico), None, DEFAULT_GROUP),
            (&calico, None, None, "x.projectcalico.org.kubefed.io"),
            (&calico, None, Some(&calico), DEFAULT_GROUP),
            (&kubernetes, None, Some(&calico), "x.networking.k8s.io.kubefed.io"),
            (&one, Some(&calico), None, DEFAULT_GROUP),
            (&one, Some(&other), None, "x.one.example.com.kubefed.io"),
            (&one, Some(&other), Some(&one), DEFAULT_GROUP),
            (&other, None, Some(&one), "x.other.example.com.kubefed.io"),
        ] {
            let requested: Vec<_> = beside.into_iter().chain([target]).collect();
            let configs = Vec::from_iter(enabled.map(|enabled| FederatedType::for_target(enabled.clone()).config));
            let chosen = FederatedApi::default_for(target, &requested, &configs);
            assert_eq!(chosen.group, expected, "{target:?} beside {beside:?}, with {enabled:?} enabled");
        }
    }
}
