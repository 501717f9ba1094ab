apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-server
  labels: {{- include "gpuledger.labels" (list . "server") | nindent 4 }}
spec:
  type: {{ .Values.server.serviceType }}
  selector: {{- include "gpuledger.labels" (list . "server") | nindent 4 }}
  ports:
    - { name: https, port: 7420, targetPort: https }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-server
  labels: {{- include "gpuledger.labels" (list . "server") | nindent 4 }}
spec:
  # A ledger has one writer.
  replicas: 1
  serviceName: {{ .Release.Name }}-server
  selector:
    matchLabels: {{- include "gpuledger.labels" (list . "server") | nindent 6 }}
  template:
    {{- include "gpuledger.pod" (list . "server") | nindent 4 }}
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each start would open the signing key to the group, and the server would refuse it.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        {{- range $role := list "admin" "monitor" (ternary "collector" "" .Values.collector.enabled) | compact }}
        - name: {{ $role }}-token
          {{- include "gpuledger.image" $ | nindent 10 }}
          args:
            - token
            - create
            - --data=/var/lib/gpuledger/ledger
            - --secret-file=/run/gpuledger/tokens/{{ $role }}
            - --name={{ $role }}
            - --role={{ $role }}
            - --expires={{ $.Values.tokenLife }}
            - --actor=helm
            {{- if eq $role "collector" }}
            - --node=*
            {{- end }}
          securityContext: {{- include "gpuledger.confined" $ | nindent 12 }}
          resources: {{ toJson $.Values.server.resources }}
          volumeMounts:
            - { name: ledger, mountPath: /var/lib/gpuledger }
            - { name: tokens, mountPath: /run/gpuledger/tokens, readOnly: true }
        {{- end }}
      containers:
        - name: server
          {{- include "gpuledger.image" . | nindent 10 }}
          args: [serve, --config=/etc/gpuledger/gpuledger.toml]
          env: {{ toJson .Values.server.env }}
          envFrom: {{ toJson .Values.server.envFrom }}
          ports:
            - { name: https, containerPort: 7420 }
          # The port opens once the ledger has. The kubelet's gRPC probe cannot use TLS.
          readinessProbe:
            tcpSocket: { port: https }
            periodSeconds: 5
          securityContext: {{- include "gpuledger.confined" . | nindent 12 }}
          resources: {{ toJson .Values.server.resources }}
          volumeMounts:
            - { name: ledger, mountPath: /var/lib/gpuledger }
            - { name: settings, mountPath: /etc/gpuledger, readOnly: true }
            - { name: tls, mountPath: /run/gpuledger/tls, readOnly: true }
      volumes:
        - name: settings
          configMap: { name: {{ .Release.Name }}-settings }
        - name: tls
          secret: { secretName: {{ .Values.tlsSecret | quote }}, defaultMode: 288 }
        - name: tokens
          projected:
            defaultMode: 288
            sources:
              - secret: { name: {{ .Values.tokenSecret | quote }} }
              {{- if .Values.collector.enabled }}
              - secret: { name: {{ .Values.collectorSecret | quote }} }
              {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: ledger
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.server.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.server.storage.size | quote }} }
