apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-settings
  labels: {{- include "gpuledger.labels" (list . "settings") | nindent 4 }}
data:
  gpuledger.toml: | {{- include "gpuledger.settings" . | nindent 4 }}
