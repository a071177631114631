{{- $values := .Values.controllermanager }}
{{- if $values.enabled }}
{{- $controller := $values.controller }}
{{- $deployment := .Files.Get "base/manager.yaml" | fromYaml }}
{{- $pod := $deployment.spec.template }}
{{- $container := first $pod.spec.containers }}

{{- $name := list $controller.repository $controller.image | compact | join "/" }}
{{- if hasSuffix "kubernetes-multicluster/kubefed" $name }}
{{- fail (printf "%s is KubeFed's image: set controllermanager.controller.repository, .image and .tag to this program's" $name) }}
{{- end }}
{{- $_ := set $container "image" (printf "%s:%s" $name ($controller.tag | default .Chart.AppVersion)) }}

{{- /* The control plane of a private GKE cluster reaches pods only on the ports 443 and 10250. */}}
{{- $port := $controller.securePort | default (ternary 10250 8443 (contains "-gke" .Capabilities.KubeVersion.Version)) | int }}
{{- range $container.ports }}
{{- if eq (int .containerPort) $port }}{{ fail (printf "controllermanager.controller.securePort is %d, which is the pod's port for %s; choose another" $port .name) }}{{ end }}
{{- end }}
{{- $_ := set $container "ports" (append $container.ports (dict "name" "https" "containerPort" $port)) }}

{{- $args := list (printf "--listen=:%d" $port) (printf "--kubefed-namespace=%s" .Release.Namespace) }}
{{- if not (kindIs "invalid" $controller.logLevel) }}{{ $args = append $args (printf "--v=%v" $controller.logLevel) }}{{ end }}
{{- if ($values.agents).enabled }}{{ $args = append $args "--agent-listen=:8444" }}{{ end }}
{{- if $controller.useServiceAccountCredentials }}{{ $args = append $args "--use-service-account-credentials" }}{{ end }}
{{- if ($values.certManager).enabled }}
{{- $args = append $args "--cert-dir=/etc/federation/certificate" }}
{{- $mount := dict "name" "certificate" "mountPath" "/etc/federation/certificate" "readOnly" true }}
{{- $volume := dict "name" "certificate" "secret" (dict "secretName" "federation-issued-cert" "optional" true) }}
{{- $_ := set $container "volumeMounts" (append $container.volumeMounts $mount) }}
{{- $_ := set $pod.spec "volumes" (append $pod.spec.volumes $volume) }}
{{- end }}
{{- $_ := set $container "args" (concat $args ($controller.extraArgs | default list)) }}

{{- range $name, $value := $controller.env }}
{{- /* Helm reads every number as a float, and toString would write a large one with an exponent. */}}
{{- $text := ternary $value (toJson $value) (kindIs "string" $value) }}
{{- $_ := set $container "env" (append $container.env (dict "name" $name "value" $text)) }}
{{- end }}

{{- $podAnnotations := deepCopy ($controller.podAnnotations | default dict) }}
{{- if $controller.forceRedeployment }}{{ $_ := set $podAnnotations "kubefed.io/release-revision" (toString .Release.Revision) }}{{ end }}

{{- $_ := set $deployment.spec "replicas" $controller.replicaCount }}
{{- $_ := merge $pod.metadata.labels ($controller.podLabels | default dict) }}
{{- include "federation.overlay" (list $container.resources $controller.resources) }}
{{- include "federation.overlay" (list $pod.spec.securityContext $controller.podSecurityContext) }}
{{- include "federation.fill" (list $deployment.metadata (dict "annotations" $controller.annotations)) }}
{{- include "federation.fill" (list $pod.metadata (dict "annotations" $podAnnotations)) }}
{{- include "federation.fill" (list $container (dict "imagePullPolicy" $controller.imagePullPolicy)) }}
{{- include "federation.fill" (list $pod.spec (dict
  "nodeSelector" $values.commonNodeSelector
  "tolerations" $values.commonTolerations
  "imagePullSecrets" $values.imagePullSecrets
  "affinity" $controller.affinity
  "priorityClassName" $controller.priorityClassName)) }}
{{- include "federation.document" (list . $deployment) }}
{{- end }}
