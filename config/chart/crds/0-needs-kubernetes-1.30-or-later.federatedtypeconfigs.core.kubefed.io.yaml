# Generated; do not edit. To regenerate: UPDATE_MANIFESTS=1 cargo test -p federation-crds --test manifests
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: federatedtypeconfigs.core.kubefed.io
spec:
  group: core.kubefed.io
  names:
    kind: FederatedTypeConfig
    listKind: FederatedTypeConfigList
    plural: federatedtypeconfigs
    shortNames:
    - ftc
    singular: federatedtypeconfig
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.federatedType.kind
      name: Kind
      type: string
    - jsonPath: .spec.propagation
      name: Propagation
      type: string
    - jsonPath: .status.propagationController
      name: Controller
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          Makes one type federated. Its name is the target's plural name, then a dot and
          the group if there is one.
        properties:
          spec:
            description: The type to federate, and the types that stand for it on the host.
            properties:
              federatedType:
                description: The type that declares them on the host, such as FederatedDeployment.
                properties:
                  group:
                    description: The API group; empty for the core group.
                    maxLength: 253
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                    type: string
                  kind:
                    description: The kind, such as `Deployment`.
                    maxLength: 63
                    pattern: ^[A-Za-z]([-A-Za-z0-9]*[A-Za-z0-9])?$
                    type: string
                  pluralName:
                    description: The lower-case plural that appears in URLs, such as `deployments`.
                    maxLength: 63
                    pattern: ^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$
                    type: string
                  scope:
                    description: Whether objects of the type live in a namespace.
                    enum:
                    - Cluster
                    - Namespaced
                    type: string
                  version:
                    description: The API version, such as `v1`.
                    maxLength: 63
                    pattern: ^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$
                    type: string
                required:
                - kind
                - pluralName
                - scope
                - version
                type: object
                x-kubernetes-validations:
                - message: group must be set and contain a dot
                  rule: has(self.group) && self.group.contains('.')
              health:
                description: "What means that a copy is healthy or has failed, in place of the built-in rules: the lists `healthy` and `failed`, or the word `None` for a type that has no health."
                pattern: ^None$
                properties:
                  failed:
                    description: A copy has failed if any of these holds.
                    items:
                      properties:
                        condition:
                          description: The type of an item of `status.conditions`.
                          maxLength: 316
                          minLength: 1
                          type: string
                        field:
                          description: A JSON Pointer to a string, number or boolean, such as `/status/phase`.
                          maxLength: 316
                          minLength: 1
                          pattern: ^/status/
                          type: string
                        reason:
                          description: The reason that the condition must have. Absent means any.
                          maxLength: 316
                          minLength: 1
                          type: string
                        status:
                          description: The status that the condition must have. Absent means `True`.
                          maxLength: 316
                          minLength: 1
                          type: string
                        values:
                          description: The field must have one of these, as text.
                          items:
                            maxLength: 316
                            type: string
                          maxItems: 16
                          minItems: 1
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 16
                    type: array
                  healthy:
                    description: A copy is healthy if all of these hold.
                    items:
                      properties:
                        condition:
                          description: The type of an item of `status.conditions`.
                          maxLength: 316
                          minLength: 1
                          type: string
                        field:
                          description: A JSON Pointer to a string, number or boolean, such as `/status/phase`.
                          maxLength: 316
                          minLength: 1
                          pattern: ^/status/
                          type: string
                        reason:
                          description: The reason that the condition must have. Absent means any.
                          maxLength: 316
                          minLength: 1
                          type: string
                        status:
                          description: The status that the condition must have. Absent means `True`.
                          maxLength: 316
                          minLength: 1
                          type: string
                        values:
                          description: The field must have one of these, as text.
                          items:
                            maxLength: 316
                            type: string
                          maxItems: 16
                          minItems: 1
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 16
                    minItems: 1
                    type: array
                required:
                - healthy
                x-kubernetes-preserve-unknown-fields: true
              propagation:
                description: >-
                  Whether objects of this type are sent to members. `Disabled` leaves existing
                  copies as they are.
                enum:
                - Enabled
                - Disabled
                type: string
              statusCollection:
                description: A switch.
                enum:
                - Enabled
                - Disabled
                type: string
              statusType:
                description: >-
                  The type that holds the status collected from members, such as
                  FederatedServiceStatus.
                properties:
                  group:
                    description: The API group; empty for the core group.
                    maxLength: 253
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                    type: string
                  kind:
                    description: The kind, such as `Deployment`.
                    maxLength: 63
                    pattern: ^[A-Za-z]([-A-Za-z0-9]*[A-Za-z0-9])?$
                    type: string
                  pluralName:
                    description: The lower-case plural that appears in URLs, such as `deployments`.
                    maxLength: 63
                    pattern: ^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$
                    type: string
                  scope:
                    description: Whether objects of the type live in a namespace.
                    enum:
                    - Cluster
                    - Namespaced
                    type: string
                  version:
                    description: The API version, such as `v1`.
                    maxLength: 63
                    pattern: ^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$
                    type: string
                required:
                - kind
                - pluralName
                - scope
                - version
                type: object
                x-kubernetes-validations:
                - message: group must be set and contain a dot
                  rule: has(self.group) && self.group.contains('.')
              targetType:
                description: The type of the copies in member clusters, such as Deployment.
                properties:
                  group:
                    description: The API group; empty for the core group.
                    maxLength: 253
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                    type: string
                  kind:
                    description: The kind, such as `Deployment`.
                    maxLength: 63
                    pattern: ^[A-Za-z]([-A-Za-z0-9]*[A-Za-z0-9])?$
                    type: string
                  pluralName:
                    description: The lower-case plural that appears in URLs, such as `deployments`.
                    maxLength: 63
                    pattern: ^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$
                    type: string
                  scope:
                    description: Whether objects of the type live in a namespace.
                    enum:
                    - Cluster
                    - Namespaced
                    type: string
                  version:
                    description: The API version, such as `v1`.
                    maxLength: 63
                    pattern: ^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$
                    type: string
                required:
                - kind
                - pluralName
                - scope
                - version
                type: object
            required:
            - federatedType
            - propagation
            - targetType
            type: object
          status:
            description: What the manager is doing for this type.
            properties:
              conditions:
                description: "`Ready`, with the cause when the type is not being synced."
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
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                minimum: 0.0
                type: integer
              propagationController:
                description: Whether the controller that sends objects to members is running.
                enum:
                - Running
                - NotRunning
                type: string
              statusController:
                description: The state of one of a type's controllers.
                enum:
                - Running
                - NotRunning
                type: string
            required:
            - observedGeneration
            - propagationController
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: >-
            metadata.name must be spec.targetType.pluralName, then a dot and the group if
            there is one
          optionalOldSelf: true
          rule: "(oldSelf.hasValue() && oldSelf.value().spec.targetType == self.spec.targetType) || self.metadata.name == self.spec.targetType.pluralName + (has(self.spec.targetType.group) && self.spec.targetType.group != '' ? '.' + self.spec.targetType.group : '')"
    served: true
    storage: true
    subresources:
      status: {}
