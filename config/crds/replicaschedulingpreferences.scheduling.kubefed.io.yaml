# Generated; do not edit. To regenerate: UPDATE_MANIFESTS=1 cargo test -p federation-crds --test manifests
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: replicaschedulingpreferences.scheduling.kubefed.io
spec:
  group: scheduling.kubefed.io
  names:
    kind: ReplicaSchedulingPreference
    listKind: ReplicaSchedulingPreferenceList
    plural: replicaschedulingpreferences
    shortNames:
    - rsp
    singular: replicaschedulingpreference
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetKind
      name: Target
      type: string
    - jsonPath: .spec.totalReplicas
      name: Replicas
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Splits the replicas of the federated workload with the same name among members.
        properties:
          spec:
            default:
              targetKind: ""
              totalReplicas: 0
            description: How many replicas there are, and how members share them.
            properties:
              clusters:
                additionalProperties:
                  description: One member's share of the replicas.
                  properties:
                    maxReplicas:
                      description: The most replicas that the member gets. Absent means no limit.
                      format: int64
                      type: integer
                    minReplicas:
                      description: The replicas that the member gets before weights count. Absent means 0.
                      format: int64
                      type: integer
                    weight:
                      description: >-
                        The member's share of the remaining replicas, relative to the other weights.
                        Absent means 0.
                      format: int64
                      type: integer
                  type: object
                description: >-
                  Preferences by member name; `*` stands for every other member. Without any, all
                  members weigh the same.
                type: object
              intersectWithClusterSelector:
                description: >-
                  Whether only the members that the workload's `clusterSelector` matches get
                  replicas.
                type: boolean
              rebalance:
                description: Whether running replicas may be moved to bring the split closer to the weights.
                type: boolean
              targetKind:
                description: The kind of the workload, such as `FederatedDeployment`.
                type: string
              totalReplicas:
                description: The number of replicas over all members.
                format: int32
                type: integer
            required:
            - targetKind
            - totalReplicas
            type: object
          status:
            description: Empty, as in KubeFed.
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
