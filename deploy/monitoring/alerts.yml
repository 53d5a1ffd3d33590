# Prometheus alert rules. They take each scrape job to be one ensemble. docs/runbook.md says what to do for each.
groups:
  - name: rookery
    rules:
      # A target that is down shows nothing by which to know it. So its job must be named for an ensemble, or have shown
      # a Rookery in the last day. The alert's own series then keeps it firing for as long as the target is down.
      - alert: RookeryDown
        expr: >-
          up{job=~"(?i).*(rookery|zookeeper).*|(.*[^a-z])?zk([^a-z].*)?"} == 0
          or (up == 0 and on (job) max_over_time(rookery_ready[1d]))
          or (up == 0 and on (job) max_over_time(ALERTS{alertname="RookeryDown"}[1d]))
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer scrapes."}
      - alert: RookeryNotServing
        expr: rookery_ready == 0 unless on (job, instance) rookery_mode{mode="leader"} == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has no quorum, or is still syncing."}
      - alert: RookeryTwoLeaders
        expr: count by (job) (rookery_mode{mode="leader"} == 1) > 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.job }} has two leaders. Old members may have come back after a recovery, or empty ones begun anew."}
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
      - alert: RookeryDiskShort
        expr: rookery_disk_space_short == 1
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} stays short of disk space. Give it a larger volume."}
      - alert: RookeryOverloaded
        expr: rate(rookery_limits_reached_total{limit="server_in_flight"}[2m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps pausing clients because writes arrive faster than they commit."}
      - alert: RookeryLimitClosesClients
        expr: rate(rookery_limits_reached_total{limit!~".*_in_flight|rate"}[5m]) > 0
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
      - alert: RookeryMemoryLow
        expr: rookery_memory_used_bytes / rookery_memory_budget_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has used over 80% of its memory budget."}
      - alert: RookeryMemoryFull
        expr: max_over_time(rookery_memory_full[5m]) == 1
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has no memory for writes that grow the tree. Delete znodes, or give every member more."}
      - alert: RookerySequenceNumbersLow
        expr: rookery_highest_sequence_number > 1.5e9
        labels: {severity: warning}
        annotations: {summary: "A parent on {{ $labels.instance }} has used 70% of its sequence numbers, which end at 2147483647. Delete it and create it again."}
