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
