{{- include "gpuledger.checkValues" . }}
{{- include "gpuledger.checkChange" . }}
{{- $shared := default dict .Values.shared }}
{{- $restore := default dict .Values.restore -}}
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
  # An embedded ledger has one server.
  replicas: {{ include "gpuledger.replicas" . }}
  {{- if $shared.enabled }}
  # The Service must send calls to a new pod before the next one is stopped.
  minReadySeconds: 10
  {{- end }}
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
      {{- if $shared.enabled }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
            - weight: 100
              podAffinityTerm:
                topologyKey: {{ . }}
                labelSelector:
                  matchLabels: {{- include "gpuledger.labels" (list $ "server") | nindent 20 }}
            {{- end }}
      {{- end }}
      initContainers:
        {{- if $restore.from }}
        # It comes first, since the later steps would make a new ledger.
        - name: restore
          command: [sh, -c, {{ .Files.Get "scripts/restore.sh" | toJson }}, restore]
          args:
            - /var/lib/gpuledger/restored
            - --data=/var/lib/gpuledger/ledger
            - {{ printf "--from=%s" $restore.from | quote }}
            - --actor=helm
            {{- with $restore.backup }}
            - --backup={{ int64 . }}
            {{- end }}
            {{- with $restore.publicKey }}
            - {{ printf "--key=%s" (trim .) | quote }}
            {{- end }}
            {{- if $restore.keySecret }}
            - --private-keys=/run/gpuledger/private-keys
            {{- end }}
          {{- include "gpuledger.serverContainer" (list . (and $restore.keySecret "private-keys")) | nindent 10 }}
        {{- end }}
        {{- if $shared.enabled }}
        {{- if or $shared.moveIn $restore.from }}
        - name: share
          args:
            - share
            - --data=/var/lib/gpuledger/ledger
            {{- include "gpuledger.sharedFlags" . | nindent 12 }}
          {{- include "gpuledger.serverContainer" (list .) | nindent 10 }}
        {{- end }}
        - name: join
          command: [sh, -c, {{ .Files.Get "scripts/join.sh" | toJson }}, join]
          args:
            - $(POD_NAME)
            - /var/lib/gpuledger-keys/joined
            {{- include "gpuledger.serveFlags" . | nindent 12 }}
          {{- include "gpuledger.serverContainer" (list .) | nindent 10 }}
        {{- else }}
        {{- range $role := splitList " " (include "gpuledger.roles" .) }}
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
        {{- end }}
      containers:
        - name: server
          args:
            - serve
            {{- include "gpuledger.serveFlags" . | nindent 12 }}
          {{- include "gpuledger.serverContainer" (list .) | nindent 10 }}
          ports:
            - { name: https, containerPort: 7420 }
          # There is no liveness probe: the port is closed while a ledger opens or a cache fills, however long that takes.
          readinessProbe:
            {{- if and $shared.enabled (not .Values.server.settings.tls_client_ca) }}
            httpGet: { path: /health, port: https, scheme: HTTPS }
            timeoutSeconds: 3
            {{- else }}
            # The port opens once the ledger has. The kubelet has no client certificate to show.
            tcpSocket: { port: https }
            {{- end }}
            periodSeconds: 5
          {{- if $shared.enabled }}
          # The Service goes on sending calls here for a moment after the pod is told to stop.
          lifecycle:
            preStop: { exec: { command: [sleep, "5"] } }
          {{- end }}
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
        {{- if $shared.enabled }}
        - name: keys
          persistentVolumeClaim: { claimName: {{ $shared.keysClaim | quote }} }
        {{- include "gpuledger.fileVolume" (list "database" $shared.databaseCaSecret "ca.crt") | nindent 8 }}
        {{- end }}
        {{- include "gpuledger.fileVolume" (list "webhooks" .Values.server.webhooksSecret "webhooks.toml") | nindent 8 }}
        {{- include "gpuledger.fileVolume" (list "oidc" .Values.server.oidcSecret "oidc.toml") | nindent 8 }}
        {{- with $restore.keySecret }}
        - name: private-keys
          secret: { secretName: {{ quote . }}, defaultMode: 288 }
        {{- end }}
  # Kubernetes lets nothing here change, so a shared server keeps its cache where an embedded one has its ledger.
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
