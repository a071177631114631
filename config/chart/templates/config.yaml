{{- /*
Uninstalling keeps these. The KubeFedConfig holds the id that the copies carry, and a type config has a finalizer which
only a running manager removes.
*/}}
{{- $values := .Values.controllermanager }}
{{- $kept := dict "helm.sh/resource-policy" "keep" }}
{{- $scope := include "federation.scope" . }}

{{- /* The schema lets a parent chart's globals pass, and the scope that a slip would leave cannot be changed. */}}
{{- range $name, $_ := .Values.global }}
{{- if and (ne $name "scope") (regexMatch "(?i)^s[cop]{2,4}e?s?$" $name) }}
{{- fail (printf "global.%s has no effect: write global.scope" $name) }}
{{- end }}
{{- end }}

{{- /* The CRD would refuse it too, but only after the roles had changed. `helm template` looks nothing up. */}}
{{- if .Capabilities.APIVersions.Has "core.kubefed.io/v1beta1/KubeFedConfig" }}
{{- $stored := (lookup "core.kubefed.io/v1beta1" "KubeFedConfig" .Release.Namespace "kubefed").spec }}
{{- if and $stored (ne ($stored).scope $scope) }}
{{- fail (printf "the installation has the scope %s, which cannot be changed: set global.scope to it" $stored.scope) }}
{{- end }}
{{- end }}

{{- $spec := dict "scope" $scope }}
{{- $gates := list }}
{{- range $name, $configuration := $values.featureGates }}
{{- if $configuration }}{{ $gates = append $gates (dict "name" $name "configuration" $configuration) }}{{ end }}
{{- end }}
{{- include "federation.fill" (list $spec (dict "featureGates" $gates "resourceSync" $values.resourceSync "federationID" $values.federationID "deletionGuard" $values.deletionGuard)) }}
{{- $sections := dict
  "controllerDuration" (dict
    "availableDelay" $values.clusterAvailableDelay
    "unavailableDelay" $values.clusterUnavailableDelay
    "cacheSyncTimeout" $values.cacheSyncTimeout)
  "leaderElect" (dict
    "leaseDuration" $values.leaderElectLeaseDuration
    "renewDeadline" $values.leaderElectRenewDeadline
    "retryPeriod" $values.leaderElectRetryPeriod
    "resourceLock" $values.leaderElectResourceLock)
  "clusterHealthCheck" (dict
    "period" $values.clusterHealthCheckPeriod
    "failureThreshold" $values.clusterHealthCheckFailureThreshold
    "successThreshold" $values.clusterHealthCheckSuccessThreshold
    "timeout" $values.clusterHealthCheckTimeout)
  "syncController" $values.syncController
  "statusController" $values.statusController }}
{{- range $name, $fields := $sections }}
{{- $section := dict }}
{{- include "federation.fill" (list $section $fields) }}
{{- include "federation.fill" (list $spec (dict $name $section)) }}
{{- end }}
{{- $metadata := dict "name" "kubefed" "annotations" $kept }}
{{- include "federation.document" (list . (dict "apiVersion" "core.kubefed.io/v1beta1" "kind" "KubeFedConfig" "metadata" $metadata "spec" $spec)) }}

{{- range rest (.Files.Get "base/default-types.yaml" | splitList "---") }}
{{- $type := fromYaml . }}
{{- /* Helm would wait in vain for a type that this scope cannot run. */}}
{{- $isInScope := or (eq $scope "Cluster") (eq $type.spec.targetType.scope "Namespaced") }}
{{- if and $isInScope (not (has $type.metadata.name ($values.excludedTypes | default list))) }}
{{- $_ := set $type.metadata "annotations" $kept }}
{{- include "federation.document" (list $ $type) }}
{{- end }}
{{- end }}
