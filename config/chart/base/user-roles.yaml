# Roles for people, which Kubernetes adds to its own admin, edit and view. None reaches members, types or settings.
kubefed-admin:
  metadata:
    labels: {rbac.authorization.k8s.io/aggregate-to-admin: "true"}
  rules:
  - apiGroups: [types.kubefed.io]
    resources: [federatedconfigmaps, federateddeployments, federatedingresses, federatedjobs, federatednamespaces,
      federatedreplicasets, federatedsecrets, federatedserviceaccounts, federatedservices]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - {apiGroups: [scheduling.kubefed.io], resources: [replicaschedulingpreferences, rolloutpolicies], verbs: [get, list, watch, create, update, patch, delete, deletecollection]}
  - {apiGroups: [core.kubefed.io], resources: [federatedservicestatuses], verbs: [get, list, watch]}

# A FederatedNamespace decides which members a whole namespace reaches, so an editor only reads it.
kubefed-edit:
  metadata:
    labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
  rules:
  - apiGroups: [types.kubefed.io]
    resources: [federatedconfigmaps, federateddeployments, federatedingresses, federatedjobs, federatedreplicasets,
      federatedsecrets, federatedserviceaccounts, federatedservices]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - {apiGroups: [types.kubefed.io], resources: [federatednamespaces], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.kubefed.io], resources: [replicaschedulingpreferences, rolloutpolicies], verbs: [get, list, watch, create, update, patch, delete, deletecollection]}
  - {apiGroups: [core.kubefed.io], resources: [federatedservicestatuses], verbs: [get, list, watch]}

# Without federatedsecrets, as Kubernetes's own view is without secrets.
kubefed-view:
  metadata:
    labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
  rules:
  - apiGroups: [types.kubefed.io]
    resources: [federatedconfigmaps, federateddeployments, federatedingresses, federatedjobs, federatednamespaces,
      federatedreplicasets, federatedserviceaccounts, federatedservices]
    verbs: [get, list, watch]
  - {apiGroups: [scheduling.kubefed.io], resources: [replicaschedulingpreferences, rolloutpolicies], verbs: [get, list, watch]}
  - {apiGroups: [core.kubefed.io], resources: [federatedservicestatuses], verbs: [get, list, watch]}
