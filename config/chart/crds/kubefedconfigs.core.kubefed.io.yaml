# Generated; do not edit. To regenerate: UPDATE_MANIFESTS=1 cargo test -p federation-crds --test manifests
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kubefedconfigs.core.kubefed.io
spec:
  group: core.kubefed.io
  names:
    kind: KubeFedConfig
    listKind: KubeFedConfigList
    plural: kubefedconfigs
    singular: kubefedconfig
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.scope
      name: Scope
      type: string
    - jsonPath: .spec.federationID
      name: Federation-ID
      type: string
    - jsonPath: .status.conditions[?(@.type=='Available')].status
      name: Available
      type: string
    - jsonPath: .status.conditions[?(@.type=='Degraded')].status
      name: Degraded
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          The settings of an installation. Only the one named `kubefed` in the system
          namespace is read.
        properties:
          spec:
            description: The settings.
            properties:
              clusterHealthCheck:
                default: {}
                description: How members are probed.
                properties:
                  failureThreshold:
                    default: 3
                    description: How many probes in a row must fail before a ready member is no longer ready.
                    format: int64
                    minimum: 1.0
                    type: integer
                  period:
                    default: 10s
                    description: The time between probes.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 20s or 1m30s
                      rule: duration(self) > duration('0s')
                  successThreshold:
                    default: 1
                    description: How many probes in a row must succeed before a member is ready again.
                    format: int64
                    minimum: 1.0
                    type: integer
                  timeout:
                    default: 3s
                    description: How long a probe may take.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 20s or 1m30s
                      rule: duration(self) > duration('0s')
                type: object
              controllerDuration:
                default: {}
                description: Delays and limits of the controllers.
                properties:
                  availableDelay:
                    default: 20s
                    description: >-
                      How long replica scheduling waits before it counts on a member that became
                      ready.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 20s or 1m30s
                      rule: duration(self) > duration('0s')
                  cacheSyncTimeout:
                    default: 300s
                    description: How long the first listing of a type may keep a replica from being ready.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 20s or 1m30s
                      rule: duration(self) > duration('0s')
                  unavailableDelay:
                    default: 60s
                    description: >-
                      How long replica scheduling waits before it gives up on a member that is no
                      longer ready.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 20s or 1m30s
                      rule: duration(self) > duration('0s')
                type: object
              deletionGuard:
                default: {}
                description: Which removals wait for `federation approve`.
                properties:
                  bulkLimit:
                    default: 25
                    description: >-
                      The most copies that one indirect cause, such as a change of labels, may take
                      from a member unapproved.
                    format: int64
                    minimum: 0.0
                    type: integer
                  enabled:
                    default: true
                    description: >-
                      Whether to hold removals in bulk, and those of Namespaces and CRDs that are in
                      use. The annotation `kubefed.io/protect` counts either way.
                    type: boolean
                type: object
              featureGates:
                default:
                - configuration: Enabled
                  name: PushReconciler
                - configuration: Disabled
                  name: RawResourceStatusCollection
                - configuration: Enabled
                  name: SchedulerPreferences
                description: Optional features. One that is not listed has its default.
                items:
                  description: The setting of one optional feature.
                  properties:
                    configuration:
                      description: Whether it is on.
                      enum:
                      - Enabled
                      - Disabled
                      type: string
                    name:
                      description: The feature.
                      enum:
                      - PushReconciler
                      - RawResourceStatusCollection
                      - SchedulerPreferences
                      maxLength: 63
                      type: string
                  required:
                  - configuration
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-validations:
                - message: a feature gate may be listed only once
                  rule: self.all(gate, self.exists_one(other, other.name == gate.name))
              federationID:
                description: >-
                  Marks this federation's copies, so that another federation leaves them alone.
                  The manager fills it in when it is absent. A host that is rebuilt needs the same
                  value to take its copies back.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              leaderElect:
                default:
                  leaseDuration: 15s
                  renewDeadline: 10s
                  retryPeriod: 5s
                description: How the manager's replicas choose the one that acts.
                properties:
                  leaseDuration:
                    default: 15s
                    description: How long a standby waits after the leader's last renewal before it takes over.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 20s or 1m30s
                      rule: duration(self) > duration('0s')
                  renewDeadline:
                    default: 10s
                    description: How long a leader that cannot renew keeps acting.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 20s or 1m30s
                      rule: duration(self) > duration('0s')
                  resourceLock:
                    default: configmaps
                    description: The type of object in which KubeFed keeps its leader lock.
                    enum:
                    - configmaps
                    - endpoints
                    type: string
                  retryPeriod:
                    default: 5s
                    description: The time between attempts to take or renew the lead.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration above zero, such as 20s or 1m30s
                      rule: duration(self) > duration('0s')
                type: object
                x-kubernetes-validations:
                - message: leaseDuration must be greater than renewDeadline
                  rule: duration(self.leaseDuration) > duration(self.renewDeadline)
                - message: renewDeadline must be greater than 1.2 times retryPeriod
                  rule: >-
                    double(int(duration(self.renewDeadline))) > 1.2 *
                    double(int(duration(self.retryPeriod)))
              resourceSync:
                description: >-
                  ConfigMaps and Secrets of the system namespace to keep copied elsewhere. No
                  copy is ever deleted.
                items:
                  description: >-
                    A ConfigMap or Secret of the host's system namespace, and where to keep copies
                    of it under the same name.
                  properties:
                    clusterSelector:
                      description: >-
                        The members that get copies, by the labels of their KubeFedCluster. Absent
                        means all.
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
                    hostNamespaces:
                      description: The namespaces of the host that get a copy.
                      items:
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    kind:
                      description: "`ConfigMap` or `Secret`. A Secret also needs the annotation `kubefed.io/allow-sync: \"true\"`."
                      enum:
                      - ConfigMap
                      - Secret
                      type: string
                    memberNamespaces:
                      description: The namespaces of each selected member that get a copy.
                      items:
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    name:
                      description: The name of the source, and of every copy.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: name the destinations in hostNamespaces, memberNamespaces or both
                    rule: has(self.hostNamespaces) || has(self.memberNamespaces)
                  - message: clusterSelector needs memberNamespaces
                    rule: "!has(self.clusterSelector) || has(self.memberNamespaces)"
                maxItems: 64
                type: array
              scope:
                description: "`Cluster` federates every namespace; `Namespaced` only the system namespace. It cannot be changed."
                enum:
                - Cluster
                - Namespaced
                type: string
                x-kubernetes-validations:
                - message: scope is immutable
                  rule: self == oldSelf
              statusController:
                default: {}
                description: How status is collected from members.
                properties:
                  maxConcurrentReconciles:
                    default: 1
                    description: >-
                      KubeFed's number of workers for each type. Accepted so that its manifests stay
                      valid.
                    format: int64
                    minimum: 1.0
                    type: integer
                type: object
              syncController:
                default: {}
                description: How objects are sent to members.
                properties:
                  adoptResources:
                    default: Enabled
                    description: What becomes of a member's own object that has the name of a copy.
                    enum:
                    - Enabled
                    - Disabled
                    - Overwrite
                    type: string
                  maxConcurrentReconciles:
                    default: 1
                    description: >-
                      KubeFed's number of workers for each type. Accepted so that its manifests stay
                      valid.
                    format: int64
                    minimum: 1.0
                    type: integer
                type: object
            required:
            - scope
            type: object
          status:
            description: The state of the installation, as its leader last wrote it.
            properties:
              conditions:
                description: "`Available`, `Progressing`, `Degraded` and `Upgradeable`, and then the conditions of the controllers that have something to report."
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
              controllers:
                description: Which controllers are switched on.
                items:
                  description: One of the manager's controllers.
                  properties:
                    message:
                      description: Why it is switched off.
                      type: string
                    name:
                      description: Its name in `--controllers`.
                      type: string
                    state:
                      description: Whether it is switched on. The conditions say if it fails.
                      enum:
                      - Running
                      - NotRunning
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
              effectiveConfiguration:
                description: >-
                  The spec that is in force. Where the spec has a bad value, this has the last
                  good one.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              observedGeneration:
                description: The generation that this status is about.
                format: int64
                type: integer
              relatedObjects:
                description: What to look at when something is wrong.
                items:
                  description: An object on the host, or all of one resource.
                  properties:
                    group:
                      description: The API group, which is empty for the core group.
                      type: string
                    name:
                      description: Empty for all objects of the resource.
                      type: string
                    namespace:
                      description: Empty for a cluster-scoped object.
                      type: string
                    resource:
                      description: The plural.
                      type: string
                  required:
                  - group
                  - name
                  - namespace
                  - resource
                  type: object
                type: array
              versions:
                description: The versions of the manager and of the host's Kubernetes.
                items:
                  description: The version of one program.
                  properties:
                    name:
                      description: The program.
                      type: string
                    version:
                      description: Its version.
                      type: string
                  required:
                  - name
                  - version
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
