{{- define "gpuledger.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Takes the root and the component. */}}
{{- define "gpuledger.labels" -}}
app.kubernetes.io/name: gpuledger
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "gpuledger.confined" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: { drop: [ALL] }
{{- end }}

{{/* toToml would write a whole number as a float. JSON's values are TOML's too. */}}
{{- define "gpuledger.keys" -}}
{{- range $key, $value := . }}
{{ $key }} = {{ toJson $value }}
{{- end }}
{{- end }}

{{- define "gpuledger.settings" -}}
{{- $listen := printf "%s:7420" (ternary "[::]" "0.0.0.0" (default false .Values.server.ipv6)) -}}
{{- $serve := dict "data" "/var/lib/gpuledger/ledger" "listen" $listen "tls_cert" "/run/gpuledger/tls/tls.crt" "tls_key" "/run/gpuledger/tls/tls.key" -}}
{{- range $key, $_ := $serve }}
{{- if hasKey $.Values.server.settings $key }}{{ fail (printf "server.settings.%s is the chart's to set; remove it" $key) }}{{ end }}
{{- end }}
{{- if not (hasPrefix "s3://" (default "s3://" .Values.server.settings.backup_to)) }}
{{- fail "server.settings.backup_to is no bucket, and the pod has no volume for backups; write s3://BUCKET/PREFIX" }}
{{- end }}
{{- $server := printf "https://%s-server.%s.svc:7420" .Release.Name .Release.Namespace -}}
{{- $collect := dict "server" $server "spool" "/var/lib/gpuledger/spool" "tls_ca" "/run/gpuledger/tls/ca.crt" "token_file" "/run/gpuledger/tokens/collector" -}}
{{- if .Values.collector.pods }}{{ $_ := set $collect "kubelet" "/var/lib/kubelet/pod-resources/kubelet.sock" }}{{ end -}}
[serve]
{{- include "gpuledger.keys" (mergeOverwrite $serve .Values.server.settings) }}

[collect]
{{- include "gpuledger.keys" (mergeOverwrite $collect .Values.collector.settings) }}
{{- end }}

{{/* Takes the root and the component. */}}
{{- define "gpuledger.pod" -}}
{{- $root := first . }}{{ $values := index $root.Values (last .) -}}
metadata:
  labels: {{- include "gpuledger.labels" . | nindent 4 }}
  annotations:
    checksum/settings: {{ include "gpuledger.settings" $root | sha256sum }}
spec:
  automountServiceAccountToken: false
  # A service's variables would begin with GPULEDGER_ too.
  enableServiceLinks: false
  imagePullSecrets: {{ toJson $root.Values.image.pullSecrets }}
  nodeSelector: {{ toJson $values.nodeSelector }}
  tolerations: {{ toJson $values.tolerations }}
{{- end }}
