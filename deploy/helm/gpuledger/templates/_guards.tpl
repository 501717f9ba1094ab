{{/* Refuses values that make no sense together. */}}
{{- define "gpuledger.checkValues" -}}
{{- $shared := default dict .Values.shared }}{{ $restore := default dict .Values.restore }}
{{- range list "shared_log" "shared_store" "keys" "advertise" }}
  {{- if hasKey $.Values.server.settings . }}
    {{- fail (printf "server.settings.%s is the chart's to set; remove it, and use the values under shared" .) }}
  {{- end }}
{{- end }}
{{- if $restore.from }}
  {{- if not (hasPrefix "s3://" $restore.from) }}
    {{- fail "restore.from is no bucket, and the pod has no volume for backups; write s3://BUCKET/PREFIX" }}
  {{- end }}
  {{- if and $restore.backup (lt (int64 $restore.backup) 1) }}
    {{- fail "restore.backup is no backup's number; `gpuledger restore --list` shows them" }}
  {{- end }}
{{- else if or $restore.backup $restore.keySecret $restore.publicKey }}
  {{- fail "restore.from is empty, so nothing would be restored; set it, or remove the other values under restore" }}
{{- end }}
{{- if $shared.enabled }}
  {{- range list "databaseSecret" "store" "keysClaim" }}
    {{- if not (get $shared .) }}{{ fail (printf "shared.%s is empty; values.yaml says what it takes" .) }}{{ end }}
  {{- end }}
  {{- if not (hasPrefix "s3://" $shared.store) }}
    {{- fail "shared.store is no bucket; write s3://BUCKET/PREFIX" }}
  {{- end }}
  {{- if and (or $shared.moveIn $restore.from) (ne (include "gpuledger.replicas" .) "1") }}
    {{- fail "shared.moveIn and restore.from are for one server; set shared.replicas=1, and raise it when you remove them" }}
  {{- end }}
{{- else if $shared.moveIn }}
  {{- fail "shared.moveIn has no ledger to move into; set shared.enabled=true" }}
{{- end }}
{{- end }}

{{/*
Refuses a change that would strand the ledger that the cluster has, or serve an empty one. `helm template` sees
no cluster, so the scripts of the pod's first steps guard against the worst of these again.
*/}}
{{- define "gpuledger.checkChange" -}}
{{- $shared := default dict .Values.shared }}{{ $restores := (.Values.restore).from }}
{{- $name := printf "%s-server" .Release.Name }}
{{- $old := lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
{{- $steps := list }}
{{- range dig "spec" "template" "spec" "initContainers" list $old }}{{ $steps = append $steps .name }}{{ end }}
{{- $status := default dict $old.status }}
{{- $isCurrent := eq (int $status.observedGeneration) (int ($old.metadata).generation) }}
{{- $isUp := and $isCurrent $status.readyReplicas (eq (toString $status.currentRevision) (toString $status.updateRevision)) }}

{{- if $restores }}
  {{- if not (has "restore" $steps) }}
    {{- range (lookup "v1" "PersistentVolumeClaim" .Release.Namespace "").items }}
      {{- if regexMatch (printf "^ledger-%s-[0-9]+$" (regexQuoteMeta $name)) .metadata.name }}
        {{- fail (printf "a restore needs new volumes, and the claim %s exists; copy what you need from it, then delete the StatefulSet %s and its claims" .metadata.name $name) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- else if and (has "restore" $steps) (not $isUp) }}
  {{- fail (printf "the restore may not have finished, and the server would then make an empty ledger; keep restore.from until %s-0 is ready, or delete the StatefulSet to give up" $name) }}
{{- else if $shared.enabled }}
  {{- if and $old (not $shared.moveIn) (not (has "join" $steps)) }}
    {{- fail "this release has an embedded ledger, which the shared servers would not have; upgrade with shared.moveIn=true and shared.replicas=1 first" }}
  {{- else if and (has "share" $steps) (not $shared.moveIn) (not $isUp) }}
    {{- fail (printf "the move may not have finished; keep shared.moveIn=true until %s-0 is ready" $name) }}
  {{- end }}
{{- else if and (has "join" $steps) (or $isUp (not (has "share" $steps))) }}
  {{- fail "this release has a shared ledger, and its volumes are only caches; keep shared.enabled=true, or go back to one server with restore.from" }}
{{- end }}
{{- end }}
