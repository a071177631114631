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
                    description: How long the first listing of a type may take.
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
                    description: A switch.
                    enum:
                    - Enabled
                    - Disabled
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
        required:
        - spec
        type: object
    served: true
    storage: true
