# Generated; do not edit. To regenerate: UPDATE_MANIFESTS=1 cargo test -p federation-crds --test manifests
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kubefedclusters.core.kubefed.io
spec:
  group: core.kubefed.io
  names:
    kind: KubeFedCluster
    listKind: KubeFedClusterList
    plural: kubefedclusters
    shortNames:
    - kfc
    singular: kubefedcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: age
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: ready
      type: string
    - jsonPath: .status.kubernetesVersion
      name: kubernetes-version
      type: string
    - jsonPath: .spec.mode
      name: mode
      type: string
    - jsonPath: .status.agent.version
      name: agent
      priority: 1
      type: string
    - jsonPath: .status.agent.lastContactTime
      name: contact
      priority: 1
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: reason
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A member cluster. Placements and overrides select it by its name or its labels.
        properties:
          spec:
            description: How the member is reached.
            properties:
              apiEndpoint:
                description: "The API server: a URL, or a host or IP address with an optional port. Without a scheme it is `https`."
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be an http or https URL, a host or an IP address, with an optional port
                    from 1 to 65535
                  rule: >-
                    self.matches(r'^(https?://)?([A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9.])?|\[[0-9A-Fa-f:.]+\])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/.*)?$') || self.matches('^[0-9A-Fa-f]{1,4}(:[0-9A-Fa-f]{1,4}){7}$') || (self.matches('^([0-9A-Fa-f]{1,4}(:[0-9A-Fa-f]{1,4})*)?::([0-9A-Fa-f]{1,4}(:[0-9A-Fa-f]{1,4})*)?$') && !self.matches('([^:]+:+){7}[^:]'))
              caBundle:
                description: >-
                  The PEM certificates that the server's certificate must chain to. Without them,
                  the system's roots are used.
                format: byte
                type: string
              disabledTLSValidations:
                description: "The checks of the server's certificate to skip: `SubjectName`, `ValidityPeriod`, or `*` alone for all."
                items:
                  description: A check of a server's certificate.
                  enum:
                  - "*"
                  - SubjectName
                  - ValidityPeriod
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-validations:
                - message: "* must stand alone"
                  rule: size(self) == 1 || !('*' in self)
              latencyProfile:
                description: The kind of link to a member.
                enum:
                - Default
                - Medium
                - Slow
                type: string
              mode:
                default: Push
                description: Which side opens the connection.
                enum:
                - Push
                - Pull
                type: string
              namespaceSelector:
                description: >-
                  Which host namespaces may place objects on this member, by their labels. Absent
                  means all. It has no effect in scope `Namespaced`.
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
              proxyURL:
                description: >-
                  An `http`, `https` or `socks5` proxy through which to reach the server. Empty
                  means none.
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: must be empty, or a URL with the scheme http, https or socks5
                  rule: self == '' || (isURL(self) && self.matches('^(https?|socks5)://[^/]'))
              secretRef:
                description: The Secret, in this namespace, whose key `token` holds the bearer token.
                properties:
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - name
                type: object
              tlsServerName:
                description: >-
                  The name to expect in the server's certificate, where it is not the endpoint's
                  host.
                maxLength: 253
                type: string
            type: object
            x-kubernetes-validations:
            - fieldPath: .latencyProfile
              message: >-
                cannot change directly between Default (or absent) and Slow; set it to Medium
                first
              rule: "(has(self.latencyProfile) ? self.latencyProfile : 'Default') == (has(oldSelf.latencyProfile) ? oldSelf.latencyProfile : 'Default') || (has(self.latencyProfile) ? self.latencyProfile : 'Default') == 'Medium' || (has(oldSelf.latencyProfile) ? oldSelf.latencyProfile : 'Default') == 'Medium'"
            - fieldPath: .apiEndpoint
              message: give it, or set spec.mode to Pull
              reason: FieldValueRequired
              rule: has(self.apiEndpoint) || (has(self.mode) && self.mode == 'Pull')
            - fieldPath: .secretRef
              message: give it, or set spec.mode to Pull
              reason: FieldValueRequired
              rule: has(self.secretRef) || (has(self.mode) && self.mode == 'Pull')
          status:
            description: What the manager last saw of the member.
            properties:
              agent:
                description: The agent of a pull member, once it has connected.
                properties:
                  certificateExpiryTime:
                    description: When its certificate expires.
                    format: date-time
                    type: string
                  lastContactTime:
                    description: >-
                      When it was last heard from. While it stays connected, this is written every
                      five minutes.
                    format: date-time
                    type: string
                  readmissionRequests:
                    description: >-
                      The IDs with which callers have asked to be readmitted since it was last
                      connected. One agent has one ID.
                    items:
                      type: string
                    type: array
                  version:
                    description: Its release.
                    type: string
                type: object
              clusterID:
                description: "The member's identity: the UID of its system namespace."
                type: string
              conditions:
                description: The member's health. It gets copies only while `Ready` is `True`.
                items:
                  description: One aspect of a member's health.
                  properties:
                    lastProbeTime:
                      description: When the probe that this condition reports was made.
                      format: date-time
                      type: string
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, in words.
                      type: string
                    reason:
                      description: The cause, for programs.
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: "The aspect: `Ready`, `Offline`, `ConfigMalformed` or `CredentialsExpiring`."
                      enum:
                      - Ready
                      - Offline
                      - ConfigMalformed
                      - CredentialsExpiring
                      type: string
                  required:
                  - lastProbeTime
                  - status
                  - type
                  type: object
                type: array
              kubernetesVersion:
                description: The version of the member's API server.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              region:
                description: The region of the member's nodes.
                type: string
              zones:
                description: The zones of the member's nodes, sorted.
                items:
                  type: string
                type: array
            required:
            - conditions
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
