//! The manager's account and roles, and the roles for people.

use std::collections::BTreeMap;

use anyhow::Result;
use federation_crds::{
    core::{ApiResource, FederatedTypeConfigSpec, KubeFedConfigSpec, Scope},
    federated::DEFAULT_GROUP,
};
use k8s_openapi::api::{core::v1::ServiceAccount, rbac::v1::ClusterRole};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    base::read_base,
    ownership::{Installer, labelled, remove_if_ours},
};
use crate::{
    client::{Client, NewObject, ObjectRef, PartialObject, if_allowed},
    operations::rbac::grant,
    terminal::output,
};

const ACCOUNT: &str = "kubefed-controller";
const RIGHTS: &str = include_str!("../../../../../config/chart/base/rights.yaml");
const USER_ROLES: &str = include_str!("../../../../../config/chart/base/user-roles.yaml");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rights {
    always: Purpose,
    type_verbs: Vec<String>,
    tls_port: Purpose,
    resource_sync: Purpose,
}

impl Rights {
    /// Some rules name objects after the system namespace.
    fn read(namespace: &str) -> Result<Self> {
        read_base(&RIGHTS.replace("SYSTEM_NAMESPACE", namespace))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Purpose {
    system: Vec<Value>,
    scope: Vec<Value>,
    cluster: Vec<Value>,
}

fn account(namespace: &str) -> ObjectRef {
    ObjectRef::namespaced::<ServiceAccount>(namespace, ACCOUNT)
}

pub(super) fn of_manager(namespace: &str, settings: &KubeFedConfigSpec) -> Result<Vec<NewObject>> {
    let rights = Rights::read(namespace)?;
    let on_types = json!({"apiGroups": [DEFAULT_GROUP], "resources": ["*"], "verbs": rights.type_verbs});
    let mut purposes = vec![rights.always, Purpose { scope: vec![on_types], ..Purpose::default() }, rights.tls_port];
    if !settings.resource_sync.is_empty() {
        purposes.push(rights.resource_sync);
    }
    let (mut local, mut wide) = (Vec::new(), Vec::new());
    for Purpose { system, scope, cluster } in purposes {
        local.extend(system);
        match settings.scope {
            Scope::Cluster => wide.extend(scope.into_iter().chain(cluster)),
            Scope::Namespaced => local.extend(scope),
        }
    }
    let mut objects = vec![account(namespace).with(json!({}))];
    objects.extend(grant(namespace, ACCOUNT, Scope::Namespaced, "federation-manager", &local));
    if !wide.is_empty() {
        objects.extend(grant(namespace, ACCOUNT, Scope::Cluster, &format!("federation:{namespace}:manager"), &wide));
    }
    Ok(objects)
}

/// What every manager must be allowed, each as the `resourceAttributes` of an access review.
pub fn needs_of_manager(namespace: &str, scope: Scope, federated: &[&ApiResource]) -> Result<Vec<Value>> {
    let Rights { always: mut purpose, type_verbs, .. } = Rights::read(namespace)?;
    for ApiResource { group, plural_name, .. } in federated {
        purpose.scope.push(json!({"apiGroups": [group], "resources": [plural_name], "verbs": type_verbs}));
        purpose
            .scope
            .push(json!({"apiGroups": [group], "resources": [format!("{plural_name}/status")], "verbs": ["patch"]}));
    }
    let scoped_rules = match scope {
        Scope::Cluster => vec![(purpose.system, namespace), (purpose.scope, ""), (purpose.cluster, "")],
        Scope::Namespaced => vec![(purpose.system, namespace), (purpose.scope, namespace)],
    };
    let mut needs = Vec::new();
    for (rule, within) in scoped_rules.iter().flat_map(|(rules, within)| rules.iter().map(move |rule| (rule, within))) {
        let each = |field: &str| rule[field].as_array().into_iter().flatten().filter_map(Value::as_str);
        for (resource, part) in each("resources").map(|name| name.split_once('/').unwrap_or((name, ""))) {
            needs.extend(each("verbs").map(|verb| {
                json!({
                    "verb": verb, "group": rule["apiGroups"][0], "resource": resource, "subresource": part,
                    "namespace": within, "name": rule["resourceNames"][0],
                })
            }));
        }
    }
    Ok(needs)
}

pub(super) fn of_users() -> Result<Vec<NewObject>> {
    let roles: BTreeMap<String, Value> = read_base(USER_ROLES)?;
    Ok(roles.into_iter().map(|(name, role)| ObjectRef::cluster_scoped::<ClusterRole>(&name).with(role)).collect())
}

/// The roles that a type needs beyond the manager's own. There are none, unless it is in a group of its own.
pub(super) fn of_type(namespace: &str, scope: Scope, spec: &FederatedTypeConfigSpec) -> Result<Vec<NewObject>> {
    let verbs = Rights::read(namespace)?.type_verbs;
    let rules: Vec<_> = std::iter::once(&spec.federated_type)
        .chain(&spec.status_type)
        .filter(|each| each.group != DEFAULT_GROUP && each.group != "core.kubefed.io")
        .map(|each| {
            let resources = [each.plural_name.clone(), format!("{}/status", each.plural_name)];
            json!({"apiGroups": [each.group], "resources": resources, "verbs": verbs})
        })
        .collect();
    let name = format!("federation:{namespace}:{}", spec.federated_type.qualified_name());
    Ok(if rules.is_empty() { Vec::new() } else { grant(namespace, ACCOUNT, scope, &name, &rules).into() })
}

/// Grants a type's roles to a manager that the chart or `install` deployed. The rights of any other manager are
/// unknown, and are left alone.
pub async fn grant_type(host: &Client, namespace: &str, scope: Scope, spec: &FederatedTypeConfigSpec) -> Result<()> {
    let objects = of_type(namespace, scope, spec)?;
    if objects.is_empty() {
        return Ok(());
    }
    let found = if_allowed(host.get::<PartialObject>(&account(namespace)).await)?.flatten();
    if found.is_none_or(|found| Installer::of(&found.metadata, namespace) == Installer::Other) {
        return Ok(());
    }
    for NewObject { object, fields } in objects {
        if if_allowed(host.apply(&object, labelled(fields, namespace)).await)?.is_none() {
            output::note(format_args!(
                "warning: this context may not write {object}, so the manager may lack its rights on this type. Add {} \
                 to the chart's controllermanager.rbac.federatedGroups, or have an administrator run this command.",
                spec.federated_type.group
            ));
            return Ok(());
        }
        output::note(format_args!("{object} lets the manager work on this type{}", host.report.dry_run_suffix()));
    }
    Ok(())
}

pub async fn revoke_type(host: &Client, namespace: &str, scope: Scope, spec: &FederatedTypeConfigSpec) -> Result<()> {
    for NewObject { object, .. } in of_type(namespace, scope, spec)? {
        if_allowed(remove_if_ours(host, namespace, &object).await)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(rule: &Value, need: &Value) -> bool {
        let lists = |field: &str, wanted: &Value| rule[field].as_array().is_some_and(|all| all.contains(wanted));
        let resource = format!("{}/{}", need["resource"].as_str().unwrap(), need["subresource"].as_str().unwrap());
        lists("verbs", &need["verb"])
            && lists("apiGroups", &need["group"])
            && lists("resources", &resource.trim_end_matches('/').into())
            && (rule["resourceNames"].is_null() || lists("resourceNames", &need["name"]))
    }

    #[test]
    fn the_roles_of_an_installation_grant_all_that_doctor_asks_for() {
        for scope in [Scope::Cluster, Scope::Namespaced] {
            let objects = of_manager("fleet", &KubeFedConfigSpec::new(scope)).unwrap();
            let rules: Vec<_> = objects.iter().filter_map(|each| each.fields["rules"].as_array()).flatten().collect();
            let needs = needs_of_manager("fleet", scope, &[]).unwrap();
            assert!(!needs.is_empty());
            for need in needs {
                assert!(rules.iter().any(|rule| allows(rule, &need)), "no rule in scope {scope:?} grants {need}");
            }
        }
    }
}
