# promtool test rules alerts.test.yml: every alert fires for the sick server, and none for the well one.
rule_files: [alerts.yml]
evaluation_interval: 3m
tests:
  - interval: 3m
    input_series:
      - { series: 'up{job="gpuledger",instance="well"}', values: 1+0x60 }
      - { series: 'gpuledger_sync_failures_total{instance="well"}', values: 0+0x60 }
      - { series: 'gpuledger_disk_size_bytes{instance="well"}', values: 1000+0x60 }
      - { series: 'gpuledger_disk_available_bytes{instance="well"}', values: 900+0x60 }
      - { series: 'gpuledger_sync_duration_seconds_bucket{le="0.25",instance="well"}', values: 0+9x60 }
      - { series: 'gpuledger_sync_duration_seconds_bucket{le="1",instance="well"}', values: 0+9x60 }
      - { series: 'gpuledger_sync_duration_seconds_bucket{le="+Inf",instance="well"}', values: 0+9x60 }
      - { series: 'gpuledger_ingest_lag_seconds_bucket{le="30",instance="well"}', values: 0+9x60 }
      - { series: 'gpuledger_ingest_lag_seconds_bucket{le="900",instance="well"}', values: 0+9x60 }
      - { series: 'gpuledger_ingest_lag_seconds_bucket{le="+Inf",instance="well"}', values: 0+9x60 }
      - { series: 'gpuledger_ingest_samples_total{outcome="accepted",instance="well"}', values: 0+9x60 }
      - { series: 'gpuledger_ingest_samples_total{outcome="invalid",instance="well"}', values: 0+0x60 }
      - { series: 'gpuledger_collectors{state="reporting",instance="well"}', values: 9+0x60 }
      - { series: 'gpuledger_collectors{state="silent",instance="well"}', values: 0+0x60 }
      - { series: 'gpuledger_collectors{state="skewed",instance="well"}', values: 0+0x60 }
      - { series: 'gpuledger_backlog_bytes{instance="well"}', values: 5000+0x60 }
      - { series: 'gpuledger_coverage_ratio{instance="well"}', values: 1+0x60 }
      - { series: 'gpuledger_backup_timestamp_seconds{instance="well"}', values: 0+180x60 }
      - { series: 'gpuledger_backup_failures_total{instance="well"}', values: 0+0x60 }
      - { series: 'gpuledger_damaged{instance="well"}', values: 0+0x60 }
      - { series: 'gpuledger_held{instance="well"}', values: 0+0x60 }
      - { series: 'gpuledger_tokens_expiring{instance="well"}', values: 0+0x60 }
      - { series: 'gpuledger_events_search_timestamp_seconds{instance="well"}', values: 0+180x60 }
      - { series: 'gpuledger_webhook_lag_seconds{instance="well"}', values: 0+0x60 }
      - { series: 'up{job="gpuledger",instance="sick"}', values: 0+0x60 }
      - { series: 'gpuledger_sync_failures_total{instance="sick"}', values: 0+1x60 }
      - { series: 'gpuledger_disk_size_bytes{instance="sick"}', values: 1000+0x60 }
      - { series: 'gpuledger_disk_available_bytes{instance="sick"}', values: 90-1x60 }
      - { series: 'gpuledger_sync_duration_seconds_bucket{le="0.25",instance="sick"}', values: 0+0x60 }
      - { series: 'gpuledger_sync_duration_seconds_bucket{le="1",instance="sick"}', values: 0+9x60 }
      - { series: 'gpuledger_sync_duration_seconds_bucket{le="+Inf",instance="sick"}', values: 0+9x60 }
      - { series: 'gpuledger_ingest_lag_seconds_bucket{le="30",instance="sick"}', values: 0+0x60 }
      - { series: 'gpuledger_ingest_lag_seconds_bucket{le="900",instance="sick"}', values: 0+9x60 }
      - { series: 'gpuledger_ingest_lag_seconds_bucket{le="+Inf",instance="sick"}', values: 0+9x60 }
      - { series: 'gpuledger_ingest_samples_total{outcome="accepted",instance="sick"}', values: 0+9x60 }
      - { series: 'gpuledger_ingest_samples_total{outcome="invalid",instance="sick"}', values: 0+1x60 }
      - { series: 'gpuledger_collectors{state="reporting",instance="sick"}', values: 9+0x60 }
      - { series: 'gpuledger_collectors{state="silent",instance="sick"}', values: 1+0x60 }
      - { series: 'gpuledger_collectors{state="skewed",instance="sick"}', values: 1+0x60 }
      - { series: 'gpuledger_backlog_bytes{instance="sick"}', values: 200000000+0x60 }
      - { series: 'gpuledger_coverage_ratio{instance="sick"}', values: 0.9+0x60 }
      - { series: 'gpuledger_backup_timestamp_seconds{instance="sick"}', values: 0+0x60 }
      - { series: 'gpuledger_backup_failures_total{instance="sick"}', values: 0+1x60 }
      - { series: 'gpuledger_damaged{instance="sick"}', values: 1+0x60 }
      - { series: 'gpuledger_held{instance="sick"}', values: 1+0x60 }
      - { series: 'gpuledger_tokens_expiring{instance="sick"}', values: 1+0x60 }
      - { series: 'gpuledger_events_search_timestamp_seconds{instance="sick"}', values: 0+0x60 }
      - { series: 'gpuledger_webhook_lag_seconds{instance="sick"}', values: 0+180x60 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 3h
        exp_samples:
          - { labels: '{instance="sick"}', value: 18 }

  # A takeover is no fault, nor is a follower that stores no samples and takes no backups.
  - interval: 3m
    input_series:
      - { series: 'up{job="gpuledger",instance="a"}', values: 1+0x20 }
      - { series: 'up{job="gpuledger",instance="b"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_log_up{job="gpuledger",instance="a"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_log_up{job="gpuledger",instance="b"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_store_up{job="gpuledger",instance="a"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_store_up{job="gpuledger",instance="b"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_key_up{job="gpuledger",instance="a"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_key_up{job="gpuledger",instance="b"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_log_synchronous{job="gpuledger",instance="a"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_log_synchronous{job="gpuledger",instance="b"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_lag_seconds{job="gpuledger",instance="a"}', values: 0.2+0x20 }
      - { series: 'gpuledger_shared_lag_seconds{job="gpuledger",instance="b"}', values: 0.2+0x20 }
      - { series: 'gpuledger_shared_leader{job="gpuledger",instance="a"}', values: 1+0x18 0 0 }
      - { series: 'gpuledger_shared_leader{job="gpuledger",instance="b"}', values: 0+0x19 1 }
      - { series: 'gpuledger_backup_timestamp_seconds{job="gpuledger",instance="a"}', values: 0+180x18 stale }
      - { series: 'gpuledger_backup_timestamp_seconds{job="gpuledger",instance="b"}', values: _x20 0 }
      - { series: 'gpuledger_ingest_samples_total{job="gpuledger",outcome="accepted",instance="b"}', values: 0+0x20 }
    promql_expr_test:
      - expr: count by (alertname, namespace, instance) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples: []

  # What every server reports of the ledger is raised once.
  - interval: 3m
    input_series:
      - { series: 'up{job="gpuledger",instance="a"}', values: 1+0x20 }
      - { series: 'up{job="gpuledger",instance="b"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_leader{job="gpuledger",instance="a"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_leader{job="gpuledger",instance="b"}', values: 0+0x20 }
      - { series: 'gpuledger_held{job="gpuledger",instance="a"}', values: 1+0x20 }
      - { series: 'gpuledger_held{job="gpuledger",instance="b"}', values: 1+0x20 }
      - { series: 'gpuledger_coverage_ratio{job="gpuledger",instance="a"}', values: 0.9+0x20 }
      - { series: 'gpuledger_coverage_ratio{job="gpuledger",instance="b"}', values: 0.9+0x20 }
      - { series: 'gpuledger_tokens_expiring{job="gpuledger",instance="a"}', values: 1+0x20 }
      - { series: 'gpuledger_tokens_expiring{job="gpuledger",instance="b"}', values: 1+0x20 }
    promql_expr_test:
      - expr: count by (alertname, namespace, instance) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="GpuledgerHeld",instance="a"}', value: 1 }
          - { labels: '{alertname="GpuledgerCoverageLow",instance="a"}', value: 1 }
          - { labels: '{alertname="GpuledgerTokensExpiring",instance="a"}', value: 1 }

  # PostgreSQL is away, which also explains the lag.
  - interval: 3m
    input_series:
      - { series: 'up{job="gpuledger",instance="a"}', values: 1+0x20 }
      - { series: 'up{job="gpuledger",instance="b"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_leader{job="gpuledger",instance="a"}', values: 0+0x20 }
      - { series: 'gpuledger_shared_leader{job="gpuledger",instance="b"}', values: 0+0x20 }
      - { series: 'gpuledger_shared_log_up{job="gpuledger",instance="a"}', values: 0+0x20 }
      - { series: 'gpuledger_shared_log_up{job="gpuledger",instance="b"}', values: 0+0x20 }
      - { series: 'gpuledger_shared_lag_seconds{job="gpuledger",instance="a"}', values: 600+0x20 }
      - { series: 'gpuledger_shared_lag_seconds{job="gpuledger",instance="b"}', values: 600+0x20 }
    promql_expr_test:
      - expr: count by (alertname, namespace, instance) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="GpuledgerNoLeader"}', value: 1 }
          - { labels: '{alertname="GpuledgerDatabaseAway",instance="a"}', value: 1 }
          - { labels: '{alertname="GpuledgerDatabaseAway",instance="b"}', value: 1 }

  # The ledger works, but would not survive a failure well.
  - interval: 3m
    input_series:
      - { series: 'up{job="gpuledger",instance="a"}', values: 1+0x20 }
      - { series: 'up{job="gpuledger",instance="b"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_leader{job="gpuledger",instance="a"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_leader{job="gpuledger",instance="b"}', values: 0+0x20 }
      - { series: 'gpuledger_shared_log_up{job="gpuledger",instance="a"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_log_up{job="gpuledger",instance="b"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_store_up{job="gpuledger",instance="a"}', values: 0+0x20 }
      - { series: 'gpuledger_shared_store_up{job="gpuledger",instance="b"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_key_up{job="gpuledger",instance="a"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_key_up{job="gpuledger",instance="b"}', values: 0+0x20 }
      - { series: 'gpuledger_shared_log_synchronous{job="gpuledger",instance="a"}', values: 0+0x20 }
      - { series: 'gpuledger_shared_log_synchronous{job="gpuledger",instance="b"}', values: 0+0x20 }
      - { series: 'gpuledger_shared_lag_seconds{job="gpuledger",instance="a"}', values: 0.2+0x20 }
      - { series: 'gpuledger_shared_lag_seconds{job="gpuledger",instance="b"}', values: 60+0x20 }
    promql_expr_test:
      - expr: count by (alertname, namespace, instance) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="GpuledgerStoreAway",instance="a"}', value: 1 }
          - { labels: '{alertname="GpuledgerKeyMissing",instance="b"}', value: 1 }
          - { labels: '{alertname="GpuledgerFollowerBehind",instance="b"}', value: 1 }
          - { labels: '{alertname="GpuledgerNoSynchronousReplica"}', value: 1 }

  # Another ledger's leader hides nothing.
  - interval: 3m
    input_series:
      - { series: 'up{job="gpuledger",namespace="east",instance="a"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_leader{job="gpuledger",namespace="east",instance="a"}', values: 1+0x20 }
      - { series: 'gpuledger_shared_leader{job="gpuledger",namespace="west",instance="b"}', values: 0+0x20 }
    promql_expr_test:
      - expr: count by (alertname, namespace, instance) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="GpuledgerNoLeader",namespace="west"}', value: 1 }
          - { labels: '{alertname="GpuledgerNoStandby",namespace="east"}', value: 1 }
          - { labels: '{alertname="GpuledgerNoStandby",namespace="west"}', value: 1 }

  # Every pod is gone.
  - interval: 3m
    promql_expr_test:
      - expr: count by (alertname, namespace, instance) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="GpuledgerDown"}', value: 1 }
