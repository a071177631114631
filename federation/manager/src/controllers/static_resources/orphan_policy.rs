//! The ValidatingAdmissionPolicy that keeps the trace of `kubectl delete --cascade=orphan` while no manager sees it.

use std::collections::BTreeSet;

use federation_crds::{core::FederatedTypeConfig, federated::DEFAULT_GROUP};
use federation_runtime::{
    Resource,
    controller::{reflector::reflector, watch::Query},
};
use serde_json::{Value, json};

use crate::{
    framework::{
        controller::Context,
        owned::Owned,
        owned_reconciler::{OwnedReconciler, ReconcileError, ReconcileResult},
    },
    host::resource_of,
    shared::type_configs::decode_type_config,
};

const BASE: &str = include_str!("../../../../../config/chart/base/orphan-policy.yaml");

/// What the policy of one installation depends on.
pub struct OrphanPolicy<'a> {
    pub system_namespace: &'a str,
    pub system_namespace_uid: &'a str,
    pub is_confined: bool,
    /// The federated types of its FederatedTypeConfigs.
    pub types: Vec<Resource>,
}

impl OrphanPolicy<'_> {
    /// The policy and its binding, each with its fields.
    pub fn objects(&self) -> Result<[(Owned, Value); 2], serde_saphyr::Error> {
        let mut base: Value = serde_saphyr::from_str(BASE)?;
        let [mut policy, mut binding] = [0, 1].map(|item| base["items"][item]["spec"].take());
        let constraints = &mut policy["matchConstraints"];
        // Any other group may also have types that are not ours.
        let others = self.types.iter().filter(|it| it.group != DEFAULT_GROUP).map(|it| (&it.group, &it.plural));
        let mut rules = vec![constraints["resourceRules"][0].take()];
        for (group, plural) in others.collect::<BTreeSet<_>>() {
            let mut rule = rules[0].clone();
            (rule["apiGroups"], rule["resources"]) = (json!([group]), json!([plural]));
            rules.push(rule);
        }
        constraints["resourceRules"] = rules.into();
        if self.is_confined {
            constraints["namespaceSelector"] =
                json!({"matchLabels": {"kubernetes.io/metadata.name": self.system_namespace}});
        }

        let [policy_object, binding_object] = Owned::orphan_policy(self.system_namespace);
        binding["policyName"] = policy_object.name.as_str().into();
        // Deleting the namespace is an uninstall too, and would leave these behind.
        let owner = json!({
            "apiVersion": "v1", "kind": "Namespace", "name": self.system_namespace, "uid": self.system_namespace_uid,
        });
        Ok([(policy_object, policy), (binding_object, binding)].map(|(object, spec)| {
            let fields = object.labelled(json!({"metadata": {"ownerReferences": [owner]}, "spec": spec}));
            (object, fields)
        }))
    }
}

pub(super) async fn keep(context: &Context) {
    let (host, reconciler) = (&context.host, OwnedReconciler::new(context, "OrphanPolicyNotKept"));
    let [policy, binding] = Owned::orphan_policy(&host.system_namespace);
    reconciler.await_access(&policy.collection()).await;
    let query = Query::all(Resource::of::<FederatedTypeConfig>(), Some(&host.system_namespace));
    let (types, follow_types) = reflector(host.api.clone(), query, |meta, json: &[u8]| {
        decode_type_config(meta, json).spec.ok().map(|spec| resource_of(&spec.federated_type))
    });
    let reconcile = || {
        let known = types.borrow().synced().map(|all| all.values().filter_map(|it| (**it).clone()).collect());
        store(&reconciler, known)
    };
    tokio::join!(
        follow_types,
        reconciler.notice(types.clone()),
        reconciler.watch(policy.query()),
        reconciler.watch(binding.query()),
        reconciler.repeat(reconcile),
    );
}

/// Stores the policy and its binding. `types` is `None` until they have been listed, which brings another reconcile.
async fn store(reconciler: &OwnedReconciler<'_>, types: Option<Vec<Resource>>) -> ReconcileResult {
    let Some(types) = types else { return Ok(None) };
    let Context { host, configuration, .. } = reconciler.context;
    let wanted = OrphanPolicy {
        system_namespace: &host.system_namespace,
        system_namespace_uid: &host.cluster_id,
        is_confined: configuration.is_confined(),
        types,
    };
    let objects =
        wanted.objects().map_err(|error| ReconcileError::Failed(format!("the built-in policy is invalid: {error}")))?;
    for (object, fields) in objects {
        reconciler.keep(&object, Some(fields)).await?;
    }
    Ok(None)
}
