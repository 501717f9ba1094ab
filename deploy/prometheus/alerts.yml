# For a scrape job named gpuledger. alerts.test.yml makes each of them fire.
# Scrape each server of a shared ledger by its own address. Followers repeat some of the leader's figures, so
# those alerts leave them out. Servers with the same job and namespace are taken to share one ledger.
groups:
  - name: gpuledger
    rules:
      - alert: GpuledgerDown
        # A pod that is gone is no longer a target.
        expr: up{job="gpuledger"} == 0 or absent(up{job="gpuledger"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "A server does not answer. Collectors spool unless another one does."
      - alert: GpuledgerCannotWrite
        expr: increase(gpuledger_sync_failures_total[5m]) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Samples cannot be stored. Look at the disk, or PostgreSQL, and the log."
      - alert: GpuledgerDiskLow
        expr: gpuledger_disk_available_bytes / gpuledger_disk_size_bytes < 0.1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Under a tenth of the disk is left. Grow it, or set archive_after."
      - alert: GpuledgerDiskFilling
        expr: predict_linear(gpuledger_disk_available_bytes[12h], 7 * 86400) < 0
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: "At this rate the disk is full within a week."
      - alert: GpuledgerSyncSlow
        expr: histogram_quantile(0.99, rate(gpuledger_sync_duration_seconds_bucket[5m])) > 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Writing a group of batches takes over half a second."
      - alert: GpuledgerIngestLate
        expr: histogram_quantile(0.5, rate(gpuledger_ingest_lag_seconds_bucket[5m])) > 300
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Most batches are stored over five minutes after their samples end."
      - alert: GpuledgerSamplesRefused
        expr: sum without (outcome) (increase(gpuledger_ingest_samples_total{outcome=~"conflict|invalid"}[15m])) > 0
        for: 0m
        labels: { severity: warning }
        annotations:
          summary: "Batches are being refused. The collectors' logs say why."
      - alert: GpuledgerCollectorsSilent
        expr: gpuledger_collectors{state="silent"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Some collectors are silent. `gpuledger nodes` lists them."
      - alert: GpuledgerClocksSkewed
        expr: gpuledger_collectors{state="skewed"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Some collectors' clocks are over 5 s off, so their samples are misplaced."
      - alert: GpuledgerBacklog
        expr: gpuledger_backlog_bytes > 100e6
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Over 100 MB waits in the collectors' spools."
      - alert: GpuledgerCoverageLow
        expr: gpuledger_coverage_ratio < 0.98 unless on (job, instance) gpuledger_shared_leader == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over 2% of GPU time is unobserved."
      - alert: GpuledgerBackupStale
        expr: time() - gpuledger_backup_timestamp_seconds > 3600
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "No backup has succeeded for an hour."
      - alert: GpuledgerBackupFailing
        expr: increase(gpuledger_backup_failures_total[10m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Backups or moves to the archive are failing. The log says why."
      - alert: GpuledgerDamaged
        expr: gpuledger_damaged == 1
        labels: { severity: critical }
        annotations:
          summary: "The journal is damaged, and nothing can be closed. Restore the ledger from a backup."
      - alert: GpuledgerHeld
        expr: gpuledger_held == 1 unless on (job, instance) gpuledger_shared_leader == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The ledger was restored, and closes nothing until `gpuledger resume`."
      - alert: GpuledgerTokensExpiring
        expr: gpuledger_tokens_expiring > 0 unless on (job, instance) gpuledger_shared_leader == 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "A token expires within 14 days. Replace and revoke it; `gpuledger token list` shows which."
      - alert: GpuledgerEventsStalled
        expr: time() - gpuledger_events_search_timestamp_seconds > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No event is being raised, so an empty balance stops nobody. The log says why."
      - alert: GpuledgerWebhookBehind
        expr: gpuledger_webhook_lag_seconds > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A webhook's endpoint is not taking its events. The log says why."
  - name: gpuledger-shared
    rules:
      - alert: GpuledgerNoLeader
        expr: max by (job, namespace) (gpuledger_shared_leader) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No server leads, so nothing is written, backed up or announced. Collectors spool meanwhile."
      - alert: GpuledgerDatabaseAway
        expr: gpuledger_shared_log_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "A server cannot use PostgreSQL. It takes no writes, and its reads grow old."
      - alert: GpuledgerStoreAway
        expr: gpuledger_shared_store_up == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "A server cannot use the shared store, which sealed samples and new servers need. The log says why."
      - alert: GpuledgerKeyMissing
        expr: gpuledger_shared_key_up == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "A server lacks the ledger's signing key, so it could close no period as leader. Give it the key folder."
      - alert: GpuledgerFollowerBehind
        expr: gpuledger_shared_lag_seconds > 10 unless on (job, instance) gpuledger_shared_log_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A server's cache is over 10 s behind, so it is not ready. Look at its disk and its network."
      - alert: GpuledgerNoSynchronousReplica
        expr: min by (job, namespace) (gpuledger_shared_log_synchronous) == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "PostgreSQL commits without waiting for a replica, so its failover could lose acknowledged writes."
      - alert: GpuledgerNoStandby
        expr: count by (job, namespace) (gpuledger_shared_leader) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The shared ledger has only one server, so none can take over."
