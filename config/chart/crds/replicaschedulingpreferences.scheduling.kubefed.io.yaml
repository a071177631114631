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
    - jsonPath: .status.summary
      name: Split
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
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
                      minimum: 0.0
                      type: integer
                    minReplicas:
                      description: The replicas that the member gets before weights count. Absent means 0.
                      format: int64
                      minimum: 0.0
                      type: integer
                    weight:
                      description: >-
                        The member's share of the remaining replicas, relative to the other weights.
                        Absent means 0.
                      format: int64
                      minimum: 0.0
                      type: integer
                  type: object
                  x-kubernetes-validations:
                  - message: minReplicas must not be above maxReplicas
                    rule: "!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas"
                description: >-
                  Preferences by member name; `*` stands for every other member. Without any, all
                  members weigh the same.
                type: object
              intersectWithClusterSelector:
                description: >-
                  Whether only the members that the workload's `clusterSelector` matches get
                  replicas.
                type: boolean
              mirror:
                description: >-
                  Whether the split is also written into the workload's placement and overrides.
                  Absent means true.
                type: boolean
              rebalance:
                description: Whether running replicas may be moved to bring the split closer to the weights.
                type: boolean
              targetKind:
                description: >-
                  The kind of the workload, such as `FederatedDeployment`. Its copies must have a
                  scale subresource.
                type: string
              totalReplicas:
                description: The number of replicas over all members.
                format: int32
                minimum: 0.0
                type: integer
            required:
            - targetKind
            - totalReplicas
            type: object
          status:
            default:
              observedGeneration: -1
            description: >-
              The split that is in force, and why. Members are served from here, so it
              outlives an edit that cannot be used.
            properties:
              clusters:
                description: The members that hold a copy, sorted by name.
                items:
                  description: One member's part of the split.
                  properties:
                    capacity:
                      description: >-
                        The replicas that it has room for, while some of its Pods cannot be created or
                        scheduled.
                      format: int32
                      type: integer
                    message:
                      description: How `targetReplicas` came about.
                      type: string
                    name:
                      description: The name of the member's KubeFedCluster.
                      type: string
                    podsRefusedSince:
                      description: >-
                        Since when its copy has been unable to create further Pods, as under a full
                        ResourceQuota.
                      format: date-time
                      type: string
                    replicas:
                      description: The replicas that its copy is set to.
                      format: int32
                      type: integer
                    state:
                      description: "Whether it takes part: `Active`, `Unreachable`, `FailedOver` or `Returning`."
                      enum:
                      - Active
                      - Unreachable
                      - FailedOver
                      - Returning
                      type: string
                    targetReplicas:
                      description: >-
                        The replicas that it is meant to have. This is below `replicas` while their
                        replacements are not ready.
                      format: int32
                      type: integer
                  required:
                  - message
                  - name
                  - replicas
                  - state
                  - targetReplicas
                  type: object
                type: array
              conditions:
                description: "`Ready`, and while they hold, `Reconciling`, `Stalled` and `MirrorFailed`."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              namedClusters:
                description: >-
                  The keys of `spec.clusters` that the split was made for. They tell a mistyped
                  name from one that was there before.
                items:
                  type: string
                type: array
              observedGeneration:
                default: -1
                description: The generation that the conditions describe.
                format: int64
                type: integer
              replicasPath:
                description: Where a copy has its number of replicas, as a JSON Pointer.
                type: string
              scheduledGeneration:
                description: The generation that the split was made for.
                format: int64
                type: integer
              selectedBy:
                description: >-
                  The JSON of the workload's selector that the split was made for, with
                  `intersectWithClusterSelector`.
                type: string
              summary:
                description: The split in one line, such as `lima=4 oslo=2`. A long one is cut short.
                type: string
              targetKind:
                description: The kind of the workload that the split was made for.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
