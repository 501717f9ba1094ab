{{- if .Values.collector.enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-collector
  labels: {{- include "gpuledger.labels" (list . "collector") | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "gpuledger.labels" (list . "collector") | nindent 6 }}
  updateStrategy:
    rollingUpdate: { maxUnavailable: 10% }
  template:
    {{- include "gpuledger.pod" (list . "collector") | nindent 4 }}
      {{- with .Values.collector.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.collector.pauseLabel }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - { key: {{ quote . }}, operator: NotIn, values: [paused-for-driver-upgrade] }
      {{- end }}
      terminationGracePeriodSeconds: 20
      # The spool's folder and the kubelet's socket are root's.
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: collector
          {{- include "gpuledger.image" . | nindent 10 }}
          args: [collect, --config=/etc/gpuledger/gpuledger.toml]
          env:
            - name: GPULEDGER_NODE
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
            # The runtime shows it every GPU. It asks for no nvidia.com/gpu, and so takes none from a job.
            - { name: NVIDIA_VISIBLE_DEVICES, value: all }
            - { name: NVIDIA_DRIVER_CAPABILITIES, value: utility }
            {{- if .Values.collector.mig }}
            - { name: NVIDIA_MIG_MONITOR_DEVICES, value: all }
            {{- end }}
            {{- range .Values.collector.env }}
            - {{ toJson . }}
            {{- end }}
          securityContext:
            {{- if .Values.collector.privileged }}
            readOnlyRootFilesystem: true
            privileged: true
            {{- else if .Values.collector.mig }}
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL], add: [SYS_ADMIN] }
            {{- else }}
            {{- include "gpuledger.confined" . | nindent 12 }}
            {{- end }}
          resources: {{ toJson .Values.collector.resources }}
          volumeMounts:
            - { name: spool, mountPath: /var/lib/gpuledger }
            - { name: settings, mountPath: /etc/gpuledger, readOnly: true }
            - { name: tls, mountPath: /run/gpuledger/tls, readOnly: true }
            - { name: tokens, mountPath: /run/gpuledger/tokens, readOnly: true }
            {{- if .Values.collector.pods }}
            - { name: kubelet, mountPath: /var/lib/kubelet/pod-resources, readOnly: true }
            {{- end }}
      volumes:
        - name: spool
          hostPath: { path: {{ .Values.collector.spoolPath | quote }}, type: DirectoryOrCreate }
        - name: settings
          configMap: { name: {{ .Release.Name }}-settings }
        - name: tls
          secret:
            secretName: {{ .Values.collectorSecret | quote }}
            items: [{ key: ca.crt, path: ca.crt }]
        - name: tokens
          secret:
            secretName: {{ .Values.collectorSecret | quote }}
            defaultMode: 256
            items: [{ key: collector, path: collector }]
        {{- if .Values.collector.pods }}
        - name: kubelet
          hostPath: { path: /var/lib/kubelet/pod-resources, type: Directory }
        {{- end }}
{{- end }}
