# Generated; do not edit. To regenerate: UPDATE_MANIFESTS=1 cargo test -p federation-crds --test manifests
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: federatedreplicasets.types.kubefed.io
spec:
  group: types.kubefed.io
  names:
    kind: FederatedReplicaSet
    listKind: FederatedReplicaSetList
    plural: federatedreplicasets
    shortNames:
    - frs
    singular: federatedreplicaset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.placedClusters
      name: Placed
      type: integer
    - jsonPath: .status.wantedClusters
      name: Wanted
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Keeps a copy of one ReplicaSet in each of the chosen member clusters.
        properties:
          spec:
            description: >-
              The object to keep in member clusters, where to keep it, and how it differs
              from member to member.
            properties:
              overrides:
                description: >-
                  Changes to the template for some members. Entries with a selector apply in
                  order, then the one that names the member.
                items:
                  description: Changes to the template for one member, or for all that match a selector.
                  properties:
                    clusterName:
                      description: The member that gets these changes.
                      type: string
                    clusterOverrides:
                      description: A JSON Patch, applied in order and all or nothing.
                      items:
                        description: One change to the template.
                        not:
                          required:
                          - value
                          - valueTemplate
                        properties:
                          op:
                            description: "`add`, `remove` or `replace` (the default). `replace` also adds a key that is missing."
                            pattern: ^(add|remove|replace)?$
                            type: string
                          path:
                            description: >-
                              A JSON Pointer from the root of the object, such as `/spec/replicas`. Beneath a
                              list, a negative index counts from the end, `-` appends, and `[name=web]` is the
                              item with that key.
                            type: string
                          value:
                            description: The new value.
                            x-kubernetes-preserve-unknown-fields: true
                          valueTemplate:
                            description: >-
                              A string to use in place of `value`, with `${cluster.name}` and
                              `${cluster.labels.KEY}` filled in. Setting both is refused.
                            type: string
                        required:
                        - path
                        type: object
                      type: array
                    clusterSelector:
                      description: The members that get these changes, by label. Use it in place of `clusterName`.
                      properties:
                        matchExpressions:
                          description: >-
                            matchExpressions is a list of label selector requirements. The requirements are
                            ANDed.
                          items:
                            description: >-
                              A label selector requirement is a selector that contains values, a key, and an
                              operator that relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector applies to.
                                type: string
                              operator:
                                description: >-
                                  operator represents a key's relationship to a set of values. Valid operators
                                  are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: >-
                                  values is an array of string values. If the operator is In or NotIn, the values
                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                  array must be empty. This array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: >-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                            "key", the operator is "In", and the values array contains only "value". The
                            requirements are ANDed.
                          type: object
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: set clusterName or clusterSelector, not both
                    rule: "!(has(self.clusterName) && has(self.clusterSelector))"
                type: array
              placement:
                description: The members that hold a copy. Without it, none does.
                properties:
                  clusterSelector:
                    description: Members by the labels of their KubeFedCluster. An empty selector matches all.
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                  clusters:
                    description: Members by name. When this is present, even empty, `clusterSelector` is ignored.
                    items:
                      description: A member cluster.
                      properties:
                        name:
                          description: The name of its KubeFedCluster.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                type: object
              retainReplicas:
                description: >-
                  Leave `spec.replicas` of an existing copy as it is, so that an autoscaler in
                  the member can own it.
                type: boolean
              template:
                description: >-
                  The object as members receive it. Its name, namespace and kind come from the
                  federated object.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
          status:
            default:
              observedGeneration: -1
            description: Where the object is, and why it is not everywhere that it should be.
            properties:
              baseline:
                description: >-
                  What the next edit is compared with, to tell a mistyped name from one that was
                  there before.
                properties:
                  clusters:
                    description: >-
                      The members in `spec.placement.clusters`, for a FederatedNamespace that has no
                      copies of its own.
                    items:
                      type: string
                    type: array
                  overrideTargets:
                    description: A digest of the member names and selectors in `spec.overrides`.
                    type: string
                  replicasPath:
                    description: >-
                      Where a copy has the replicas that a ReplicaSchedulingPreference gave it, as a
                      JSON Pointer.
                    type: string
                  unknownNames:
                    description: The member names and labels in `spec.overrides` that no member had.
                    items:
                      type: string
                    type: array
                type: object
              clusters:
                description: Every member that was asked for or may still hold a copy, sorted by name.
                items:
                  description: The state of the copy in one member.
                  properties:
                    baseline:
                      description: >-
                        What the next edit is compared with, to tell what it would take from this
                        member.
                      properties:
                        noTemplate:
                          description: The spec had no template.
                          type: boolean
                        operations:
                          description: The number of override operations that it got.
                          format: int32
                          type: integer
                        paths:
                          description: A Bloom filter of the paths of those operations.
                          format: int64
                          type: integer
                        replicas:
                          description: >-
                            The replicas that a ReplicaSchedulingPreference gave it, where the spec by
                            itself gives it fewer or no copy.
                          format: int32
                          type: integer
                      type: object
                    createdDigest:
                      description: "For a kind that runs once, such as a Job: the digest of the manifest that was created. It is not created again."
                      type: string
                    health:
                      description: "The health of the copy: `Healthy`, `Progressing`, `Failed`, or `NotJudged` where it cannot be read. Absent for a kind that has no health, such as ConfigMap."
                      type: string
                    hold:
                      description: >-
                        What waits for `federation approve`. It stays until the action is done, or is
                        no longer asked for.
                      properties:
                        action:
                          description: "`Remove`, `Replace` or `Update`."
                          type: string
                        causes:
                          description: "Why, for programs: `Protected` or `MemberLabels`, for example."
                          items:
                            type: string
                          type: array
                        id:
                          description: >-
                            New with each hold, so that no earlier approval counts for it. The holds that
                            one edit causes share it.
                          type: string
                      required:
                      - action
                      - id
                      type: object
                    inherited:
                      description: >-
                        Any copy was written for a deleted object of this name, and has yet to be taken
                        over.
                      type: boolean
                    lastDrift:
                      description: The last change to the copy that had to be undone.
                      properties:
                        deleted:
                          description: The copy had been deleted.
                          type: boolean
                        manager:
                          description: The field manager that had last written to the copy. A deletion names none.
                          type: string
                        time:
                          description: When it was undone. Repeats by the same writer within a minute are not recorded.
                          format: date-time
                          type: string
                      required:
                      - time
                      type: object
                    message:
                      description: The cause, in words.
                      type: string
                    name:
                      description: The name of the member's KubeFedCluster.
                      type: string
                    remoteStatus:
                      description: The copy's own status, where it is collected.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    runs:
                      description: "For such a kind under a RolloutPolicy: the manifests that have been created, the latest last. A rollback creates none of them again."
                      items:
                        description: One manifest of a kind that runs once, which has been created in the member.
                        properties:
                          digest:
                            description: The first ten digits of the manifest's digest.
                            type: string
                          succeeded:
                            description: It was seen to succeed.
                            type: boolean
                        required:
                        - digest
                        type: object
                      type: array
                    status:
                      description: >-
                        Absent when the copy is up to date; otherwise the reason that it is not, such
                        as `ClusterNotReady`.
                      type: string
                    suspect:
                      description: No member has this name, and the edit that brought it in is held.
                      type: boolean
                    unplaced:
                      description: An edit took this member out of the placement.
                      type: boolean
                  required:
                  - name
                  type: object
                type: array
              conditions:
                description: "`Propagation`, and `Ready`, `Reconciling` and `Stalled` as in the kstatus convention. Under a RolloutPolicy, also `Released`."
                items:
                  description: One aspect of the object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status or the reason last changed.
                      format: date-time
                      type: string
                    lastUpdateTime:
                      description: When the condition, or the members that it sums up, last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, in words.
                      type: string
                    observedGeneration:
                      description: The generation that this condition describes.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, for programs.
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      type: string
                    type:
                      description: "The aspect: `Propagation`, `Ready`, `Reconciling`, `Stalled` or `Released`."
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              ignoredFields:
                description: >-
                  JSON Pointers to the fields that members do not know and that copies were
                  written without. A new copy is written without them too. Any other unknown field is
                  refused, unless the object has `kubefed.io/unknown-fields`.
                items:
                  type: string
                type: array
              observedGeneration:
                description: >-
                  The generation that this status describes; -1 until the manager has seen the
                  object.
                format: int64
                type: integer
              placedClusters:
                description: How many members hold an up-to-date copy.
                format: int64
                type: integer
              selectedBy:
                description: >-
                  The JSON of the selector that last chose the members. It tells an edit of the
                  placement from a change of labels.
                type: string
              wantedClusters:
                description: How many members should hold a copy.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
