# Generated; do not edit. To regenerate: UPDATE_MANIFESTS=1 cargo test -p federation-crds --test manifests
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutpolicies.scheduling.kubefed.io
spec:
  group: scheduling.kubefed.io
  names:
    kind: RolloutPolicy
    listKind: RolloutPolicyList
    plural: rolloutpolicies
    singular: rolloutpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .status.latestRevision
      name: Latest
      type: integer
    - jsonPath: .status.stage
      name: Stage
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Releases edits of the selected federated objects as numbered revisions, stage
          by stage.
        properties:
          spec:
            description: What is released together, and in which order members get it.
            properties:
              agentImage:
                description: >-
                  The image for the agents of pull members, in place of `selector`. It counts
                  only in the system namespace.
                maxLength: 512
                pattern: ^[A-Za-z0-9][-A-Za-z0-9._:/@\[\]]*$
                type: string
              onFailure:
                description: What follows a refused write, a `Failed` copy or a missed deadline.
                enum:
                - Pause
                - Rollback
                type: string
              progressDeadline:
                description: How long a member may take to become healthy. Absent means 10m.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 20s or 1h30m
                  rule: self.matches('^([0-9.]+(ns|us|ms|s|m|h))+$') && duration(self) > duration('0s')
              revisionHistoryLimit:
                description: >-
                  How many revisions are kept. Those that a member holds or a rollback needs are
                  kept beyond it. Absent means 5.
                format: int32
                maximum: 20.0
                minimum: 1.0
                type: integer
              selector:
                description: >-
                  The federated objects in this namespace that are released together. An empty
                  selector matches all.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The key of the label.
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: How the label relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: For `In` and `NotIn`.
                          items:
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that must all be there.
                    type: object
                type: object
              stages:
                description: >-
                  A member is in the first stage that matches it. The others go last, in a stage
                  named `rest`.
                items:
                  description: Members that get a revision together.
                  properties:
                    approval:
                      description: Whether the stage waits for `federation rollout promote` before it begins.
                      type: boolean
                    clusterSelector:
                      description: >-
                        Its members, by the labels of their KubeFedCluster. An empty selector matches
                        all that are in no earlier stage.
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            properties:
                              key:
                                description: The key of the label.
                                pattern: >-
                                  ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                type: string
                              operator:
                                description: How the label relates to the values.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: For `In` and `NotIn`.
                                items:
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values; Exists and DoesNotExist take none
                              rule: >-
                                (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                                0)
                          maxItems: 64
                          type: array
                        matchLabels:
                          additionalProperties:
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          description: Labels that must all be there.
                          type: object
                      type: object
                    maxConcurrent:
                      description: "How many members may be updating or unavailable at once: a number without quotes, or a percentage of the stage, rounded down to at least one. Absent means the whole stage, and for agents one."
                      maximum: 1000000.0
                      minimum: 1.0
                      pattern: ^(100|[1-9][0-9]?)%$
                      x-kubernetes-int-or-string: true
                    name:
                      description: Its name in status.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: rest stands for the members that match no stage; choose another name
                        rule: self != 'rest'
                    optional:
                      description: >-
                        Whether the rollout goes on by itself when the stage can prove nothing, because
                        it has no member, no copy of what changed, or no replica. Otherwise later stages
                        wait for `federation rollout promote`.
                      type: boolean
                    soak:
                      description: >-
                        How long a member's copies must stay healthy before it is done. Absent means no
                        time.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration, such as 0s, 20s or 1h30m
                        rule: self.matches('^([0-9.]+(ns|us|ms|s|m|h))+$') && duration(self) >= duration('0s')
                  required:
                  - clusterSelector
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-validations:
                - message: each stage needs a name of its own
                  rule: self.all(stage, self.exists_one(other, other.name == stage.name))
            type: object
            x-kubernetes-validations:
            - fieldPath: .selector
              message: >-
                set selector to release federated objects, or agentImage to upgrade agents, but
                not both
              rule: has(self.selector) != has(self.agentImage)
            - fieldPath: .agentImage
              message: a policy is for objects or for agents for good; create another
              rule: has(self.agentImage) == has(oldSelf.agentImage)
          status:
            default:
              observedGeneration: -1
            description: Which member has been given which revision, and what the rollout waits for.
            properties:
              absent:
                description: >-
                  The same, while the rollout has not moved on without them. One that returns
                  takes up its place again.
                items:
                  type: string
                type: array
              clusters:
                description: The members on which a selected object is placed, sorted by name.
                items:
                  description: One member's part in a rollout.
                  properties:
                    ahead:
                      description: Its revision has not passed every stage, so a rollback returns it.
                      type: boolean
                    message:
                      description: Why it is not done.
                      type: string
                    name:
                      description: The name of the member's KubeFedCluster.
                      type: string
                    recovering:
                      description: >-
                        It had failed before it was given this revision, so it has until the deadline
                        to recover.
                      type: boolean
                    revision:
                      description: The revision that it has been given. Drift is repaired to it.
                      format: int64
                      type: integer
                    soakTime:
                      description: When its soak last began.
                      format: date-time
                      type: string
                    stage:
                      description: Its stage.
                      type: string
                    startTime:
                      description: When its update began or, once it is done, since when it has not been healthy.
                      format: date-time
                      type: string
                    state:
                      description: How far it has got.
                      enum:
                      - Waiting
                      - Updating
                      - Soaking
                      - Done
                      - Failed
                      - Unreachable
                      - Paused
                      type: string
                  required:
                  - name
                  - revision
                  - stage
                  - state
                  type: object
                type: array
              conditions:
                description: "`Ready`, and while they hold, `Reconciling`, `Stalled` and `Overlapping`."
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
              departed:
                description: >-
                  The UIDs of objects in the latest revision that have left the policy. One that
                  returns is new to it.
                items:
                  type: string
                type: array
              failure:
                description: Why the last rollout failed.
                type: string
              latestRevision:
                default: 0
                description: The revision that holds the objects as they are declared.
                format: int64
                type: integer
              message:
                description: The same in words, with what it waits for.
                type: string
              notJudged:
                description: >-
                  The objects, as `Kind/name`, of which some copy counts as delivered although
                  its health cannot be read. A long list is cut short.
                items:
                  type: string
                type: array
              observedGeneration:
                description: >-
                  The generation that this status describes; -1 until the manager has seen the
                  policy.
                format: int64
                type: integer
              openStages:
                description: >-
                  The stages that have been given `revision`, while that is not yet the stable
                  one.
                items:
                  type: string
                type: array
              passedStages:
                description: >-
                  The open stages that have proven `revision`, or that a person has promoted
                  without proof.
                items:
                  type: string
                type: array
              phase:
                description: How a rollout stands.
                enum:
                - Progressing
                - AwaitingApproval
                - Paused
                - Complete
                - Failed
                - RollingBack
                - RolledBack
                type: string
              progress:
                description: The members that are done, out of all, such as `3/5`.
                type: string
              revision:
                default: 0
                description: >-
                  The revision that members are being brought to. 0 stands for what they had
                  before this policy.
                format: int64
                type: integer
              revisions:
                description: The stored revisions, oldest first.
                items:
                  description: A stored revision.
                  properties:
                    changes:
                      description: The objects that differ from the revision before. A long list is cut short.
                      type: string
                    creationTime:
                      description: When it was made.
                      format: date-time
                      type: string
                    digest:
                      description: A hash of what is stored.
                      type: string
                    number:
                      description: Its number.
                      format: int64
                      type: integer
                    outcome:
                      description: What became of a revision.
                      enum:
                      - Complete
                      - Failed
                      - Undone
                      - Superseded
                      type: string
                    parts:
                      description: The number of Secrets in the system namespace that hold it.
                      format: int64
                      type: integer
                    sameAs:
                      description: The earlier revision whose content it repeats, as after a revert.
                      format: int64
                      type: integer
                  required:
                  - changes
                  - digest
                  - number
                  - parts
                  type: object
                type: array
              run:
                default: 0
                description: >-
                  Counts rollouts. A promotion, undo or retry names it, and so cannot act on a
                  later one.
                format: int64
                type: integer
              scheduled:
                description: >-
                  The objects whose replicas a ReplicaSchedulingPreference has set. Their counts
                  are not staged.
                items:
                  description: An object whose replicas a ReplicaSchedulingPreference has set.
                  properties:
                    replicasPath:
                      description: Where a copy has its number of replicas, as a JSON Pointer.
                      type: string
                    uid:
                      description: The UID of the federated object.
                      type: string
                  required:
                  - replicasPath
                  - uid
                  type: object
                type: array
              selected:
                description: The objects that this status takes into account, by type.
                items:
                  description: The selected objects of one federated type.
                  properties:
                    apiVersion:
                      description: The API version of the federated type.
                      type: string
                    digest:
                      description: A hash of the objects' UIDs and generations. Absent if there are none.
                      type: string
                    resource:
                      description: Its plural name.
                      type: string
                  required:
                  - apiVersion
                  - resource
                  type: object
                type: array
              selectedBy:
                description: >-
                  The JSON of the selector that found them. It stays in force if an edit leaves
                  the selector unusable.
                type: string
              stableRevision:
                default: 0
                description: The last revision that passed every stage. A rollback returns to it.
                format: int64
                type: integer
              stage:
                description: The stage that is being updated, waits for approval, or has failed.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
