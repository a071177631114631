{{/* Objects are built as data and written with toYaml, so that no value can be read as YAML. */}}

{{- define "federation.scope" -}}
{{ (.Values.global).scope | default "Cluster" }}
{{- end }}

{{/* Takes the root and an object. Writes the object as a document, with the labels that all of ours have. */}}
{{- define "federation.document" }}
{{- $root := first . }}
{{- $object := last . }}
{{- $labels := dict "app.kubernetes.io/name" "federation" "app.kubernetes.io/managed-by" $root.Release.Service "kubefed.io/installation" $root.Release.Namespace }}
{{- $_ := set $object.metadata "labels" (merge $labels ($object.metadata.labels | default dict)) }}
{{- if not (hasPrefix "Cluster" $object.kind) }}
{{- $_ := set $object.metadata "namespace" $root.Release.Namespace }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}

{{/* Takes a map and another. Sets each field of the second in the first, unless it is empty. */}}
{{- define "federation.fill" }}
{{- $target := first . }}
{{- range $field, $value := last . }}
{{- if $value }}{{ $_ := set $target $field $value }}{{ end }}
{{- end }}
{{- end }}

{{/* Takes a map and another. Lays the second over the first at every depth, where a null removes a field. */}}
{{- define "federation.overlay" }}
{{- $target := first . }}
{{- range $field, $value := last . }}
{{- if kindIs "invalid" $value }}
{{- $_ := unset $target $field }}
{{- else if and (kindIs "map" $value) (kindIs "map" (get $target $field)) }}
{{- include "federation.overlay" (list (get $target $field) $value) }}
{{- else }}
{{- $_ := set $target $field $value }}
{{- end }}
{{- end }}
{{- end }}
