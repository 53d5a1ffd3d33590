# For promtool test rules: a healthy leader and follower, and a third member that loses its quorum and then dies.
rule_files: [../../../deploy/monitoring/alerts.yml]
tests:
  - interval: 1m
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
