# What the manager's account may do, by purpose. In each:
#   system   holds in the system namespace;
#   scope    holds in every namespace that the installation federates;
#   cluster  is on cluster-scoped resources, and an installation of scope Namespaced goes without.
always:
  system:
  - {apiGroups: [core.kubefed.io], resources: [kubefedconfigs, kubefedclusters, federatedtypeconfigs], verbs: [get, list, watch, patch]}
  - {apiGroups: [core.kubefed.io], resources: [kubefedclusters/status, federatedtypeconfigs/status], verbs: [patch]}
  - {apiGroups: [core.kubefed.io], resources: [kubefedconfigs/status], verbs: [update]}
  # Members' credentials, certificates, approvals, revisions and tombstones.
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, patch]}
  # KubeFed's leader lock, where it is of this kind.
  - {apiGroups: [""], resources: [endpoints], resourceNames: [kubefed-controller-manager], verbs: [get, patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  # The webhook's Service and the disruption budget follow the Deployment.
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, update, delete]}
  scope:
  - {apiGroups: [core.kubefed.io], resources: [federatedservicestatuses], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [scheduling.kubefed.io], resources: [replicaschedulingpreferences, rolloutpolicies], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.kubefed.io], resources: [replicaschedulingpreferences/status, rolloutpolicies/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  cluster:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch, patch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch, create, update]}
  # The policy in orphan-policy.yaml.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [get, list, watch, create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [federation-orphan-SYSTEM_NAMESPACE]
    verbs: [update]

# On federated types and their status types, within the scope. All of the group types.kubefed.io are covered.
typeVerbs: [get, list, watch, create, patch]

# The webhook, and the check of diagnostics readers' tokens, as in system:auth-delegator.
tlsPort:
  cluster:
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [get, list, watch, create]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [federation-webhook-SYSTEM_NAMESPACE]
    verbs: [update, delete]
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}

resourceSync:
  scope:
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, watch, create, patch]}

# For --use-service-account-credentials. With neither `bind` nor `escalate`, it hands on only rights that it has.
accounts:
  system:
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get, create, update, delete]}
  - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, create, update, delete]}
  cluster:
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: [get, create, update, delete]}
  # The controllers' roles name no objects.
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [update, delete]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicies, validatingadmissionpolicybindings], verbs: [update]}
