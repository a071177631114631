{{- $values := .Values.controllermanager }}
{{- if and $values.enabled ($values.certManager).enabled }}
{{- $asked := $values.certManager.rootCertificate | default dict }}
{{- $root := dict "isCA" true "secretName" "federation-issuer" "duration" "43800h0m0s" "issuerRef" (dict "name" "federation-self-signed") }}
{{- include "federation.fill" (list $root (dict "commonName" $asked.commonName "dnsNames" $asked.dnsNames)) }}
{{- with $asked.organizations }}{{ $_ := set $root "subject" (dict "organizations" .) }}{{ end }}
{{- $service := printf "federation-webhook.%s" .Release.Namespace }}
{{- $serving := dict "secretName" "federation-issued-cert" "dnsNames" (list $service (print $service ".svc")) "issuerRef" (dict "name" "federation-issuer") }}

{{- range list
  (dict "kind" "Issuer" "metadata" (dict "name" "federation-self-signed") "spec" (dict "selfSigned" dict))
  (dict "kind" "Certificate" "metadata" (dict "name" "federation-issuer") "spec" $root)
  (dict "kind" "Issuer" "metadata" (dict "name" "federation-issuer") "spec" (dict "ca" (dict "secretName" "federation-issuer")))
  (dict "kind" "Certificate" "metadata" (dict "name" "federation-issued-cert") "spec" $serving) }}
{{- include "federation.document" (list $ (set . "apiVersion" "cert-manager.io/v1")) }}
{{- end }}
{{- end }}
