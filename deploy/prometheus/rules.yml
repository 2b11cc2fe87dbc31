# Recording and alerting rules for slicestat's agent. They work with native histograms and with classic ones.
# Ratios are always computed from summed rates: an average of ratios would weigh an idle cgroup like a busy one.
groups:
  - name: slicestat.records
    rules:
      - record: instance:slicestat_cpu_seconds:rate5m
        expr: rate(slicestat_scope_cpu_seconds_total[5m])
      - record: instance:slicestat_wait_seconds:rate5m
        expr: rate(slicestat_scope_wait_seconds_total[5m])
      - record: instance:slicestat_wait_duration_seconds:p99_5m
        expr: |
          histogram_quantile(0.99, sum by (job, instance) (rate(slicestat_wait_duration_seconds[5m])))
          or histogram_quantile(0.99, sum by (job, instance, le) (rate(slicestat_wait_duration_seconds_bucket[5m])))
      - record: job:slicestat_wait_duration_seconds:p99_5m
        expr: |
          histogram_quantile(0.99, sum by (job) (rate(slicestat_wait_duration_seconds[5m])))
          or histogram_quantile(0.99, sum by (job, le) (rate(slicestat_wait_duration_seconds_bucket[5m])))
      # The share of a workload's runnable time that it spent waiting, over all hosts.
      - record: workload:slicestat_wait_per_runnable:ratio_rate5m
        expr: |
          sum by (job, unit, namespace, container) (rate(slicestat_wait_seconds_total[5m]))
          / sum by (job, unit, namespace, container) (rate(slicestat_wait_seconds_total[5m]) + rate(slicestat_cpu_seconds_total[5m]))
      - record: workload:slicestat_instructions_per_cycle:ratio_rate5m
        expr: |
          sum by (job, unit, namespace, container) (rate(slicestat_instructions_total[5m]))
          / sum by (job, unit, namespace, container) (rate(slicestat_cycles_total[5m]))
      # The share of the time for which the switch hook was attached.
      - record: instance:slicestat_agent_coverage:ratio_rate5m
        expr: 1 - rate(slicestat_agent_unhooked_seconds_total[5m])
      # The kernel programs' estimated share of all the host's CPUs.
      - record: instance:slicestat_agent_cost:ratio_rate5m
        expr: rate(slicestat_agent_bpf_cpu_seconds_total[5m]) / slicestat_agent_cpus

  - name: slicestat.workloads
    rules:
      # Wait time includes throttling. Throttled cgroups are excluded here, because they have their own alert.
      - alert: SlicestatCpuContention
        expr: |
          rate(slicestat_wait_seconds_total[5m])
            / (rate(slicestat_wait_seconds_total[5m]) + rate(slicestat_cpu_seconds_total[5m])) > 0.33
          and rate(slicestat_cpu_seconds_total[5m]) > 0.1
          unless rate(slicestat_throttled_seconds_total[5m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cgroup }} on {{ $labels.instance }} waits for a CPU for {{ $value | humanizePercentage }} of its runnable time."
          action: "Run `slicestat watch -d 10s --by cgroup --delays` there to see who has the CPU."
      - alert: SlicestatCpuThrottled
        expr: rate(slicestat_throttled_seconds_total[5m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cgroup }} on {{ $labels.instance }} is held back by its CPU limit."
          action: "Raise the limit, or run fewer threads."

  - name: slicestat.agents
    rules:
      - alert: SlicestatAgentDown
        expr: up == 0 and on (job, instance) last_over_time(slicestat_agent_info[1d])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} does not answer."
          action: "Read its log, and run `slicestat doctor` there."
      - alert: SlicestatAgentOverBudget
        expr: instance:slicestat_agent_cost:ratio_rate5m > 1.5 * slicestat_agent_budget_ratio
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} takes {{ $value | humanizePercentage }} of the host's CPUs."
          action: "Leave out -C and --by cpu, which keep it from collecting in windows."
      - alert: SlicestatLowCoverage
        expr: instance:slicestat_agent_coverage:ratio_rate5m < 0.01
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Counters and histograms on {{ $labels.instance }} are estimated from {{ $value | humanizePercentage }} of the time."
          action: "Raise --budget. Times and switch counts are still exact."
      - alert: SlicestatLosingData
        expr: rate(slicestat_agent_lost_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} keeps losing {{ $labels.what }}."
          action: "Raise --max-threads, and see that it is short of neither CPU time nor memory."
      - alert: SlicestatRowsFull
        expr: slicestat_agent_unplaced_rows > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} rows on {{ $labels.instance }} show only as (other)."
          action: "Raise --max-rows, or shorten --linger."
      - alert: SlicestatPushFailing
        expr: |
          sum by (job, instance) (rate(slicestat_agent_otlp_requests_total{outcome!="accepted"}[10m])) > 0
          unless on (job, instance) rate(slicestat_agent_otlp_requests_total{outcome="accepted"}[10m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The OTLP receiver accepts no push in full from {{ $labels.instance }}."
          action: "The agent's log has the receiver's answer."
