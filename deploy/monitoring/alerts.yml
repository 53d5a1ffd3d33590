# Prometheus alert rules. They take each scrape job to be one ensemble.
groups:
  - name: rookery
    rules:
      - alert: RookeryDown
        expr: up == 0 and on (job, instance) max_over_time(rookery_ready[1d]) >= 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer scrapes."}
      - alert: RookeryNotServing
        expr: rookery_ready == 0 unless on (job, instance) rookery_mode{mode="leader"} == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has no quorum, or is still syncing."}
      - alert: RookeryFollowerMissing
        expr: synced_followers - synced_non_voting_followers < quorum_size - 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A voter of {{ $labels.job }} is not following the leader."}
      - alert: RookeryFrequentElections
        expr: increase(looking_count[15m]) > 3
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps losing its leader. Look at the network and the disks."}
      - alert: RookeryDigestMismatch
        expr: digest_mismatches_count > 0
        labels: {severity: critical}
        annotations: {summary: "The tree of {{ $labels.instance }} differs from its leader's. Compare the members with the hash command."}
      - alert: RookerySlowDisk
        expr: fsynctime{quantile="0.99"} > 100
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Log syncs on {{ $labels.instance }} take over 100 ms."}
      - alert: RookerySnapshotsFail
        expr: increase(snapshot_error_count[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot write snapshots. Its disk may be full."}
      - alert: RookeryOverloaded
        expr: rate(rookery_limits_reached_total{limit="server_in_flight"}[2m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps pausing clients because writes arrive faster than they commit."}
      - alert: RookeryLimitClosesClients
        expr: rate(rookery_limits_reached_total{limit!~".*_in_flight"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps refusing or closing connections at its limit on {{ $labels.limit }}."}
      - alert: RookeryDescriptorsLow
        expr: open_file_descriptor_count / max_file_descriptor_count > 0.8
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} uses over 80% of its descriptors. Raise ulimit -n."}
      - alert: RookeryAuditRecordsLost
        expr: increase(rookery_audit_dropped_total[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has dropped audit records."}
