{{- $values := .Values.controllermanager }}
{{- if $values.enabled }}
{{- $services := .Files.Get "base/services.yaml" | fromYaml }}

{{- $metrics := $services.metrics }}
{{- $selector := dict "matchLabels" (deepCopy $metrics.metadata.labels) }}
{{- $_ := merge $metrics.metadata.labels (($values.service).labels | default dict) }}
{{- include "federation.document" (list . $metrics) }}

{{- if ($values.serviceMonitor).enabled }}
{{- $endpoint := dict "port" "metrics" }}
{{- include "federation.fill" (list $endpoint (dict "interval" $values.serviceMonitor.interval)) }}
{{- $metadata := dict "name" "federation-manager" "labels" $values.serviceMonitor.labels }}
{{- $spec := dict "selector" $selector "endpoints" (list $endpoint) }}
{{- include "federation.document" (list . (dict "apiVersion" "monitoring.coreos.com/v1" "kind" "ServiceMonitor" "metadata" $metadata "spec" $spec)) }}
{{- end }}

{{- if ($values.agents).enabled }}
{{- $agents := $services.agents }}
{{- $asked := $values.agents.service | default dict }}
{{- $type := $asked.type | default "ClusterIP" }}
{{- if and $asked.nodePort (eq $type "ClusterIP") }}
{{- fail "controllermanager.agents.service.nodePort needs the type NodePort or LoadBalancer" }}
{{- end }}
{{- include "federation.fill" (list $agents.metadata (dict "annotations" $asked.annotations)) }}
{{- include "federation.fill" (list $agents.spec (dict "type" $type "loadBalancerSourceRanges" $asked.loadBalancerSourceRanges)) }}
{{- include "federation.fill" (list (first $agents.spec.ports) (dict "nodePort" $asked.nodePort)) }}
{{- include "federation.document" (list . $agents) }}
{{- end }}
{{- end }}
