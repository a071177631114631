//! The ServiceAccount, token and roles through which the manager or an agent acts in a member. The names are KubeFed's.

use anyhow::Result;
use federation_crds::core::Scope;
use federation_link::joining::AGENT_NAME;
use federation_plan::fleet::credentials::Lifetime;
use federation_runtime::Resource;
use k8s_openapi::api::{
    core::v1::{Secret, ServiceAccount},
    rbac::v1::ClusterRoleBinding,
};
use serde_json::json;

use super::registration::{Creator, Membership};
use crate::{
    client::{Client, ListFilter, NewObject, ObjectRef, PartialObject},
    operations::rbac::grant,
};

const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";
const TOKEN_OWNER_ANNOTATION: &str = "kubernetes.io/service-account.name";

/// A ServiceAccount in a member's system namespace.
pub struct Account<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

/// What [`Account::remove`] does with objects that no join has marked, such as KubeFed's.
#[derive(Clone, Copy)]
pub enum Unmarked {
    /// Delete them. This is only for a cluster that is confirmed to be the one that was joined.
    Delete,
    Keep,
}

/// An object of an account that exists in the member.
pub struct FoundObject {
    pub object: ObjectRef,
    pub found: PartialObject,
}

impl Account<'_> {
    /// Every object with its fields, in the order in which to create them.
    pub async fn objects(&self, member: &Client, scope: Scope, lifetime: Lifetime) -> Result<Vec<NewObject>> {
        let account = json!({
            "metadata": {"annotations": {"kubernetes.io/enforce-mountable-secrets": "true"}},
            "automountServiceAccountToken": false,
        });
        let mut objects = vec![self.account_ref().with(account)];
        if lifetime == Lifetime::Unlimited {
            let token = json!({"metadata": {"annotations": {TOKEN_OWNER_ANNOTATION: self.name}}, "type": TOKEN_TYPE});
            objects.push(self.token_ref(self.name).with(token));
        }
        objects.extend(self.grants(scope));
        Self::leave_out_forbidden(member, scope, &mut objects).await?;
        Ok(objects)
    }

    /// Drops the cluster-scoped objects if the user may not create them. Credentials of one namespace can join without
    /// those.
    pub async fn leave_out_forbidden(member: &Client, scope: Scope, objects: &mut Vec<NewObject>) -> Result<()> {
        if scope == Scope::Namespaced && !member.may("create", &any_cluster_binding()).await? {
            // Only the report of zones and region needs them: anyone may ask a server for its health and version.
            objects.retain(|NewObject { object, .. }| object.namespace.is_some());
            member.report.note(format!(
                "{}: the account cannot list nodes, because this context may not create ClusterRoleBindings; the \
                 member's zones and region will not be reported",
                member.name()
            ));
        }
        Ok(())
    }

    /// Deletes the account with its tokens and roles, and adds their UIDs to `removed`.
    pub async fn remove(
        &self,
        membership: &Membership<'_>,
        member: &Client,
        unmarked: Unmarked,
        removed: &mut Vec<String>,
    ) -> Result<()> {
        for FoundObject { object, found } in self.find(member, membership.host.scope).await? {
            match (membership.creator(&found), unmarked) {
                (Creator::ThisJoin, _) | (Creator::Unknown, Unmarked::Delete) => {
                    member.delete(&object, found.uid()).await?;
                    removed.push(found.uid().to_owned());
                }
                _ => member
                    .report
                    .note(format!("{}: {object} is kept, because this join did not make it", member.name())),
            }
        }
        Ok(())
    }

    /// The objects of the account that exist, in the order in which to delete them.
    async fn find(&self, member: &Client, scope: Scope) -> Result<Vec<FoundObject>> {
        let mut grants = self.grants(Scope::Namespaced);
        // The names of scope Cluster's roles do not include the namespace, so in scope Namespaced such roles are
        // another installation's.
        if scope == Scope::Cluster {
            grants.splice(..0, self.grants(Scope::Cluster));
        } else if !member.may("delete", &any_cluster_binding()).await? {
            for NewObject { object, .. } in grants.extract_if(.., |NewObject { object, .. }| object.namespace.is_none())
            {
                let context = member.name();
                member.report.note(format!("{context}: {object} stays if it exists: this context may not delete it"));
            }
        }
        let mut candidates: Vec<_> = grants.into_iter().map(|NewObject { object, .. }| object).rev().collect();
        candidates.extend(self.permanent_tokens(member).await?.into_iter().map(|token| token.object));
        candidates.push(self.account_ref());

        let mut all = Vec::new();
        for object in candidates {
            all.extend(member.get::<PartialObject>(&object).await?.map(|found| FoundObject { object, found }));
        }
        Ok(all)
    }

    /// The Secrets that hold tokens of the account. Before Kubernetes 1.24 they had generated names.
    pub async fn permanent_tokens(&self, member: &Client) -> Result<Vec<FoundObject>> {
        let of_type = format!("type={TOKEN_TYPE}");
        let mut tokens = member
            .select::<PartialObject>(&Resource::of::<Secret>(), self.namespace, ListFilter::Fields(&of_type))
            .await?;
        tokens.retain(|token| token.annotation(TOKEN_OWNER_ANNOTATION) == Some(self.name));
        Ok(tokens.into_iter().map(|found| FoundObject { object: self.token_ref(found.name()), found }).collect())
    }

    pub fn account_ref(&self) -> ObjectRef {
        ObjectRef::namespaced::<ServiceAccount>(self.namespace, self.name)
    }

    pub fn token_ref(&self, name: &str) -> ObjectRef {
        ObjectRef::namespaced::<Secret>(self.namespace, name)
    }

    pub fn grants(&self, scope: Scope) -> Vec<NewObject> {
        let Self { namespace, name } = *self;
        // Every agent's account has one name, so its roles are named for the installation too.
        let role = match name {
            AGENT_NAME => format!("kubefed-controller-manager:{namespace}:{name}"),
            _ => format!("kubefed-controller-manager:{name}"),
        };
        let everything = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]});
        if scope == Scope::Cluster {
            let rules = [everything, json!({"nonResourceURLs": ["*"], "verbs": ["get"]})];
            return grant(namespace, name, Scope::Cluster, &role, &rules).into();
        }
        let own_namespace = grant(namespace, name, Scope::Namespaced, &role, &[everything]);
        let health_role = format!("kubefed-controller-manager:{namespace}:healthcheck-{name}");
        let health_rules = [
            json!({"nonResourceURLs": ["/healthz", "/version"], "verbs": ["get"]}),
            json!({"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}),
            json!({"apiGroups": [""], "resources": ["namespaces"], "resourceNames": [namespace], "verbs": ["get"]}),
        ];
        let health = grant(namespace, name, Scope::Cluster, &health_role, &health_rules);
        own_namespace.into_iter().chain(health).collect()
    }
}

fn any_cluster_binding() -> ObjectRef {
    ObjectRef::cluster_scoped::<ClusterRoleBinding>("")
}
