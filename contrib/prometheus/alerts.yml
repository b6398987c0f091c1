# Example alerts for gputurn. Scrape it under the job name "gputurn", and list this file under
# rule_files. The metrics name no job, so each alert says which command does.
groups:
  - name: gputurn
    rules:
      - alert: GputurnDeadlineMissed
        expr: increase(gputurn_events_total{kind="deadline"}[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: A GPU job on {{ $labels.instance }} missed its deadline
          description: The "deadline" line of `gputurn log` says where its time went.

      - alert: GputurnJobStalled
        expr: increase(gputurn_events_total{kind="stall"}[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: A GPU job on {{ $labels.instance }} stopped making progress
          description: The "stall" line of `gputurn log` names it, and `gputurn why JOB` says why.

      - alert: GputurnLeak
        expr: sum without (kind) (increase(gputurn_events_total{kind=~"leak|growth"}[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: A GPU job on {{ $labels.instance }} leaked, or keeps growing
          description: "`gputurn log` names it, and `gputurn leaks JOB` the call sites."

      - alert: GputurnDown
        expr: up{job="gputurn"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: gputurn on {{ $labels.instance }} does not answer
          description: If the daemon is down, jobs run on with nobody to arbitrate.
