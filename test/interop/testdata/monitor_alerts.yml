# For promtool test rules.
rule_files: [../../../deploy/monitoring/alerts.yml]
tests:
  - name: a healthy leader, and a member that loses its quorum and then dies
    interval: 1m
    input_series:
      - {series: 'up{job="zk",instance="a"}', values: 1x30}
      - {series: 'up{job="zk",instance="c"}', values: 1x19 0x10}
      - {series: 'up{job="other",instance="d"}', values: 0x30}
      - {series: 'rookery_ready{job="zk",instance="a"}', values: 0x30} # leaderServes=no
      - {series: 'rookery_mode{job="zk",instance="a",mode="leader"}', values: 1x30}
      - {series: 'rookery_ready{job="zk",instance="c"}', values: 1x9 0x9 stale}
      - {series: 'quorum_size{job="zk",instance="a"}', values: 3x30}
      - {series: 'synced_followers{job="zk",instance="a"}', values: 2x9 1x20}
      - {series: 'synced_non_voting_followers{job="zk",instance="a"}', values: 0x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 9m, exp_samples: []}
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="RookeryNotServing",instance="c"}', value: 1}
          - {labels: '{alertname="RookeryFollowerMissing",instance="a"}', value: 1}
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 28m
        exp_samples:
          - {labels: '{alertname="RookeryDown",instance="c"}', value: 1}
          - {labels: '{alertname="RookeryFollowerMissing",instance="a"}', value: 1}

  - name: a deposed leader is not a second one until it lasts
    interval: 1m
    input_series:
      - {series: 'rookery_mode{job="zk",instance="a",mode="leader"}', values: 1x10}
      - {series: 'rookery_mode{job="zk",instance="b",mode="leader"}', values: 0 1 0x3 1x4}
      - {series: 'rookery_mode{job="other",instance="c",mode="leader"}', values: 1x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 2m, exp_samples: []}
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: [{labels: '{alertname="RookeryTwoLeaders",job="zk"}', value: 1}]

  - name: a server stays down for over a day, in a job whose name says nothing
    interval: 1m
    input_series:
      - {series: 'up{job="locks",instance="a"}', values: 1x9 0x1560 1x9}
      - {series: 'rookery_ready{job="locks",instance="a"}', values: 1x9 stale}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 26h
        exp_samples:
          - {labels: '{alertname="RookeryDown",instance="a"}', value: 1}
      - {expr: ALERTS, eval_time: 26h15m, exp_samples: []}

  - name: targets that were never up
    interval: 1m
    input_series:
      - {series: 'up{job="locks",instance="a"}', values: 1x9}
      - {series: 'rookery_ready{job="locks",instance="a"}', values: 1x9}
      - {series: 'up{job="locks",instance="beside a Rookery"}', values: 0x9}
      - {series: 'up{job="kafka-ZooKeeper",instance="long name"}', values: 0x9}
      - {series: 'up{job="prod/zk",instance="short name"}', values: 0x9}
      - {series: 'up{job="zkproof",instance="another program"}', values: 0x9}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="RookeryDown",instance="beside a Rookery"}', value: 1}
          - {labels: '{alertname="RookeryDown",instance="long name"}', value: 1}
          - {labels: '{alertname="RookeryDown",instance="short name"}', value: 1}

  - name: every other alert is quiet for ten minutes, and then has its cause
    interval: 1m
    input_series:
      - {series: 'looking_count{instance="a"}', values: 1x9 2+1x20}
      - {series: 'digest_mismatches_count{instance="a"}', values: 0x9 1x20}
      - {series: 'fsynctime{instance="a",quantile="0.99"}', values: 100x9 101x20}
      - {series: 'rookery_disk_space_short{instance="a"}', values: 0x9 1x20}
      - {series: 'snapshot_error_count{instance="a"}', values: 0x9 1x20}
      - {series: 'rookery_limits_reached_total{instance="a",limit="server_in_flight"}', values: 0x9 1+1x20}
      - {series: 'rookery_limits_reached_total{instance="a",limit="connection_in_flight"}', values: 0+1x30}
      - {series: 'rookery_limits_reached_total{instance="a",limit="watches"}', values: 0x9 1+1x20}
      - {series: 'open_file_descriptor_count{instance="a"}', values: 80x9 81x20}
      - {series: 'max_file_descriptor_count{instance="a"}', values: 100x30}
      - {series: 'rookery_audit_dropped_total{instance="a"}', values: 0x9 1x20}
      - {series: 'rookery_memory_used_bytes{instance="a"}', values: 80x9 81x20}
      - {series: 'rookery_memory_budget_bytes{instance="a"}', values: 100x30}
      - {series: 'rookery_memory_full{instance="a"}', values: 0x22 1 0x6} # A delete makes room for a moment.
      - {series: 'rookery_highest_sequence_number{instance="a"}', values: 1500000000x9 1500000001x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 9m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="RookeryFrequentElections"}', value: 1}
          - {labels: '{alertname="RookeryDigestMismatch"}', value: 1}
          - {labels: '{alertname="RookerySlowDisk"}', value: 1}
          - {labels: '{alertname="RookerySnapshotsFail"}', value: 1}
          - {labels: '{alertname="RookeryDiskShort"}', value: 1}
          - {labels: '{alertname="RookeryOverloaded"}', value: 1}
          - {labels: '{alertname="RookeryLimitClosesClients"}', value: 1}
          - {labels: '{alertname="RookeryDescriptorsLow"}', value: 1}
          - {labels: '{alertname="RookeryAuditRecordsLost"}', value: 1}
          - {labels: '{alertname="RookeryMemoryLow"}', value: 1}
          - {labels: '{alertname="RookeryMemoryFull"}', value: 1}
          - {labels: '{alertname="RookerySequenceNumbersLow"}', value: 1}
