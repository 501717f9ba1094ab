{{- if (.Values.shared).enabled }}
# No pod is ready while PostgreSQL is away, but each still answers reads and /metrics. This name has the
# address of every pod, so that a client can pass over one that is starting.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-reads
  labels: {{- include "gpuledger.labels" (list . "reads") | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "gpuledger.labels" (list . "server") | nindent 4 }}
  ports:
    - { name: https, port: 7420, targetPort: https }
{{- if gt (include "gpuledger.replicas" . | int) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-server
  labels: {{- include "gpuledger.labels" (list . "server") | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "gpuledger.labels" (list . "server") | nindent 6 }}
{{- end }}
{{- end }}
