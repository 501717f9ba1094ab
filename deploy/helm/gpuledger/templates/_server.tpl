{{/* Values are read as (.Values.shared).key, since `helm upgrade --reuse-values` may lack the whole table. */}}

{{- define "gpuledger.replicas" -}}
{{- if (.Values.shared).enabled }}{{ dig "replicas" 2 .Values.shared | int }}{{ else }}1{{ end }}
{{- end }}

{{- define "gpuledger.roles" -}}
admin monitor{{ if .Values.collector.enabled }} collector{{ end }}
{{- end }}

{{/* The flags that `share` and `serve` have in common. */}}
{{- define "gpuledger.sharedFlags" -}}
- {{ printf "--shared-store=%s" .Values.shared.store | quote }}
{{- /* A folder below the volume's root, which fsGroup opens to the group. */}}
- --keys=/var/lib/gpuledger-keys/keys
{{- end }}

{{- define "gpuledger.serveFlags" -}}
- --config=/etc/gpuledger/gpuledger.toml
{{- if .Values.server.webhooksSecret }}
- --webhooks=/run/gpuledger/webhooks/webhooks.toml
{{- end }}
{{- if .Values.server.oidcSecret }}
- --oidc=/run/gpuledger/oidc/oidc.toml
{{- end }}
{{- if (.Values.shared).enabled }}
{{ include "gpuledger.sharedFlags" . }}
- --advertise=https://{{ if .Values.server.ipv6 }}[$(POD_IP)]{{ else }}$(POD_IP){{ end }}:7420
{{- range splitList " " (include "gpuledger.roles" .) }}
- --ensure-token={{ . }}=/run/gpuledger/tokens/{{ . }}
{{- end }}
- --ensure-token-life={{ .Values.tokenLife }}
{{- end }}
{{- end }}

{{/* What the server's container has in common with the steps before it. Takes the root and any further mounts. */}}
{{- define "gpuledger.serverContainer" -}}
{{- $mounts := rest . }}
{{- with first . }}
{{- include "gpuledger.image" . }}
{{- if (.Values.shared).enabled }}
env:
  - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
  - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
  - name: GPULEDGER_SHARED_LOG
    valueFrom: { secretKeyRef: { name: {{ .Values.shared.databaseSecret | quote }}, key: url } }
  - name: PGPASSWORD
    valueFrom: { secretKeyRef: { name: {{ .Values.shared.databaseSecret | quote }}, key: password, optional: true } }
  {{- range .Values.server.env }}
  - {{ toJson . }}
  {{- end }}
{{- else }}
env: {{ toJson .Values.server.env }}
{{- end }}
envFrom: {{ toJson .Values.server.envFrom }}
securityContext: {{- include "gpuledger.confined" . | nindent 2 }}
resources: {{ toJson .Values.server.resources }}
volumeMounts:
  - { name: ledger, mountPath: /var/lib/gpuledger }
  - { name: settings, mountPath: /etc/gpuledger, readOnly: true }
  {{- if (.Values.shared).enabled }}
  - { name: keys, mountPath: /var/lib/gpuledger-keys }
  {{- $mounts = append $mounts "tokens" }}
  {{- if .Values.shared.databaseCaSecret }}{{ $mounts = append $mounts "database" }}{{ end }}
  {{- end }}
  {{- if .Values.server.webhooksSecret }}{{ $mounts = append $mounts "webhooks" }}{{ end }}
  {{- if .Values.server.oidcSecret }}{{ $mounts = append $mounts "oidc" }}{{ end }}
  {{- range prepend (compact $mounts) "tls" }}
  - { name: {{ . }}, mountPath: /run/gpuledger/{{ . }}, readOnly: true }
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes the volume's name, the Secret's name if there is one, and the only key to show. */}}
{{- define "gpuledger.fileVolume" -}}
{{- with index . 1 -}}
- name: {{ first $ }}
  secret: { secretName: {{ quote . }}, defaultMode: 288, items: [{ key: {{ last $ }}, path: {{ last $ }} }] }
{{- end }}
{{- end }}
