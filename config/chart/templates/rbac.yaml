{{- $values := .Values.controllermanager }}
{{- if $values.enabled }}
{{- $isWide := eq (include "federation.scope" .) "Cluster" }}
{{- $rights := .Files.Get "base/rights.yaml" | replace "SYSTEM_NAMESPACE" .Release.Namespace | fromYaml }}

{{- $groups := prepend (($values.rbac).federatedGroups | default list) "types.kubefed.io" | uniq }}
{{- $onTypes := dict "scope" (list (dict "apiGroups" $groups "resources" (list "*") "verbs" $rights.typeVerbs)) }}
{{- $purposes := list $rights.always $onTypes }}
{{- if $isWide }}{{ $purposes = append $purposes $rights.tlsPort }}{{ end }}
{{- if $values.resourceSync }}{{ $purposes = append $purposes $rights.resourceSync }}{{ end }}
{{- if $values.controller.useServiceAccountCredentials }}{{ $purposes = append $purposes $rights.accounts }}{{ end }}

{{- $local := list }}
{{- $wide := list }}
{{- range $purposes }}
{{- $local = concat $local (.system | default list) }}
{{- if $isWide }}
{{- $wide = concat $wide (.scope | default list) (.cluster | default list) }}
{{- else }}
{{- $local = concat $local (.scope | default list) }}
{{- end }}
{{- end }}
{{- if and (not $isWide) ($values.rbac).tlsPort }}{{ $wide = $rights.tlsPort.cluster }}{{ end }}

{{- $api := "rbac.authorization.k8s.io/v1" }}
{{- $subjects := list (dict "kind" "ServiceAccount" "namespace" .Release.Namespace "name" "kubefed-controller") }}
{{- include "federation.document" (list . (dict "apiVersion" "v1" "kind" "ServiceAccount" "metadata" (dict "name" "kubefed-controller"))) }}
{{- $names := dict "Role" "federation-manager" "ClusterRole" (printf "federation:%s:manager" .Release.Namespace) }}
{{- range $kind, $rules := dict "Role" $local "ClusterRole" $wide }}
{{- if $rules }}
{{- $name := get $names $kind }}
{{- $role := dict "apiGroup" "rbac.authorization.k8s.io" "kind" $kind "name" $name }}
{{- include "federation.document" (list $ (dict "apiVersion" $api "kind" $kind "metadata" (dict "name" $name) "rules" $rules)) }}
{{- include "federation.document" (list $ (dict "apiVersion" $api "kind" (print $kind "Binding") "metadata" (dict "name" $name) "roleRef" $role "subjects" $subjects)) }}
{{- end }}
{{- end }}

{{- if and $isWide ($values.rbac).userRoles }}
{{- range $name, $role := .Files.Get "base/user-roles.yaml" | fromYaml }}
{{- include "federation.document" (list $ (merge $role (dict "apiVersion" $api "kind" "ClusterRole" "metadata" (dict "name" $name)))) }}
{{- end }}
{{- end }}
{{- end }}
