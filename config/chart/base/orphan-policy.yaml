# `kubectl delete --cascade=orphan` leaves one trace, the finalizer `orphan`, which the garbage collector removes at once.
# This policy keeps it on a federated object until the manager has recorded it as the annotation kubefed.io/orphan.
#
# `federation install` and the manager make one of these for each installation. Where neither has the right to, as in
# scope Namespaced, an administrator applies this file once for the whole host.
apiVersion: v1
kind: List
items:
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: federation-orphan
  spec:
    failurePolicy: Ignore
    matchConstraints:
      resourceRules:
      - {apiGroups: [types.kubefed.io], apiVersions: ["*"], resources: ["*"], operations: [UPDATE, DELETE]}
    matchConditions:
    - name: is-being-orphaned
      expression: >-
        has(oldObject.metadata.deletionTimestamp) && has(oldObject.metadata.finalizers) &&
        'orphan' in oldObject.metadata.finalizers && 'kubefed.io/sync-controller' in oldObject.metadata.finalizers
    variables:
    - name: after
      expression: "request.operation == 'DELETE' ? oldObject.metadata : object.metadata"
    - name: isRecorded
      expression: >-
        has(variables.after.annotations) && 'kubefed.io/orphan' in variables.after.annotations &&
        variables.after.annotations['kubefed.io/orphan'].trim().lowerAscii() != 'false'
    # Without our finalizer no copy is deleted, so anyone may still remove that one, or all.
    - name: isManaged
      expression: has(variables.after.finalizers) && 'kubefed.io/sync-controller' in variables.after.finalizers
    # A second deletion with another propagation policy removes the finalizer too. A namespace's deletion sends one.
    - name: dropsFinalizer
      expression: >-
        request.operation == 'DELETE' ?
        (has(request.options.propagationPolicy) ? request.options.propagationPolicy != 'Orphan' :
        has(request.options.orphanDependents) && !request.options.orphanDependents) :
        !('orphan' in variables.after.finalizers)
    validations:
    - expression: variables.isRecorded || !variables.isManaged || !variables.dropsFinalizer
      message: >-
        the object was deleted with --cascade=orphan, and keeps the finalizer "orphan" until the federation's manager
        has seen it; start the manager, or annotate the object with kubefed.io/orphan=true
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: federation-orphan
  spec:
    policyName: federation-orphan
    validationActions: [Deny]
